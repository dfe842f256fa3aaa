//! Reads the body of a write, within limits.

use std::time::Duration;

use bytes::Bytes;
use coracle_client::{BoxError, PatchKind, Verb, full_body};
use coracle_model::Status;
use coracle_schema::Format;
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;

use crate::call::Payload;
use crate::refusals::unsupported_media_type;
use crate::render::accept::{JSON, MediaType, PROTOBUF, YAML};
use crate::verbs::save::LARGEST_OBJECT;

const UPLOAD_TIME: Duration = Duration::from_secs(60);
const DISCARD_TIME: Duration = Duration::from_secs(1);
const MOST_DISCARDED: usize = 4 * LARGEST_OBJECT;
const PATCH_KINDS: [PatchKind; 4] = [PatchKind::Json, PatchKind::Merge, PatchKind::Strategic, PatchKind::Apply];

/// A request's body, until it has been read or passed on.
pub(crate) struct Upload(Option<Incoming>);

impl Upload {
    pub fn new(body: Incoming) -> Self {
        Self(Some(body).filter(|body| !body.is_end_stream()))
    }

    pub fn take(&mut self) -> coracle_client::Body {
        self.0.take().map_or_else(|| full_body(""), |body| body.map_err(BoxError::from).boxed_unsync())
    }

    /// Gives what nobody wanted a moment to arrive: some clients lose the answer if their upload is cut off.
    pub async fn discard(self) {
        let Some(body) = self.0 else { return };
        let mut body = Limited::new(body, MOST_DISCARDED);
        let reading = async { while body.frame().await.is_some_and(|frame| frame.is_ok()) {} };
        Box::pin(tokio::time::timeout(DISCARD_TIME, reading)).await.ok();
    }

    async fn bytes(&mut self) -> Result<Bytes, Status> {
        let Some(body) = &mut self.0 else { return Ok(Bytes::new()) };
        let too_large = || Status::too_large(format_args!("limit is {LARGEST_OBJECT}"));
        if body.size_hint().lower() > LARGEST_OBJECT as u64 {
            return Err(too_large());
        }
        let upload = tokio::time::timeout(UPLOAD_TIME, Limited::new(body, LARGEST_OBJECT).collect()).await;
        match upload.map_err(|_| Status::timeout("the request's body did not arrive within a minute"))? {
            Ok(collected) => {
                self.0 = None;
                Ok(collected.to_bytes())
            }
            Err(cause) if cause.is::<LengthLimitError>() => Err(too_large()),
            Err(cause) => Err(Status::bad_request(format!("reading the request's body: {cause}"))),
        }
    }

    /// The body if there is one, and the verb with the kind of patch that `content_type` names.
    pub async fn read(&mut self, verb: Verb, content_type: &str) -> Result<(Verb, Option<Payload>), Status> {
        let bytes = self.bytes().await?;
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
}
