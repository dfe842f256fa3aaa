//! A built-in kind as constant data.

use coracle_model::{Resource, Str};

use crate::kind::ALL_VERBS;
use crate::prelude::*;
use crate::{Conversion, Findings, Kind, Rules, ScalePaths};

const STATUS_ONLY: &[Subresource] = &[Subresource::STATUS];
const PLAIN_CELLS: &[Cell] = &[NAME, Cell::new("Created At", Text("metadata.creationTimestamp")).typed("date")];
const STANDARD_FINALIZERS: &[&str] = &["kubernetes", "orphan", "foregroundDeletion"];

pub(crate) struct Row {
    pub resource: &'static Resource,
    pub short_names: &'static [&'static str],
    pub categories: &'static [&'static str],
    pub verbs: &'static [&'static str],
    pub subresources: &'static [Subresource],
    pub habits: Habits,
    pub deprecation: Option<&'static str>,
    pub conversion: Option<Conversion>,
    pub name: Format,
    /// Whether a finalizer may lack a domain.
    pub any_finalizer: bool,
    /// The JSON that replaces `status` on a create.
    pub first_status: Option<&'static str>,
    pub defaults: fn(&mut Value),
    pub prepare: fn(&mut Value, &Write),
    /// For every write but one to `status`.
    pub validate: fn(Field, &Write),
    /// What may not change. It follows `validate`, and is given the old object.
    pub validate_change: fn(Field, &Value),
    pub validate_status: fn(Field, &Value),
    pub grace_period: fn(&Value, Option<i64>) -> Option<i64>,
    pub cells: &'static [Cell],
    pub fields: &'static [&'static str],
    /// For the selectable fields that are not simply the text at their path.
    pub field_value: fn(&Value, &str) -> Option<Str>,
    /// What `field_value` reads besides the field itself.
    pub other_field_paths: &'static [&'static str],
}

impl Row {
    pub const fn of(resource: &'static Resource) -> Self {
        Self {
            resource,
            short_names: &[],
            categories: &[],
            verbs: ALL_VERBS,
            subresources: &[],
            habits: Habits::USUAL,
            deprecation: None,
            conversion: None,
            name: Subdomain,
            any_finalizer: false,
            first_status: None,
            defaults: |_| {},
            prepare: |_, _| {},
            validate: |_, _| {},
            validate_change: |_, _| {},
            validate_status: |_, _| {},
            grace_period: |_, _| None,
            cells: PLAIN_CELLS,
            fields: &[],
            field_value: |_, _| None,
            other_field_paths: &[],
        }
    }

    /// A kind with a `status` subresource, which starts as `first_status`.
    pub const fn with_status(resource: &'static Resource, first_status: &'static str) -> Self {
        Self { subresources: STATUS_ONLY, first_status: Some(first_status), ..Self::of(resource) }
    }

    pub fn kind(&'static self) -> Kind {
        let owned = |texts: &[&'static str]| texts.iter().copied().map(Str::const_new).collect();
        let scaled = self.subresources.iter().any(|subresource| subresource.name == "scale");
        Kind {
            short_names: owned(self.short_names),
            categories: owned(self.categories),
            verbs: self.verbs,
            subresources: self.subresources.to_vec(),
            scale: scaled.then(ScalePaths::usual),
            columns: self.cells.iter().map(Cell::column).collect(),
            selectable_fields: owned(self.fields),
            conversion: self.conversion,
            deprecation: self.deprecation.map(Str::const_new),
            habits: self.habits,
            ..Kind::new(self.resource.clone(), Box::new(self))
        }
    }
}

impl Rules for &'static Row {
    fn set_defaults(&self, object: &mut Value) {
        (self.defaults)(object);
    }

    fn prepare(&self, object: &mut Value, write: &Write) {
        if let (None, Some(status)) = (write.old, self.first_status) {
            object.put("status", serde_json::from_str::<Value>(status).ok());
        }
        (self.prepare)(object, write);
    }

    fn validate(&self, object: &Value, write: &Write, findings: &mut Findings) {
        Field::check(object, findings, |root| {
            if let (Part::Status, Some(old)) = (write.part, write.old) {
                return (self.validate_status)(root, old);
            }
            if !self.any_finalizer {
                root.at("metadata.finalizers").each(qualified_finalizer);
            }
            (self.validate)(root, write);
            if let Some(old) = write.old {
                (self.validate_change)(root, old);
            }
        });
        // A write that leaves the spec alone is not to blame for it.
        if !findings.warnings.is_empty()
            && write.old.is_some_and(|old| old["spec"].is_set() && old["spec"] == object["spec"])
        {
            findings.warnings.clear();
        }
    }

    fn cells(&self, object: &Value, now: Time) -> Vec<Value> {
        self.cells.iter().map(|cell| cell.read(object, now)).collect()
    }

    fn cell_paths(&self) -> Vec<String> {
        self.cells.iter().flat_map(Cell::paths).collect()
    }

    fn other_field_paths(&self) -> &[&str] {
        self.other_field_paths
    }

    fn field_value(&self, object: &Value, field: &str) -> Str {
        (self.field_value)(object, field).unwrap_or_else(|| object.at(field).plain_text())
    }

    fn grace_period(&self, object: &Value, requested: Option<i64>) -> Option<i64> {
        (self.grace_period)(object, requested)
    }

    fn name_format(&self) -> Format {
        self.name
    }
}

pub(crate) fn qualified_finalizer(name: Field) {
    let known = name.text().contains('/') || STANDARD_FINALIZERS.contains(&name.text());
    name.must(known, "name is neither a standard finalizer name nor is it fully qualified");
}
