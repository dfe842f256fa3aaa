//! The Endpoints of Services that select pods, for clients that do not read EndpointSlices.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_client::{Context, Queue, view};
use coracle_model::pod::Pod;
use coracle_model::resource::{ENDPOINTS, PODS, SERVICES};
use coracle_model::service::{EndpointPort, Service};
use coracle_model::{Meta, ObjectRef, Str};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{families, follow_pods, inherited_labels, members, pods_of, selector};
use crate::lookup::own_key;
use crate::plan::{Plan, Write, merge_diff, plan_each};

const MANAGED_BY: &str = "endpoints.kubernetes.io/managed-by";
const MANAGER: &str = "endpoint-controller";
const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";
pub const MOST_ADDRESSES: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Endpoints {
    pub metadata: Meta,
    pub subsets: Vec<Subset>,
}

view!(Endpoints);

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subset {
    pub addresses: Vec<Address>,
    pub not_ready_addresses: Vec<Address>,
    pub ports: Vec<EndpointPort>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Address {
    pub ip: Str,
    pub hostname: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub node_name: Str,
    pub target_ref: Option<ObjectRef>,
}

pub async fn run(context: Context) {
    let (services, queue) = (context.cache::<Service>(SERVICES), Queue::default());
    let (pods, endpoints) = (context.cache::<Pod>(PODS), context.cache::<Endpoints>(ENDPOINTS));
    follow_pods(&pods, &services, &queue);
    queue.follow(&endpoints, own_key);
    let left_over = Queue::default();
    left_over.follow(&services, own_key);
    let (listed, present) = (endpoints.clone(), services.clone());
    tokio::join!(
        plan_each(&context, &services, &queue, move |service, _| {
            plan(service, &pods_of(service, &pods), listed.get(&service.metadata.key()).as_deref())
        }),
        plan_each(&context, &endpoints, &left_over, move |endpoints, _| {
            let meta = &endpoints.metadata;
            let is_left_over = meta.labels.get(MANAGED_BY) == Some(MANAGER) && present.get(&meta.key()).is_none();
            Plan::of((is_left_over && !meta.is_deleting()).then(|| Write::delete(ENDPOINTS, meta)))
        }),
    );
}

fn plan(service: &Service, pods: &[Arc<Pod>], present: Option<&Endpoints>) -> Plan {
    if selector(service).is_none() {
        return Plan::default();
    }
    let (subsets, is_cut_short) = subsets(service, pods);
    let labels = inherited_labels(service).with(MANAGED_BY, MANAGER);
    let over_capacity = is_cut_short.then_some("truncated");
    let body = || json!({"subsets": subsets});
    let write = match present {
        None => Some(
            Write::create(ENDPOINTS, &service.metadata.namespace, body())
                .with("metadata", json!({"name": service.metadata.name, "labels": labels}))
                .with("metadata.annotations", json!(over_capacity.map(|mark| json!({OVER_CAPACITY: mark})))),
        ),
        Some(Endpoints { metadata, subsets: held }) => {
            let is_current =
                (held, &metadata.labels, metadata.annotations.get(OVER_CAPACITY)) == (&subsets, &labels, over_capacity);
            (!is_current).then(|| {
                Write::patch(ENDPOINTS, metadata, body())
                    .with("metadata.labels", merge_diff(&json!(metadata.labels), json!(labels)))
                    .with("metadata.annotations", json!({OVER_CAPACITY: over_capacity}))
            })
        }
    };
    // All addresses are in one object, which is written whole.
    Plan { weight: pods.len() * 5, ..Plan::of(write) }
}

/// Also says whether addresses were left out, those that are not ready first.
fn subsets(service: &Service, pods: &[Arc<Pod>]) -> (Vec<Subset>, bool) {
    let publishes_all = service.spec.publish_not_ready_addresses;
    let is_ready = |pod: &Pod| publishes_all || pod.is_ready();
    let listed: Vec<_> = members(service, pods, families(service)[0])
        .filter(|member| publishes_all || !member.pod.metadata.is_deleting())
        .filter(|member| !member.ports.is_empty() || service.spec.ports.is_empty())
        .sorted_by_key(|member| (!is_ready(member.pod), member.ip))
        .collect();
    let mut by_ports = BTreeMap::<_, Subset>::new();
    for member in listed.iter().take(MOST_ADDRESSES) {
        let subset = by_ports.entry(&member.ports).or_default();
        let list = if is_ready(member.pod) { &mut subset.addresses } else { &mut subset.not_ready_addresses };
        let (ip, hostname, node_name) =
            (member.ip.to_string().into(), member.hostname.clone(), member.pod.node_name.clone());
        list.push(Address { ip, hostname, node_name, target_ref: Some(member.target()) });
    }
    let subsets = by_ports.into_iter().map(|(ports, subset)| Subset { ports: ports.clone(), ..subset });
    (subsets.collect(), listed.len() > MOST_ADDRESSES)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::endpoints::testing::{service, serving};
    use crate::testing::parse;

    #[test]
    fn lists_pods_by_readiness_and_leaves_out_those_being_deleted() {
        let unready = serving(2, 80).with("status.conditions", Value::Null);
        let pods = [serving(1, 80).build(), unready.build(), serving(3, 80).deleting().build()];
        let first = plan(&service().view(), &pods, None);
        let made: Endpoints = parse(first.body(0).clone());
        let ips = |addresses: &[Address]| addresses.iter().map(|address| &address.ip).join(" ");
        assert_eq!(
            [ips(&made.subsets[0].addresses), ips(&made.subsets[0].not_ready_addresses)],
            ["10.0.0.1", "10.0.0.2"]
        );
        assert!(!plan(&service().view(), &pods, Some(&made)).has_writes());
    }

    #[test]
    fn too_many_addresses_are_cut_short_and_marked() {
        let pods: Vec<_> = (0..=MOST_ADDRESSES).map(|number| serving(number, 80).build()).collect();
        let made: Endpoints = parse(plan(&service().view(), &pods, None).body(0).clone());
        assert_eq!(made.subsets[0].addresses.len(), MOST_ADDRESSES);
        assert_eq!(made.metadata.annotations.get(OVER_CAPACITY), Some("truncated"));
    }
}
