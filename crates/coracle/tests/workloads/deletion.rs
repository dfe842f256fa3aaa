//! Garbage collection and the deletion of namespaces.

use coracle_testkit::Cluster;
use serde_json::json;

use crate::objects::{Drive, Manifest, NAME, deployment, endless_job, object, two_nodes};

const RELEASE: &str = r#"--type merge -p '{"metadata":{"finalizers":null}}'"#;

fn map_owned_by(cluster: &Cluster, name: &str, owners: &[&str]) -> Manifest {
    let reference = |what: &&str| {
        let owner = cluster.get(what);
        let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "blockOwnerDeletion": true})
    };
    object("v1", "ConfigMap", name).with("metadata.ownerReferences", owners.iter().map(reference).collect::<Vec<_>>())
}

#[test]
fn dependents_go_after_before_or_not_at_all() {
    let cluster = two_nodes();
    cluster.put(&[deployment("after", 2), deployment("before", 2), deployment("orphaned", 2)]);
    cluster.wait_for_each("deploy", "{.status.readyReplicas}", &["2"; 3]);
    let held = cluster.kubectl("get pods -l app=before -o jsonpath=pod/{.items[0].metadata.name}");
    cluster.kubectl(&format!(r#"patch {held} -p '{{"metadata":{{"finalizers":["example.com/hold"]}}}}'"#));
    let kept = cluster.kubectl("get pods -l app=orphaned -o name");

    cluster.sh("kubectl delete deploy after; kubectl delete deploy orphaned --cascade=orphan");
    cluster.kubectl("delete deploy before --cascade=foreground --wait=false");
    let left = ["Deployment", "ReplicaSet before", "Pod before", "ReplicaSet orphaned", "Pod orphaned", "Pod orphaned"];
    cluster.wait_for_each("deploy,rs,pods", "{.kind} {.metadata.labels.app}", &left);
    cluster.kubectl(&format!("patch {held} {RELEASE}"));
    cluster.wait_for_none("deploy");

    cluster.put(&[deployment("orphaned", 2)]);
    cluster.rolled_out("deploy/orphaned");
    assert_eq!(cluster.kubectl("get pods -o name"), kept);
}

#[test]
fn an_object_goes_with_its_last_owner_of_any_kind_even_across_a_restart() {
    let mut cluster = two_nodes();
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"plural": "boats", "kind": "Boat"});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]});
    cluster
        .put(&[object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "boats.example.com").with("spec", spec)]);
    cluster.wait("--for condition=Established crd/boats.example.com");
    cluster.put(&[
        object("example.com/v1", "Boat", "a"),
        object("example.com/v1", "Boat", "b"),
        object("v1", "Node", "far"),
    ]);
    let stranger = json!([{"apiVersion": "v1", "kind": "Secret", "name": "never", "uid": "never"}]);
    let unknown = json!([{"apiVersion": "later.example.com/v1", "kind": "Later", "name": "a", "uid": "a"}]);
    cluster.put(&[
        map_owned_by(&cluster, "of-a", &["boat a"]),
        map_owned_by(&cluster, "of-b", &["boat b"]),
        map_owned_by(&cluster, "shared", &["boat a", "node far"]),
        object("v1", "ConfigMap", "dangling").with("metadata.ownerReferences", stranger),
        object("v1", "ConfigMap", "unknown").with("metadata.ownerReferences", unknown),
    ]);
    cluster.kubectl("delete boat a");
    cluster.wait_for_each("configmaps", NAME, &["kube-root-ca.crt", "of-b", "shared", "unknown"]);
    cluster.restart();
    cluster.kubectl("delete node far");
    cluster.wait_for_each("configmaps", NAME, &["kube-root-ca.crt", "of-b", "unknown"]);
    cluster.kubectl("delete crd boats.example.com");
    cluster.wait_for_each("configmaps", NAME, &["kube-root-ca.crt", "unknown"]);
}

#[test]
fn a_ring_of_owners_does_not_hold_a_foreground_deletion() {
    let cluster = two_nodes();
    cluster.put(&[object("v1", "ConfigMap", "a"), object("v1", "ConfigMap", "b"), object("v1", "ConfigMap", "c")]);
    cluster.put(
        &[("a", "cm c"), ("b", "cm a"), ("c", "cm b")].map(|(name, owner)| map_owned_by(&cluster, name, &[owner])),
    );
    cluster.kubectl("delete cm a --cascade=foreground --wait=false");
    cluster.wait_for_each("configmaps", NAME, &["kube-root-ca.crt"]);
}

#[test]
fn a_namespace_is_furnished_emptied_and_says_what_holds_it() {
    let cluster = two_nodes();
    cluster.kubectl("create namespace shop");
    cluster.wait_for_each("-n shop serviceaccounts,configmaps", NAME, &["default", "kube-root-ca.crt"]);
    cluster.kubectl("-n shop delete serviceaccount/default configmap/kube-root-ca.crt --wait=false");
    cluster.wait_for_each("-n shop serviceaccounts,configmaps", NAME, &["default", "kube-root-ca.crt"]);
    let held = object("v1", "Secret", "held").with("metadata.finalizers", json!(["example.com/hold"]));
    cluster.put(&[deployment("web", 3), endless_job(), held].map(|each| each.with("metadata.namespace", "shop")));
    cluster.wait_for_each("-n shop pods", "{.status.phase}", &["Running"; 4]);

    cluster.kubectl("delete namespace shop --wait=false");
    let message = r#"{.status.conditions[?(@.type=="NamespaceFinalizersRemaining")].message}"#;
    let holder = "Some content in the namespace has finalizers remaining: example.com/hold in 1 resource instances";
    cluster.wait_for_field("namespace shop", message, holder);
    cluster.kubectl(&format!("-n shop patch secret held {RELEASE}"));
    cluster.wait_for_none("namespace shop");
    cluster.wait_for_none("-n shop all,serviceaccounts,configmaps,secrets");
}
