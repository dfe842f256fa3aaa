//! Changing and deleting namespaces.

use crate::kit::{JSON, Test, within_minutes};

cases![changes, deletion_empties, pods_go_first];

const OWN: &str = "namespaces/<ns>";

fn changes(t: &Test) {
    t.patch(OWN, "{metadata: {labels: {patched: 'true'}}}");
    t.update(OWN, "{metadata: {labels: {updated: 'true'}}}");
    t.check(&t.get(OWN), "{metadata: {labels: {patched: 'true', updated: 'true'}}}");
    t.patch("namespaces/<ns>/status", "{status: {conditions: [{type: Patched, status: 'True'}]}}");
    t.condition("namespaces/<ns>/status", "Patched", "");
    t.update("namespaces/<ns>/status", "{status: {conditions: [{type: Updated, status: 'True'}]}}");
    t.condition(OWN, "Updated", "");
    for finalizers in [&["kubernetes", "example.com/held"][..], &["kubernetes"]] {
        let mut namespace = t.get(OWN);
        namespace["spec"]["finalizers"] = finalizers.into();
        t.send("PUT", "namespaces/<ns>/finalize", JSON, &namespace.to_string()).ok();
        assert_eq!(t.get(OWN)["spec"], namespace["spec"]);
    }
}

/// Upstream's loop can be minutes behind, with the namespaces of earlier tests.
fn is_emptied(t: &Test) {
    within_minutes(10, "the namespace to go", || t.try_get(OWN).is_refusal(404, ""));
}

fn deletion_empties(t: &Test) {
    t.running("web", "{}");
    t.service("web", "{}");
    t.delete(OWN);
    is_emptied(t);
    t.create("namespaces", "<ns>", "{}");
    assert_eq!([t.names("pods"), t.names("services")], ["", ""]);
}

fn pods_go_first(t: &Test) {
    t.running("held", "{}");
    t.patch("pods/held", "{metadata: {finalizers: [example.com/held]}}");
    t.patch_at_end("pods/held", "{metadata: {finalizers: null}}");
    t.create("configmaps", "needed", "{}");
    t.delete(OWN);
    within_minutes(10, "the pod's turn", || t.matches(&t.get("pods/held"), "{metadata: {deletionTimestamp: '*'}}"));
    t.wait(OWN, "{status: {phase: Terminating, conditions: [{type: NamespaceDeletionContentFailure}]}}");
    t.stays("configmaps/needed", 2, "{metadata: {deletionTimestamp: null}}");
    t.patch("pods/held", "{metadata: {finalizers: null}}");
    is_emptied(t);
}
