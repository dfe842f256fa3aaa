//! Who is evicted for a pod of higher priority.

use super::*;

fn ranked(name: &str, cpu: &str, priority: i32) -> Arc<Pod> {
    pod(name, cpu, json!({"priority": priority}))
}

#[track_caller]
fn victims(snapshot: &mut Snapshot, pod: &Pod) -> String {
    let decision = snapshot.decide(pod);
    let Decision::Preempt { node, victims, .. } = decision else { panic!("{decision:?}") };
    victims.iter().fold(format!("{node}:"), |text, victim| text + " " + &victim.metadata.name)
}

#[test]
fn evicts_the_least_important_pods_and_no_more_than_needed() {
    let on_a = [ranked("low", "500m", 1), ranked("lower", "500m", 0), ranked("peer", "1", 10)].map(|pod| on("a", pod));
    let mut snapshot = cluster(on_a.into_iter().chain([node("a"), node("b"), on("b", ranked("mid", "2", 5))]));
    assert_eq!(victims(&mut snapshot, &ranked("new", "500m", 10)), "a: lower");
    assert_eq!(victims(&mut snapshot, &ranked("new", "1", 10)), "a: low lower");
    assert_eq!(victims(&mut snapshot, &ranked("new", "1500m", 10)), "b: mid");
    assert!(
        snapshot
            .refusal(&ranked("new", "1500m", 5))
            .ends_with("1 Insufficient cpu, 1 No preemption victims found for incoming pod.")
    );
    let polite = pod("new", "1", json!({"priority": 10, "preemptionPolicy": "Never"}));
    assert!(snapshot.refusal(&polite).ends_with("preemption: not eligible due to preemptionPolicy=Never."));
}

#[test]
fn keeps_a_budget_wherever_it_can() {
    let budget = |allowed: i32| {
        let (metadata, spec) =
            (json!({"name": "db", "namespace": "default"}), json!({"selector": {"matchLabels": {"app": "db"}}}));
        Object::Budget(view(json!({"metadata": metadata, "spec": spec, "status": {"disruptionsAllowed": allowed}})))
    };
    let pods = [on("a", ranked("db-1", "1", 0)), on("a", ranked("web", "1", 2)), on("b", ranked("batch", "2", 5))];
    let mut snapshot = cluster(pods.into_iter().chain([node("a"), node("b"), budget(0)]));
    assert_eq!(victims(&mut snapshot, &ranked("new", "1", 10)), "a: web");
    assert_eq!(victims(&mut snapshot, &ranked("new", "2", 10)), "b: batch");
    snapshot.set(budget(1));
    assert_eq!(victims(&mut snapshot, &ranked("new", "1", 10)), "a: db-1");
}

#[test]
fn evicts_for_anti_affinity_but_never_a_pod_that_it_must_be_near() {
    let mut snapshot = cluster([node("a"), on("a", ranked("db", "1500m", 0))]);
    let wanting = |kind, cpu| {
        let mut spec = requiring(kind, term("db", HOST));
        spec["priority"] = json!(10);
        pod("new", cpu, spec)
    };
    assert_eq!(victims(&mut snapshot, &wanting("podAntiAffinity", "0")), "a: db");
    assert!(snapshot.refusal(&wanting("podAffinity", "1")).ends_with("1 node(s) didn't match pod affinity rules."));
}

#[test]
fn reserved_room_yields_only_to_a_higher_priority() {
    let mut snapshot = cluster([node("a")]);
    let nominee = ranked("nominee", "2", 5);
    snapshot.reserve(&nominee, "a");
    let fitting = [4, 5, 6].map(|priority| snapshot.fitting(&ranked("other", "1", priority)));
    assert_eq!(fitting, ["", "", "a"]);
    assert_eq!(snapshot.schedule(&nominee), "a");
}
