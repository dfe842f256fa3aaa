//! CustomResourceDefinition.

use crate::prelude::*;

pub(crate) static DEFINITIONS: Row = Row {
    short_names: &["crd", "crds"],
    categories: &["api-extensions"],
    habits: Habits { status_ignores: &["metadata", "spec"], ..Habits::CUSTOM },
    any_finalizer: true,
    ..Row::with_status(resource::CUSTOM_RESOURCE_DEFINITIONS, "{}")
};
