//! Requests as bytes, in any of the API's formats.

use anyhow::{Result, ensure};
use bytes::Bytes;
use coracle_client::Https;
use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue, Method};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::target::Target;

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// One connection that accepts one format.
pub struct Wire(Https);

impl Wire {
    pub fn new(target: &Target, accept: &'static str) -> Result<Self> {
        let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(accept))]);
        Ok(Self(Https::new(&target.access)?.with_headers(headers)))
    }

    pub async fn open(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<Incoming> {
        let (head, body) = self.0.send(method, path, content_type, body).await?.into_parts();
        ensure!(head.status.is_success(), "{path}: {}", String::from_utf8_lossy(&body.collect().await?.to_bytes()));
        Ok(body)
    }

    pub async fn send(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<Bytes> {
        Ok(self.open(method, path, content_type, body).await?.collect().await?.to_bytes())
    }

    pub async fn get(&self, path: &str) -> Result<Incoming> {
        self.open(Method::GET, path, JSON, Vec::new()).await
    }
}

/// Reads until it has seen `marker` so many times, or to the end, and returns the count. Counting stands in for
/// decoding, which would cost more than the server's work.
pub async fn count(mut body: Incoming, marker: &str, most: usize) -> Result<usize> {
    let (finder, mut unread, mut seen) = (memchr::memmem::Finder::new(marker), Vec::new(), 0);
    while seen < most
        && let Some(frame) = body.frame().await
    {
        unread.extend_from_slice(&frame?.into_data().unwrap_or_default());
        seen += finder.find_iter(&unread).count();
        unread.drain(..unread.len().saturating_sub(marker.len() - 1));
    }
    Ok(seen)
}
