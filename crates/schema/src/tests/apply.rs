//! Server-side apply and `managedFields`.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{deployment, with_server_stack, yaml};
use crate::managed::{self, Live, Writer};
use crate::{Error, MAX_DEPTH, Schema, normalize};

pub(super) const WRITER: Writer =
    Writer { manager: "", api_version: "apps/v1", subresource: "", time: "2025-01-01T00:00:00Z", reset: &["status"] };

/// One object as a server would hold it.
pub(super) struct Stored {
    pub schema: Schema,
    pub object: Value,
    pub managed: Bytes,
}

impl Stored {
    pub fn new(schema: Schema) -> Self {
        Self { schema, object: Value::Null, managed: Bytes::new() }
    }

    fn live(&self) -> Option<Live<'_>> {
        self.object.is_object().then_some(Live { object: &self.object, managed: &self.managed })
    }

    pub fn apply_as(&mut self, writer: Writer, mut config: Value, force: bool) -> Result<(), Error> {
        config["apiVersion"] = writer.api_version.into();
        let applied = managed::apply(&self.schema, self.live(), config, &writer, force)?;
        (self.object, self.managed) = (applied.object, applied.managed);
        Ok(())
    }

    fn apply(&mut self, manager: &str, config: &str) -> Result<(), Error> {
        self.apply_as(Writer { manager, ..WRITER }, yaml(config), false)
    }

    pub fn update_as(&mut self, writer: Writer, patch: &Value) {
        let mut new = self.object.clone();
        json_patch::merge(&mut new, patch);
        normalize(&mut new, &self.schema).unwrap();
        self.managed = managed::update(&self.schema, self.live(), &mut new, &writer);
        self.object = new;
    }

    fn update(&mut self, manager: &str, patch: &str) {
        self.update_as(Writer { manager, ..WRITER }, &yaml(patch));
    }

    /// Each manager's fields.
    pub fn owners(&self) -> Value {
        let entries: Vec<Value> = serde_json::from_slice(&self.managed).unwrap_or_default();
        entries.iter().map(|entry| (entry["manager"].as_str().unwrap(), entry["fieldsV1"].clone())).collect()
    }
}

