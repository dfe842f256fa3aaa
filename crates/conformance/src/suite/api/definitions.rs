//! CustomResourceDefinitions and their objects.

use serde_json::Value;

use crate::kit::Test;

cases![list_and_delete, status, watch, defaults, conversion, selectable_fields];

fn list_and_delete(t: &Test) {
    let first = t.define("Widget", "{}");
    t.define("Gadget", "{}");
    t.define("Gizmo", "{scope: Cluster}");
    let all = "customresourcedefinitions?labelSelector=test=<ns>";
    assert_eq!(t.names(all), t.fill("gadgets.<group> gizmos.<group> widgets.<group>"));
    t.create("widgets", "one", "{}");
    t.remove(&first);
    t.gone("widgets");
    t.delete(all);
    t.count(all, 0, "{}");
}

fn status(t: &Test) {
    let path = t.define("Widget", "{}") + "/status";
    t.check(&t.get(&path), "{status: {acceptedNames: {kind: Widget}, storedVersions: [v1]}}");
    let added = t.json_patch(&path, "[{op: add, path: /status/conditions/-, value: {type: Patched, status: 'True'}}]");
    t.check(&added, "{status: {conditions: [{type: Established}, {type: Patched}]}}");
    let replaced = "{status: {conditions: [{type: Updated, status: 'True'}]}}";
    t.check(&t.update(&path, replaced), replaced);
}

fn watch(t: &Test) {
    t.define("Widget", "{scope: Cluster}");
    let mut watches = ["a", "b"].map(|name| (name, t.watch(&format!("widgets?fieldSelector=metadata.name={name}"))));
    for name in ["a", "b"] {
        t.create("widgets", name, "{}");
    }
    t.delete("widgets");
    for (name, watch) in &mut watches {
        for kind in ["ADDED", "DELETED"] {
            watch.next_is(kind, &format!("{{metadata: {{name: {name}}}}}"));
        }
    }
}

fn defaults(t: &Test) {
    let path = t
        .define("Widget", "{versions: [{schema: {type: object, properties: {a: {type: string}, b: {type: string}}}}]}");
    t.set("fields", "/spec/versions/0/schema/openAPIV3Schema/properties");
    t.create("widgets", "old", "{}");
    t.json_patch(&path, "[{op: add, path: <fields>/a/default, value: A}]");
    t.wait("widgets/old", "{a: A}");
    t.check(&t.create("widgets", "new", "{}"), "{a: A}");
    t.json_patch(&path, "[{op: remove, path: <fields>/a/default}, {op: add, path: <fields>/b/default, value: B}]");
    t.wait("widgets/new", "{a: A, b: B}");
    t.wait("widgets/old", "{a: null, b: B}");
}

/// A kind whose versions have different fields, which the agent converts.
fn define_converted(t: &Test) -> String {
    t.tls_server("");
    let spec = "{conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
            clientConfig: {caBundle: <ca>, service: {namespace: <ns>, name: tls, path: /convert}}}},
        versions: [
            {schema: {type: object, properties: {address: {type: string}}}, selectableFields: [{jsonPath: .address}]},
            {schema: {type: object, properties: {host: {type: string}, port: {type: string}}},
                selectableFields: [{jsonPath: .host}, {jsonPath: .port}]}]}";
    let path = t.define("Widget", spec);
    t.comes_to(&|| t.try_create("widgets.v2?dryRun=All", "probe", "{host: a, port: '1'}"), "{host: a}");
    path
}

fn conversion(t: &Test) {
    let path = define_converted(t);
    t.create("widgets", "old", "{address: 'a:80'}");
    t.check(&t.get("widgets.v2/old"), "{apiVersion: <group>/v2, host: a, port: '80', address: null}");
    t.store_v2(&path);
    t.wait(&path, "{status: {storedVersions: [v1, v2]}}");
    t.comes_to(&|| t.try_create("widgets", "new", "{address: 'b:81'}"), "{}");
    t.wait("widgets", "{items: [{address: 'a:80', host: null}, {address: 'b:81', host: null}]}");
    t.wait("widgets.v2", "{items: [{host: a, port: '80', address: null}, {host: b, port: '81', address: null}]}");
}

fn selectable_fields(t: &Test) {
    define_converted(t);
    let lists = [
        "widgets.v2?fieldSelector=host=a",
        "widgets.v2?fieldSelector=host=a,port=80",
        "widgets?fieldSelector=address=a:80",
    ];
    let mut watches = lists.map(|list| t.watch(list));
    for (name, fields) in
        [("one", "{host: a, port: '80'}"), ("two", "{host: a, port: '81'}"), ("zero", "{host: b, port: '80'}")]
    {
        t.create("widgets.v2", name, fields);
    }
    assert_eq!(lists.map(|list| t.names(list)), ["one two", "one", "one"]);
    t.watch_after(lists[1], &Value::Null).next_is("ADDED", "{metadata: {name: one}}");
    t.delete(lists[1]);
    t.patch("widgets.v2/two", "{host: c}");
    assert_eq!(t.names("widgets"), "two zero");
    let expected = ["ADDED:one ADDED:two DELETED:one DELETED:two", "ADDED:one DELETED:one", "ADDED:one DELETED:one"];
    for (watch, events) in watches.iter_mut().zip(expected) {
        for (kind, name) in events.split(' ').filter_map(|event| event.split_once(':')) {
            watch.next_is(kind, &format!("{{metadata: {{name: {name}}}}}"));
        }
    }
}
