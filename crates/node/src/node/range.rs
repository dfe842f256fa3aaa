//! Gets a node its part of the pod range, which it needs before it can link a pod or say that it is Ready.

use anyhow::{Context, Result};
use coracle_client::{Cache, Client, PatchKind, Scope};
use coracle_model::ObjectKey;
use coracle_model::resource::NODES;
use coracle_model::resources::PODS;
use ipnet::Ipv4Net;
use serde_json::json;

use super::NodeView;
use crate::Flags;

/// The range is sized by the number of pods that the Node says it takes.
pub async fn ask_for_range(client: &Client, name: &str, flags: &Flags) -> Result<Ipv4Net> {
    let key = ObjectKey::cluster(name);
    let nodes = Cache::<NodeView>::start(client, NODES, Scope::object(&key));
    nodes.synced().await;
    let size = json!({PODS: flags.max_pods.max(1).to_string()});
    let status = json!({"capacity": size, "allocatable": size});
    let asked = match nodes.get(&key) {
        None => client.create(NODES, "", json!({"metadata": {"name": name}, "status": status})).await.map(drop),
        Some(node) if node.spec.pod_cidr.is_empty() => {
            client.patch_status(NODES, &node.metadata, PatchKind::Merge, status).await.map(drop)
        }
        Some(_) => Ok(()),
    };
    asked.with_context(|| format!("registering node {name}"))?;
    let given = nodes.wait_for(|nodes| Some(nodes.get(&key)?.spec.pod_cidr.clone()).filter(|range| !range.is_empty()));
    let mut given = std::pin::pin!(given);
    let range = match tokio::time::timeout(std::time::Duration::from_secs(20), &mut given).await {
        Ok(range) => range,
        Err(_) => {
            tracing::warn!("still waiting for a pod range: see `kubectl describe node {name}`");
            given.await
        }
    };
    range.parse().with_context(|| format!("the podCIDR of node {name}, {range}, is not an IPv4 range"))
}
