//! Decoding, normalizing and encoding.

use serde_json::json;

use super::{deployment, pod, with_server_stack, yaml};
use crate::{Error, FieldValidation, Format, MAX_DEPTH, Schema, decode, json, parse, protobuf};

fn refusal(text: &str) -> String {
    decode(Format::Yaml, text.as_bytes(), &pod()).unwrap_err().to_string()
}

#[test]
fn normalizes_as_a_round_trip_through_go() {
    let body = r#"{"metadata": {"labels": {}, "creationTimestamp": null, "annotations": {"a": null}},
        "spec": {"hostNetwork": false, "hostUsers": false, "nodeName": "", "volumes": [], "securityContext": {},
            "overhead": {"cpu": 0.5, "memory": "1024Mi"}, "containers": [{"ports": [{}]}]},
        "status": {"startTime": "2024-01-02T03:04:05.678+01:00", "conditions": [{"type": "Ready"}]}}"#;
    let expected = json!({
        "metadata": {"annotations": {"a": ""}},
        "spec": {"hostUsers": false, "securityContext": {}, "overhead": {"cpu": "500m", "memory": "1Gi"},
            "containers": [{"name": "", "resources": {}, "ports": [{"containerPort": 0}]}]},
        "status": {"startTime": "2024-01-02T02:04:05Z",
            "conditions": [{"type": "Ready", "status": "", "lastProbeTime": null, "lastTransitionTime": null}]},
    });
    assert_eq!(decode(Format::Json, body.as_bytes(), &pod()).unwrap().value, expected);
    let blank = decode(Format::Json, b"{}", &deployment()).unwrap().value;
    let spec = json!({"selector": null, "strategy": {}, "template": {"metadata": {}, "spec": {"containers": null}}});
    assert_eq!(blank["spec"], spec);
}

#[test]
fn names_the_field_that_has_the_wrong_type() {
    assert_eq!(
        refusal("spec: {containers: [{env: [{value: 1}]}]}"),
        "cannot unmarshal number into field spec.containers[0].env[0].value of type string; put the value in quotes"
    );
    assert!(refusal("spec: {priority: 3000000000}").contains("spec.priority of type int32"));
    assert!(refusal("status: {startTime: yesterday}").starts_with("status.startTime: parsing time"));
    let quantity = refusal("spec: {overhead: {memory: 256MB}}");
    assert!(quantity.starts_with("spec.overhead.memory: ") && quantity.ends_with("did you mean \"256Mi\"?"));
    let secret = decode(Format::Yaml, b"data: {key: pass word}", &Schema::builtin("v1", "Secret").unwrap());
    assert_eq!(secret.unwrap_err().to_string(), "data.key: illegal base64 data at input byte 4");
}

