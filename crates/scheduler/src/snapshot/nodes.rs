//! Keeps the snapshot's nodes.

use std::sync::Arc;

use coracle_model::Meta;
use coracle_model::node::Node;

use super::{Host, HostId, Snapshot, mark};

impl Snapshot {
    pub(crate) fn node_named(&self, name: &str) -> Option<HostId> {
        self.host_ids.get(name).copied().filter(|id| self.hosts[*id].exists)
    }

    /// The host of this name, which is made if a pod names it before the node is known.
    pub(super) fn host_named(&mut self, name: &str) -> HostId {
        self.host_ids.get(name).copied().unwrap_or_else(|| {
            let node = Node { metadata: Meta { name: name.into(), ..Meta::default() }, ..Node::default() };
            let mut host = Host::default();
            host.describe(Arc::new(node), false);
            let id = self.hosts.insert(host);
            self.host_ids.insert(name.into(), id);
            id
        })
    }

    pub(super) fn drop_if_unused(&mut self, id: HostId) {
        if !self.hosts[id].exists && self.hosts[id].pods.is_empty() {
            self.host_ids.remove(self.hosts.remove(id).name());
        }
    }

    pub(super) fn change_node(&mut self, node: Arc<Node>, exists: bool) {
        let id = self.host_named(&node.metadata.name);
        let (old, existed) = (self.hosts[id].node.clone(), self.hosts[id].exists);
        if existed != exists || old.status.images != node.status.images {
            self.list_images(id, &old, false);
            self.list_images(id, &node, exists);
        }
        let is_alike = old.metadata.labels == node.metadata.labels
            && old.spec == node.spec
            && old.status.allocatable == node.status.allocatable;
        if existed && exists && is_alike {
            self.hosts[id].node = node;
            return;
        }

        // Its pods may now be in other domains.
        let pods = self.hosts[id].pods.clone();
        pods.iter().for_each(|pod| self.set_present(*pod, false));
        self.hosts[id].describe(node, exists);
        pods.iter().for_each(|pod| self.set_present(*pod, true));
        self.tallies.recount_domains();

        let rank = |id: &HostId| (mark("", self.hosts[*id].name()), *id);
        match (self.order.binary_search_by_key(&rank(&id), rank), exists) {
            (Err(position), true) => self.order.insert(position, id),
            (Ok(position), false) => drop(self.order.remove(position)),
            _ => {}
        }
        self.drop_if_unused(id);
        self.changes.nodes = true;
    }

    fn list_images(&mut self, id: HostId, node: &Node, has_them: bool) {
        for image in &node.status.images {
            for name in &image.names {
                let (size, holders) = self.images.entry(name.clone()).or_default();
                if has_them {
                    *size = image.size_bytes;
                    holders.insert(id);
                } else {
                    holders.remove(&id);
                }
                if holders.is_empty() {
                    self.images.remove(name);
                }
            }
        }
    }
}
