//! CSI drivers and device plug-ins: the folder where they meet the node, and what the node knows of them.
//!
//! Nothing here runs until that folder exists or a pod asks for it.

pub mod csi;
pub mod devices;
mod registry;
mod report;
mod root;

use std::path::Path;
use std::sync::{Arc, Weak};

use anyhow::Context;
use coracle_client::{Cache, Scope, keep_alive};
use coracle_model::ObjectKey;
use coracle_model::resource::NODES;
use parking_lot::Mutex;
use report::Reported;
pub use root::Root;
use tokio::sync::{Notify, OnceCell};

use crate::life::Outcome;
use crate::node::Node;
use crate::pod::Handle;

pub struct Plugins {
    pub root: Root,
    /// The Node as the API has it, once all this has started.
    reported: OnceCell<Cache<Reported>>,
    /// The Node's status may be out of date.
    report_is_due: Notify,
    drivers: csi::Drivers,
    ledger: csi::Ledger,
    devices: devices::Inventory,
    /// Pods that try their volumes again when a driver comes or the Node changes.
    waiting: Mutex<Vec<Weak<Handle>>>,
}

impl Plugins {
    /// `folder` is the node's own, and `root_dir` the flag.
    pub fn open(folder: &Path, root_dir: Option<&Path>) -> anyhow::Result<Self> {
        let root = Root::new(folder, root_dir)?;
        Ok(Self {
            ledger: csi::Ledger::read(&root),
            devices: devices::Inventory::read(folder),
            root,
            reported: OnceCell::new(),
            report_is_due: Notify::new(),
            drivers: csi::Drivers::default(),
            waiting: Mutex::default(),
        })
    }

    /// Starts listening, unless it has.
    async fn start(self: &Arc<Self>, node: &Arc<Node>) -> anyhow::Result<&Cache<Reported>> {
        let start = async || {
            self.root.create()?;
            let registry = registry::changes(&self.root).context("watching for plug-ins")?;
            let listener = devices::listen(&self.root).context("listening for device plug-ins")?;
            let reported = Cache::start(&node.client, NODES, Scope::object(&ObjectKey::cluster(node.name())));
            let (plugins, node, watched) = (self.clone(), node.clone(), reported.clone());
            tokio::spawn(async move {
                tokio::join!(
                    keep_alive("plug-in-registry", || registry::follow(plugins.clone(), node.clone(), &registry)),
                    keep_alive("device-registry", || devices::serve(&plugins, &listener)),
                    keep_alive("plug-in-status", || report::keep_up(plugins.clone(), node.clone(), watched.clone())),
                );
            });
            Ok(reported)
        };
        self.reported.get_or_try_init(start).await
    }

    /// Starts listening if there is a plug-in's socket that `path` could lead to.
    pub async fn expect_at(self: &Arc<Self>, node: &Arc<Node>, path: &Path) -> anyhow::Result<()> {
        if self.root.holds(path) { self.start(node).await.map(drop) } else { Ok(()) }
    }

    /// At the node's start.
    pub async fn resume(self: &Arc<Self>, node: &Arc<Node>) -> anyhow::Result<()> {
        if self.root.is_in_use() { self.start(node).await.map(drop) } else { Ok(()) }
    }

    /// Whether a device plug-in has ever offered this resource.
    pub fn has_offered(&self, resource: &str) -> bool {
        self.devices.counts().iter().any(|(name, ..)| name == resource)
    }

    /// The uids of the pods that hold a volume or a device.
    pub fn holders(&self) -> Vec<String> {
        [self.ledger.holders(), self.devices.holders()].concat()
    }

    /// Frees the devices and volumes of a pod whose containers have ended. Waits for as long as a driver fails.
    pub async fn release(&self, node: &Node, uid: &str) {
        self.devices.release(uid);
        csi::tear_down(self, node, uid).await;
    }

    fn wake_later(&self, pod: &Arc<Handle>) {
        let mut waiting = self.waiting.lock();
        waiting.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(pod));
        waiting.push(Arc::downgrade(pod));
    }

    fn wake_waiting(&self) {
        let waiting = std::mem::take(&mut *self.waiting.lock());
        waiting.iter().filter_map(Weak::upgrade).for_each(|pod| pod.send(Outcome::SourcesChanged));
    }
}
