//! The plug-in registry: a folder where each socket that appears is asked what it is.

use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use coracle_client::keep_alive;
use coracle_runtime::Changes;
use foldhash::{HashMap, HashSet};
use rustix::fs::inotify::WatchFlags;
use tokio::sync::{OnceCell, watch};

use super::root::{Link, REGISTRY};
use super::{Plugins, Root, csi, devices};
use crate::node::Node;
use crate::retry::BackOff;

const PATIENCE: Duration = Duration::from_secs(10);
/// A socket exists a moment before it listens.
const RETRY: BackOff = BackOff::millis(20, 30_000);
const FAILURES_BEFORE_WARNING: u8 = 5;

coracle_grpc::messages! {
    Info {
        1 kind: String [string],
        2 name: String [string],
        3 endpoint: String [string],
        4 versions: Vec<String> [string, repeated],
    }
    Verdict { 1 is_registered: bool [bool], 2 error: String [string] }
}

/// A socket that is made again under its name, even with the same inode, is another one.
type Socket = (PathBuf, u64, i64, i64);

pub fn changes(root: &Root) -> io::Result<Changes> {
    Changes::in_folder(&root.real(REGISTRY), WatchFlags::empty())
}

pub async fn follow(plugins: Arc<Plugins>, node: Arc<Node>, changes: &Changes) {
    // Dropping a sender tells its socket's task that the socket has gone.
    let mut known = HashMap::<Socket, watch::Sender<()>>::default();
    loop {
        let present = sockets_in(&plugins.root.real(REGISTRY));
        known.retain(|socket, _| present.contains(socket));
        for socket in present {
            known.entry(socket).or_insert_with_key(|(path, ..)| {
                let (keeps, gone) = watch::channel(());
                let (plugins, node, socket) = (plugins.clone(), node.clone(), path.clone());
                let visitor = Visitor { plugins, node, socket, gone, driver: OnceCell::new() };
                tokio::spawn(async move { keep_alive("plug-in", || visitor.tend()).await });
                keeps
            });
        }
        if let Err(error) = changes.next().await {
            return tracing::warn!("watching for plug-ins: {error}");
        }
    }
}

fn sockets_in(folder: &Path) -> HashSet<Socket> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let socket = |entry: std::fs::DirEntry| {
        let file = entry.metadata().ok().filter(|file| file.file_type().is_socket())?;
        Some((entry.path(), file.ino(), file.mtime(), file.mtime_nsec()))
    };
    shown.filter_map(socket).collect()
}

/// The plug-in behind one socket.
struct Visitor {
    plugins: Arc<Plugins>,
    node: Arc<Node>,
    socket: PathBuf,
    gone: watch::Receiver<()>,
    /// Kept through a panic, so that the driver is still withdrawn when its socket goes.
    driver: OnceCell<Option<Arc<csi::Driver>>>,
}

impl Visitor {
    async fn tend(&self) {
        // A device plug-in counts as gone when its stream ends.
        if let Some(driver) = self.driver.get_or_init(|| self.register_patiently()).await {
            self.has_gone().await;
            csi::deregister(&self.plugins, &self.node, driver).await;
        }
    }

    /// Tries until it works or the socket has gone.
    async fn register_patiently(&self) -> Option<Arc<csi::Driver>> {
        let mut failures = 0;
        loop {
            match register(&self.plugins, &self.node, &self.socket).await {
                Ok(driver) => return driver,
                Err(error) if failures == FAILURES_BEFORE_WARNING => {
                    let message = format!("Failed to register the plug-in at {}: {error:#}", self.socket.display());
                    tracing::warn!("{message}");
                    self.node.warn("FailedRegisterPlugin", message);
                }
                Err(_) => {}
            }
            if tokio::time::timeout(RETRY.after(failures), self.has_gone()).await.is_ok() {
                return None;
            }
            failures = failures.saturating_add(1);
        }
    }

    async fn has_gone(&self) {
        // Nothing is ever sent, so it ends only with the sender.
        let _ = self.gone.clone().changed().await;
    }
}

async fn register(plugins: &Arc<Plugins>, node: &Node, socket: &Path) -> anyhow::Result<Option<Arc<csi::Driver>>> {
    let registrar = Link::to(socket)?;
    let Info { kind, name, endpoint, versions } =
        registrar.call(PATIENCE, "/pluginregistration.Registration/GetInfo", ()).await?;
    let endpoint = if endpoint.is_empty() { socket.into() } else { plugins.root.translate(endpoint) };
    let registered = async {
        match kind.as_str() {
            "CSIPlugin" => {
                let is_ours = |version: &String| version.trim_start_matches('v').split('.').next() == Some("1");
                ensure!(versions.iter().any(is_ours), "CSI driver {name} speaks {versions:?}, and we speak 1.x");
                csi::register(plugins, node, name, &endpoint).await.map(Some)
            }
            "DevicePlugin" => devices::register(plugins, name, &versions, &endpoint).await.map(|()| None),
            _ => bail!("no handler registered for plugin type: {kind}"),
        }
    };
    let registered = registered.await;
    let error = registered.as_ref().err().map(|error| format!("{error:#}"));
    let verdict = Verdict { is_registered: error.is_none(), error: error.unwrap_or_default() };
    // A registrar ends when it hears of a failure, perhaps before it has answered.
    let _ = registrar.call::<()>(PATIENCE, "/pluginregistration.Registration/NotifyRegistrationStatus", verdict).await;
    registered
}
