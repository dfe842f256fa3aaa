//! What a server stores for the machines that join it: the cluster's description, and their rights.

use anyhow::{Context, Result};
use coracle_auth::nodes::JOINERS;
use coracle_client::{Client, Request};
use coracle_model::resource::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, CONFIG_MAPS, ROLE_BINDINGS, ROLES};
use coracle_model::{ObjectKey, Resource, Status};
use coracle_network::{Feature, ROSTER_NAMESPACE, Ranges};
use futures::future::try_join_all;
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Options;

const DESCRIPTION: (&str, &str) = ("kube-system", "coracle-cluster");
const NODES: &str = "system:nodes";

/// What a worker must know of the cluster. Only a server with `--host-network` stores it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub pod_cidr: Ipv4Net,
    pub service_cidr: Ipv4Net,
    /// Parts of the network, with commas between them.
    pub disabled: String,
}

impl Description {
    pub async fn read(client: &Client) -> Result<Option<Self>, Status> {
        #[derive(Deserialize)]
        struct Stored {
            data: Description,
        }
        let stored = client.get_if_exists::<Stored>(CONFIG_MAPS, &ObjectKey::new(DESCRIPTION.0, DESCRIPTION.1)).await?;
        Ok(stored.map(|stored| stored.data))
    }
}

/// Stores the cluster's description, and the rights that joining and a node's network need.
pub async fn welcome(admin: &Client, options: &Options, ranges: Ranges) -> Result<()> {
    if ranges.underlay().is_none() {
        if Description::read(admin).await.is_ok_and(|found| found.is_some()) {
            tracing::warn!("this cluster ran with --host-network before: without it, no other machine can take part");
        }
        return Ok(());
    }
    let disabled: Vec<_> = Feature::ALL.map(Feature::name).into_iter().filter(|name| options.disables(name)).collect();
    let description =
        Description { pod_cidr: ranges.pods(), service_cidr: ranges.services(), disabled: disabled.join(",") };
    let rule = |verbs: &[&str], group, resource| json!({"verbs": verbs, "apiGroups": [group], "resources": [resource]});
    let follow = |group, resource| rule(&["list", "watch"], group, resource);
    let request = |resource| rule(&["create"], "certificates.k8s.io", resource);
    let mut describing = rule(&["get"], "", "configmaps");
    describing["resourceNames"] = json!([DESCRIPTION.1]);
    let joining = [
        rule(&["create", "get", "list", "watch"], "certificates.k8s.io", "certificatesigningrequests"),
        request("certificatesigningrequests/nodeclient"),
    ];
    let working = [
        request("certificatesigningrequests/selfnodeclient"),
        follow("discovery.k8s.io", "endpointslices"),
        follow("networking.k8s.io", "networkpolicies"),
        follow("", "namespaces"),
    ];
    let grants = [
        grant("", "coracle:join", JOINERS, &joining),
        grant("", "coracle:node", NODES, &working),
        grant(ROSTER_NAMESPACE, "coracle:node", NODES, &[follow("", "configmaps")]),
        grant(DESCRIPTION.0, "coracle:node", NODES, &[describing]),
    ];
    let described = apply(CONFIG_MAPS, DESCRIPTION.0, DESCRIPTION.1, json!({"data": description}));
    let writes = grants.into_iter().flatten().chain([described]).map(|request| admin.call(request));
    try_join_all(writes).await.map(drop).context("preparing for other machines")
}

fn grant(namespace: &str, name: &str, group: &str, rules: &[Value]) -> [Request; 2] {
    let (roles, bindings) =
        if namespace.is_empty() { (CLUSTER_ROLES, CLUSTER_ROLE_BINDINGS) } else { (ROLES, ROLE_BINDINGS) };
    let binding = json!({
        "roleRef": {"apiGroup": roles.group, "kind": roles.kind, "name": name},
        "subjects": [{"apiGroup": roles.group, "kind": "Group", "name": group}],
    });
    [apply(roles, namespace, name, json!({"rules": rules})), apply(bindings, namespace, name, binding)]
}

fn apply(resource: &Resource, namespace: &str, name: &str, mut object: Value) -> Request {
    (object["apiVersion"], object["kind"]) = (json!(resource.api_version()), json!(resource.kind));
    object["metadata"] = json!({"name": name});
    crate::apply::request(resource, namespace, name).body(object)
}
