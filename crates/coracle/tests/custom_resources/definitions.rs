//! A definition's own life: refusal, names and deletion.

use serde_json::json;

use crate::{WIDGETS, assert_has, redefine, widget, with_widgets};

#[test]
fn a_faulty_definition_is_refused() {
    let cluster = with_widgets();
    for (from, to, fault) in [
        ("self == oldSelf", "self == 1", "no matching overload"),
        ("self == oldSelf", &*format!("\"self.matches('{}')\"", "a".repeat(200)), "estimated rule cost exceeds budget"),
        ("default: 1,", "default: 11,", "properties[replicas].default: Invalid value: 11"),
        ("storage: false", "storage: true", "exactly one version marked as storage version"),
        ("scope: Namespaced", "scope: Cluster", "spec.scope: Invalid value: \"Cluster\": field is immutable"),
        ("name: v1\n", "name: v2\n", "v1 was previously a storage version"),
        ("- jsonPath: .spec.color", "- jsonPath: .spec.parts", "must point to a field of type string"),
        ("example.com", "example.k8s.io", "api-approved.kubernetes.io"),
    ] {
        assert_has(&cluster.try_apply(&WIDGETS.replace(from, to)).failed(), fault);
    }
}

#[test]
fn a_name_goes_to_whoever_waits_for_it() {
    let cluster = with_widgets();
    cluster.apply(&WIDGETS.replace("widgets", "wheels").replace("kind: Widget", "kind: Wheel"));
    cluster.wait_for_field(
        "crd wheels.example.com",
        "{.status.conditions[*].reason}",
        "ShortNamesConflict NotAccepted",
    );
    assert_has(&cluster.run("kubectl get --raw /apis/example.com/v1/wheels").failed(), "NotFound");
    cluster.kubectl("delete crd widgets.example.com");
    cluster.wait("--for condition=Established crd/wheels.example.com");
    assert_has(&cluster.kubectl("get --raw /apis/example.com/v1/wheels"), "WheelList");
}

#[test]
fn a_list_is_published_under_its_own_kind() {
    let cluster = with_widgets();
    redefine(&cluster, "/spec/names/listKind", json!("Bunch"));
    assert_has(&cluster.kubectl("get --raw /apis/example.com/v1/widgets"), r#""kind":"Bunch""#);
    assert_has(&cluster.kubectl("get --raw /openapi/v3/apis/example.com/v1"), r#""com.example.v1.Bunch":{"#);
}

#[test]
fn a_definition_cannot_take_over_a_built_in_resource() {
    let cluster = with_widgets();
    let approved = "metadata:\n  annotations: {api-approved.kubernetes.io: unapproved}\n";
    let definition = WIDGETS.replace("widgets", "priorityclasses").replace("example.com", "scheduling.k8s.io");
    cluster.apply(&definition.replace("metadata:\n", approved));
    let name = "crd priorityclasses.scheduling.k8s.io";
    cluster.wait_for_field(name, "{.status.conditions[*].reason}", "PluralConflict NotAccepted");
    cluster.kubectl("create priorityclass kept --value 1");
    cluster.kubectl(&format!("delete {name}"));
    assert_eq!(cluster.get("priorityclass kept")["value"], 1);
}

#[test]
fn deleting_a_definition_deletes_its_objects_first() {
    let cluster = with_widgets();
    cluster.apply(&widget("free", json!({})));
    cluster.apply(&widget("held", json!({})));
    cluster.kubectl(r#"patch widget held --type merge -p '{"metadata": {"finalizers": ["example.com/hold"]}}'"#);
    cluster.kubectl("delete crd widgets.example.com --wait=false");
    cluster.wait_for_field("widgets", "{.items[*].metadata.name}", "held");
    assert_has(&cluster.try_apply(&widget("late", json!({}))).failed(), "custom resource definition is terminating");

    cluster.kubectl(r#"patch widget held --type merge -p '{"metadata": {"finalizers": null}}'"#);
    cluster.wait_for_field("crds", "{.items}", "[]");
    assert_has(&cluster.run("kubectl get --raw /apis/example.com").failed(), "NotFound");
    cluster.apply(WIDGETS);
    assert_eq!(cluster.get("widgets")["items"], json!([]));
}

#[test]
fn a_watch_sees_the_deletions_and_then_ends() {
    let cluster = with_widgets();
    cluster.apply(&widget("a", json!({})));
    let events = cluster.sh("kubectl get --raw '/apis/example.com/v1/widgets?watch=true' |
            { read -r added; kubectl delete crd widgets.example.com >&2; cat; }");
    assert_has(&events, r#""type":"DELETED""#);
}
