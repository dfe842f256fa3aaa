//! Finds where a request goes by its host and path.

use std::cmp::Reverse;
use std::collections::HashMap;

use coracle_model::Str;

/// Values by host name, where `*.example.com` stands for one more label and the empty name for any host.
pub struct ByHost<T>(HashMap<Str, T>);

impl<T> Default for ByHost<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> ByHost<T> {
    pub fn get_or_insert_with(&mut self, host: &str, value: impl FnOnce() -> T) -> &mut T {
        self.0.entry(host.trim_start_matches('*').into()).or_insert_with(value)
    }

    /// Those that match a lower-case name, the closest first.
    pub fn matching<'a>(&'a self, host: &str) -> impl Iterator<Item = &'a T> {
        let wildcard = host.find('.').map(|dot| &host[dot..]);
        let exact = Some(host).filter(|host| !host.starts_with('.'));
        [exact, wildcard, Some("")].into_iter().filter_map(|key| self.0.get(key?))
    }
}

/// In the order of precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathKind {
    Exact,
    Prefix,
    /// An Ingress's default backend, for what its paths leave.
    Fallback,
}

struct Route<T> {
    /// A prefix has no slash at its end.
    path: Str,
    kind: PathKind,
    target: T,
}

pub struct Routes<T>(ByHost<Vec<Route<T>>>);

impl<T> Default for Routes<T> {
    fn default() -> Self {
        Self(ByHost::default())
    }
}

impl<T> Routes<T> {
    /// Returns the earlier target, and keeps it, if this very route is taken.
    pub fn add(&mut self, host: &str, path: &str, kind: PathKind, target: T) -> Option<&T> {
        let path = if kind == PathKind::Exact { path } else { path.trim_end_matches('/') };
        let routes = self.0.get_or_insert_with(host, Vec::new);
        let place = (Reverse(path.len()), kind, path);
        match routes.binary_search_by(|route| (Reverse(route.path.len()), route.kind, &*route.path).cmp(&place)) {
            Ok(taken) => routes.get(taken).map(|route| &route.target),
            Err(free) => {
                routes.insert(free, Route { path: path.into(), kind, target });
                None
            }
        }
    }

    pub fn find(&self, host: &str, path: &str) -> Option<&T> {
        let matches = |route: &&Route<T>| match path.strip_prefix(route.path.as_str()) {
            Some(rest) => rest.is_empty() || (route.kind != PathKind::Exact && rest.starts_with('/')),
            None => false,
        };
        self.0.matching(host).flatten().find(matches).map(|route| &route.target)
    }
}

#[cfg(test)]
mod tests {
    use super::PathKind::*;
    use super::*;

    #[test]
    fn the_closest_host_and_the_longest_path_win() {
        let mut routes = Routes::default();
        for (host, path, kind, target) in [
            ("", "", Fallback, "fallback"),
            ("a.test", "/api/", Prefix, "prefix"),
            ("a.test", "/api", Exact, "exact"),
            ("a.test", "/api/v2", Prefix, "longer"),
            ("*.test", "/", Prefix, "wildcard"),
        ] {
            assert_eq!(routes.add(host, path, kind, target), None);
        }
        assert_eq!(routes.add("a.test", "/api", Prefix, "late"), Some(&"prefix"));
        for (host, path, target) in [
            ("a.test", "/api", "exact"),
            ("a.test", "/api/", "prefix"),
            ("a.test", "/api/v22", "prefix"),
            ("a.test", "/api/v2/x", "longer"),
            ("a.test", "/apis", "wildcard"),
            ("b.test", "/api", "wildcard"),
            ("a.b.test", "/api", "fallback"),
            ("test", "/", "fallback"),
        ] {
            assert_eq!(routes.find(host, path), Some(&target), "{host}{path}");
        }
    }
}
