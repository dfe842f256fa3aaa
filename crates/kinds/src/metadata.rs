//! The rules of `metadata`, which hold for every kind.

use crate::prelude::*;
use crate::{Findings, Kind};

/// Gives an updated object what only the server changes, and what its endpoint ignores.
pub(crate) fn carry_over(object: &mut Value, old: &Value, ignored: &[&str]) {
    let sent = ["uid", "resourceVersion", "managedFields"].map(|field| (field, object.place("metadata").remove(field)));
    for path in ignored {
        object.copy_from(old, path);
    }
    let (metadata, old) = (object.place("metadata"), &old["metadata"]);
    for (field, value) in sent.into_iter().filter(|(_, value)| value.is_set()) {
        metadata.put(field, value);
    }
    metadata.copy_from(old, "creationTimestamp");
    metadata.copy_from(old, "generation");
    metadata.fill_blank("uid", old["uid"].clone());
    if old["deletionTimestamp"].is_set() {
        metadata.copy_from(old, "deletionTimestamp");
        metadata.fill("deletionGracePeriodSeconds", old["deletionGracePeriodSeconds"].clone());
    }
}

pub(crate) fn drop_repeated_owners(object: &mut Value) {
    if let Some(owners) =
        object.at_mut("metadata.ownerReferences").and_then(Value::as_array_mut).filter(|owners| owners.len() > 1)
    {
        let mut seen = Seen::default();
        owners.retain(|owner| seen.insert(owner.to_string()));
    }
}

pub(crate) fn set_generation(object: &mut Value, write: &Write, kind: &Kind) {
    let also = match kind.habits.generation {
        Generation::Unused => return,
        Generation::Content => None,
        Generation::ContentAnd(field) => Some(field),
    };
    let Some(old) = write.old else { return object.put("metadata.generation", 1) };
    if write.part == Part::Status {
        return;
    }
    let differs = |key: &str| !matches!(key, "metadata" | "apiVersion" | "kind") && object[key] != old[key];
    let added = object.entries().any(|(key, _)| old[key].is_null() && differs(key));
    if added
        || old.entries().any(|(key, _)| differs(key))
        || also.is_some_and(|field| object["metadata"][field] != old["metadata"][field])
    {
        object.put("metadata.generation", old.at("metadata.generation").int().saturating_add(1));
    }
}

pub(crate) fn validate(object: &Value, write: &Write, kind: &Kind) -> Findings {
    let mut findings = Findings::default();
    // Reviews and bindings are never stored, and need no name.
    if kind.verbs == ["create"] {
        return findings;
    }
    Field::check(object, &mut findings, |root| {
        let metadata = root.at("metadata");
        match write.old {
            Some(old) => change(metadata, &old["metadata"]),
            None => identity(metadata, kind),
        }
        metadata.at("generation").non_negative();
        metadata.labels_and_annotations();
        owners(metadata.at("ownerReferences"));
        finalizers(metadata.at("finalizers"));
    });
    findings
}

fn identity(metadata: Field, kind: &Kind) {
    let format = kind.rules.name_format();
    if let Some(prefix) = metadata.given("generateName") {
        let whole = prefix.text().strip_suffix('-').map_or(prefix.text().into(), |stem| format!("{stem}a"));
        format.faults(&whole, &mut |fault| prefix.invalid(fault));
    }
    metadata.at("name").required_with("name or generateName is required").is(format);
    if kind.resource.namespaced {
        metadata.at("namespace").required().is(Label);
    } else {
        metadata.at("namespace").absent("not allowed on this type");
    }
}

fn change(metadata: Field, old: &Value) {
    if old["deletionTimestamp"].is_set() {
        let held: Seen<_> = old["finalizers"].texts().collect();
        let finalizers = metadata.at("finalizers");
        let added: Vec<_> = finalizers.value.texts().filter(|name| !held.contains(name)).collect();
        if !added.is_empty() {
            let listed = joined(added.iter().map(|name| format!("{name:?}")), ", ");
            finalizers.forbidden(format_args!("no new finalizers can be added if the object is being deleted, found new finalizers []string{{{listed}}}"));
        }
    }
    metadata.immutable(old, &["name", "namespace", "uid", "deletionTimestamp", "deletionGracePeriodSeconds"]);
}

fn owners(references: Field) {
    let mut controller = None;
    for owner in references.value.items() {
        let reference = references.holding(owner);
        let api_version = reference.at("apiVersion");
        let parts = api_version.text().split('/').count();
        api_version.must(
            parts <= 2 && !api_version.is_blank() && !api_version.text().ends_with('/'),
            "version must not be empty",
        );
        for field in ["kind", "name", "uid"] {
            reference.at(field).must(!owner[field].is_blank(), "must not be empty");
        }
        reference.must(
            owner["apiVersion"] != "v1" || owner["kind"] != "Event",
            "/v1, Kind=Event is disallowed from being an owner",
        );
        if owner["controller"].flag() {
            let name = format!("{}/{}", owner["kind"].text(), owner["name"].text());
            match &controller {
                Some(first) => references.invalid(format_args!("Only one reference can have Controller set to true. Found \"true\" in references for {first} and {name}")),
                None => controller = Some(name),
            }
        }
    }
}

fn finalizers(list: Field) {
    list.value.texts().for_each(|name| list.text_is(name, Qualified));
    let has = |wanted| list.value.texts().any(|name| name == wanted);
    list.must(
        !(has("orphan") && has("foregroundDeletion")),
        "finalizer orphan and foregroundDeletion cannot be both set",
    );
}
