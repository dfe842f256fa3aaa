//! Strict field validation, and other refusals of a bad object.

use crate::kit::{JSON, Reply, Test};

cases![built_in_kinds, custom_kinds, custom_kinds_without_a_schema, invalid_objects, immutable_data];

fn built_in_kinds(t: &Test) {
    let create = |metadata: &str, spec: &str| {
        let body = format!(
            r#"{{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {{"name": "web"{metadata}}},
            "spec": {{{spec} "selector": {{"matchLabels": {{"a": "b"}}}},
            "template": {{"metadata": {{"labels": {{"a": "b"}}}},
            "spec": {{"containers": [{{"name": "c", "image": "i"}}]}}}}}}}}"#
        );
        t.send("POST", "deployments?fieldValidation=Strict&dryRun=All", JSON, &body)
    };
    create("", "").ok();
    let both = create("", r#""stray": 1, "replicas": 2, "replicas": 3,"#);
    both.refused(400, r#"unknown field "spec.stray""#);
    both.refused(400, r#"duplicate field "spec.replicas""#);
    create(r#", "stray": 1"#, "").refused(400, r#"strict decoding error: unknown field "metadata.stray""#);
}

fn apply(t: &Test, metadata: &str, rest: &str) -> Reply {
    let body = format!("apiVersion: <group>/v1\nkind: Widget\nmetadata: {{name: one{metadata}}}\n{rest}");
    t.send("PATCH", "widgets/one?fieldManager=test&fieldValidation=Strict", "application/apply-patch+yaml", &body)
}

/// Upstream answers some of these with 500.
#[track_caller]
fn is_refused(reply: &Reply, saying: &str) {
    reply.refused(reply.code.max(400), saying);
}

fn custom_kinds(t: &Test) {
    let spec = "{versions: [{schema: {type: object, properties: {spec: {type: object, properties: {
        size: {type: integer}, free: {type: object, x-kubernetes-preserve-unknown-fields: true},
        inner: {type: object, x-kubernetes-embedded-resource: true, properties: {spec: {type: object}}},
        ports: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port],
            items: {type: object, required: [port], properties: {port: {type: integer}}}}}}}}}]}";
    t.define("Widget", spec);
    let valid = "spec: {size: 1, ports: [{port: 80}], free: {any: thing}}";
    t.check(&apply(t, "", valid).ok(), valid);
    is_refused(&apply(t, "", "stray: 1"), ".stray: field not declared in schema");
    is_refused(&apply(t, ", stray: 1", ""), ".metadata.stray: field not declared in schema");
    let inner = "spec: {inner: {apiVersion: v1, kind: Thing, metadata: {name: a, stray: 1}}}";
    is_refused(&apply(t, "", inner), ".spec.inner.metadata.stray: field not declared in schema");
    is_refused(
        &apply(t, "", "spec:\n  free:\n    twice: 1\n    twice: 2\n"),
        r#"line 7: key "twice" already set in map"#,
    );
}

fn custom_kinds_without_a_schema(t: &Test) {
    t.define("Widget", "{}");
    let anything = "spec: {stray: 1, list: [{a: b}]}";
    t.check(&apply(t, "", anything).ok(), anything);
}

fn invalid_objects(t: &Test) {
    t.try_create("configmaps", "bad", "{data: {'': value}}").refused(422, "a valid config key");
    t.try_create("secrets", "bad", "{data: {'': MQ==}}").refused(422, "a valid config key");
    let sysctls = "{securityContext: {sysctls: [{name: foo-, value: a}, {name: kernel.shmmax, value: '1'},
        {name: safe-and-unsafe, value: '1'}, {name: bar.., value: a}]}}";
    let reply = t.try_pod("bad", sysctls);
    reply.refused(422, r#"Invalid value: "foo-""#);
    reply.refused(422, r#"Invalid value: "bar..""#);
    assert!(!reply.text.contains("shmmax") && !reply.text.contains("safe-and-unsafe"), "{}", reply.text);
}

fn immutable_data(t: &Test) {
    for resource in ["configmaps", "secrets"] {
        let path = format!("{resource}/one");
        t.create(resource, "one", "{data: {a: MQ==}}");
        t.update(&path, "{data: {a: Mg==}}");
        t.update(&path, "{immutable: true}");
        t.try_update(&path, "{data: {a: Mw==}}").refused(422, "immutable");
        t.try_update(&path, "{immutable: false}").refused(422, "immutable");
        t.update(&path, "{metadata: {labels: {still: allowed}}}");
        t.remove(&path);
    }
}
