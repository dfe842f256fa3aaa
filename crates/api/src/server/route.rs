//! Reads the path of a request on a resource.

use std::borrow::Cow;

use coracle_client::{PatchKind, Verb};
use http::Method;
use percent_encoding::percent_decode_str;

use crate::call::Target;

#[derive(Debug, Default)]
pub(crate) struct Route<'a> {
    group: Cow<'a, str>,
    version: Cow<'a, str>,
    plural: Cow<'a, str>,
    namespace: Cow<'a, str>,
    name: Cow<'a, str>,
    subresource: Cow<'a, str>,
    /// What follows the subresource, from its slash on and still encoded.
    pub rest: &'a str,
    /// The old form of a watch, with `/watch/` in the path.
    is_watch: bool,
}

/// Takes one segment, which is empty at the end of the path.
fn segment<'a>(path: &mut &'a str) -> &'a str {
    let rest = path.strip_prefix('/').unwrap_or(path);
    let (segment, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    *path = rest;
    segment
}

impl<'a> Route<'a> {
    /// `None` for a path that names no resource, such as `/apis/apps/v1`.
    pub fn parse(mut path: &'a str) -> Option<Self> {
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy();
        let path = &mut path;
        let group = match segment(path) {
            "api" => "",
            "apis" => Some(segment(path)).filter(|group| !group.is_empty())?,
            _ => return None,
        };
        let (version, mut plural) = (segment(path), segment(path));
        let is_watch = plural == "watch";
        if is_watch {
            plural = segment(path);
        }
        let (mut namespace, mut name, mut subresource) = ("", segment(path), segment(path));
        if plural == "namespaces" && !matches!(subresource, "" | "status" | "finalize") {
            (namespace, plural, name, subresource) = (name, subresource, segment(path), segment(path));
        }
        let [group, version, plural, namespace, name, subresource] =
            [group, version, plural, namespace, name, subresource].map(decode);
        (!plural.is_empty()).then_some(Self {
            group,
            version,
            plural,
            namespace,
            name,
            subresource,
            rest: path,
            is_watch,
        })
    }

    pub fn target(&self) -> Target<'_> {
        let Self { group, version, plural, namespace, name, subresource, .. } = self;
        Target { group, version, plural, namespace, name, subresource }
    }

    /// Any patch is given as a merge patch: its kind is in the body's type.
    pub fn verb(&self, method: &Method, asks_to_watch: bool) -> Option<Verb> {
        let named = !self.name.is_empty();
        Some(match *method {
            Method::GET if self.is_watch || (asks_to_watch && !named) => Verb::Watch,
            _ if self.is_watch => return None,
            Method::GET | Method::HEAD if named => Verb::Get,
            Method::OPTIONS if self.subresource == "proxy" => Verb::Get,
            Method::GET | Method::HEAD => Verb::List,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch(PatchKind::Merge),
            Method::DELETE if named => Verb::Delete,
            Method::DELETE => Verb::DeleteCollection,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_split_as_upstream_splits_them() {
        let parts = |path| {
            let route = Route::parse(path)?;
            let Target { group, version, plural, namespace, name, subresource } = route.target();
            Some([group, version, plural, namespace, name, subresource, route.rest].join("|"))
        };
        for (path, expected) in [
            ("/api/v1/pods/", "|v1|pods||||"),
            ("/api/v1/namespaces/a", "|v1|namespaces||a||"),
            ("/api/v1/namespaces/a/finalize", "|v1|namespaces||a|finalize|"),
            ("/api/v1/watch/namespaces/a/pods/b", "|v1|pods|a|b||"),
            ("/apis/apps/v1/namespaces/a/deployments/b/scale", "apps|v1|deployments|a|b|scale|"),
            ("/api/v1/namespaces/a/pods/b%3A80/proxy/x%2Fy/", "|v1|pods|a|b:80|proxy|/x%2Fy/"),
        ] {
            assert_eq!(parts(path).as_deref(), Some(expected));
        }
        assert_eq!(["/", "/api/v1/", "/apis/apps/v1", "/apis//v1/pods", "/healthz"].map(parts), [const { None }; 5]);
    }
}
