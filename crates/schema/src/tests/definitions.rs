//! Schemas that a definition may not have.

use serde_json::json;

use super::yaml;
use crate::custom::check_definition;

#[test]
fn faults_are_named_by_their_place() {
    let strings = "type: array, items: {type: string}";
    let rule = |rule: &str| {
        format!("{{type: object, properties: {{size: {{type: integer}}}}, x-kubernetes-validations: [{rule}]}}")
    };
    for (spec, fault) in [
        ("{}".to_owned(), ".type: Required value: must not be empty for specified object fields"),
        ("{type: text}".into(), ".type: Unsupported value"),
        ("{type: array}".into(), ".items: Required value"),
        ("{type: string, $ref: x}".into(), ".$ref: Forbidden"),
        ("{type: string, pattern: (}".into(), ".pattern: Invalid value"),
        ("{type: string, anyOf: [{type: string}]}".into(), ".anyOf[0].type: Forbidden: must be empty to be structural"),
        ("{type: integer, maximum: 1, default: 2}".into(), ".default: Invalid value: 2"),
        ("{type: object, default: {a: 1}}".into(), "must not have unknown fields"),
        ("{type: object, x-kubernetes-embedded-resource: true}".into(), ".properties: Required value"),
        (format!("{{{strings}, uniqueItems: true}}"), ".uniqueItems: Forbidden"),
        (format!("{{{strings}, x-kubernetes-list-type: map}}"), ".items.type: Invalid value"),
        (format!("{{{strings}, x-kubernetes-list-map-keys: [a]}}"), ".x-kubernetes-list-type: Required value"),
        (rule("{rule: self.sise > 0}"), "undefined field 'sise' (did you mean \"size\"?)"),
        (rule("{rule: self.size == 'a'}"), "no matching overload"),
        (rule("{rule: self.size}"), "must evaluate to a bool"),
        (rule("{rule: 'true', messageExpression: self.size}"), "must evaluate to a string"),
        (rule("{rule: 'true', fieldPath: .other}"), "fieldPath must be a valid path"),
        (format!("{{type: array, items: {}}}", rule("{rule: self == oldSelf}")), "uncorrelatable"),
        (
            format!("{{{strings}, x-kubernetes-validations: [{{rule: 'self.all(a, self.exists_one(b, a == b))'}}]}}"),
            "estimated rule cost exceeds budget by factor of more than 100x",
        ),
    ] {
        let faults = check_definition(&json!({"type": "object", "properties": {"spec": yaml(&spec)}}), "schema");
        let first = faults.first().map(ToString::to_string).unwrap_or_default();
        assert!(first.starts_with("schema.properties[spec]") && first.contains(fault), "{spec}: {first}");
    }
    for (root, fault) in [
        ("{type: string}", "must be object at the root"),
        ("{type: object, properties: {metadata: {type: object, required: [labels]}}}", "name and generateName"),
    ] {
        assert!(check_definition(&yaml(root), "schema")[0].detail.contains(fault), "{root}");
    }
}
