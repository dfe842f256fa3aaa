//! Every verb on each kind in `kinds.yaml`.

use serde_json::{Value, json};

use super::Case;
use crate::kit::{Document, JSON, Read, Test, merged};

pub fn cases() -> Vec<Case> {
    Case::table("kinds", include_str!("kinds.yaml"), every_verb)
}

fn every_verb(t: &Test, resource: &str, row: &Value) {
    let mine = format!("{resource}?labelSelector=test=<ns>");
    let mut watch = t.watch(&mine);
    t.set("octet", fastrand::u8(..));
    let names = ["1", "2", "3"].map(|number| row["name"].as_str().unwrap_or("<ns>-").to_owned() + number);
    for name in &names {
        t.set("name", name);
        let object = merged(row["object"].read(t), &"{metadata: {labels: {test: <ns>}}}".read(t));
        let made = t.create(resource, name, &object);
        t.check(&made, &object);
        let identity = format!("{{metadata: {{name: '<name>', uid: {}}}}}", made["metadata"]["uid"]);
        t.check(&t.get(&format!("{resource}/{name}")), &identity);
        watch.sees("ADDED", &identity);
    }
    t.try_create(resource, "<name>", &row["object"]).refused(409, "already exists");
    assert_eq!((t.list(&mine).len(), t.list(&format!("*{mine}")).len()), (3, 3));

    let path = format!("{resource}/<name>");
    let original = t.get(&path);
    let mut step = 0;
    // Makes one write, and checks that the reply and the watch both show it.
    let mut write = |change: &Value, send: &dyn Fn(&Value) -> Value| {
        step += 1;
        t.set("step", step);
        let mut change = change.read(t);
        change["metadata"]["annotations"]["step"] = json!(step.to_string());
        let reply = send(&change);
        t.check(&reply, &change);
        watch.sees(
            "MODIFIED",
            &json!({"metadata": {"resourceVersion": reply["metadata"]["resourceVersion"]}}).to_string(),
        );
    };
    write(&row["patch"], &|change| t.patch(&path, change));
    write(&row["update"], &|change| t.update(&path, change));
    write(&Value::Null, &|change| t.edit(&path, &change.to_string()));
    write(&Value::Null, &|_| t.json_patch(&path, "[{op: replace, path: /metadata/annotations/step, value: '<step>'}]"));
    t.send("PUT", &path, JSON, &original.to_string()).refused(409, "modified");

    if row["status"].is_set() {
        let path = format!("{path}/status");
        t.check(&t.get(&path), &json!({"kind": original["kind"], "metadata": {"uid": original["metadata"]["uid"]}}));
        let change = json!({"status": row["status"]});
        for step in ["Patched", "Updated"] {
            t.set("step", step);
            t.check(&if step == "Patched" { t.patch(&path, &change) } else { t.update(&path, &change) }, &change);
            watch.sees("MODIFIED", &change.to_string());
        }
    }

    t.remove(&path);
    watch.sees("DELETED", "{metadata: {name: '<name>'}}");
    assert_eq!(t.list(&mine).len(), 2);
    t.delete(&mine);
    t.count(&mine, 0, "{}");
}
