//! Custom objects against their schemas.

use serde_json::{Value, json};

use super::yaml;
use crate::custom::{JsonPath, check_definition, validate};
use crate::{Schema, normalize};

/// A kind whose `spec` has this schema.
fn kind(spec: &str) -> Schema {
    let definition = json!({"type": "object", "properties": {"spec": yaml(spec)}});
    assert_eq!(check_definition(&definition, "schema"), []);
    Schema::custom(&definition)
}

fn faults(schema: &Schema, new: &str, old: Option<&str>) -> Vec<String> {
    let object = |spec: &str| json!({"spec": yaml(spec)});
    validate(schema, &object(new), old.map(object).as_ref()).iter().map(ToString::to_string).collect()
}

#[test]
fn prunes_and_defaults() {
    let schema = kind(
        "{type: object, properties: {
            size: {type: integer, default: 1}, gone: {type: string}, kept: {type: string, nullable: true, default: x},
            outer: {type: object, default: {}, properties: {inner: {type: string, default: deep}}},
            open: {type: object, x-kubernetes-preserve-unknown-fields: true}, empty: {type: array, items: {type: string}},
            embedded: {type: object, x-kubernetes-embedded-resource: true, properties: {data: {type: string}}}}}",
    );
    let mut object = yaml(
        "{kind: A, metadata: {name: a, extra: 1}, spec: {size: null, gone: null, kept: null, sise: 2, open: {any: [null]},
          empty: [], embedded: {kind: B, metadata: {name: b}, other: 1}}}",
    );
    let findings: Vec<String> = normalize(&mut object, &schema).unwrap().iter().map(ToString::to_string).collect();
    let expected =
        "{kind: A, metadata: {name: a}, spec: {size: 1, kept: null, outer: {inner: deep}, open: {any: [null]},
        empty: [], embedded: {kind: B, metadata: {name: b}}}}";
    assert_eq!(object, yaml(expected));
    assert_eq!((findings.len(), &*findings[2]), (3, r#"unknown field "spec.sise" (did you mean "size"?)"#));
}

#[test]
fn each_keyword_accepts_and_refuses() {
    for (schema, good, bad, fault) in [
        (
            "{type: integer}",
            "1",
            "1.5",
            r#"spec: Invalid value: "number": spec in body must be of type integer: "number""#,
        ),
        ("{x-kubernetes-int-or-string: true}", "a", "true", "must be of type integer,string"),
        (
            "{type: number, maximum: 10}",
            "10",
            "11",
            "spec: Invalid value: 11: spec in body should be less than or equal to 10",
        ),
        ("{type: number, minimum: 0, exclusiveMinimum: true}", "0.1", "0", "should be greater than 0"),
        ("{type: number, multipleOf: 0.1}", "0.3", "0.35", "should be a multiple of 0.1"),
        ("{type: string, enum: [a, b]}", "a", "c", r#"spec: Unsupported value: "c": supported values: "a", "b""#),
        ("{type: string, maxLength: 2}", "éé", "abc", "spec: Too long: may not be more than 2 bytes"),
        ("{type: string, minLength: 1}", "a", "''", "should be at least 1 chars long"),
        ("{type: string, pattern: '^a+$'}", "aa", "b", "should match '^a+$'"),
        ("{type: array, items: {type: string}, maxItems: 1}", "[a]", "[a, b]", "Too many: 2: must have at most 1 item"),
        ("{type: array, items: {type: string}}", "[a]", "[null]", "spec[0] in body must be of type string"),
        (
            "{type: array, items: {type: string}, x-kubernetes-list-type: set}",
            "[a, b]",
            "[a, a]",
            r#"spec[1]: Duplicate value: "a""#,
        ),
        ("{type: object, required: [a], properties: {a: {type: string}}}", "{a: b}", "{}", "spec.a: Required value"),
        (
            "{type: object, additionalProperties: {type: integer}, minProperties: 1}",
            "{a: 1}",
            "{}",
            "at least 1 properties",
        ),
        (
            "{type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}",
            "{apiVersion: v1, kind: Pod}",
            "{apiVersion: v1, kind: a b}",
            "spec.kind: Invalid value",
        ),
        ("{type: string, anyOf: [{format: ipv4}, {format: ipv6}]}", "'::1'", "host", "(anyOf)"),
        ("{type: string, oneOf: [{minLength: 1}, {maxLength: 1}]}", "ab", "a", "Found 2 valid alternatives"),
        ("{type: string, allOf: [{minLength: 1}], not: {enum: [a]}}", "b", "a", "(not)"),
    ] {
        let schema = kind(schema);
        assert_eq!(faults(&schema, good, None), [""; 0]);
        let found = faults(&schema, bad, None);
        assert!(found.first().is_some_and(|found| found.contains(fault)), "{found:?} lacks {fault}");
    }
}

#[test]
fn each_format_accepts_and_refuses() {
    for (format, good, bad) in [
        ("byte", "AA==", "A"),
        ("cidr", "10.0.0.0/8", "10.0.0.0"),
        ("creditcard", "4111 1111 1111 1111", "4111 1111 1111 1112"),
        ("date", "2024-02-29", "2023-02-29"),
        ("date-time", "2024-01-02T03:04:05.6+07:00", "2024-01-02 03:04:05"),
        ("duration", "2d", "soon"),
        ("email", "A <a.b@example.com>", "a@"),
        ("hexcolor", "#fA0", "#ff"),
        ("hostname", "a.example.com", "-a"),
        ("isbn", "978-0321751041", "978-0321751042"),
        ("isbn10", "0-8044-2957-X", "0321751044"),
        ("k8s-short-name", "web", "Web"),
        ("mac", "00:11:22:aa:bb:cc", "00:11"),
        ("rgbcolor", "rgb(1, 2,255)", "rgb(1,2,256)"),
        ("ssn", "111-22-3333", "111223"),
        ("uri", "https://example.com/a?b", "example.com"),
        ("uuid4", "123e4567-e89b-42d3-a456-426614174000", "123e4567-e89b-12d3-a456-426614174000"),
    ] {
        let schema = kind(&format!("{{type: string, format: {format}}}"));
        let count = |text: &str| faults(&schema, &format!("'{text}'"), None).len();
        assert_eq!((count(good), count(bad)), (0, 1), "{format}");
    }
}

#[test]
fn rules_see_typed_values_and_explain_themselves() {
    let schema = kind(
        r#"{type: object, properties: {min: {type: integer}, max-size: {type: number}, wait: {type: string, format: duration},
            name: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: "self != 'root'"}]}},
          x-kubernetes-validations: [
            {rule: "double(self.min) <= self.max__dash__size * 1.0", fieldPath: .min, reason: FieldValueForbidden,
             messageExpression: "'%d is too many'.format([self.min])"},
            {rule: "!has(self.wait) || self.wait < duration('1h')", message: be quick}]}"#,
    );
    assert_eq!(faults(&schema, "{min: 1, max-size: 2, wait: 5m, name: a}", None), [""; 0]);
    assert_eq!(
        faults(&schema, "{min: 3, max-size: 2, wait: 2h, name: root}", None),
        [
            "spec.min: Forbidden: 3 is too many",
            r#"spec: Invalid value: "object": be quick"#,
            r#"spec.name: Invalid value: "string": failed rule: self != 'root'"#
        ]
    );
    assert!(faults(&schema, "{}", None)[0].contains("no such key: min evaluating rule"));
    assert!(faults(&schema, "{min: a}", None)[1].contains("some validation rules were not checked"));
}

