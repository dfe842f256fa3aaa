//! Unpublishes a pod's volumes, and unstages those that no other pod uses.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context;
use coracle_grpc::{Code, within};

use super::ledger::{self, Key, Progress, Record, Turn};
use super::{Driver, PATIENCE, api};
use crate::node::Node;
use crate::plugins::Plugins;
use crate::plugins::root::failure;
use crate::retry::BackOff;

const RETRY: BackOff = BackOff::millis(500, 120_000);

pub async fn tear_down(plugins: &Plugins, node: &Node, uid: &str) {
    let uses = plugins.ledger.of_pod(uid).into_iter();
    futures::future::join_all(uses.map(|(key, record, turn)| give_up(plugins, node, key, record, turn))).await;
}

async fn give_up(plugins: &Plugins, node: &Node, key: Key, record: Record, turn: Turn) {
    let (mut drivers, mut failures) = (plugins.drivers.by_name.subscribe(), 0);
    while let Err(error) = attempt(plugins, &key, &record, &turn).await {
        let message = format!("UnmountVolume.TearDown failed for volume {:?} : {error:#}", record.name);
        tracing::warn!("pod {}: {message}", key.0);
        let pod = node.pods.lock().get(key.0.as_str()).map(|tenant| tenant.handle.clone());
        pod.inspect(|pod| pod.warn("", "FailedUnmount", message));
        let _ = tokio::time::timeout(RETRY.after(failures), drivers.changed()).await;
        failures = failures.saturating_add(1);
    }
    plugins.report_is_due.notify_one();
}

async fn attempt(plugins: &Plugins, key: &Key, record: &Record, turn: &Turn) -> anyhow::Result<()> {
    let (root, ledger, _turn) = (&plugins.root, &plugins.ledger, turn.lock().await);
    if ledger.progress(key) > Progress::Wanted {
        ledger.advance(key, Progress::Begun);
        let (driver, target) = (plugins.drivers.find(&record.driver_name).await?, ledger::target(&key.0, &key.1));
        undo(plugins, &driver, "/csi.v1.Node/NodeUnpublishVolume", record, &target).await?;
        let is_last = ledger.progress_of_others(key, record) == Progress::Wanted;
        if is_last && driver.can(api::STAGES) && record.volume_lifecycle_mode != "Ephemeral" {
            undo(plugins, &driver, "/csi.v1.Node/NodeUnstageVolume", record, &record.staging()).await?;
            remove_empty_parents(&root.real(record.staging()), 1);
        }
        // One that cannot be removed only makes a later run repeat all this.
        let _ = Record::remove(&root.real(&target));
        remove_empty_parents(&root.real(&target), 4);
    }
    ledger.leave(key);
    Ok(())
}

async fn undo(
    plugins: &Plugins,
    driver: &Driver,
    method: &'static str,
    record: &Record,
    path: &Path,
) -> anyhow::Result<()> {
    let request = api::Undo { volume: record.volume_handle.clone(), path: plugins.root.shown(path) };
    match within(PATIENCE, driver.link.channel.call::<()>(method, request)).await {
        // The driver has no such volume, and the removal below fails if something is mounted all the same.
        Err(status) if status.code() == Code::NotFound => {}
        answer => answer.map_err(failure)?,
    }
    let path = plugins.root.real(path);
    tokio::task::spawn_blocking(move || remove_mount_point(path)).await?
}

/// Never removes a tree, which could be the volume itself.
fn remove_mount_point(path: PathBuf) -> anyhow::Result<()> {
    let remove = |file: fs::Metadata| if file.is_dir() { fs::remove_dir(&path) } else { fs::remove_file(&path) };
    match path.symlink_metadata().and_then(remove) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty) => Ok(()),
        removed => removed.with_context(|| format!("the driver left {} mounted", path.display())),
    }
}

fn remove_empty_parents(path: &Path, levels: usize) {
    // It stops at the first that holds something else.
    let _ = path.ancestors().skip(1).take(levels).try_for_each(fs::remove_dir);
}
