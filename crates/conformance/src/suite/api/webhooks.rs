//! Admission webhooks, played by the agent.

use serde_json::{Value, json};

use crate::kit::{Document, Reply, Test, eventually, merged};

cases![
    timeouts: Long,
    deny_built_in_kinds,
    deny_attach,
    deny_custom_kinds,
    fail_closed,
    mutate_in_order,
    mutate_then_default,
    mutate_custom_kinds,
    rules_change,
    match_conditions,
    configurations_are_exempt,
];

const VALIDATING: &str = "validatingwebhookconfigurations";
const MUTATING: &str = "mutatingwebhookconfigurations";
const DENIED: &str = "the agent says no";

/// A webhook at one of the agent's paths, for creating these resources in the test's namespace.
fn hook(t: &Test, path: &str, resources: &str, more: &str) -> Value {
    let name = path.replace('/', "-");
    let base = format!(
        "{{name: {name}.example.com, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: 30,
        clientConfig: {{caBundle: <ca>, service: {{namespace: <ns>, name: tls, path: /{path}}}}},
        namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: <ns>}}}}}}"
    );
    let mut hook = merged(base.read(t), &more.read(t));
    let operations = hook.as_object_mut().and_then(|hook| hook.remove("operations")).unwrap_or(json!(["CREATE"]));
    let resources: Vec<_> = resources.split(' ').collect();
    hook["rules"] =
        json!([{"operations": operations, "apiGroups": ["*"], "apiVersions": ["*"], "resources": resources}]);
    hook
}

fn configuration(hooks: &[Value]) -> Value {
    json!({"metadata": {"labels": {"test": "<ns>"}}, "webhooks": hooks})
}

fn start(t: &Test, resource: &str, hooks: &dyn Fn() -> Vec<Value>) {
    t.tls_server("");
    t.create(resource, "<ns>", &configuration(&hooks()));
}

fn config_map(t: &Test, name: &str) -> Reply {
    t.try_create("configmaps?dryRun=All", name, "{data: {start: ''}}")
}

fn deny_built_in_kinds(t: &Test) {
    let marked = "{operations: [CREATE, UPDATE], objectSelector: {matchLabels: {bad: 'true'}}}";
    start(t, VALIDATING, &|| vec![hook(t, "deny", "pods configmaps", marked)]);
    let bad = "{metadata: {labels: {bad: 'true'}}}";
    t.comes_to_refusal(&|| t.try_create("configmaps?dryRun=All", "bad", bad), 403, DENIED);
    t.try_create("pods", "bad", "{metadata: {labels: {bad: 'true'}}, spec: {containers: [{}]}}").refused(403, DENIED);
    t.create("configmaps", "good", "{}");
    t.try_update("configmaps/good", bad).refused(403, DENIED);
    t.try_patch("configmaps/good", bad).refused(403, DENIED);
    Test::new(t.cluster).create("configmaps", "elsewhere", bad);
}

fn deny_attach(t: &Test) {
    start(t, VALIDATING, &|| vec![hook(t, "deny", "pods/attach", "{operations: [CONNECT]}")]);
    t.comes_to_refusal(&|| t.send("POST", "pods/tls/attach?stdout=true", "", ""), 403, DENIED);
    t.prints("tls", "echo exec works", "exec works");
}

fn deny_custom_kinds(t: &Test) {
    t.define("Widget", "{}");
    let (good, bad) = ("{metadata: {labels: {bad: null}}}", "{metadata: {labels: {bad: <ns>}}}");
    t.create("widgets", "old", bad);
    let marked = "{operations: ['*'], objectSelector: {matchLabels: {bad: <ns>}}}";
    start(t, VALIDATING, &|| vec![hook(t, "deny", "widgets customresourcedefinitions", marked)]);
    t.comes_to_refusal(&|| t.try_create("widgets?dryRun=All", "new", bad), 403, DENIED);
    t.create("widgets", "new", good);
    t.try_update("widgets/new", bad).refused(403, DENIED);
    t.try_delete("widgets/old").refused(403, DENIED);
    t.delete("widgets/new");
    let (name, definition) = t.definition("Gadget", "{}");
    t.try_create("customresourcedefinitions", &name, &merged(definition, &bad.read(t))).refused(403, DENIED);
}

fn fail_closed(t: &Test) {
    t.set("ca", "null");
    t.create(VALIDATING, "<ns>", &configuration(&[hook(t, "nobody", "configmaps", "{failurePolicy: Fail}")]));
    t.comes_to_refusal(&|| config_map(t, "any"), 500, "failed calling webhook");
}

fn timeouts(t: &Test) {
    start(t, VALIDATING, &|| vec![hook(t, "deny", "configmaps", "{}")]);
    t.comes_to_refusal(&|| config_map(t, "any"), 403, DENIED);
    let becomes = |settings: &str| {
        t.update(&format!("{VALIDATING}/<ns>"), &configuration(&[hook(t, "slow", "configmaps", settings)]))
    };
    let passes = ["{timeoutSeconds: 1, failurePolicy: Ignore}", "{timeoutSeconds: null}"];
    for settings in passes {
        becomes("{timeoutSeconds: 1, failurePolicy: Fail}");
        t.comes_to_refusal(&|| config_map(t, "any"), 500, "failed calling webhook \"slow.example.com\"");
        becomes(settings);
        t.comes_to(&|| config_map(t, "any"), "{}");
    }
    t.check(&t.get(&format!("{VALIDATING}/<ns>")), "{webhooks: [{timeoutSeconds: 10}]}");
}

