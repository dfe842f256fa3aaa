//! NamespaceLifecycle: nothing new goes into a namespace that is missing or going, and the system's own stay.

use coracle_model::Cause;
use coracle_model::resource::{LOCAL_SUBJECT_ACCESS_REVIEWS, NAMESPACES};
use serde_json::Value;

use crate::Operation;
use crate::review::{Review, Verdict};

const IMMORTAL: &[&str] = &["default", "kube-system", "kube-public"];

pub(super) async fn admit(review: &Review<'_>, object: &Value) -> Verdict {
    if review.is(Operation::Delete, NAMESPACES) && IMMORTAL.contains(&review.name) {
        return Err(review.forbid(object, "this namespace may not be deleted"));
    }
    let (name, is_new) = (review.namespace, review.operation == Operation::Create && review.subresource != "eviction");
    if name.is_empty()
        || !is_new
        || review.resource.is(LOCAL_SUBJECT_ACCESS_REVIEWS)
        || !review.cluster.namespace(name).await?.metadata.is_deleting()
    {
        return Ok(());
    }
    let refusal = review.forbid(
        object,
        format_args!("unable to create new content in namespace {name} because it is being terminated"),
    );
    let message = format!("namespace {name} is being terminated");
    Err(refusal.with_cause(Cause {
        reason: "NamespaceTerminating".into(),
        message,
        field: "metadata.namespace".into(),
    }))
}
