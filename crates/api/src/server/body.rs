//! Reads the body of a write, within limits.

use std::time::Duration;

use coracle_client::{PatchKind, Verb};
use coracle_model::Status;
use coracle_schema::Format;
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;

use crate::call::Payload;
use crate::render::accept::{JSON, MediaType, PROTOBUF, YAML};
use crate::verbs::save::LARGEST_OBJECT;

const UPLOAD_TIME: Duration = Duration::from_secs(60);
const PATCH_KINDS: [PatchKind; 4] = [PatchKind::Json, PatchKind::Merge, PatchKind::Strategic, PatchKind::Apply];

/// The body if there is one, and the verb with the kind of patch that `content_type` names.
pub(super) async fn read(verb: Verb, content_type: &str, body: Incoming) -> Result<(Verb, Option<Payload>), Status> {
    let too_large = || Status::too_large(format_args!("limit is {LARGEST_OBJECT}"));
    if body.size_hint().lower() > LARGEST_OBJECT as u64 {
        return Err(too_large());
    }
    let upload = tokio::time::timeout(UPLOAD_TIME, Limited::new(body, LARGEST_OBJECT).collect()).await;
    let bytes = match upload.map_err(|_| Status::timeout("the request's body did not arrive within a minute"))? {
        Ok(collected) => collected.to_bytes(),
        Err(cause) if cause.is::<LengthLimitError>() => return Err(too_large()),
        Err(cause) => return Err(Status::bad_request(format!("reading the request's body: {cause}"))),
    };
    let media = MediaType(content_type);
    let (verb, format) = match verb {
        Verb::Patch(_) => match PATCH_KINDS.into_iter().find(|kind| kind.content_type() == media.name()) {
            Some(PatchKind::Apply) => (Verb::Patch(PatchKind::Apply), Format::Yaml),
            Some(kind) => (Verb::Patch(kind), Format::Json),
            None => return Err(unsupported_media_type(&PATCH_KINDS.map(PatchKind::content_type))),
        },
        _ if content_type.is_empty() || bytes.is_empty() => (verb, Format::Json),
        _ => (verb, media.format().ok_or_else(|| unsupported_media_type(&[JSON, YAML, PROTOBUF]))?),
    };
    Ok((verb, (!bytes.is_empty()).then_some(Payload::Bytes(format, bytes))))
}

pub(crate) fn unsupported_media_type(served: &[&str]) -> Status {
    let message = "the body of the request was in an unknown format - accepted media types include";
    Status::new(415, "UnsupportedMediaType", format!("{message}: {}", served.join(", ")))
}