#[test]
fn finds_unknown_and_duplicate_fields() {
    for (format, body, duplicate) in [
        (
            Format::Json,
            r#"{"spec": {"replica": 1, "paused": false, "paused": true}}"#,
            r#"duplicate field "spec.paused""#,
        ),
        (
            Format::Yaml,
            "spec:\n  replica: 1\n  paused: no\n  paused: yes\n",
            r#"line 4: key "paused" already set in map"#,
        ),
    ] {
        let decoded = decode(format, body.as_bytes(), &deployment()).unwrap();
        assert_eq!((decoded.value["spec"].get("replica"), &decoded.value["spec"]["paused"]), (None, &json!(true)));
        let lines = [duplicate, r#"unknown field "spec.replica" (did you mean "replicas"?)"#];
        assert_eq!(FieldValidation::Warn.judge(&decoded.findings).unwrap(), lines);
        assert!(FieldValidation::Ignore.judge(&decoded.findings).unwrap().is_empty());
        let strict = FieldValidation::Strict.judge(&decoded.findings).unwrap_err();
        assert_eq!(strict.to_string(), format!("strict decoding error: {}", lines.join(", ")));
    }
}

#[test]
fn refuses_malformed_json() {
    for body in
        ["", "{", r#"{"a":1,}"#, "[1 2]", r#"{"a":01}"#, r#""\x""#, "\"a\nb\"", "{} {}", "nul", "1e999", "\"é\\"]
    {
        assert!(matches!(parse(Format::Json, body.as_bytes()), Err(Error::Malformed(_))), "{body}");
    }
    let message = parse(Format::Json, b"{\n  \"a\" 1}").unwrap_err().to_string();
    assert_eq!(message, "invalid character '1' at line 2, column 7 of JSON: expected ':'");
}

#[test]
fn half_a_surrogate_pair_is_replaced() {
    let read = json::parse(br#"["a\ud800b", "\udc00\ud83d\ude00\ud83d"]"#).unwrap();
    assert_eq!(read, json!(["a\u{fffd}b", "\u{fffd}\u{1f600}\u{fffd}"]));
}

#[test]
fn reads_yaml_as_upstream_does() {
    let text = "\u{feff}base: &base {a: 1, b: 2}\r\nmerged:\r\n  <<: *base\r\n  b: 3\r\nblock: |\r\n  x\r\n  y\r\n\
        words: [yes, 'yes', off, ~, 0644, 0x1f, 1_000, 1.5, 1e3, 089, 1.2.3, 2024-01-02, !!str 5, +inf]\r\n\
        1: one\r\n---\r\nsecond: document\r\n";
    let expected = json!({
        "base": {"a": 1, "b": 2}, "merged": {"a": 1, "b": 3}, "block": "x\ny\n", "1": "one",
        "words": [true, "yes", false, null, 420, 31, 1000, 1.5, 1000, 89, "1.2.3", "2024-01-02", "5", "+inf"],
    });
    let decoded = parse(Format::Yaml, text.as_bytes()).unwrap();
    assert_eq!((decoded.value, decoded.findings), (expected.clone(), vec![]));
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(parse(Format::Yaml, &utf16).unwrap().value, expected);
    assert!(refusal("a: &a [*a]").contains("contains itself"));
    assert!(refusal("a: .inf").contains("unsupported value"));
}

#[test]
fn bounds_aliases_by_count_and_by_size() {
    let laughs = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
    let by_count = "a0: &a0 lol\n".to_owned() + &laughs.collect::<String>();
    let by_size = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(100));
    for text in [by_count, by_size] {
        assert!(refusal(&text).contains("excessive aliasing"));
    }
}

#[test]
fn bounds_nesting() {
    with_server_stack(|| {
        let nested = |depth: usize| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
        let deepest = parse(Format::Json, nested(MAX_DEPTH).as_bytes()).unwrap().value;
        assert_eq!(json::encode(&deepest), nested(MAX_DEPTH).as_bytes());
        assert_eq!(parse(Format::Yaml, &crate::yaml::encode(&deepest)).unwrap().value, deepest);
        for format in [Format::Json, Format::Yaml] {
            assert!(parse(format, nested(MAX_DEPTH + 1).as_bytes()).unwrap_err().to_string().contains("max depth"));
            assert!(parse(format, "[".repeat(100_000).as_bytes()).is_err());
        }
        let schema = (0..MAX_DEPTH).fold(json!({}), |inner, _| [("not", inner)].into_iter().collect());
        let mut definition = yaml("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition}");
        definition["spec"] = json!({"versions": [{"schema": {}}]});
        definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema;
        let refusal = parse(Format::Protobuf, &protobuf::encode(&definition).unwrap()).unwrap_err();
        assert!(refusal.to_string().contains("max depth"));
    });
}

#[test]
fn writes_protobuf_in_upstreams_layout() {
    let scale = yaml("{apiVersion: autoscaling/v1, kind: Scale, metadata: {name: a}, spec: {replicas: 3}}");
    let expected: &[&[u8]] = &[
        b"k8s\0\x0a\x17\x0a\x0eautoscaling/v1\x12\x05Scale\x12\x1d",
        b"\x0a\x11\x0a\x01a\x12\0\x1a\0\x22\0\x2a\0\x32\0\x38\0\x42\0",
        b"\x12\x02\x08\x03\x1a\x04\x08\0\x12\0\x1a\0\x22\0",
    ];
    assert_eq!(protobuf::encode(&scale).unwrap(), expected.concat());
    assert_eq!(protobuf::watch_frame("ADDED", b"x"), b"\0\0\0\x0c\x0a\x05ADDED\x12\x03\x0a\x01x");

    let list = yaml("{apiVersion: v1, kind: PodList, metadata: {continue: c}, items: [{metadata: {name: a}}, {}]}");
    let (writer, mut items) = (protobuf::ListWriter::new("v1", "PodList").unwrap(), Vec::new());
    for item in list["items"].as_array().unwrap() {
        writer.write_item(&json::encode(item), &mut items).unwrap();
    }
    let (opening, closing) = writer.around(&list["metadata"], items.len()).unwrap();
    assert_eq!([&opening, &items, closing].concat(), protobuf::encode(&list).unwrap());
}

#[test]
fn a_special_character_is_found_wherever_it_lies_in_a_string() {
    for special in ["", "\"", "\\", "\n", "\u{1f}", "\u{7f}", "é", "\u{a2}\u{dc}"] {
        for (before, after) in (0..140).flat_map(|before| [0, 1, 9].map(|after| (before, after))) {
            let text = format!("{}{special}{}", "x".repeat(before), "!".repeat(after));
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {&text: text}});
            assert_eq!(json::encode(&map), map.to_string().as_bytes());
            assert_eq!(json::parse(&json::encode(&map)).unwrap(), map);
            assert_eq!(parse(Format::Protobuf, &protobuf::encode(&map).unwrap()).unwrap().value["data"], map["data"]);
        }
    }
}
