//! The kinds that say who may do what.

pub(crate) mod certificate;
pub(crate) mod flow_control;
pub(crate) mod policy;
pub(crate) mod rbac;
pub(crate) mod webhook;

use coracle_model::Resource;

use crate::prelude::*;

/// A question that is answered and never stored.
const fn review(resource: &'static Resource) -> Row {
    Row { verbs: &["create"], ..Row::of(resource) }
}

pub(crate) static SELF_SUBJECT_REVIEWS: Row = review(resource::SELF_SUBJECT_REVIEWS);
pub(crate) static TOKEN_REVIEWS: Row = review(resource::TOKEN_REVIEWS);
pub(crate) static LOCAL_SUBJECT_ACCESS_REVIEWS: Row = review(resource::LOCAL_SUBJECT_ACCESS_REVIEWS);
pub(crate) static SELF_SUBJECT_ACCESS_REVIEWS: Row = review(resource::SELF_SUBJECT_ACCESS_REVIEWS);
pub(crate) static SELF_SUBJECT_RULES_REVIEWS: Row = review(resource::SELF_SUBJECT_RULES_REVIEWS);
pub(crate) static SUBJECT_ACCESS_REVIEWS: Row = review(resource::SUBJECT_ACCESS_REVIEWS);

/// A kind of `admissionregistration.k8s.io`.
const fn extension(resource: &'static Resource) -> Row {
    Row {
        categories: &["api-extensions"],
        habits: Habits {
            generation: Generation::Content,
            update_needs_version: true,
            status_ignores: &["metadata", "spec"],
            ..Habits::USUAL
        },
        any_finalizer: true,
        ..Row::of(resource)
    }
}

/// Refuses a list that holds `*` beside anything else.
fn lone_wildcard(list: Field, detail: impl std::fmt::Display) -> bool {
    let has_wildcard = list.value.texts().any(|item| item == "*");
    list.must(!has_wildcard || list.count() == 1, detail);
    has_wildcard
}
