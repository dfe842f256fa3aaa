//! What the API needs to know of one resource at one version.

use coracle_model::json::Read;
use coracle_model::{FieldError, Resource, Str, Time};
use coracle_schema::Excerpt;
use serde_json::Value;

use crate::{Column, Findings, Part, ScalePaths, Write, metadata};

/// The verbs of an ordinary resource, as discovery lists them.
pub(crate) const ALL_VERBS: &[&str] =
    &["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];

/// A built-in kind or a custom resource. Each method takes a normalized object of this very version.
///
/// A write goes [`set_defaults`](Self::set_defaults) → mutating admission → [`prepare`](Self::prepare) →
/// [`validate`](Self::validate) → validating admission.
pub struct Kind {
    pub resource: Resource,
    pub singular: Str,
    pub short_names: Vec<Str>,
    pub categories: Vec<Str>,
    pub verbs: &'static [&'static str],
    pub subresources: Vec<Subresource>,
    /// Where the `scale` subresource reads and writes.
    pub scale: Option<ScalePaths>,
    /// All of a Table's columns, Name included.
    pub columns: Vec<Column>,
    /// What a field selector may name, besides `metadata.name` and `metadata.namespace`.
    pub selectable_fields: Vec<Str>,
    /// Set if the objects rest as another resource's.
    pub conversion: Option<Conversion>,
    /// The warning that goes with every request.
    pub deprecation: Option<Str>,
    pub habits: Habits,
    pub rules: Box<dyn Rules>,
}

#[derive(Clone, Copy, Debug)]
pub struct Subresource {
    pub name: &'static str,
    pub verbs: &'static [&'static str],
    /// The group, version and kind of its body, unless that is the parent's. An empty version is the parent's too.
    pub body: Option<(&'static str, &'static str, &'static str)>,
}

impl Subresource {
    pub const STATUS: Self = Self::part("status");
    pub const SCALE: Self = Self { body: Some(("autoscaling", "v1", "Scale")), ..Self::part("scale") };

    pub(crate) const fn part(name: &'static str) -> Self {
        Self { name, verbs: &["get", "patch", "update"], body: None }
    }
}

/// Both directions are lossless and set `apiVersion`. They leave `managedFields` alone.
#[derive(Clone, Copy)]
pub struct Conversion {
    pub stored_as: &'static Resource,
    pub to_stored: fn(&mut Value),
    pub from_stored: fn(&mut Value),
    /// The stored resource's name for one of this kind's selectable fields.
    pub stored_field: fn(&str) -> &str,
}

/// The small ways in which kinds take the same verb differently.
#[derive(Clone, Copy, Debug)]
pub struct Habits {
    pub generation: Generation,
    /// What a write to the object itself cannot change, as dotted paths, if it has a `status` subresource.
    pub main_ignores: &'static [&'static str],
    /// What a write to `status` cannot change.
    pub status_ignores: &'static [&'static str],
    /// A PUT of a missing object creates it.
    pub creates_on_update: bool,
    /// A PUT must carry a `resourceVersion`.
    pub update_needs_version: bool,
    /// A delete answers with the object, not with a Status.
    pub delete_returns_object: bool,
    /// A delete that names no propagation policy orphans the dependents.
    pub orphans_by_default: bool,
}

impl Habits {
    pub const USUAL: Self = Self {
        generation: Generation::Unused,
        main_ignores: &["status"],
        status_ignores: &["spec"],
        creates_on_update: false,
        update_needs_version: false,
        delete_returns_object: false,
        orphans_by_default: false,
    };

    pub const CUSTOM: Self = Self {
        generation: Generation::Content,
        status_ignores: &["metadata", "spec"],
        update_needs_version: true,
        ..Self::USUAL
    };
}

/// What raises `metadata.generation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    Unused,
    /// Anything outside `metadata`, and outside `status` if that is a subresource.
    Content,
    /// That, or this field of `metadata`.
    ContentAnd(&'static str),
}

/// The behaviour of a kind. What holds for all kinds (metadata, `status`, `generation`) is done by [`Kind`].
pub trait Rules: Send + Sync {
    fn set_defaults(&self, _object: &mut Value) {}

    /// Sets what the server owns, before validation.
    fn prepare(&self, _object: &mut Value, _write: &Write) {}

    fn validate(&self, object: &Value, write: &Write, findings: &mut Findings);

    /// One cell for each column.
    fn cells(&self, object: &Value, now: Time) -> Vec<Value>;

