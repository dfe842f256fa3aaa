//! The three kinds of patch.

use serde_json::{Value, json};

use super::{deployment, pod, with_server_stack, yaml};
use crate::Error;
use crate::patch::{PatchType, apply};

fn patched(kind: PatchType, object: &str, patch: Value) -> Result<Value, Error> {
    let mut object = yaml(object);
    apply(kind, &mut object, patch, &pod()).map(|()| object)
}

#[test]
fn strategic_merge_follows_its_directives() {
    const ABC: &str = "spec: {containers: [{name: a, image: '1'}, {name: b}, {name: c}]}";
    for (object, patch, expected) in [
        (
            ABC,
            "spec: {containers: [{name: a, image: null, tty: true}]}",
            "spec: {containers: [{name: a, tty: true}, {name: b}, {name: c}]}",
        ),
        (
            ABC,
            "spec: {containers: [{name: d}]}",
            "spec: {containers: [{name: d}, {name: a, image: '1'}, {name: b}, {name: c}]}",
        ),
        (ABC, "spec: {containers: [{name: a, $patch: delete}]}", "spec: {containers: [{name: b}, {name: c}]}"),
        (
            ABC,
            "spec: {containers: [{name: b, tty: true}, {$patch: replace}]}",
            "spec: {containers: [{name: b, tty: true}]}",
        ),
        (
            ABC,
            "spec: {$setElementOrder/containers: [{name: c}, {name: d}, {name: a}], containers: [{name: d}]}",
            "spec: {containers: [{name: b}, {name: c}, {name: d}, {name: a, image: '1'}]}",
        ),
        (ABC, "spec: {$patch: replace, nodeName: x}", "spec: {nodeName: x}"),
        (ABC, "spec: {$patch: delete}", "spec: {}"),
        ("metadata: {finalizers: [a, b]}", "metadata: {finalizers: [b, c]}", "metadata: {finalizers: [a, b, c]}"),
        (
            "metadata: {finalizers: [a, b]}",
            "metadata: {$deleteFromPrimitiveList/finalizers: [a]}",
            "metadata: {finalizers: [b]}",
        ),
        (
            "metadata: {finalizers: [a, b]}",
            "metadata: {$setElementOrder/finalizers: [b, a]}",
            "metadata: {finalizers: [b, a]}",
        ),
        ("spec: {tolerations: [{key: a}]}", "spec: {tolerations: [{key: b}]}", "spec: {tolerations: [{key: b}]}"),
        (
            "spec: {volumes: [{name: v, emptyDir: {}}]}",
            "spec: {volumes: [{name: v, $retainKeys: [name, secret], secret: {secretName: s}}]}",
            "spec: {volumes: [{name: v, secret: {secretName: s}}]}",
        ),
        (
            "{}",
            "spec: {containers: [{name: a, env: [{name: x, $patch: delete}], image: null}]}",
            "spec: {containers: [{name: a, env: []}]}",
        ),
    ] {
        assert_eq!(patched(PatchType::Strategic, object, yaml(patch)), Ok(yaml(expected)), "{patch}");
    }
    let mut object = yaml("spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}");
    let patch = yaml("spec: {strategy: {$retainKeys: [type], type: Recreate}}");
    apply(PatchType::Strategic, &mut object, patch, &deployment()).unwrap();
    assert_eq!(object, yaml("spec: {strategy: {type: Recreate}}"));
}

#[test]
fn strategic_merge_says_what_is_wrong_and_where() {
    for (patch, cause) in [
        (
            "spec: {containers: [{image: x}]}",
            "\"spec.containers[0]\": the item does not contain declared merge key: name",
        ),
        ("spec: {$patch: remove}", "unknown patch type"),
        ("spec: {$retainKeys: [a], b: 1}", "does not list \"b\""),
        ("spec: {$setElementOrder/containers: 1}", "takes a list"),
        ("[]", "is an object"),
    ] {
        let refusal = patched(PatchType::Strategic, "{}", yaml(patch)).unwrap_err();
        assert!(matches!(&refusal, Error::Malformed(message) if message.contains(cause)), "{refusal}");
    }
}

#[test]
fn merge_patch_replaces_lists() {
    let result = patched(PatchType::Merge, "{a: [1], b: {c: 1, d: 2}}", yaml("{a: [2], b: {c: null}}"));
    assert_eq!(result, Ok(yaml("{a: [2], b: {d: 2}}")));
}

#[test]
fn json_patch_takes_an_absent_member_for_null() {
    let patch =
        "[{op: test, path: /b, value: null}, {op: replace, path: /b, value: 1}, {op: move, from: /a/-1, path: /c}]";
    assert_eq!(patched(PatchType::Json, "{a: [5]}", yaml(patch)), Ok(yaml("{a: [], b: 1, c: 5}")));
    for patch in ["[{op: test, path: /a, value: 2}]", "[{op: remove, path: /b}]", "[{op: add, path: /b/c, value: 1}]"] {
        assert!(matches!(patched(PatchType::Json, "{a: 1}", yaml(patch)), Err(Error::Unprocessable(_))), "{patch}");
    }
    assert!(matches!(patched(PatchType::Json, "{}", yaml("[{op: jump}]")), Err(Error::Malformed(_))));
}

#[test]
fn json_patch_is_bounded() {
    let too_many = vec![json!({"op": "test", "path": "/a", "value": []}); 10_001];
    let doubling = vec![json!({"op": "copy", "from": "/a", "path": "/a/-"}); 64];
    for patch in [too_many, doubling] {
        assert!(matches!(patched(PatchType::Json, "{a: []}", patch.into()), Err(Error::TooLarge(_))));
    }
    with_server_stack(|| {
        let deep = (0..600).fold(json!(1), |inner, _| Value::Array(vec![inner]));
        let patch = json!([{"op": "add", "path": "/a", "value": deep}, {"op": "copy", "from": "/a", "path": format!("/a{}", "/0".repeat(599))}]);
        assert!(patched(PatchType::Json, "{}", patch).unwrap_err().to_string().contains("max depth"));
    });
}
