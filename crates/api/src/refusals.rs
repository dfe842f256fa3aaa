//! The refusals that several parts of the server give.

use coracle_model::Status;
use coracle_store::CommitError;

pub(crate) fn no_such_resource() -> Status {
    let mut status = Status::new(404, "NotFound", "the server could not find the requested resource");
    status.details_mut();
    status
}

pub(crate) fn verb_not_served() -> Status {
    let mut status = Status::method_not_allowed("the server does not allow this method on the requested resource");
    status.details_mut();
    status
}

pub(crate) fn unsupported_media_type(served: &[&str]) -> Status {
    let message = "the body of the request was in an unknown format - accepted media types include";
    Status::new(415, "UnsupportedMediaType", format!("{message}: {}", served.join(", ")))
}

pub(crate) fn store_failure(cause: CommitError) -> Status {
    match cause {
        CommitError::Unknown(_) => Status::timeout(cause),
        CommitError::TooLarge(_) => Status::too_large(cause),
        CommitError::Closed | CommitError::Etcd(_) => Status::unavailable(cause.to_string()),
        CommitError::Disk(_) | CommitError::Conflict { .. } => Status::internal(cause),
    }
}
