//! Keeps the plug-ins' part of the Node's status: the volumes in use, and the counts of devices.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_client::{Cache, view};
use coracle_model::resources::ResourceList;
use coracle_model::{Meta, Quantity, Str};
use serde::Deserialize;
use serde_json::json;

use super::{Plugins, csi};
use crate::node::Node;
use crate::retry::persist;
use crate::spec::Named;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reported {
    metadata: Meta,
    status: Status,
}

view!(Reported);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    capacity: ResourceList,
    allocatable: ResourceList,
    volumes_in_use: BTreeSet<String>,
    volumes_attached: Vec<Named>,
}

impl Reported {
    /// A volume that is listed as both is not detached until we say that it is no longer in use.
    pub fn lets_us_mount(&self, volume: &str) -> bool {
        self.status.volumes_in_use.contains(volume) && self.status.volumes_attached.iter().any(|it| it.name == volume)
    }
}

pub async fn keep_up(plugins: Arc<Plugins>, node: Arc<Node>, reported: Cache<Reported>) {
    let told = plugins.clone();
    reported.subscribe(move |_, _| {
        told.report_is_due.notify_one();
        told.wake_waiting();
    });
    let mut last_uid = None::<Str>;
    loop {
        plugins.report_is_due.notified().await;
        let Some(view) = reported.named("", node.name()) else { continue };
        // A Node that was deleted and made again has lost its labels and its CSINode.
        if last_uid.replace(view.metadata.uid.clone()).is_some_and(|last| last != view.metadata.uid) {
            persist("announcing CSI drivers", || csi::announce_all(&plugins, &node)).await;
        }
        persist("reporting volumes and devices", || write(&plugins, &node, &reported)).await;
    }
}

async fn write(plugins: &Plugins, node: &Node, reported: &Cache<Reported>) -> anyhow::Result<()> {
    let Some(view) = reported.named("", node.name()) else { return Ok(()) };
    let (mut capacity, mut allocatable) = (ResourceList::default(), ResourceList::default());
    for (resource, all, healthy) in plugins.devices.counts() {
        capacity.0.insert(resource.as_str().into(), Quantity::from_count(all as i64));
        allocatable.0.insert(resource.into(), Quantity::from_count(healthy as i64));
    }
    let (in_use, old) = (plugins.ledger.attached_in_use(), &view.status);
    let has = |old: &ResourceList, new: &ResourceList| new.iter().all(|(name, amount)| old.get(name) == Some(amount));
    if old.volumes_in_use == in_use && has(&old.capacity, &capacity) && has(&old.allocatable, &allocatable) {
        return Ok(());
    }
    let in_use = Some(in_use).filter(|volumes| !volumes.is_empty());
    node.write_status(json!({"capacity": capacity, "allocatable": allocatable, "volumesInUse": in_use})).await?;
    Ok(())
}