#[test]
fn transitions_are_judged_item_by_item_and_old_faults_are_let_be() {
    let schema = kind(
        "{type: array, maxItems: 9, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [id], items: {
            type: object, required: [id], properties: {id: {type: integer}, size: {type: integer, maximum: 5,
              x-kubernetes-validations: [{rule: self >= oldSelf, message: shrank}, {rule: self != 3, message: three},
                {rule: oldSelf.hasValue() || self < 2, optionalOldSelf: true, message: start small}]}}}}",
    );
    let old = Some("[{id: 1, size: 9}, {id: 2, size: 3}]");
    assert_eq!(faults(&schema, "[{id: 2, size: 3}, {id: 1, size: 9}, {id: 3, size: 1}]", old), [""; 0]);
    assert_eq!(faults(&schema, "[{id: 2, size: 2}]", old), [r#"spec[0].size: Invalid value: "integer": shrank"#]);
    assert_eq!(faults(&schema, "[{id: 4, size: 2}]", old), [r#"spec[0].size: Invalid value: "integer": start small"#]);
    assert!(faults(&schema, "[{id: 1, size: 10}]", old)[0].contains("less than or equal to 5"));
}

#[test]
fn a_schema_may_restrict_the_name() {
    let name = yaml("{type: string, maxLength: 3, x-kubernetes-validations: [{rule: self != 'bad'}]}");
    let metadata = json!({"type": "object", "properties": {"name": name}});
    let schema = Schema::custom(&json!({"type": "object", "properties": {"metadata": metadata}}));
    let first_fault = |name: &str| {
        validate(&schema, &json!({"metadata": {"name": name}}), None).first().map(|fault| fault.field.clone())
    };
    assert_eq!(
        ["ok", "bad", "long"].map(first_fault),
        [None, Some("metadata.name".into()), Some("metadata.name".into())]
    );
}

#[test]
fn a_rule_that_runs_too_long_is_stopped() {
    let schema = kind("{type: integer, x-kubernetes-validations: [{rule: 'lists.range(self).all(n, n >= 0)'}]}");
    assert_eq!(faults(&schema, "100", None), [""; 0]);
    assert!(faults(&schema, "100000000", None)[0].contains("call cost exceeds limit"));
}

#[test]
fn json_paths_find_their_first_match() {
    let object = yaml("{labels: {a.b/c: x}, list: [{type: A, size: 1}, {type: B, size: 2, deep: {leaf: z}}]}");
    for (path, expected) in [
        (r".labels.a\.b/c", json!("x")),
        (".labels['a.b/c']", json!("x")),
        (".list[-1].size", json!(2)),
        (".list[1:].type", json!("B")),
        (".list[*].deep.leaf", json!("z")),
        ("..leaf", json!("z")),
        (r#".list[?(@.type == "B")].size"#, json!(2)),
        (".list[?(@.size>1)].type", json!("B")),
        (".list[?(@.deep)].type", json!("B")),
        (".list[?(@.type=='C')].size", Value::Null),
    ] {
        assert_eq!(JsonPath::parse(path).unwrap().first(&object).unwrap_or(&Value::Null), &expected, "{path}");
    }
    for path in ["list", ".list[", ".list[?(@.a==)]"] {
        assert!(JsonPath::parse(path).is_err(), "{path}");
    }
}
