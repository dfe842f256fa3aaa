//! What the server says of itself, and of the APIs that are added to it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::kit::{Read, Test};

cases![version, groups, extension_groups, aggregated, custom_kinds, no_table_for_a_review, another_server: Alone];

const AGGREGATED: [(&str, &str); 1] =
    [("accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList")];

/// A resource of each group that every cluster has.
const REQUIRED: [(&str, &str); 17] = [
    ("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations"),
    ("apiextensions.k8s.io/v1", "customresourcedefinitions"),
    ("apiregistration.k8s.io/v1", "apiservices"),
    ("apps/v1", "deployments"),
    ("authentication.k8s.io/v1", "tokenreviews"),
    ("authorization.k8s.io/v1", "selfsubjectaccessreviews"),
    ("autoscaling/v1", "horizontalpodautoscalers"),
    ("autoscaling/v2", "horizontalpodautoscalers"),
    ("batch/v1", "jobs"),
    ("certificates.k8s.io/v1", "certificatesigningrequests"),
    ("coordination.k8s.io/v1", "leases"),
    ("discovery.k8s.io/v1", "endpointslices"),
    ("events.k8s.io/v1", "events"),
    ("networking.k8s.io/v1", "ingresses"),
    ("node.k8s.io/v1", "runtimeclasses"),
    ("policy/v1", "poddisruptionbudgets"),
    ("storage.k8s.io/v1", "csinodes"),
];

fn is_listed(t: &Test, group_version: &str, resource: &str) {
    let (group, version) = group_version.split_once('/').expect("a group and a version");
    let entry = json!({"name": group, "versions": [{"groupVersion": group_version, "version": version}]});
    t.wait("/apis", &json!({"groups": [entry]}));
    t.wait(&format!("/apis/{group}"), &entry);
    t.wait(&format!("/apis/{group_version}"), &json!({"resources": [{"name": resource}]}));
}

fn is_aggregated(t: &Test, group_version: &str, resource: &str) {
    let (group, version) = group_version.split_once('/').unwrap_or(("", group_version));
    let versions = json!([{"version": version, "resources": [{"resource": resource, "responseKind": {"kind": "*"}}]}]);
    let list = json!({"kind": "APIGroupDiscoveryList", "items": [{"metadata": {"name": group}, "versions": versions}]});
    t.comes_to(&|| t.send_with(&AGGREGATED, "GET", if group.is_empty() { "/api" } else { "/apis" }, ""), &list);
}

fn version(t: &Test) {
    t.check(&t.get("/version"), "{major: '1', minor: '~34', gitVersion: '~v1.34.'}");
}

fn groups(t: &Test) {
    t.check(&t.get("/api/v1"), "{resources: [{name: namespaces}]}");
    for (group_version, resource) in REQUIRED {
        is_listed(t, group_version, resource);
    }
    for group in t.get("/apis")["groups"].items().iter().filter(|group| !group["name"].text().ends_with(".example.com"))
    {
        let group = t.get(&format!("/apis/{}/", group["name"].text()));
        assert!(group["versions"].items().contains(&group["preferredVersion"]), "{group}");
    }
}

fn extension_groups(t: &Test) {
    is_listed(t, "apiextensions.k8s.io/v1", "customresourcedefinitions");
    is_listed(t, "admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations");
    is_listed(t, "admissionregistration.k8s.io/v1", "validatingwebhookconfigurations");
}

fn aggregated(t: &Test) {
    for (group_version, resource) in REQUIRED.into_iter().chain([("v1", "namespaces")]) {
        is_aggregated(t, group_version, resource);
    }
}

fn custom_kinds(t: &Test) {
    t.define("Widget", "{}");
    is_aggregated(t, "<group>/v1", "widgets");
    is_listed(t, "<group>/v1", "widgets");
}

fn no_table_for_a_review(t: &Test) {
    let review = t.object("selfsubjectaccessreviews", "", "{spec: {nonResourceAttributes: {path: /, verb: get}}}");
    let table = [("accept", "application/json;as=Table;v=v1;g=meta.k8s.io")];
    t.send_with(&table, "POST", "selfsubjectaccessreviews", &review.to_string()).refused(406, "");
}

fn another_server(t: &Test) {
    let trust = t.get("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication");
    let front_proxy = trust["data"]["requestheader-client-ca-file"].text();
    t.needs(!front_proxy.is_empty(), "an API server with a front proxy's certificate");
    t.tls_server(front_proxy);
    let spec = "{metadata: {labels: {test: <ns>}}, spec: {group: <group>, version: v1, caBundle: <ca>,
        service: {namespace: <ns>, name: tls}, groupPriorityMinimum: 2000, versionPriority: 200}}";
    t.create("apiservices", "v1.<group>", spec);
    let (path, notes) = ("apiservices/v1.<group>", "/apis/<group>/v1/notes");
    t.condition(path, "Available", "");
    is_listed(t, "<group>/v1", "notes");
    is_aggregated(t, "<group>/v1", "notes");

    t.wait("/openapi/v3", "{paths: {apis/<group>/v1: {serverRelativeURL: '~/openapi/v3/apis/<group>/v1'}}}");
    t.wait("/openapi/v3/apis/<group>/v1", "{info: {title: <group>}}");

    let caller = [("impersonate-user", "writer"), ("impersonate-group", "system:masters")];
    t.send_with(&caller, "POST", notes, r#"{"metadata": {"name": "first"}}"#).ok();
    t.count(notes, 1, "{metadata: {name: first}, author: writer}");
    t.delete(&format!("{notes}/first"));
    t.count(notes, 0, "{}");

    t.check(&t.patch(path, "{spec: {versionPriority: 300}}"), "{spec: {versionPriority: 300}}");
    t.check(&t.update(path, "{spec: {versionPriority: 400}}"), "{spec: {versionPriority: 400}}");
    let status = "{status: {conditions: [{type: Tested, status: 'True'}]}}";
    t.check(&t.update(&format!("{path}/status"), status), status);
    t.check(&t.patch(&format!("{path}/status"), status), status);
    t.condition(path, "Available", "");
    let stranger = rcgen::generate_simple_self_signed([]).expect("a certificate").cert.pem();
    t.patch(path, &json!({"spec": {"caBundle": BASE64_STANDARD.encode(stranger)}}));
    t.comes_to_refusal(&|| t.try_get(notes), 503, "");
    t.delete("apiservices?labelSelector=test=<ns>");
    t.gone(path);
    t.gone(notes);
}