    /// The dotted paths that hold all that [`cells`](Self::cells) looks at, as for an `Excerpt`.
    fn cell_paths(&self) -> Vec<String> {
        vec![String::new()]
    }

    /// What [`field_value`](Self::field_value) looks at besides the field itself.
    fn other_field_paths(&self) -> &[&str] {
        &[]
    }

    /// The value of a selectable field, which is empty if it is not set.
    fn field_value(&self, object: &Value, field: &str) -> Str {
        object.at(field).plain_text()
    }

    /// See [`Kind::grace_period`].
    fn grace_period(&self, _object: &Value, _requested: Option<i64>) -> Option<i64> {
        None
    }

    /// The format of `metadata.name`.
    fn name_format(&self) -> crate::Format {
        crate::Format::Subdomain
    }
}

impl Kind {
    /// A kind with every verb, a custom resource's habits and nothing optional. Fill in the other fields afterwards.
    pub fn new(resource: Resource, rules: Box<dyn Rules>) -> Self {
        Self {
            singular: resource.kind.to_ascii_lowercase(),
            resource,
            short_names: Vec::new(),
            categories: Vec::new(),
            verbs: ALL_VERBS,
            subresources: Vec::new(),
            scale: None,
            columns: Vec::new(),
            selectable_fields: Vec::new(),
            conversion: None,
            deprecation: None,
            habits: Habits::CUSTOM,
            rules,
        }
    }

    pub fn subresource(&self, name: &str) -> Option<&Subresource> {
        self.subresources.iter().find(|subresource| subresource.name == name)
    }

    /// Call it on each decoded, patched or applied object. It is idempotent.
    pub fn set_defaults(&self, object: &mut Value) {
        self.rules.set_defaults(object);
    }

    /// The dotted paths that a write to `part` discards, so that no field manager comes to own them.
    pub fn ignored_fields(&self, part: Part) -> &'static [&'static str] {
        match part {
            Part::Status => self.habits.status_ignores,
            Part::Approval => &["spec", "status.certificate"],
            _ if self.subresource("status").is_some() => self.habits.main_ignores,
            _ => &[],
        }
    }

    /// Puts back what this write may not change, and sets `generation` and all else that the server owns.
    ///
    /// On a create the caller has set `name`, `namespace`, `uid` and `creationTimestamp`. On an update this copies
    /// `creationTimestamp`, the deletion marks and an absent `uid` from the old object.
    pub fn prepare(&self, object: &mut Value, write: &Write) {
        if let Some(old) = write.old {
            metadata::carry_over(object, old, self.ignored_fields(write.part));
        }
        metadata::drop_repeated_owners(object);
        self.rules.prepare(object, write);
        metadata::set_generation(object, write, self);
    }

    /// Checks the metadata and then the rest. Warnings are for a write that is accepted.
    pub fn validate(&self, object: &Value, write: &Write) -> Findings {
        let mut findings = metadata::validate(object, write, self);
        self.rules.validate(object, write, &mut findings);
        findings
    }

    /// The seconds for which a deleted object lingers, given those that the request asks for. `None` for a kind that
    /// is not deleted gracefully, which is all but Pod.
    pub fn grace_period(&self, object: &Value, requested: Option<i64>) -> Option<i64> {
        self.rules.grace_period(object, requested)
    }

    /// The value of one of [`selectable_fields`](Self::selectable_fields).
    pub fn field_value(&self, object: &Value, field: &str) -> Str {
        self.rules.field_value(object, field)
    }

    /// A Table's row: one cell for each column.
    pub fn cells(&self, object: &Value, now: Time) -> Vec<Value> {
        self.rules.cells(object, now)
    }

    /// As much of an object as its Table needs.
    pub fn table_excerpt(&self) -> Excerpt {
        self.rules.cell_paths().iter().map(String::as_str).chain(["metadata.resourceVersion"]).collect()
    }

    /// As much of an object as label and field selectors need.
    pub fn selector_excerpt(&self) -> Excerpt {
        let fields = self.selectable_fields.iter().map(Str::as_str);
        fields.chain(self.rules.other_field_paths().iter().copied()).chain(["metadata.labels"]).collect()
    }

    /// The 422 for these errors.
    pub fn refusal(&self, name: &str, errors: &[FieldError]) -> coracle_model::Status {
        coracle_model::Status::invalid(&self.resource.group, &self.resource.kind, name, errors)
    }
}
