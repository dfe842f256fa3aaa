//! What a definition does to its objects.

use serde_json::json;

use crate::{assert_has, redefine, widget, with_widgets};

#[test]
fn objects_are_defaulted_pruned_and_validated() {
    let cluster = with_widgets();
    cluster.apply(&widget("a", json!({"color": "red"})));
    let stored = cluster.get("widget a");
    assert_eq!(
        (&stored["spec"], &stored["status"]),
        (&json!({"color": "red", "replicas": 1}), &json!({"replicas": 0}))
    );

    for (spec, fault) in [
        (json!({"color": "blue"}), "color is immutable"),
        (json!({"color": "red", "replicas": 11}), "spec.replicas in body should be less than or equal to 10"),
        (json!({"color": "red", "colr": "red"}), r#"unknown field "spec.colr" (did you mean "color"?)"#),
    ] {
        assert_has(&cluster.try_apply(&widget("a", spec)).failed(), fault);
    }
    cluster.run_with_input("kubectl create --validate=ignore -f -", &widget("b", json!({"extra": 1}))).succeeded();
    assert_eq!(cluster.get("widget b")["spec"], json!({"replicas": 1}));
}

#[test]
fn a_changed_schema_defaults_old_objects_and_forgives_their_old_values() {
    let mut cluster = with_widgets();
    cluster.apply(&widget("a", json!({"replicas": 9})));
    let properties = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    redefine(&cluster, &format!("{properties}/size"), json!({"type": "string", "default": "large"}));
    redefine(&cluster, &format!("{properties}/replicas/maximum"), json!(5));
    cluster.restart();
    assert_eq!(cluster.get("widget a")["spec"], json!({"replicas": 9, "size": "large"}));
    cluster.kubectl("label widget a seen=yes");
    assert_eq!(cluster.get("widget a")["metadata"]["generation"], 1);
    assert_has(&cluster.run("kubectl scale widget a --replicas 8").failed(), "less than or equal to 5");
}

#[test]
fn status_and_scale_each_change_only_their_own_part() {
    let cluster = with_widgets();
    cluster.apply(&widget("a", json!({})));
    let patch = |flags: &str, count: u8| {
        let both = json!({"spec": {"replicas": count}, "status": {"replicas": count}});
        cluster.kubectl(&format!("patch widget a {flags} --type merge -p '{both}'"));
    };
    let counts =
        || cluster.kubectl("get widget a -o jsonpath={.spec.replicas},{.status.replicas},{.metadata.generation}");
    patch("--subresource status", 2);
    assert_eq!(counts(), "1,2,1");
    patch("", 3);
    assert_eq!(counts(), "3,2,2");
    cluster.kubectl("scale widget a --replicas 4");
    assert_eq!(counts(), "4,2,3");
}

#[test]
fn managers_share_a_keyed_list() {
    let cluster = with_widgets();
    let apply = |manager: &str, spec| {
        cluster
            .run_with_input(&format!("kubectl apply --server-side --field-manager {manager} -f -"), &widget("a", spec))
    };
    apply("one", json!({"replicas": 2, "parts": [{"name": "wheel"}, {"name": "bell"}]})).succeeded();
    apply("two", json!({"parts": [{"name": "horn"}]})).succeeded();
    assert_has(&apply("two", json!({"replicas": 3})).failed(), r#"conflict with "one": .spec.replicas"#);
    apply("one", json!({"parts": [{"name": "wheel"}]})).succeeded();
    assert_eq!(cluster.get("widget a")["spec"], json!({"replicas": 1, "parts": [{"name": "wheel"}, {"name": "horn"}]}));
}

#[test]
fn kubectl_lists_selects_and_explains_them() {
    let cluster = with_widgets();
    cluster.apply(&widget("a", json!({"color": "red"})));
    cluster.apply(&widget("b", json!({"color": "blue"})));
    let ready =
        json!({"status": {"conditions": [{"type": "Other", "status": "False"}, {"type": "Ready", "status": "True"}]}});
    cluster.kubectl(&format!("patch wd a --subresource status --type merge -p '{ready}'"));
    let table = cluster.kubectl("get toys --field-selector spec.color=red");
    assert_eq!(Vec::from_iter(table.split_whitespace()), ["NAME", "COLOR", "READY", "a", "red", "True"]);
    for output in ["plaintext", "plaintext-openapiv2"] {
        assert_has(
            &cluster.kubectl(&format!("explain widget.spec.color -o {output}")),
            "The paint, which is for life.",
        );
    }
}

#[test]
fn an_object_must_say_what_it_is() {
    let cluster = with_widgets();
    for (wrong, reason) in
        [("", "Object 'Kind' is missing"), ("Gadget", r#"kind: Invalid value: "Gadget": must be Widget"#)]
    {
        let create = "kubectl create --raw /apis/example.com/v1/namespaces/default/widgets -f -";
        assert_has(&cluster.run_with_input(create, &widget("a", json!({})).replace("Widget", wrong)).failed(), reason);
    }
}
