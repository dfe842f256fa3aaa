//! The OpenAPI of custom kinds, and kubectl's use of it.

use serde_json::json;

use crate::kit::{Document, Test};

cases![with_a_schema, with_unknown_fields, several_kinds];

const SIZED: &str = "{type: object, description: A thing with a size, properties: {spec: {type: object,
    description: What is wanted, required: [size], properties: {size: {type: integer, description: How large it is},
    colour: {type: string, enum: [red, blue]}}}}}";

/// Waits for `/openapi/v2` to have, or with `null` to lack, a definition such as `v1.Widget` in `PREFIX<group>`.
#[track_caller]
fn publishes(t: &Test, prefix: &str, name: &str, pattern: &str) {
    let name = format!("com.example.<ns>{prefix}.{name}");
    t.wait("/openapi/v2", &json!({"definitions": {name: pattern.read(t)}}));
}

fn widget(t: &Test, rest: &str) -> String {
    t.object("widgets", "one", rest).to_string()
}

fn with_a_schema(t: &Test) {
    t.define("Widget", &format!("{{versions: [{{schema: {SIZED}}}]}}"));
    publishes(t, "", "v1.Widget", SIZED);
    t.kubectl_says(
        "explain widgets.spec --api-version=<group>/v1",
        &["What is wanted", "How large it is", "-required-"],
    );
    t.kubectl_says("explain widgets.metadata --api-version=<group>/v1", &["creationTimestamp"]);
    assert!(t.try_kubectl("explain widgets.spec.stray --api-version=<group>/v1", "").is_err());
    for verb in ["create", "delete", "apply"] {
        t.try_kubectl(&format!("{verb} -f -"), &widget(t, "{spec: {size: 1}}")).expect(verb);
    }
    let mistakes = [
        ("{size: 1, stray: 1}", "unknown field"),
        ("{size: 1, colour: green}", "Unsupported value"),
        ("{}", "Required value"),
    ];
    for (spec, complaint) in mistakes {
        let refusal = t.try_kubectl("apply -f -", &widget(t, &format!("{{spec: {spec}}}"))).expect_err(spec);
        assert!(refusal.contains(complaint), "{refusal}");
    }
}

fn with_unknown_fields(t: &Test) {
    let free = "type: object, x-kubernetes-preserve-unknown-fields: true";
    let size = "properties: {size: {type: integer}}";
    let kinds = [
        ("Bare", format!("{{{free}}}")),
        ("Root", format!("{{{free}, properties: {{status: {{type: object, {size}}}}}}}")),
        ("Nest", format!("{{type: object, properties: {{spec: {{{free}, {size}}}}}}}")),
    ];
    for (kind, schema) in kinds {
        let plural = kind.to_lowercase() + "s";
        t.define(kind, &format!("{{versions: [{{schema: {schema}}}]}}"));
        publishes(t, "", &format!("v1.{kind}"), "{type: object}");
        t.kubectl_says(&format!("explain {plural} --api-version=<group>/v1"), &[kind]);
        t.try_kubectl("apply -f -", &t.object(&plural, "one", "{spec: {stray: [1]}}").to_string()).expect(kind);
        t.check(&t.get(&format!("{plural}/one")), "{spec: {stray: [1]}}");
    }
}

fn several_kinds(t: &Test) {
    let other = "{type: object, properties: {spec: {type: string}}}";
    let widgets = t.define("Widget", &format!("{{versions: [{{schema: {SIZED}}}, {{schema: {other}}}]}}"));
    t.define("Gadget", &format!("{{versions: [{{schema: {other}}}]}}"));
    t.define("Gizmo", &format!("{{versions: [{{name: v5, schema: {SIZED}}}]}}"));
    t.define("Doodad", &format!("{{group: more.<group>, versions: [{{schema: {other}}}]}}"));
    for (name, schema) in [("v1.Widget", SIZED), ("v2.Widget", other), ("v1.Gadget", other), ("v5.Gizmo", SIZED)] {
        publishes(t, "", name, schema);
    }
    publishes(t, ".more", "v1.Doodad", other);
    t.json_patch(&widgets, "[{op: replace, path: /spec/versions/1/name, value: v3}]");
    publishes(t, "", "v3.Widget", other);
    publishes(t, "", "v2.Widget", "null");
    t.json_patch(&widgets, "[{op: replace, path: /spec/versions/1/served, value: false}]");
    publishes(t, "", "v3.Widget", "null");
    publishes(t, "", "v1.Widget", SIZED);
    t.remove(&widgets);
    publishes(t, "", "v1.Widget", "null");
}
