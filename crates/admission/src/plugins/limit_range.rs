//! LimitRanger: pods get their namespace's default resources, and pods and claims keep within its bounds.

use coracle_model::json::{Edit, Read};
use coracle_model::policy::limit_range::{Breach, judge_claim, judge_pod, set_defaults};
use coracle_model::resource::{PERSISTENT_VOLUME_CLAIMS, PODS};
use itertools::Itertools;
use serde_json::Value;

use crate::review::{Review, Verdict};
use crate::{Attributes, Operation};

pub(super) fn concerns(request: &Attributes) -> bool {
    let is_going = request.old.is_some_and(|old| old.at("metadata.deletionTimestamp").is_set());
    request.is(Operation::Create, PODS)
        || request.subresource == "resize"
        || request.is(Operation::Create, PERSISTENT_VOLUME_CLAIMS)
        || (request.is(Operation::Update, PERSISTENT_VOLUME_CLAIMS) && !is_going)
}

pub(super) async fn mutate(review: &Review<'_>, pod: &mut Value) -> Verdict {
    if !review.is(Operation::Create, PODS) {
        return Ok(());
    }
    for range in review.cluster.limit_ranges.read().await?.in_namespace(review.namespace) {
        let changes = set_defaults(&range.value, pod.place("spec"));
        if !changes.is_empty() {
            let note = format!("LimitRanger plugin set: {}", changes.join("; "));
            pod.place("metadata.annotations").map_mut().insert("kubernetes.io/limit-ranger".into(), note.into());
        }
    }
    Ok(())
}

pub(super) async fn validate(review: &Review<'_>, object: &Value) -> Verdict {
    let judge = if review.resource.is(PODS) { judge_pod } else { judge_claim };
    for range in review.cluster.limit_ranges.read().await?.in_namespace(review.namespace) {
        match &judge(&range.value, &object["spec"]).iter().map(Breach::to_string).unique().collect_vec()[..] {
            [] => {}
            [only] => return Err(review.forbid(object, only)),
            several => return Err(review.forbid(object, format_args!("[{}]", several.join(", ")))),
        }
    }
    Ok(())
}
