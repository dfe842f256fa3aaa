//! Sets up a pod's volumes, and keeps those that show API objects up to date.

mod atomic;
mod claim;
pub mod disk;
mod host_path;
mod projection;
pub mod sub_path;
mod token;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, bail, ensure};
use coracle_model::Quantity;
pub use token::{Token, token};

use crate::node::Host;
use crate::plugins::csi;
use crate::pod::Handle;
use crate::spec::{EmptyDir, MEMORY, Pod, Volume};

pub struct Mounted {
    pub is_complete: bool,
    /// When a token needs renewing, or a CSI driver wants to publish again.
    pub renew_at: Option<SystemTime>,
}

/// Where a volume is on the node.
pub struct Location {
    pub path: PathBuf,
    pub read_only: bool,
    pub is_block: bool,
}

/// Can be repeated. Each volume that fails gets an Event.
pub async fn set_up(handle: &Arc<Handle>, pod: &Pod, is_first: bool) -> Mounted {
    let is_used = |volume: &&Volume| {
        pod.members().any(|member| {
            member.spec.volume_mounts.iter().any(|mount| mount.name == volume.name)
                || member.spec.volume_devices.iter().any(|device| device.name == volume.name)
        })
    };
    let set_up = async |volume: &Volume| {
        let result = set_up_one(handle, pod, volume, is_first).await;
        if let Err(error) = &result {
            let message = format!("MountVolume.SetUp failed for volume {:?} : {error:#}", volume.name);
            handle.warn("", "FailedMount", message);
        }
        result.unwrap_or(false)
    };
    let (began, mut pending) = (SystemTime::now(), Vec::new());
    for volume in pod.spec.volumes.iter().filter(is_used) {
        pending.push(set_up(volume));
    }
    let is_complete = futures::future::join_all(pending).await.into_iter().all(|worked| worked);
    let mut held = handle.held.lock();
    let renewal = token::next_renewal(&mut held.tokens, began);
    Mounted { is_complete, renew_at: renewal.into_iter().chain(held.republish_at.take()).min() }
}

/// Returns whether it is ready, which a CSI volume may not be yet.
async fn set_up_one(handle: &Arc<Handle>, pod: &Pod, volume: &Volume, is_first: bool) -> anyhow::Result<bool> {
    let files = projection::gather(handle, pod, volume).await?;
    let Some(host) = &handle.node.host else { return Ok(true) };
    let folders = host.folders(&pod.metadata.uid);
    let context = &pod.spec.security_context;
    let group = context.fs_group;
    if let Some(files) = files {
        let folder = folders.memory.join(&volume.name);
        let write = move || atomic::write(&folder, &files, group).context("writing its files");
        return host.quick.run(write).await.and(Ok(true));
    }
    if let Some(empty_dir) = &volume.empty_dir {
        let (folder, memory_bytes) = (folders.empty_dirs().join(&volume.name), memory_size(handle, pod, empty_dir)?);
        let make = move || disk::make_empty_dir(&folder, memory_bytes, group).context("creating it");
        return host.quick.run(make).await.and(Ok(true));
    }
    let claim::Bound { path, kind, takes_group, csi, .. } = claim::on_host(handle, &host.plugins, pod, volume).await?;
    if let Some(source) = csi {
        return Ok(Box::pin(csi::set_up(handle, host, pod, &source, is_first)).await);
    }
    host.plugins.expect_at(&handle.node, &path).await?;
    let (group, only_if_root_differs) = (group.filter(|_| takes_group && is_first), context.spares_owned_volumes());
    let lane = if group.is_some() { &host.slow } else { &host.quick };
    let check = move || {
        host_path::check(&path, &kind)?;
        group
            .map_or(Ok(()), |group| disk::give_to_group(&path, group, only_if_root_differs))
            .context("applying fsGroup")
    };
    lane.run(check).await.and(Ok(true))
}

/// The size of the tmpfs, for a volume that is in memory.
fn memory_size(handle: &Handle, pod: &Pod, empty_dir: &EmptyDir) -> anyhow::Result<Option<i64>> {
    match empty_dir.medium.as_str() {
        "" => return Ok(None),
        "Memory" => {}
        other => bail!("this node has no storage medium {other:?}"),
    }
    let all_are_limited = pod.spec.containers.iter().all(|container| container.resources.limits.get(MEMORY).is_some());
    let pod_limit = pod.resources().limits().get(MEMORY).filter(|_| all_are_limited);
    let bounds = [empty_dir.size_limit, pod_limit, handle.node.identity.allocatable.get(MEMORY)];
    let size = bounds.into_iter().flatten().map(Quantity::value).filter(|bytes| *bytes > 0).min();
    ensure!(size.is_some(), "the node has no memory to give it");
    Ok(size)
}

pub async fn locate(handle: &Arc<Handle>, host: &Host, pod: &Pod, name: &str) -> anyhow::Result<Location> {
    let volume = pod.spec.volumes.iter().find(|volume| volume.name == name);
    let (volume, folders) =
        (volume.with_context(|| format!("cannot find volume {name:?}"))?, host.folders(&pod.metadata.uid));
    let (path, read_only, is_block) = if projection::is_projected(volume) {
        (folders.memory.join(name), true, false)
    } else if volume.empty_dir.is_some() {
        (folders.empty_dirs().join(name), false, false)
    } else {
        claim::on_host(handle, &host.plugins, pod, volume).await.map(|it| (it.path, it.read_only, it.is_block))?
    };
    Ok(Location { path, read_only, is_block })
}
