//! `metrics.k8s.io`, for `kubectl top` and autoscalers: the nodes' summaries, fetched when somebody asks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use coracle_client::full_body;
use coracle_kinds::{Column, Findings, Kind, Rules, Write};
use coracle_model::json::Read;
use coracle_model::{Quantity, Resource, Status, Str, Time, resource};
use coracle_store::{Key, Object, Scope};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::Api;
use crate::call::Call;
use crate::served::Served;
use crate::verbs::selection::Selection;

const NODES_AT_ONCE: usize = 32;
const NODE_TIME: Duration = Duration::from_secs(10);
const LARGEST_SUMMARY: usize = 32 << 20;
/// A summary does not say over how long it measured; nodes sample about this often.
const WINDOW: &str = "10s";

struct Usage;

impl Rules for Usage {
    fn validate(&self, _: &Value, _: &Write, _: &mut Findings) {}

    fn cells(&self, object: &Value, _: Time) -> Vec<Value> {
        let total = |name: &str| {
            let parts = object["containers"].items().iter().chain([object]);
            parts.filter_map(|part| part["usage"][name].text().parse::<Quantity>().ok()).reduce(|sum, more| sum + more)
        };
        vec![object["metadata"]["name"].clone(), json!(total("cpu")), json!(total("memory")), object["window"].clone()]
    }
}

pub(crate) fn rows(api: &Api) -> Vec<Arc<Served>> {
    let column = |(name, format): (&str, &str)| Column {
        name: name.into(),
        cell_type: "string".into(),
        format: format.into(),
        description: Str::default(),
        priority: 0,
    };
    let row = |resource: &Resource| {
        let columns =
            [("Name", "name"), ("cpu", "quantity"), ("memory", "quantity"), ("Window", "duration")].map(column);
        let plain = Kind::new(resource.clone(), Box::new(Usage));
        let kind = Kind { verbs: &["get", "list"], singular: Str::default(), columns: columns.into(), ..plain };
        Arc::new(Served::new(Arc::new(kind), None, &api.store, &api.closed))
    };
    [resource::NODE_METRICS, resource::POD_METRICS].map(row).into()
}

/// Leaves out what has not been measured yet, and the nodes that do not answer.
pub(super) async fn measure(call: Call<'_>, selection: &Selection) -> Result<Vec<Value>, Status> {
    let of_pods = call.resource().namespaced;
    let row = call.api.row(if of_pods { resource::PODS } else { resource::NODES })?;
    let scope = if matches!(selection.scope, Scope::Node(_)) { &Scope::All } else { &selection.scope };
    let mut subjects = row.collection.list(scope).objects;
    subjects.retain(|subject| selection.labels.matches(&row.header(subject).labels));
    let node_of = |subject: &Arc<Object>| if of_pods { subject.node.clone() } else { subject.key.name().into() };
    let nodes: BTreeSet<Str> = subjects.iter().map(node_of).filter(|node| !node.is_empty()).collect();

    let mut measured = foldhash::HashMap::default();
    let mut summaries = stream::iter(nodes).map(|node| summary(call.api, node)).buffer_unordered(NODES_AT_ONCE);
    while let Some((node, summary)) = summaries.next().await {
        if of_pods {
            let key = |pod: &Value| Key::new(pod["podRef"]["namespace"].text(), pod["podRef"]["name"].text());
            let pods =
                summary["pods"].items().iter().filter_map(|pod| Some(((node.clone(), key(pod)), pod_usage(pod)?)));
            measured.extend(pods);
        } else if let Some(usage) = usage(&summary["node"]) {
            let fields = json!({"usage": usage, "timestamp": timestamp(&summary["node"])});
            measured.insert((node.clone(), Key::new("", &node)), fields);
        }
    }
    let describe = |subject: &Arc<Object>| {
        // Only the node that a pod is on speaks for it.
        let mut object = measured.remove(&(node_of(subject), subject.key.clone()))?;
        let labels = &row.header(subject).labels;
        object["metadata"] = json!({"name": subject.key.name(), "creationTimestamp": Time::now(), "labels": labels});
        if of_pods {
            object["metadata"]["namespace"] = subject.key.namespace().into();
        }
        object["apiVersion"] = json!(call.served.api_version);
        object["kind"] = json!(call.resource().kind);
        object["window"] = WINDOW.into();
        Some(object)
    };
    Ok(subjects.iter().filter_map(describe).collect())
}

/// Null if the node gives none.
async fn summary(api: &Api, node: Str) -> (Str, Value) {
    let fetch = async {
        let request = http::Request::get("/stats/summary?only_cpu_and_memory=true").body(full_body(""));
        let response = crate::connect::gateway(api)?.serve(&node, request.map_err(Status::internal)?).await?;
        crate::connect::read_json(response, LARGEST_SUMMARY).await
    };
    let fetched = tokio::time::timeout(NODE_TIME, fetch).await.unwrap_or_else(|elapsed| Err(Status::timeout(elapsed)));
    let summary =
        fetched.inspect_err(|cause| tracing::debug!("no usage from node {node}: {cause}")).unwrap_or_default();
    (node, summary)
}

fn pod_usage(pod: &Value) -> Option<Value> {
    let containers = pod["containers"].items();
    let describe = |container: &Value| Some(json!({"name": container["name"], "usage": usage(container)?}));
    let described = containers.iter().map(describe).collect::<Option<Vec<_>>>()?;
    Some(json!({"timestamp": timestamp(containers.first()?), "containers": described}))
}

fn usage(stats: &Value) -> Option<Value> {
    let (cpu, memory) = (stats["cpu"]["usageNanoCores"].as_u64()?, stats["memory"]["workingSetBytes"].as_u64()?);
    Some(
        json!({"cpu": if cpu == 0 { "0".into() } else { format!("{cpu}n") }, "memory": format!("{}Ki", memory / 1024)}),
    )
}

fn timestamp(stats: &Value) -> Time {
    stats["cpu"]["time"].text().parse().unwrap_or_else(|_| Time::now())
}