fn mutate_in_order(t: &Test) {
    start(t, MUTATING, &|| ["add/first", "add/second"].map(|path| hook(t, path, "configmaps", "{}")).into());
    t.comes_to(&|| config_map(t, "any"), "{data: {first: start, second: '~first'}}");
}

fn mutate_then_default(t: &Test) {
    start(t, MUTATING, &|| vec![hook(t, "init", "pods", "{}")]);
    let defaulted = "{spec: {initContainers: [{name: added, terminationMessagePolicy: File}]}}";
    t.comes_to(&|| t.try_create("pods?dryRun=All", "any", "{spec: {containers: [{}]}}"), defaulted);
}

fn mutate_custom_kinds(t: &Test) {
    let widgets = t.define("Widget", "{versions: [{}, {}]}");
    let strict = "{versions: [{schema: {type: object, properties: {data: {type: object,
        properties: {start: {type: string}, first: {type: string}}}}}}]}";
    t.define("Gadget", strict);
    let hooks = || {
        vec![
            hook(t, "add/first", "widgets gadgets", "{}"),
            hook(t, "add/second", "widgets gadgets", "{operations: [CREATE, UPDATE]}"),
        ]
    };
    start(t, MUTATING, &hooks);
    let (object, both) = ("{data: {start: ''}}", "{data: {first: start, second: '~first'}}");
    t.comes_to(&|| t.try_create("widgets?dryRun=All", "one", object), both);
    t.check(&t.create("gadgets", "pruned", object), "{data: {first: start, second: null}}");
    t.check(&t.create("widgets", "one", object), both);
    t.store_v2(&widgets);
    t.comes_to(
        &|| t.try_patch("widgets.v2/one", "{data: {later: ''}}"),
        "{apiVersion: <group>/v2, data: {second: '~later'}}",
    );
}

/// Waits until a create is, or is not, touched by the agent's webhook of either kind.
fn comes_to_touch(t: &Test, name: &str, expected: bool) {
    eventually("the configuration to take effect", || {
        let reply = config_map(t, name);
        let is_touched = reply.is_refusal(403, DENIED).is_ok() || reply.result()?["data"]["mark"] == "start";
        if is_touched == expected { Ok(()) } else { Err(reply.text) }
    });
}

fn rules_change(t: &Test) {
    t.tls_server("");
    for (resource, path) in [(VALIDATING, "deny"), (MUTATING, "add/mark")] {
        let (own, all) = (format!("{resource}/<ns>"), format!("{resource}?labelSelector=test=<ns>"));
        t.create(resource, "<ns>", &configuration(&[hook(t, path, "configmaps", "{}")]));
        comes_to_touch(t, "any", true);
        t.update(&own, &configuration(&[hook(t, path, "configmaps", "{operations: [UPDATE]}")]));
        comes_to_touch(t, "any", false);
        t.json_patch(&own, "[{op: replace, path: /webhooks/0/rules/0/operations, value: [CREATE]}]");
        comes_to_touch(t, "any", true);
        for name in ["<ns>-2", "<ns>-3"] {
            t.create(resource, name, &configuration(&[hook(t, path, "configmaps", "{}")]));
        }
        assert_eq!(t.list(&all).len(), 3);
        t.delete(&all);
        comes_to_touch(t, "any", false);
    }
}

fn match_conditions(t: &Test) {
    t.tls_server("");
    for (resource, path) in [(VALIDATING, "deny"), (MUTATING, "add/mark")] {
        let when = |expression: &str| {
            let condition = json!({"matchConditions": [{"name": "when", "expression": expression}]});
            configuration(&[hook(t, path, "configmaps", &condition.to_string())])
        };
        t.try_create(resource, "<ns>", &when("... [] bad")).refused(422, "compilation failed");
        let own = format!("{resource}/<ns>");
        t.create(resource, "<ns>", &when("object.metadata.name != 'spared'"));
        comes_to_touch(t, "other", true);
        comes_to_touch(t, "spared", false);
        let only_spared = when("object.metadata.name == 'spared'");
        t.update(&own, &only_spared);
        assert_eq!(t.get(&own)["webhooks"][0]["matchConditions"], only_spared["webhooks"][0]["matchConditions"]);
        comes_to_touch(t, "spared", true);
        comes_to_touch(t, "other", false);
        t.delete(&own);
        comes_to_touch(t, "spared", false);
    }
}

fn configurations_are_exempt(t: &Test) {
    let (resources, marked) =
        (format!("{VALIDATING} {MUTATING} configmaps"), "objectSelector: {matchLabels: {test: <ns>}}");
    start(t, VALIDATING, &|| vec![hook(t, "deny", &resources, &format!("{{operations: [DELETE], {marked}}}"))]);
    t.create(MUTATING, "<ns>", &configuration(&[hook(t, "label", &resources, &format!("{{{marked}}}"))]));
    let labelled = "{metadata: {labels: {test: <ns>}}}";
    t.comes_to(
        &|| t.try_create("configmaps?dryRun=All", "control", labelled),
        "{metadata: {labels: {mutated: 'true'}}}",
    );
    t.create("configmaps", "control", labelled);
    t.comes_to_refusal(&|| t.try_delete("configmaps/control?dryRun=All"), 403, DENIED);
    for resource in [VALIDATING, MUTATING] {
        t.check(&t.create(resource, "<ns>-other", labelled), "{metadata: {labels: {mutated: null}}}");
        t.remove(&format!("{resource}/<ns>-other"));
    }
}
