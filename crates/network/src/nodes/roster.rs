//! What nodes must know of each other. A node may not read other Nodes or their pods, so a server copies the little
//! that is needed into one ConfigMap for each.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use coracle_client::{Cache, Context, MetaOnly, Next, Queue, Scope, Whole, view};
use coracle_model::node::Node;
use coracle_model::pod::{Pod, Spec};
use coracle_model::resource::{CONFIG_MAPS, NETWORK_POLICIES, NODES, PODS};
use coracle_model::{Labels, Meta, Str};
use ipnet::Ipv4Net;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::assign::range_of;

pub const ROSTER_NAMESPACE: &str = "kube-node-lease";
const LABEL: &str = "coracle.local/roster";

/// It has its Node's name.
#[derive(Deserialize)]
pub struct Roster {
    pub metadata: Meta,
    pub data: Data,
}

#[derive(Deserialize)]
pub struct Data {
    pub address: Ipv4Addr,
    pub range: Ipv4Net,
    /// Empty while the cluster has no NetworkPolicy.
    #[serde(deserialize_with = "from_text")]
    pub pods: Vec<RemotePod>,
}

#[derive(Deserialize)]
pub struct RemotePod {
    pub address: Ipv4Addr,
    pub namespace: Str,
    pub labels: Labels,
    /// Only its named ports.
    pub spec: Spec,
}

view!(Roster);

fn from_text<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<RemotePod>, D::Error> {
    serde_json::from_str(&String::deserialize(input)?).map_err(serde::de::Error::custom)
}

fn scope() -> Scope {
    Scope::namespace(ROSTER_NAMESPACE).labels(LABEL)
}

pub fn rosters(context: &Context) -> Cache<Roster> {
    Cache::start(context.caches.client(), CONFIG_MAPS, scope())
}

/// A roster goes with its Node, which owns it.
pub async fn publish_rosters(context: Context) {
    let (nodes, pods) = (context.cache::<Node>(NODES), context.cache::<Pod>(PODS));
    let policies = context.cache::<MetaOnly>(NETWORK_POLICIES);
    let stored = Cache::<Whole>::start(context.caches.client(), CONFIG_MAPS, scope());
    let by_node = pods.index(|pod| Vec::from_iter(pod.ip().map(|_| pod.node_name.clone())));
    let (queue, all_nodes, in_force) = (Queue::<Str>::default(), nodes.clone(), policies.clone());
    queue.follow(&nodes, |node| range_of(node).map(|_| node.metadata.name.clone()));
    queue.follow(&stored, |roster| Some(roster.metadata.name.clone()));
    queue.follow(&policies, move |_| all_nodes.all().into_iter().map(|node| node.metadata.name.clone()));
    queue.follow(&pods, move |pod| pod.ip().filter(|_| !in_force.is_empty()).map(|_| pod.node_name.clone()));
    stored.synced().await;

    let client = context.client.clone();
    let publish = move |name: Str| {
        let pods = if policies.is_empty() { Vec::new() } else { by_node.get(&name) };
        let wanted = nodes.named("", &name).and_then(|node| roster(&node, &pods));
        let (client, stored) = (client.clone(), stored.clone());
        async move {
            let Some(wanted) = wanted else { return Ok(Next::Idle) };
            let is_same = |old: &Whole| {
                ["/data", "/metadata/ownerReferences"].iter().all(|at| old.value.pointer(at) == wanted.pointer(at))
            };
            match stored.named(ROSTER_NAMESPACE, &name) {
                Some(old) if is_same(&old) => return Ok(Next::Idle),
                Some(old) => client.update(CONFIG_MAPS, &old.metadata.key(), wanted).await?,
                None => client.create(CONFIG_MAPS, ROSTER_NAMESPACE, wanted).await?,
            };
            Ok(Next::Idle)
        }
    };
    queue.run(&context, 8, publish).await;
}

fn roster(node: &Node, pods: &[Arc<Pod>]) -> Option<Value> {
    let (meta, range, address) = (&node.metadata, range_of(node)?, node.internal_ip().filter(IpAddr::is_ipv4)?);
    // A node writes its pods' addresses, and must not speak for those of another.
    let is_own = |address: &IpAddr| matches!(address, IpAddr::V4(address) if range.contains(address));
    let describe = |pod: &Arc<Pod>| {
        let named =
            pod.spec.containers.iter().flat_map(|container| &container.ports).filter(|port| !port.name.is_empty());
        let ports = named
            .map(|port| json!({"name": port.name, "protocol": port.protocol, "containerPort": port.container_port}));
        Some(json!({
            "address": pod.ip().filter(|address| is_own(address) && !pod.is_finished())?,
            "namespace": pod.metadata.namespace,
            "labels": pod.metadata.labels,
            "spec": {"containers": [{"name": "all", "ports": ports.collect::<Value>()}]},
        }))
    };
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": meta.name, "uid": meta.uid});
    Some(json!({
        "metadata": {"name": meta.name, "labels": {LABEL: "true"}, "ownerReferences": [owner]},
        "data": {"address": address, "range": range, "pods": pods.iter().filter_map(describe).collect::<Value>().to_string()},
    }))
}
