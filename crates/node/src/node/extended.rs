//! Extended resources that an administrator adds to a Node's capacity. All of each is allocatable.

use coracle_model::resources::Resources;
use serde_json::{Map, Value};

use super::{Node, NodeView};

/// What to merge into `status.allocatable`. It is empty if that is right.
pub(super) fn allocatable_changes(node: &Node, view: &NodeView) -> Map<String, Value> {
    let (capacity, allocatable) = (&view.status.capacity, &view.status.allocatable);
    let names = capacity.others().chain(allocatable.others()).map(|(name, _)| name);
    let differing = names.filter(|name| name.contains('/') && capacity.get(name) != allocatable.get(name));
    // Of a device plug-in's resource, only the healthy devices are.
    let differing = differing.filter(|name| !node.host.as_ref().is_some_and(|host| host.plugins.has_offered(name)));
    let wanted = |name: &str| Some(capacity.get(name)).filter(|amount| *amount > 0);
    let text = |name: &str| wanted(name).map(|amount| Resources::quantity(name, amount).to_string());
    differing.map(|name| (name.into(), text(name).into())).collect()
}
