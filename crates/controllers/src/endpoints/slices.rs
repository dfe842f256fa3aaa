//! The EndpointSlices of Services that select pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_client::{Context, Queue};
use coracle_model::Str;
use coracle_model::node::Node;
use coracle_model::pod::Pod;
use coracle_model::resource::{NODES, PODS, SERVICES};
use coracle_model::service::{Endpoint, EndpointConditions, EndpointSlice, Service};
use serde_json::{Value, json};

use super::packing::{self, Wanted};
use super::{Member, families, follow_pods, inherited_labels, members, pods_of, selector};
use crate::garbage::waits_for_collector;
use crate::plan::{Plan, plan_each};

const MANAGER: &str = "endpointslice-controller.k8s.io";

pub async fn run(context: Context) {
    let (services, queue) = (context.cache::<Service>(SERVICES), Queue::default());
    let (pods, nodes) = (context.cache::<Pod>(PODS), context.cache::<Node>(NODES));
    let slices = packing::managed_slices(&context, MANAGER, &queue);
    follow_pods(&pods, &services, &queue);
    let (all, rezoned) = (services.clone(), queue.clone());
    nodes.subscribe(move |old, new| {
        if old.zip(new).is_some_and(|(old, new)| old.zone() != new.zone()) {
            all.all().iter().for_each(|service| rezoned.add(service.metadata.key()));
        }
    });
    plan_each(&context, &services, &queue, move |service, _| {
        let zone_of = |node: &str| nodes.named("", node)?.zone().map(Str::from);
        plan(service, &pods_of(service, &pods), &slices.of(&service.metadata.key()), &zone_of)
    })
    .await;
}

fn plan(
    service: &Service,
    pods: &[Arc<Pod>],
    slices: &[Arc<EndpointSlice>],
    zone_of: &dyn Fn(&str) -> Option<Str>,
) -> Plan {
    let owner = &service.metadata;
    // A Service that is being deleted in the foreground would never be rid of its slices.
    if owner.is_deleting() && (slices.is_empty() || waits_for_collector(owner)) {
        return Plan::default();
    }
    let mut endpoints = BTreeMap::<_, Vec<_>>::new();
    for family in families(service).into_iter().filter(|_| selector(service).is_some()) {
        let shapes_before = endpoints.len();
        for member in members(service, pods, family) {
            let endpoint = endpoint(service, &member, zone_of(&member.pod.node_name));
            endpoints.entry((family.into(), member.ports)).or_default().push(endpoint);
        }
        if endpoints.len() == shapes_before {
            endpoints.insert((family.into(), Vec::new()), Vec::new());
        }
    }
    let (labels, annotations) = (inherited_labels(service), None);
    packing::plan(&Wanted { owner, owner_resource: SERVICES, manager: MANAGER, labels, annotations, endpoints }, slices)
}

fn endpoint(service: &Service, member: &Member, zone: Option<Str>) -> Endpoint {
    let (serving, terminating) = (member.pod.is_ready(), member.pod.metadata.is_deleting());
    let ready = service.spec.publish_not_ready_addresses || (serving && !terminating);
    Endpoint {
        addresses: [member.ip.to_string().into()].into(),
        conditions: EndpointConditions { ready: Some(ready), serving: Some(serving), terminating: Some(terminating) },
        hostname: member.hostname.clone(),
        node_name: member.pod.node_name.clone(),
        hints: hints(&service.spec.traffic_distribution, &member.pod.node_name, zone.as_deref()).map(Box::new),
        zone,
        target_ref: Some(member.target()),
    }
}

fn hints(distribution: &str, node: &str, zone: Option<&str>) -> Option<Value> {
    let zone = zone.filter(|_| !distribution.is_empty()).map(|zone| ("forZones", zone));
    let node = (distribution == "PreferSameNode" && !node.is_empty()).then_some(("forNodes", node));
    zone.or(node)?;
    Some(zone.into_iter().chain(node).map(|(field, name)| (field, json!([{"name": name}]))).collect())
}

#[cfg(test)]
mod tests {
    use coracle_model::json::Read;

    use super::*;
    use crate::endpoints::testing::{service, serving};
    use crate::testing::Object;

    fn planned(service: Object, pods: &[Arc<Pod>], slices: &[Arc<EndpointSlice>]) -> Plan {
        plan(&service.view(), pods, slices, &|_| Some("north".into()))
    }

    /// The slices that a first plan makes, named by number.
    fn slices_for(pods: &[Arc<Pod>]) -> Vec<Arc<EndpointSlice>> {
        let plan = planned(service(), pods, &[]);
        let made = |each: usize| Object(plan.body(each).clone()).with("metadata.name", each.to_string()).view();
        (0..plan.summary().len()).map(made).collect()
    }

    #[test]
    fn an_empty_slice_waits_for_the_first_pod() {
        let empty = slices_for(&[]);
        assert_eq!((empty.len(), empty[0].endpoints.len()), (1, 0));
        assert!(!planned(service(), &[], &empty).has_writes());
        let plan = planned(service(), &[serving(1, 8080).build()], &empty);
        assert_eq!(plan.summary(), ["patch endpointslices 0"]);
        assert_eq!(plan.body(0)["ports"][0]["port"], 8080);
    }

    #[test]
    fn a_pod_that_is_being_deleted_serves_but_is_not_ready() {
        let pods = [serving(1, 80).deleting().build(), serving(2, 80).phase("Failed").build()];
        let plan = planned(service().with("spec.trafficDistribution", "PreferClose"), &pods, &[]);
        let [endpoint] = plan.body(0)["endpoints"].items() else { panic!("one endpoint") };
        assert_eq!(endpoint["conditions"], json!({"ready": false, "serving": true, "terminating": true}));
        assert_eq!(endpoint["hints"], json!({"forZones": [{"name": "north"}]}));
    }

    #[test]
    fn one_change_among_many_pods_rewrites_one_slice() {
        let mut pods: Vec<_> = (0..250).map(|number| serving(number, 80).build()).collect();
        let slices = slices_for(&pods);
        assert_eq!(slices.iter().map(|slice| slice.endpoints.len()).collect::<Vec<_>>(), [100, 100, 50]);
        assert!(!planned(service(), &pods, &slices).has_writes());
        pods[120] = serving(999, 80).build();
        assert_eq!(planned(service(), &pods, &slices).summary(), ["patch endpointslices 1"]);
    }

    #[test]
    fn pods_with_other_ports_get_another_slice_until_they_go() {
        let pods = [serving(1, 80).build(), serving(2, 8080).build()];
        assert_eq!(planned(service(), &pods[..1], &slices_for(&pods)).summary(), ["delete endpointslices 1"]);
    }

    #[test]
    fn a_service_that_loses_its_selector_loses_its_slices() {
        let plan = planned(service().with("spec.selector", Value::Null), &[], &slices_for(&[]));
        assert_eq!(plan.summary(), ["delete endpointslices 0"]);
    }
}
