//! The CSI drivers that have registered, and how the Node and its CSINode announce them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use coracle_client::PatchKind;
use coracle_model::json::{Edit, Read};
use coracle_model::resource::{CSI_NODES, NODES};
use coracle_model::{ObjectKey, names};
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};

use super::{PATIENCE, api};
use crate::node::Node;
use crate::plugins::Plugins;
use crate::plugins::root::Link;
use crate::retry::persist;

/// On a Node: a JSON map from each driver to its own name for the node.
const NODE_IDS: &str = "csi.volume.kubernetes.io/nodeid";
/// Upstream's attach-detach controller serves only the Nodes that have this.
const MANAGED: &str = "volumes.kubernetes.io/controller-managed-attach-detach";
/// After a restart of the daemon, pods and drivers come back at the same time.
const REGISTRATION: Duration = Duration::from_secs(2);

pub struct Driver {
    name: String,
    pub(in crate::plugins) link: Link,
    info: api::NodeInfo,
    abilities: Vec<i32>,
}

#[derive(Default)]
pub struct Drivers {
    pub(super) by_name: watch::Sender<BTreeMap<String, Arc<Driver>>>,
    /// Held while the Node and the CSINode are being changed.
    announcing: Mutex<()>,
}

impl Driver {
    pub(super) fn can(&self, ability: i32) -> bool {
        self.abilities.contains(&ability)
    }

    fn topology(&self) -> api::Map {
        self.info.topology.clone().unwrap_or_default().segments
    }

    fn entry(&self) -> Value {
        let keys = Some(Vec::from_iter(self.topology().into_keys())).filter(|keys| !keys.is_empty());
        let mut entry = json!({"name": self.name, "nodeID": self.info.id, "topologyKeys": keys});
        if self.info.most_volumes > 0 {
            entry.put("allocatable.count", self.info.most_volumes.min(i32::MAX.into()));
        }
        entry
    }
}

impl Drivers {
    pub(super) async fn find(&self, name: &str) -> anyhow::Result<Arc<Driver>> {
        let mut drivers = self.by_name.subscribe();
        let _ = tokio::time::timeout(REGISTRATION, drivers.wait_for(|drivers| drivers.contains_key(name))).await;
        let found = drivers.borrow().get(name).cloned();
        found.with_context(|| format!("driver name {name} not found in the list of registered CSI drivers"))
    }
}

pub async fn register(plugins: &Plugins, node: &Node, name: String, endpoint: &Path) -> anyhow::Result<Arc<Driver>> {
    ensure!(names::is_dns_subdomain(&name.to_lowercase()), "{name:?} is not a CSI driver's name");
    let link = Link::to(endpoint)?;
    let info: api::NodeInfo = link.call(PATIENCE, "/csi.v1.Node/NodeGetInfo", ()).await.context("NodeGetInfo")?;
    ensure!(!info.id.is_empty(), "CSI driver {name} gave no id for the node");
    let abilities = link.call::<api::Abilities>(PATIENCE, "/csi.v1.Node/NodeGetCapabilities", ()).await;
    let abilities = abilities.context("NodeGetCapabilities")?.items.into_iter().filter_map(|it| Some(it.rpc?.value));
    let driver = Arc::new(Driver { name, link, info, abilities: abilities.collect() });

    let _turn = plugins.drivers.announcing.lock().await;
    announce(node, &driver.name, Some(&driver)).await.context("announcing the driver")?;
    plugins.drivers.by_name.send_modify(|drivers| drop(drivers.insert(driver.name.clone(), driver.clone())));
    plugins.wake_waiting();
    Ok(driver)
}

/// Does nothing if a newer registration has taken the name.
pub async fn deregister(plugins: &Plugins, node: &Node, driver: &Arc<Driver>) {
    let _turn = plugins.drivers.announcing.lock().await;
    let remove = |drivers: &mut BTreeMap<String, Arc<Driver>>| {
        drivers.get(&driver.name).is_some_and(|known| Arc::ptr_eq(known, driver))
            && drivers.remove(&driver.name).is_some()
    };
    if plugins.drivers.by_name.send_if_modified(remove) {
        persist("withdrawing a CSI driver", || announce(node, &driver.name, None)).await;
    }
}

pub async fn announce_all(plugins: &Plugins, node: &Node) -> anyhow::Result<()> {
    let _turn = plugins.drivers.announcing.lock().await;
    let drivers = plugins.drivers.by_name.borrow().clone();
    for (name, driver) in &drivers {
        announce(node, name, Some(driver)).await?;
    }
    Ok(())
}

/// With no `driver`, takes the name back. Its labels stay, since volumes and other drivers may rely on them.
async fn announce(node: &Node, name: &str, driver: Option<&Driver>) -> anyhow::Result<()> {
    let key = ObjectKey::cluster(node.name());
    let object: Value = node.client.get(NODES, &key).await?;
    let (metadata, labels) = (&object["metadata"], driver.map(Driver::topology).unwrap_or_default());
    for (label, value) in &labels {
        if let Some(old) = metadata["labels"][label].as_str().filter(|old| old != value) {
            bail!(
                "detected topology value collision: driver reported {label:?}:{value:?} but existing label is {old:?}"
            );
        }
    }
    let mut ids: api::Map = serde_json::from_str(metadata["annotations"][NODE_IDS].text()).unwrap_or_default();
    ids.remove(name);
    ids.extend(driver.map(|driver| (name.to_owned(), driver.info.id.clone())));
    let ids = (!ids.is_empty()).then(|| json!(ids).to_string());
    let patch = json!({"metadata": {"labels": labels, "annotations": {NODE_IDS: ids, MANAGED: "true"}}});
    node.client.patch(NODES, &key, PatchKind::Merge, patch).await?;

    let owners = json!([{"apiVersion": "v1", "kind": "Node", "name": key.name, "uid": metadata["uid"]}]);
    let with = |drivers: &[Value]| json!({"metadata": {"name": key.name, "ownerReferences": owners}, "spec": {"drivers": drivers}});
    let entry = driver.map(Driver::entry);
    let Some(csi_node) = node.client.get_if_exists::<Value>(CSI_NODES, &key).await? else {
        node.client.create(CSI_NODES, "", with(entry.as_slice())).await?;
        return Ok(());
    };
    let (old, mut drivers): (Vec<_>, Vec<_>) =
        csi_node.at("spec.drivers").items().iter().cloned().partition(|listed| listed["name"] == name);
    // An entry cannot be changed, only removed and added.
    let fields = ["nodeID", "topologyKeys", "allocatable"];
    if old.first().zip(entry.as_ref()).is_some_and(|(old, new)| fields.iter().any(|field| old[field] != new[field])) {
        node.client.patch(CSI_NODES, &key, PatchKind::Merge, with(&drivers)).await?;
    }
    drivers.extend(entry);
    node.client.patch(CSI_NODES, &key, PatchKind::Merge, with(&drivers)).await?;
    Ok(())
}
