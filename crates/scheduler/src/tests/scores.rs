//! Which of the nodes that fit is chosen.

use super::*;

/// The node that is chosen whichever the search starts at.
#[track_caller]
fn choice(snapshot: &mut Snapshot, pod: &Pod) -> String {
    let decisions: Vec<_> = (0..4).map(|_| snapshot.decide(pod)).collect();
    assert!(decisions.iter().all(|each| *each == decisions[0]), "a tie: {decisions:?}");
    let Decision::Bind { node } = &decisions[0] else { panic!("{decisions:?}") };
    node.to_string()
}

fn preferring(kind: &str, entry: Value) -> Value {
    json!({"affinity": {kind: {"preferredDuringSchedulingIgnoredDuringExecution": [entry]}}})
}

#[test]
fn the_emptier_node_wins_unless_a_preference_outweighs_it() {
    let mut snapshot = cluster([node("a"), node("b"), on("a", pod("db", "1", json!({})))]);
    let mut choose = |spec| choice(&mut snapshot, &pod("web", "100m", spec));
    assert_eq!(choose(json!({})), "b");
    let in_a = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]});
    assert_eq!(choose(preferring("nodeAffinity", json!({"weight": 1, "preference": in_a}))), "a");
    assert_eq!(choose(preferring("podAffinity", json!({"weight": 1, "podAffinityTerm": term("db", HOST)}))), "a");

    snapshot.set(node_with("b", json!({"taints": [{"key": "k", "effect": "PreferNoSchedule"}]})));
    assert_eq!(choice(&mut snapshot, &pod("web", "100m", json!({}))), "a");
    let wary = preferring("podAntiAffinity", json!({"weight": 1, "podAffinityTerm": term("web", HOST)}));
    snapshot.extend([node("b"), on("b", pod("wary", "0", wary))]);
    assert_eq!(choice(&mut snapshot, &pod("web", "100m", json!({}))), "a");
}

#[test]
fn replicas_spread_by_their_owner_their_service_or_their_constraint() {
    let owner = serde_json::from_value(json!([{"kind": "ReplicaSet", "uid": "rs", "controller": true}])).unwrap();
    let template = edited(&pod("web", "10m", json!({})), |pod| pod.metadata.owner_references = owner);
    let mut snapshot = cluster([node("a"), node("b"), on("a", pod("db", "400m", json!({})))]);
    snapshot.extend((0..2).map(|n| on("b", edited(&template, |pod| pod.metadata.name = format!("web-{n}").into()))));
    assert_eq!(choice(&mut snapshot, &template), "a");
    assert_eq!(choice(&mut snapshot, &pod("web", "10m", spreading("web", ZONE, "ScheduleAnyway"))), "a");

    let bare = pod("web", "10m", json!({}));
    assert_eq!(choice(&mut snapshot, &bare), "b");
    let service = json!({"metadata": {"name": "web", "namespace": "default"}, "spec": {"selector": {"app": "web"}}});
    snapshot.set(Object::Service(view(service)));
    assert_eq!(choice(&mut snapshot, &bare), "a");
}

#[test]
fn a_node_that_has_a_large_image_wins() {
    let Object::Node(plain) = node("b") else { unreachable!() };
    let mut stocked = Arc::unwrap_or_clone(plain);
    stocked.status.images =
        serde_json::from_value(json!([{"names": ["model:latest"], "sizeBytes": 900_000_000}])).unwrap();
    let mut snapshot = cluster([node("a"), Object::Node(stocked.into())]);
    assert_eq!(choice(&mut snapshot, &pod("p", "", json!({"containers": [{"image": "model"}]}))), "b");
}

#[test]
fn samples_of_a_large_cluster_fill_it_evenly() {
    let names: Vec<_> = (0..300).map(|n| format!("{}{n}", ["a", "b", "c"][n / 100])).collect();
    let mut snapshot = cluster(names.iter().map(|name| node(name)));
    let template = pod("web", "100m", spreading("web", ZONE, "DoNotSchedule"));
    for n in 0..900 {
        snapshot.schedule(&edited(&template, |pod| pod.metadata.name = format!("web-{n}").into()));
    }
    let counts: Vec<_> =
        names.iter().map(|name| snapshot.hosts[snapshot.node_named(name).unwrap()].pods.len()).collect();
    assert!(counts.chunks(100).all(|zone| zone.iter().sum::<usize>() == 300), "{counts:?}");
    assert!(counts.iter().all(|pods| (2..=4).contains(pods)), "{counts:?}");
}