#[test]
fn a_create_owns_what_differs_from_the_zero_value() {
    let mut stored = Stored::new(deployment());
    stored.update(
        "maker",
        "{metadata: {name: web, labels: {a: b}, finalizers: [f]}, status: {replicas: 1},
          spec: {selector: {matchLabels: {a: b}}, template: {spec: {containers: [{name: c, ports: [{containerPort: 80}]}]}}}}",
    );
    let port = json!({".": {}, r#"k:{"containerPort":80,"protocol":"TCP"}"#: {".": {}, "f:containerPort": {}}});
    let container = json!({r#"k:{"name":"c"}"#: {".": {}, "f:name": {}, "f:resources": {}, "f:ports": port}});
    let fields = json!({
        "f:metadata": {"f:labels": {".": {}, "f:a": {}}, "f:finalizers": {".": {}, "v:\"f\"": {}}},
        "f:spec": {"f:selector": {}, "f:template": {"f:spec": {"f:containers": container}}},
    });
    let entry = json!({"manager": "maker", "operation": "Update", "apiVersion": "apps/v1", "time": WRITER.time,
        "fieldsType": "FieldsV1", "fieldsV1": fields});
    assert_eq!(crate::json::parse(&stored.managed).unwrap(), json!([entry]));
}

#[test]
fn a_required_list_that_is_sent_empty_is_owned_and_stored_as_null() {
    let mut stored = Stored::new(Schema::builtin("rbac.authorization.k8s.io/v1", "ClusterRole").unwrap());
    stored.update("one", "rules: []");
    assert_eq!((stored.object.get("rules"), stored.owners()), (Some(&Value::Null), json!({"one": {"f:rules": {}}})));
}

#[test]
fn an_update_takes_what_it_changes_and_frees_what_it_removes() {
    let mut stored = Stored::new(deployment());
    stored.apply("one", "{metadata: {labels: {a: '1', b: '1', c: '1'}}}").unwrap();
    stored.update("two", "{metadata: {labels: {a: '2', b: null}}}");
    let labels = |name: &str| json!({"f:metadata": {"f:labels": {name: {}}}});
    assert_eq!(stored.owners(), json!({"one": labels("f:c"), "two": labels("f:a")}));
    let before = stored.managed.clone();
    stored.update_as(Writer { manager: "three", time: "2026-01-01T00:00:00Z", ..WRITER }, &json!({}));
    assert_eq!(stored.managed, before);
}

#[test]
fn conflicts_name_their_managers_until_forced() {
    let mut stored = Stored::new(deployment());
    stored.apply("one", "spec: {replicas: 1, template: {spec: {containers: [{name: c, image: a}]}}}").unwrap();
    stored.update_as(Writer { manager: "kubectl", subresource: "scale", ..WRITER }, &yaml("spec: {replicas: 5}"));
    assert_eq!(
        stored.apply("one", "spec: {replicas: 1}").unwrap_err().to_string(),
        r#"Apply failed with 1 conflict: conflict with "kubectl" with subresource "scale" using apps/v1: .spec.replicas"#
    );
    let config = "spec: {replicas: 2, template: {spec: {containers: [{name: c, image: b}]}}}";
    assert_eq!(
        stored.apply("two", config).unwrap_err().to_string(),
        "Apply failed with 2 conflicts: conflicts with \"kubectl\" with subresource \"scale\" using apps/v1:\n\
         - .spec.replicas\nconflicts with \"one\":\n- .spec.template.spec.containers[name=\"c\"].image"
    );
    stored.apply_as(Writer { manager: "two", ..WRITER }, yaml(config), true).unwrap();
    assert_eq!((&stored.object["spec"]["replicas"], stored.owners().get("kubectl")), (&json!(2), None));
}

#[test]
fn a_field_goes_when_its_last_applier_drops_it() {
    let mut stored = Stored::new(deployment());
    let containers =
        |list: &str| format!("{{metadata: {{name: web}}, spec: {{template: {{spec: {{containers: {list}}}}}}}}}");
    let names = |stored: &Stored| -> Value {
        let list = stored.object["spec"]["template"]["spec"]["containers"].as_array().unwrap();
        list.iter().map(|container| container["name"].clone()).collect()
    };
    stored.apply("one", &containers("[{name: a}, {name: b}, {name: c}]")).unwrap();
    stored.apply("two", &containers("[{name: b}, {name: d}]")).unwrap();
    assert_eq!(names(&stored), json!(["a", "b", "c", "d"]));
    stored.apply("one", &containers("[{name: c}]")).unwrap();
    assert_eq!(names(&stored), json!(["b", "c", "d"]));
    stored.apply("two", "metadata: {name: web}").unwrap();
    assert_eq!((names(&stored), stored.owners().get("two")), (json!(["c"]), None));
}

#[test]
fn status_belongs_to_its_own_endpoint() {
    let mut stored = Stored::new(deployment());
    let config = yaml("{spec: {replicas: 1}, status: {replicas: 1}}");
    stored.apply_as(Writer { manager: "user", ..WRITER }, config.clone(), false).unwrap();
    stored
        .apply_as(Writer { manager: "loop", subresource: "status", reset: &["spec"], ..WRITER }, config, false)
        .unwrap();
    let expected = json!({"user": {"f:spec": {"f:replicas": {}}}, "loop": {"f:status": {"f:replicas": {}}}});
    assert_eq!(stored.owners(), expected);
}

#[test]
fn kubectl_takes_over_from_its_client_side_apply() {
    const KEY: &str = "kubectl.kubernetes.io/last-applied-configuration";
    let mut stored = Stored::new(deployment());
    let mut object = yaml("{apiVersion: apps/v1, spec: {replicas: 1, minReadySeconds: 1}}");
    object["metadata"] = json!({"annotations": {KEY: object.to_string()}});
    stored.update_as(Writer { manager: "kubectl-client-side-apply", ..WRITER }, &object);
    stored.update("other", "spec: {minReadySeconds: 2}");
    assert!(stored.apply("helm", "spec: {replicas: 2}").is_err());
    assert!(stored.apply("kubectl", "spec: {minReadySeconds: 3}").unwrap_err().to_string().contains("\"other\""));
    stored.apply("kubectl", "spec: {replicas: 2}").unwrap();
    assert_eq!(
        stored.object["metadata"]["annotations"][KEY],
        "{\"apiVersion\":\"apps/v1\",\"spec\":{\"replicas\":2}}\n"
    );
}

#[test]
fn a_client_may_set_or_clear_the_entries() {
    let mut stored = Stored::new(deployment());
    stored.update("one", "spec: {replicas: 1}");
    let entry = "{manager: set, operation: Apply, apiVersion: apps/v1, fieldsType: FieldsV1, fieldsV1: {'f:spec': {}}}";
    stored.update("two", &format!("metadata: {{managedFields: [{entry}]}}"));
    assert_eq!(stored.owners(), json!({"set": {"f:spec": {}}}));
    stored.update("two", "metadata: {managedFields: [{operation: Nonsense}]}");
    assert_eq!(stored.owners(), json!({"set": {"f:spec": {}}}));
    stored.update("two", "metadata: {managedFields: [{}]}");
    stored.update("three", "spec: {replicas: 3}");
    assert!(stored.managed.is_empty());
    assert!(stored.apply("four", "spec: {replicas: 4}").unwrap_err().to_string().contains("before-first-apply"));
}

#[test]
fn the_oldest_updaters_are_folded_together() {
    let mut stored = Stored::new(deployment());
    for n in 10..22 {
        let (manager, time) = (format!("m{n}"), format!("20{n}-01-01T00:00:00Z"));
        stored.update_as(
            Writer { manager: &manager, time: &time, ..WRITER },
            &json!({"metadata": {"labels": {&manager: "x"}}}),
        );
    }
    let owners = stored.owners();
    assert_eq!(owners.as_object().unwrap().len(), 10);
    let folded = json!({".": {}, "f:m10": {}, "f:m11": {}, "f:m12": {}});
    assert_eq!(owners["ancient-changes"]["f:metadata"]["f:labels"], folded);
}

#[test]
fn mistakes_in_a_configuration_are_refused_by_name() {
    for (config, cause) in [
        ("spec: {replica: 1}", ".spec.replica: field not declared in schema (did you mean \"replicas\"?)"),
        ("spec: {replicas: one}", "spec.replicas of type int32"),
        ("spec: {template: {spec: {containers: [{name: a}, {name: a}]}}}", "duplicate entries for key [name=\"a\"]"),
        ("metadata: {managedFields: []}", "must be nil"),
    ] {
        let refusal = Stored::new(deployment()).apply("one", config).unwrap_err();
        assert!(matches!(&refusal, Error::Malformed(message) if message.contains(cause)), "{refusal}");
    }
}

#[test]
fn the_deepest_object_is_tracked() {
    with_server_stack(|| {
        let mut stored =
            Stored::new(Schema::custom(&yaml("{type: object, x-kubernetes-preserve-unknown-fields: true}")));
        let deep = |leaf: i32| (0..MAX_DEPTH).fold(json!(leaf), |inner, _| [("a", inner)].into_iter().collect());
        stored.update_as(Writer { manager: "one", ..WRITER }, &deep(1));
        let conflict = stored.apply_as(Writer { manager: "two", ..WRITER }, deep(2), false).unwrap_err();
        assert!(conflict.to_string().ends_with(&".a".repeat(MAX_DEPTH)));
        managed::attach(&mut stored.object, &stored.managed);
        assert_eq!(stored.object["metadata"]["managedFields"][0]["manager"], "one");
    });
}
