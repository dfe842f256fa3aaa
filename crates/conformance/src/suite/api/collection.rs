//! Garbage collection.

use serde_json::{Value, json};

use crate::kit::{Test, name_of};

cases![background, orphans, foreground, two_owners, circle];

/// Makes an owner of pods that stay Pending, and waits for them.
fn owner(t: &Test, resource: &str, name: &str, replicas: usize) -> (Value, Vec<Value>) {
    let spec =
        format!("{{replicas: {replicas}, template: {{spec: {{nodeSelector: {{example.com/nowhere: 'true'}}}}}}}}");
    (t.workload(resource, name, &spec), t.count(&format!("pods?labelSelector=app={name}"), replicas, "{}"))
}

fn reference(owner: &Value) -> Value {
    let (name, uid) = (name_of(owner), &owner["metadata"]["uid"]);
    json!({"apiVersion": "v1", "kind": owner["kind"], "name": name, "uid": uid, "blockOwnerDeletion": true})
}

fn background(t: &Test) {
    for resource in ["replicationcontrollers", "deployments"] {
        owner(t, resource, "web", 2);
        t.delete(&format!("{resource}/web?propagationPolicy=Background"));
        t.count("replicasets", 0, "{}");
        t.count("pods", 0, "{}");
    }
}

fn orphans(t: &Test) {
    for (resource, dependents, count) in [("replicationcontrollers", "pods", 20), ("deployments", "replicasets", 1)] {
        owner(t, resource, resource, count);
        t.delete(&format!("{resource}/{resource}?propagationPolicy=Orphan"));
        t.gone(&format!("{resource}/{resource}"));
        t.stays(dependents, 2, "{items: [{metadata: {name: '*'}}]}");
        t.count(dependents, count, "{metadata: {ownerReferences: [], deletionTimestamp: null}}");
    }
}

fn foreground(t: &Test) {
    let (_, pods) = owner(t, "replicationcontrollers", "web", 10);
    let held = format!("pods/{}", name_of(&pods[0]));
    t.patch(&held, "{metadata: {finalizers: [example.com/held]}}");
    t.patch_at_end(&held, "{metadata: {finalizers: null}}");
    t.delete("replicationcontrollers/web?propagationPolicy=Foreground");
    t.count("pods", 1, "{metadata: {deletionTimestamp: '*'}}");
    t.stays("replicationcontrollers/web", 2, "{metadata: {deletionTimestamp: '*', finalizers: [foregroundDeletion]}}");
    t.patch(&held, "{metadata: {finalizers: null}}");
    t.gone("replicationcontrollers/web");
    assert_eq!(t.names("pods"), "");
}

fn two_owners(t: &Test) {
    let (_, pods) = owner(t, "replicationcontrollers", "going", 6);
    let (staying, _) = owner(t, "replicationcontrollers", "staying", 0);
    for pod in &pods[..3] {
        let second_owner = json!({"metadata": {"ownerReferences": [reference(&staying)]}});
        t.edit(&format!("pods/{}", name_of(pod)), &second_owner.to_string());
    }
    t.delete("replicationcontrollers/going?propagationPolicy=Foreground");
    t.gone("replicationcontrollers/going");
    for pod in t.count("pods", 3, "{metadata: {deletionTimestamp: null}}") {
        assert_eq!(pod["metadata"]["ownerReferences"], json!([reference(&staying)]));
    }
}

fn circle(t: &Test) {
    let pods = ["a", "b", "c"].map(|name| t.pod(name, "{nodeSelector: {example.com/nowhere: 'true'}}"));
    for (name, owner) in ["b", "c", "a"].into_iter().zip(&pods) {
        t.patch(&format!("pods/{name}"), &json!({"metadata": {"ownerReferences": [reference(owner)]}}));
    }
    t.delete("pods/a?propagationPolicy=Foreground");
    t.count("pods", 0, "{}");
}
