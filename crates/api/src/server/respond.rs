//! HTTP responses: refusals, warnings, streams and compression.

use std::io::Write;

use bytes::Bytes;
use coracle_client::{Body, BoxError, full_body};
use coracle_model::Status;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use http::header::{self, AsHeaderName, HeaderValue};
use http::{HeaderMap, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};

use crate::render::{Rendered, accept};

const SMALLEST_COMPRESSED: usize = 128 << 10;
/// Clients bound the size of headers.
const MOST_WARNING_BYTES: usize = 4096;

pub(crate) fn header_text(headers: &HeaderMap, name: impl AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub(crate) fn response(code: u16, content_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(header::CACHE_CONTROL, const { HeaderValue::from_static("no-cache, private") });
    response
}

/// Always in JSON, which every client reads whatever it asked for.
pub(crate) fn refusal(status: &Status) -> Response<Body> {
    let code = if (400..600).contains(&status.code) { status.code } else { 500 };
    // In upstream's order, since scripts take the first "message" that they find.
    let value = status.to_value();
    let keys = ["kind", "apiVersion", "metadata", "status", "message", "reason", "details", "code"];
    let members: Vec<_> = keys.iter().filter_map(|key| Some(format!("{key:?}:{}", value.get(key)?))).collect();
    let mut response = response(code, accept::JSON, full_body(format!("{{{}}}\n", members.join(","))));
    if let Some(seconds) = status.details.as_ref().and_then(|details| details.retry_after_seconds) {
        response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
    }
    response
}

pub(crate) fn streamed(chunks: impl Stream<Item = Result<Bytes, Status>> + Send + 'static) -> Body {
    StreamBody::new(chunks.map_ok(Frame::data).map_err(BoxError::from)).boxed_unsync()
}

pub(crate) fn rendered(
    code: u16,
    content_type: &'static str,
    rendered: Rendered,
    may_compress: bool,
) -> Response<Body> {
    let chunks = match rendered {
        Rendered::Whole(bytes) if may_compress && bytes.len() >= SMALLEST_COMPRESSED => {
            stream::iter([Ok(bytes)]).boxed()
        }
        Rendered::Whole(bytes) => return response(code, content_type, full_body(bytes)),
        Rendered::Chunks(chunks) if may_compress => chunks,
        Rendered::Chunks(chunks) => return response(code, content_type, streamed(chunks)),
    };
    let mut response = response(code, content_type, streamed(gzip(chunks)));
    response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    response.headers_mut().append(header::VARY, HeaderValue::from_static("Accept-Encoding"));
    response
}

fn gzip(chunks: impl Stream<Item = Result<Bytes, Status>>) -> impl Stream<Item = Result<Bytes, Status>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    chunks.map(Some).chain(stream::iter([None])).map(move |chunk| {
        match chunk {
            Some(chunk) => encoder.write_all(&chunk?),
            None => encoder.try_finish(),
        }
        .map_err(Status::internal)?;
        Ok(std::mem::take(encoder.get_mut()).into())
    })
}

pub(crate) fn add_warnings<'a>(headers: &mut HeaderMap, warnings: impl Iterator<Item = &'a str>) {
    let mut room = MOST_WARNING_BYTES;
    for warning in warnings {
        let text = warning[..warning.floor_char_boundary(room)].replace(char::is_control, " ");
        let value = HeaderValue::try_from(format!("299 - \"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")));
        if let Some(value) =
            value.ok().filter(|value| !headers.get_all(header::WARNING).iter().any(|sent| sent == value))
        {
            room = room.saturating_sub(value.len());
            headers.append(header::WARNING, value);
        }
        if room == 0 {
            break;
        }
    }
}
