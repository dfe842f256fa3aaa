//! Copies the hand-written Endpoints of Services with no selector into EndpointSlices.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use coracle_client::{Context, Queue};
use coracle_model::resource::{ENDPOINTS, SERVICES};
use coracle_model::service::{Endpoint, EndpointConditions, EndpointSlice, Service};
use itertools::Itertools;

use super::family;
use super::legacy::{Address, Endpoints, MOST_ADDRESSES};
use super::packing::{self, Shape, Wanted};
use crate::lookup::own_key;
use crate::plan::{Plan, plan_each};

const MANAGER: &str = "endpointslicemirroring-controller.k8s.io";
const SKIP_LABEL: &str = "endpointslice.kubernetes.io/skip-mirror";
/// Marks Endpoints that are only a lock.
const LEADER_ANNOTATION: &str = "control-plane.alpha.kubernetes.io/leader";

pub async fn run(context: Context) {
    let (endpoints, queue) = (context.cache::<Endpoints>(ENDPOINTS), Queue::default());
    let services = context.cache::<Service>(SERVICES);
    let slices = packing::managed_slices(&context, MANAGER, &queue);
    queue.follow(&services, own_key);
    plan_each(&context, &endpoints, &queue, move |endpoints, _| {
        let key = endpoints.metadata.key();
        plan(endpoints, services.get(&key).as_deref(), &slices.of(&key))
    })
    .await;
}

fn plan(source: &Endpoints, service: Option<&Service>, slices: &[Arc<EndpointSlice>]) -> Plan {
    let owner = &source.metadata;
    let is_mirrored = service.is_some_and(|service| service.spec.selector.is_empty())
        && !owner.is_deleting()
        && owner.labels.get(SKIP_LABEL) != Some("true")
        && !owner.annotations.contains_key(LEADER_ANNOTATION);
    let mut endpoints = BTreeMap::<Shape, Vec<_>>::new();
    for subset in source.subsets.iter().filter(|_| is_mirrored) {
        let ready = subset.addresses.iter().map(|address| (address, true));
        let all = ready.chain(subset.not_ready_addresses.iter().map(|address| (address, false)));
        for (address, is_ready) in all.take(MOST_ADDRESSES) {
            let Ok(ip) = address.ip.parse::<IpAddr>() else { continue };
            let shape = (family(ip).into(), subset.ports.iter().cloned().sorted().collect());
            endpoints.entry(shape).or_default().push(endpoint(ip, address, is_ready));
        }
    }
    let (labels, annotations) = (owner.labels.clone(), Some(owner.annotations.clone()));
    packing::plan(
        &Wanted { owner, owner_resource: ENDPOINTS, manager: MANAGER, labels, annotations, endpoints },
        slices,
    )
}

fn endpoint(ip: IpAddr, address: &Address, is_ready: bool) -> Endpoint {
    Endpoint {
        addresses: [ip.to_string().into()].into(),
        conditions: EndpointConditions { ready: Some(is_ready), ..EndpointConditions::default() },
        hostname: address.hostname.clone(),
        node_name: address.node_name.clone(),
        target_ref: address.target_ref.clone(),
        ..Endpoint::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::endpoints::testing::service;
    use crate::testing::{Object, object};

    #[test]
    fn mirrors_each_family_only_for_a_service_with_no_selector() {
        let subsets = json!([{"addresses": [{"ip": "10.1.1.1"}], "notReadyAddresses": [{"ip": "fd00::1"}]}]);
        let source = object("web").with("subsets", subsets);
        let planned = |source: &Object, service: Object| plan(&source.clone().view(), Some(&service.view()), &[]);
        let mirrored = planned(&source, object("web"));
        assert_eq!([&mirrored.body(0)["addressType"], &mirrored.body(1)["addressType"]], ["IPv4", "IPv6"]);
        assert_eq!(mirrored.body(1)["endpoints"][0]["conditions"]["ready"], false);
        assert!(!planned(&source, service()).has_writes());
        assert!(!planned(&source.labelled(SKIP_LABEL, "true"), object("web")).has_writes());
    }

    #[test]
    fn an_annotation_that_is_removed_leaves_the_slice() {
        let source = object("web").with("subsets", json!([{"addresses": [{"ip": "10.1.1.1"}]}]));
        let planned = |source: &Object, slices: &[Arc<EndpointSlice>]| {
            plan(&source.clone().view(), Some(&object("web").view()), slices)
        };
        let annotated = source.clone().annotated("note", "old");
        let slices = [Object(planned(&annotated, &[]).body(0).clone()).with("metadata.name", "web-1").view()];
        assert!(!planned(&annotated, &slices).has_writes());
        assert_eq!(planned(&source, &slices).body(0)["metadata"]["annotations"], json!({"note": null}));
    }
}
