//! Namespace and ServiceAccount.

use crate::prelude::*;

pub(crate) static NAMESPACES: Row = Row {
    short_names: &["ns"],
    verbs: &["create", "delete", "get", "list", "patch", "update", "watch"],
    subresources: &[Subresource { verbs: &["update"], ..Subresource::part("finalize") }, Subresource::STATUS],
    habits: Habits { delete_returns_object: true, ..Habits::USUAL },
    name: Label,
    defaults: |namespace| {
        label_with_name(namespace);
        namespace.fill("status.phase", "Active");
    },
    prepare,
    validate: |namespace, _| {
        let list = namespace.at("spec.finalizers");
        list.value.items().iter().for_each(|name| crate::row::qualified_finalizer(list.holding(name).is(Qualified)));
    },
    validate_status,
    cells: &[NAME, Cell::new("Status", Text("status.phase")), AGE],
    fields: &["status.phase"],
    ..Row::with_status(resource::NAMESPACES, r#"{"phase":"Active"}"#)
};

pub(crate) static SERVICE_ACCOUNTS: Row = Row {
    short_names: &["sa"],
    subresources: &[Subresource {
        name: "token",
        verbs: &["create"],
        body: Some(("authentication.k8s.io", "v1", "TokenRequest")),
    }],
    habits: Habits { delete_returns_object: true, ..Habits::USUAL },
    prepare: |account, _| {
        account.items_mut("secrets").iter_mut().for_each(|secret| secret.map_mut().retain(|field, _| field == "name"))
    },
    validate: |account, write| {
        let annotations = account.at("metadata.annotations");
        if write.old.is_none() {
            annotations.key("kubernetes.io/enforce-mountable-secrets").then(|old| {
                old.warn("deprecated in v1.32+; prefer separate namespaces to isolate access to mounted secrets")
            });
        }
    },
    cells: &[NAME, Cell::new("Secrets", Count("secrets")).typed("string"), AGE],
    ..Row::of(resource::SERVICE_ACCOUNTS)
};

fn label_with_name(namespace: &mut Value) {
    if let Some(name) = namespace.at("metadata.name").as_str().map(Value::from) {
        namespace.place("metadata.labels").map_mut().insert("kubernetes.io/metadata.name".into(), name);
    }
}

fn prepare(namespace: &mut Value, write: &Write) {
    label_with_name(namespace);
    match write.old {
        None if !namespace.at("spec.finalizers").texts().any(|name| name == "kubernetes") => {
            namespace.append("spec.finalizers", "kubernetes")
        }
        Some(old) if write.part == Part::Main => namespace.copy_from(old, "spec.finalizers"),
        _ => {}
    }
}

fn validate_status(namespace: Field, _: &Value) {
    let (wanted, detail) = if namespace.has("metadata.deletionTimestamp") {
        ("Terminating", "may only be 'Terminating' if `deletionTimestamp` is not empty")
    } else {
        ("Active", "may only be 'Active' if `deletionTimestamp` is empty")
    };
    let phase = namespace.at("status.phase").named("status.Phase");
    phase.must(phase.text() == wanted, detail);
}
