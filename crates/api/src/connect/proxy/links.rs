//! Makes the links in a proxied page lead through the proxy again.

use std::io::Read;
use std::sync::LazyLock;

use bytes::Bytes;
use coracle_client::{Body, full_body};
use coracle_model::Status;
use futures::{StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use regex::bytes::{Captures, Regex};

use crate::render::accept::MediaType;
use crate::server::respond::header_text;

/// A longer page is passed on as it is.
const LONGEST_PAGE: usize = 8 << 20;

/// `relocate` gives the new form of each link that must change.
pub(super) async fn rewrite(
    response: Response<Body>,
    relocate: impl Fn(&str) -> Option<String>,
) -> Result<Response<Body>, Status> {
    let (headers, is_part) = (response.headers(), response.status() == StatusCode::PARTIAL_CONTENT);
    let is_html = MediaType(header_text(headers, CONTENT_TYPE)).name().eq_ignore_ascii_case("text/html");
    let encoding = header_text(headers, CONTENT_ENCODING).to_owned();
    if !is_html || is_part || !["", "gzip"].contains(&encoding.as_str()) {
        return Ok(response);
    }
    let (mut head, body) = response.into_parts();
    let (mut chunks, mut sent) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        sent.extend_from_slice(&chunk.map_err(|cause| Status::unavailable(format!("reading the page: {cause}")))?);
        if sent.len() > LONGEST_PAGE {
            let whole = stream::iter([Ok(Bytes::from(sent))]).chain(chunks).map_ok(Frame::data);
            return Ok(Response::from_parts(head, StreamBody::new(whole).boxed_unsync()));
        }
    }
    // The answer to HEAD is empty, and keeps its length.
    let page = if encoding.is_empty() { Some(sent.clone()) } else { unzipped(&sent) };
    let Some(page) = page.filter(|page| !page.is_empty()) else {
        return Ok(Response::from_parts(head, full_body(sent)));
    };
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(CONTENT_ENCODING);
    Ok(Response::from_parts(head, full_body(relinked(&page, &relocate))))
}

fn unzipped(zipped: &[u8]) -> Option<Vec<u8>> {
    let mut page = Vec::new();
    flate2::read::GzDecoder::new(zipped).take(LONGEST_PAGE as u64 + 1).read_to_end(&mut page).ok()?;
    (page.len() <= LONGEST_PAGE).then_some(page)
}

fn relinked(page: &[u8], relocate: &impl Fn(&str) -> Option<String>) -> Vec<u8> {
    // Each part matches to the end of the page if it is not closed, so that no text is searched twice.
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let inside = r#"(?:"[^"]*"?|'[^']*'?|[^'">])*"#;
        let markup = format!(r"(?is-u)<!--.*?(?:-->|\z)|(<script\b{inside})(.*?(?:</script|\z))|(<[a-z]{inside})");
        let attribute = r#"(?i-u)(\s([\w:-]+)\s*=\s*)(?:(")([^"]*)|(')([^']*)|()([^\s>]*))"#;
        [&markup, attribute].map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    const LINKS: [&str; 9] =
        ["href", "src", "action", "formaction", "cite", "poster", "data", "background", "manifest"];
    let [markup, attribute] = &*PATTERNS;
    let relink = |found: &Captures| {
        let (whole, [before, name, quote, value]) = found.extract();
        let is_link = LINKS.iter().any(|link| link.as_bytes().eq_ignore_ascii_case(name));
        let moved = str::from_utf8(value).ok().filter(|_| is_link).and_then(relocate);
        moved.map_or(whole.to_vec(), |link| [before, quote, link.as_bytes()].concat())
    };
    let in_tag = |found: &Captures| match found.get(1).or(found.get(3)) {
        Some(tag) => [&attribute.replace_all(tag.as_bytes(), relink), &found[0][tag.len()..]].concat(),
        None => found[0].to_vec(),
    };
    markup.replace_all(page, in_tag).into_owned()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    async fn through(content_type: &str, encoding: &str, body: Vec<u8>) -> Bytes {
        let response = Response::builder().header(CONTENT_TYPE, content_type).header(CONTENT_ENCODING, encoding);
        let rewritten = rewrite(response.body(full_body(body)).unwrap(), |_| Some("/new".into())).await;
        rewritten.unwrap().into_body().collect().await.unwrap().to_bytes()
    }

    #[tokio::test]
    async fn only_pages_that_can_be_read_change() {
        let (page, mut zipper) = ("<a href=/old>", flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        zipper.write_all(page.as_bytes()).unwrap();
        assert_eq!(through("text/html; charset=utf-8", "gzip", zipper.finish().unwrap()).await, "<a href=/new>");
        for (content_type, encoding) in [("text/plain", ""), ("text/html", "br"), ("text/html", "gzip")] {
            assert_eq!(through(content_type, encoding, page.into()).await, page);
        }
        let long = page.repeat(LONGEST_PAGE / page.len() + 1);
        assert!(through("text/html", "", long.clone().into()).await == long);
    }

    #[test]
    fn only_links_in_tags_change() {
        let page = r#"<A title="a href=/x >" HREF = "@/a">href="/b"</A><img src='@/c' alt=/d><form action=@/e>
            <!-- <a href="/f"> --><script src="@/g">"<a href='/h'>"</script><a href="near"><a href="@/open"#;
        let relocate = |link: &str| link.starts_with('/').then(|| format!("/proxy{link}"));
        let changed = relinked(page.replace('@', "").as_bytes(), &relocate);
        assert_eq!(String::from_utf8(changed).unwrap(), page.replace('@', "/proxy"));
    }
}
