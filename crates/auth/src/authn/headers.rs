//! The headers that carry a token, or that name a user.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use coracle_model::{Str, User};
use http::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL};
use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;

use crate::Options;

/// A browser cannot set headers on a WebSocket, so it offers its token as a protocol.
const TOKEN_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

pub(super) static IMPERSONATION: LazyLock<Identity> = LazyLock::new(|| {
    let [name, uid, groups, extra_prefixes] =
        ["user", "uid", "group", "extra-"].map(|part| vec![format!("impersonate-{part}")]);
    Identity { name, uid, groups, extra_prefixes }
});

/// Which headers hold each part of a user, in lower case.
pub(super) struct Identity {
    name: Vec<String>,
    uid: Vec<String>,
    groups: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl Identity {
    pub fn of_front_proxy(options: &Options) -> Self {
        let lower = |names: &[String]| names.iter().map(|name| name.trim().to_lowercase()).collect();
        Self {
            name: lower(&options.requestheader_username_headers),
            uid: lower(&options.requestheader_uid_headers),
            groups: lower(&options.requestheader_group_headers),
            extra_prefixes: lower(&options.requestheader_extra_headers_prefix),
        }
    }

    fn extra_key<'a>(&self, header: &'a str) -> Option<&'a str> {
        self.extra_prefixes.iter().find_map(|prefix| header.strip_prefix(prefix))
    }

    fn includes(&self, header: &str) -> bool {
        let mut exact = self.name.iter().chain(&self.uid).chain(&self.groups);
        exact.any(|name| name == header) || self.extra_key(header).is_some()
    }

    /// `None` if these headers say nothing.
    pub fn read(&self, headers: &HeaderMap) -> Option<User> {
        headers.keys().find(|name| self.includes(name.as_str()))?;
        let text = |value: &HeaderValue| Str::from_utf8_lossy(value.as_bytes());
        let all = |names: &[String]| -> Vec<Str> {
            names.iter().flat_map(|name| headers.get_all(name)).filter(|value| !value.is_empty()).map(text).collect()
        };
        let first = |names| all(names).into_iter().next().unwrap_or_default();
        let mut user =
            User { name: first(&self.name), uid: first(&self.uid), groups: all(&self.groups), ..User::default() };
        for (name, value) in headers {
            if let Some(key) = self.extra_key(name.as_str()) {
                user.extra.entry(percent_decode_str(key).decode_utf8_lossy().into()).or_default().push(text(value));
            }
        }
        (user != User::default()).then_some(user)
    }
}

fn protocols(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(SEC_WEBSOCKET_PROTOCOL).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}

pub(super) fn bearer_token(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    let Some(authorization) = headers.get(AUTHORIZATION) else {
        let encoded = protocols(headers).find_map(|protocol| protocol.strip_prefix(TOKEN_PROTOCOL))?;
        let token = BASE64_URL_SAFE_NO_PAD.decode(encoded).unwrap_or_default();
        return Some(String::from_utf8_lossy(&token).into_owned().into());
    };
    let (scheme, token) = authorization.as_bytes().trim_ascii().split_at_checked("bearer ".len())?;
    let token = str::from_utf8(token.trim_ascii()).unwrap_or_default();
    scheme.eq_ignore_ascii_case(b"bearer ").then_some(token.into())
}

pub(super) fn strip(headers: &mut HeaderMap, front_proxy: &Identity) {
    let names_user =
        |name: &str| front_proxy.includes(name) || IMPERSONATION.includes(name) || name.starts_with("x-remote-");
    let doomed: Vec<_> = headers.keys().filter(|name| names_user(name.as_str())).cloned().collect();
    for name in doomed.into_iter().chain([AUTHORIZATION]) {
        headers.remove(name);
    }
    let kept: Vec<_> = protocols(headers).filter(|protocol| !protocol.starts_with(TOKEN_PROTOCOL)).collect();
    match HeaderValue::try_from(kept.join(", ")) {
        Ok(line) if !line.is_empty() => headers.insert(SEC_WEBSOCKET_PROTOCOL, line),
        _ => headers.remove(SEC_WEBSOCKET_PROTOCOL),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(lines: &[(&'static str, &'static str)]) -> HeaderMap {
        lines.iter().map(|(name, value)| (name.parse().unwrap(), value.as_bytes().try_into().unwrap())).collect()
    }

    #[test]
    fn a_token_comes_in_either_header_and_is_not_passed_on() {
        assert_eq!(bearer_token(&headers(&[("authorization", "bEARER abc ")])).unwrap(), "abc");
        assert_eq!(bearer_token(&headers(&[("authorization", "Basic YWJjOmQ=")])), None);
        let offered = ("sec-websocket-protocol", "v5.channel.k8s.io, base64url.bearer.authorization.k8s.io.YWJj");
        let mut all = headers(&[offered, ("impersonate-user", "a"), ("x-remote-group", "b")]);
        assert_eq!(bearer_token(&all).unwrap(), "abc");
        strip(&mut all, &IMPERSONATION);
        assert_eq!(all, headers(&[("sec-websocket-protocol", "v5.channel.k8s.io")]));
    }

    #[test]
    fn the_keys_of_extras_are_unescaped() {
        let lines =
            [("impersonate-user", "é"), ("impersonate-extra-a.io%2fb", "1"), ("impersonate-extra-a.io%2fb", "2")];
        let user = IMPERSONATION.read(&headers(&lines)).unwrap();
        assert_eq!((user.name.as_str(), user.extra["a.io/b"].join(",").as_str()), ("é", "1,2"));
        assert_eq!(IMPERSONATION.read(&headers(&[("accept", "*/*")])), None);
    }
}
