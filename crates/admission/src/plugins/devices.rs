//! DeviceAdminAccess: only a namespace that is marked for it may claim devices as their administrator.

use coracle_model::json::Read;
use coracle_model::resource::{RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS};
use coracle_model::{FieldError, Status};
use serde_json::Value;

use crate::review::{Review, Verdict};
use crate::{Attributes, Operation};

const MARK: &str = "resource.kubernetes.io/admin-access";

pub(super) fn concerns(request: &Attributes) -> bool {
    request.is(Operation::Create, RESOURCE_CLAIMS) || request.is(Operation::Create, RESOURCE_CLAIM_TEMPLATES)
}

pub(super) async fn admin_access(review: &Review<'_>, object: &Value) -> Verdict {
    let requests = object["spec"].get("spec").unwrap_or(&object["spec"]).at("devices.requests").items();
    let Some(index) = requests.iter().position(|request| request.at("exactly.adminAccess").flag()) else {
        return Ok(());
    };
    if review.cluster.namespace(review.namespace).await?.metadata.labels.get(MARK) == Some("true") {
        return Ok(());
    }
    let detail = format!("admin access to devices requires the `{MARK}: true` label on the containing namespace");
    let error = FieldError::forbidden(format!("spec.devices.requests[{index}].adminAccess"), detail);
    Err(Status::invalid(&review.resource.group, &review.resource.kind, review.name, &[error]))
}
