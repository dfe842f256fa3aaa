//! Pods with claims.

use coracle_model::storage::{BIND_COMPLETED, NO_PROVISIONER};

use super::*;
use crate::VolumeStep;

fn mounting(name: &str, claims: &[&str]) -> Arc<Pod> {
    pod(
        name,
        "0",
        json!({"volumes": claims.iter().map(|claim| json!({"persistentVolumeClaim": {"claimName": claim}})).collect::<Value>()}),
    )
}

fn claim(name: &str, volume: &str, mode: &str) -> Object {
    let metadata = json!({"name": name, "namespace": "default", "annotations": {BIND_COMPLETED: "yes"}});
    Object::Claim(view(
        json!({"metadata": metadata, "spec": {"storageClassName": "local", "volumeName": volume, "accessModes": [mode]}}),
    ))
}

fn volume(name: &str, node: &str) -> Object {
    let terms =
        json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}]});
    let spec =
        json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "nodeAffinity": {"required": terms}});
    Object::Volume(view(json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": "Available"}})))
}

fn class(provisioner: &str) -> Object {
    Object::StorageClass(view(json!({
        "metadata": {"name": "local"}, "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": ["a"]}]}],
    })))
}

#[test]
fn a_claim_must_exist_and_be_bound_and_its_volume_be_within_reach() {
    let (mut snapshot, pod) = (cluster([node("a"), node("b")]), mounting("p", &["data"]));
    assert_eq!(snapshot.refusal(&pod), "0/2 nodes are available: persistentvolumeclaim \"data\" not found.");
    snapshot.set(claim("data", "", "ReadWriteOncePod"));
    assert_eq!(snapshot.refusal(&pod), "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.");
    snapshot.extend([claim("data", "disk", "ReadWriteOncePod"), volume("disk", "b")]);
    assert_eq!(snapshot.reasons(&pod), [Reason::VolumeAffinity { claim: "data".into(), volume: "disk".into() }]);
    assert_eq!(snapshot.schedule(&pod), "b");
    assert!(
        snapshot
            .refusal(&mounting("second", &["data"]))
            .contains("2 node(s) unavailable due to PersistentVolumeClaim with")
    );
}

#[test]
fn claims_that_wait_for_a_consumer_each_get_a_volume_of_their_own() {
    let claims = ["x", "y", "z"].map(|name| claim(name, "", "ReadWriteOnce"));
    let volumes = [volume("a1", "a"), volume("b1", "b"), volume("b2", "b")];
    let mut snapshot = cluster([node("a"), node("b"), class(NO_PROVISIONER)].into_iter().chain(claims).chain(volumes));
    let both = mounting("p", &["x", "y"]);
    let Decision::Provide { node, steps } = snapshot.decide(&both) else { panic!() };
    assert_eq!((node.as_str(), steps.len()), ("b", 2));
    snapshot.extend(steps.iter().map(|step| step.outcome(&node)));
    assert_eq!(snapshot.decide(&both), Decision::Provide { node, steps: Vec::new() });
    assert_eq!(snapshot.fitting(&mounting("q", &["z"])), "a");
}

#[test]
fn a_volume_is_provisioned_where_its_class_allows() {
    let mut snapshot =
        cluster([node("a1"), node("a2"), node("b1"), class("example.com/disk"), claim("x", "", "ReadWriteOnce")]);
    let pod = mounting("p", &["x"]);
    assert_eq!(snapshot.fitting(&pod), "a1 a2");
    let Decision::Provide { node, steps } = snapshot.decide(&pod) else { panic!() };
    assert!(matches!(steps[..], [VolumeStep::Provision { .. }]));
    snapshot.set(steps[0].outcome(&node));
    assert_eq!(snapshot.fitting(&pod), node);
}
