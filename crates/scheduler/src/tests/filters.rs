//! Which nodes fit, and how a refusal reads. The messages are those that upstream 1.34 gives.

use super::*;

#[test]
fn counts_requests_and_words_a_shortage_as_upstream_does() {
    let mut snapshot = cluster([]);
    let web = |n: u8| pod(&format!("web-{n}"), "1500m", json!({}));
    assert_eq!(snapshot.refusal(&web(1)), "no nodes available to schedule pods");
    snapshot.extend([node("a"), node("b")]);
    assert_ne!(snapshot.schedule(&web(1)), snapshot.schedule(&web(2)));
    let shortage = "0/2 nodes are available: 2 Insufficient cpu. no new claims to deallocate, preemption: 0/2 nodes are available:";
    assert_eq!(snapshot.refusal(&web(3)), format!("{shortage} 2 No preemption victims found for incoming pod."));
    assert_eq!(
        snapshot.refusal(&pod("huge", "3", json!({}))),
        format!("{shortage} 2 Preemption is not helpful for scheduling.")
    );
    let short = Reason::Insufficient { resource: "cpu".into(), asked: 1500, free: 500, allocatable: 2000 };
    assert_eq!(snapshot.reasons(&web(3)), [short]);

    let finished = edited(&web(1), |pod| pod.phase = coracle_model::pod::Phase::Succeeded);
    snapshot.set(on("a", finished));
    snapshot.schedule(&web(3));
}

#[test]
fn the_message_hides_later_reasons_and_the_explanation_does_not() {
    let taint = json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]});
    let mut snapshot = cluster([node_with("a", taint), node_with("b", json!({"unschedulable": true})), node("c")]);
    let containers = json!([{"resources": {"requests": {"cpu": "3", "nvidia.com/gpu": "1"}}}]);
    let message = snapshot.refusal(&pod("p", "", json!({"containers": containers})));
    let causes = "1 Insufficient cpu, 1 Insufficient nvidia.com/gpu, 1 node(s) had untolerated taint(s), 1 node(s) were unschedulable.";
    assert!(message.starts_with(&format!("0/3 nodes are available: {causes}")), "{message}");
    let reasons = snapshot.reasons(&pod("p", "3", json!({"nodeSelector": {ZONE: "x"}})));
    assert!(
        matches!(reasons[..], [Reason::Taint(_), Reason::NodeSelector { .. }, Reason::Insufficient { .. }]),
        "{reasons:?}"
    );
    assert_eq!(snapshot.fitting(&pod("p", "1", json!({"tolerations": [{"operator": "Exists"}]}))), "a b c");
}

#[test]
fn a_pod_that_names_its_node_is_tried_only_there() {
    let mut snapshot = cluster([node("a"), node("b"), on("a", pod("big", "2", json!({})))]);
    let terms =
        json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]});
    let spec = json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}});
    let message = snapshot.refusal(&pod("p", "1", spec.clone()));
    assert!(message.contains(": 1 Insufficient cpu, 1 node(s) didn't satisfy plugin(s) [NodeAffinity]. "), "{message}");
    assert_eq!(snapshot.schedule(&pod("p", "0", spec)), "a");
}

#[test]
fn host_ports_collide_by_protocol_and_address() {
    let using = |name, protocol: &str, ip: &str| {
        pod(name, "", json!({"containers": [{"ports": [{"hostPort": 80, "protocol": protocol, "hostIP": ip}]}]}))
    };
    let mut snapshot = cluster([node("a"), on("a", using("holder", "TCP", "10.0.0.1"))]);
    let fitting = [("TCP", ""), ("TCP", "10.0.0.2"), ("UDP", "")]
        .map(|(protocol, ip)| snapshot.fitting(&using("p", protocol, ip)));
    assert_eq!(fitting, ["", "a", "a"]);
}

#[test]
fn a_node_holds_only_so_many_pods_and_no_request_overflows_it() {
    let mut snapshot = cluster((0..110).map(|n| on("a", pod(&format!("p-{n}"), "9e30", json!({})))).chain([node("a")]));
    assert_eq!(snapshot.reasons(&pod("p", "0", json!({}))), [Reason::TooManyPods { allocatable: 110 }]);
    (0..110).for_each(|n| snapshot.remove(on("a", pod(&format!("p-{n}"), "0", json!({})))));
    assert_eq!(snapshot.fitting(&pod("p", "2", json!({}))), "a");
}

#[test]
fn affinity_draws_to_a_domain_and_the_first_of_a_kind_goes_anywhere() {
    let mut snapshot = cluster([node("a1"), node("a2"), node("b1")]);
    let near_db = |name| pod(name, "0", requiring("podAffinity", term("db", ZONE)));
    assert_eq!(snapshot.fitting(&near_db("web")), "");
    assert_eq!(snapshot.fitting(&near_db("db-1")), "a1 a2 b1");
    snapshot.set(on("a1", near_db("db-1")));
    assert_eq!([snapshot.fitting(&near_db("web")), snapshot.fitting(&near_db("db-2"))], ["a1 a2", "a1 a2"]);
}

#[test]
fn anti_affinity_works_both_ways_and_across_chosen_namespaces() {
    let loner = pod("loner", "0", requiring("podAntiAffinity", term("web", ZONE)));
    let mut snapshot = cluster([node("a1"), node("a2"), node("b1"), on("a1", loner)]);
    let web = pod("web", "0", json!({}));
    assert_eq!(snapshot.fitting(&web), "b1");
    let elsewhere = edited(&web, |pod| pod.metadata.namespace = "other".into());
    assert_eq!(snapshot.fitting(&elsewhere), "a1 a2 b1");

    snapshot.set(on("b1", elsewhere));
    let mut by_team = term("web", HOST);
    by_team["namespaceSelector"] = json!({"matchLabels": {"team": "x"}});
    let shy = pod("shy", "0", requiring("podAntiAffinity", by_team));
    assert_eq!(snapshot.fitting(&shy), "a1 a2 b1");
    snapshot.set(Object::Namespace(view(json!({"metadata": {"name": "other", "labels": {"team": "x"}}}))));
    assert_eq!(snapshot.fitting(&shy), "a1 a2");
}

#[test]
fn spread_keeps_the_skew_among_the_nodes_that_take_part() {
    let tainted = node_with("c1", json!({"taints": [{"key": "k", "effect": "NoSchedule"}]}));
    let mut snapshot = cluster([node("a1"), node("a2"), node("b1"), tainted, on("a1", pod("web-1", "0", json!({})))]);
    let web = |setting: &str, value: Value| {
        let mut spec = spreading("web", ZONE, "DoNotSchedule");
        spec["topologySpreadConstraints"][0][setting] = value;
        pod("web-9", "0", spec)
    };
    assert_eq!(snapshot.fitting(&web("maxSkew", json!(1))), "b1");
    snapshot.set(on("b1", pod("web-2", "0", json!({}))));
    let skew = Reason::Skew { topology_key: ZONE.into(), here: 1, fewest: 0, max_skew: 1 };
    assert_eq!(snapshot.reasons(&web("maxSkew", json!(1))), [skew]);
    assert_eq!(snapshot.fitting(&web("nodeTaintsPolicy", json!("Honor"))), "a1 a2 b1");
    snapshot.remove(node("c1"));
    assert_eq!(snapshot.fitting(&web("maxSkew", json!(1))), "a1 a2 b1");
    assert_eq!(snapshot.fitting(&web("minDomains", json!(3))), "");
    assert_eq!(
        snapshot.reasons(&web("topologyKey", json!("rack"))),
        [Reason::SpreadLabel { topology_key: "rack".into() }]
    );
}
