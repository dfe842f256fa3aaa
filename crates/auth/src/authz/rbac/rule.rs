//! One rule of a role, and what it matches.

use coracle_model::{Str, null_as_default};
use serde::{Deserialize, Serialize};

use crate::Access;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Rule {
    #[serde(deserialize_with = "null_as_default")]
    pub verbs: Box<[Str]>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub api_groups: Box<[Str]>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub resources: Box<[Str]>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub resource_names: Box<[Str]>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "<[_]>::is_empty")]
    pub paths: Box<[Str]>,
}

fn list(commas: &str) -> Box<[Str]> {
    commas.split(',').map(Str::from).collect()
}

fn names(allowed: &[Str], asked: &str) -> bool {
    allowed.iter().any(|entry| entry == asked || entry == "*")
}

/// A final `*` stands for any ending.
pub(crate) fn path_matches(pattern: &str, path: &str) -> bool {
    pattern == path || (pattern.ends_with('*') && path.starts_with(pattern.trim_end_matches('*')))
}

impl Rule {
    /// Each argument is a list with commas. No `names` means any.
    pub fn on_resources(verbs: &str, groups: &str, resources: &str, names: &str) -> Self {
        let resource_names = if names.is_empty() { Box::default() } else { list(names) };
        Self {
            verbs: list(verbs),
            api_groups: list(groups),
            resources: list(resources),
            resource_names,
            paths: [].into(),
        }
    }

    pub fn on_paths(verbs: &str, paths: &str) -> Self {
        Self { verbs: list(verbs), paths: list(paths), ..Self::default() }
    }

    pub fn everything() -> [Self; 2] {
        [Self::on_resources("*", "*", "*", ""), Self::on_paths("*", "*")]
    }

    pub fn allows(&self, access: &Access<'_>) -> bool {
        if access.is_for_path() {
            return self.allows_path(access.verb, access.path);
        }
        self.allows_resource(access.verb, access.group, (access.resource, access.subresource), Some(access.name))
    }

    fn allows_path(&self, verb: &str, path: &str) -> bool {
        names(&self.verbs, verb) && self.paths.iter().any(|pattern| path_matches(pattern, path))
    }

    /// With no `name`, whether it allows them all.
    fn allows_resource(&self, verb: &str, group: &str, (resource, part): (&str, &str), name: Option<&str>) -> bool {
        let is_it = |entry: &Str| match entry.split_once('/') {
            None => entry == "*" || (part.is_empty() && entry == resource),
            Some((whole, its_part)) => !part.is_empty() && its_part == part && (whole == resource || whole == "*"),
        };
        names(&self.api_groups, group)
            && self.resources.iter().any(is_it)
            && names(&self.verbs, verb)
            && (self.resource_names.is_empty()
                || self.resource_names.iter().any(|listed| Some(listed.as_str()) == name))
    }

    /// How many single permissions it stands for.
    pub fn size(&self) -> usize {
        let targets =
            self.api_groups.len().saturating_mul(self.resources.len()).saturating_mul(self.resource_names.len().max(1));
        targets.saturating_add(self.paths.len()).saturating_mul(self.verbs.len())
    }

    /// The parts of this rule that `held` does not grant, one for each resource or path.
    pub fn beyond(&self, held: &[Rule]) -> Vec<Rule> {
        let lacking = |is_held: &dyn Fn(&Rule, &str) -> bool| -> Box<[Str]> {
            self.verbs.iter().filter(|verb| !held.iter().any(|rule| is_held(rule, verb))).cloned().collect()
        };
        let mut parts = Vec::new();
        if self.verbs.is_empty() {
            return parts;
        }
        let names: Vec<_> =
            self.resource_names.iter().map(Some).chain(self.resource_names.is_empty().then_some(None)).collect();
        for (group, resource) in
            self.api_groups.iter().flat_map(|group| self.resources.iter().map(move |each| (group, each)))
        {
            let target = resource.split_once('/').unwrap_or((resource, ""));
            parts.extend(names.iter().map(|name| Rule {
                verbs: lacking(&|rule, verb| rule.allows_resource(verb, group, target, name.map(Str::as_str))),
                api_groups: [group.clone()].into(),
                resources: [resource.clone()].into(),
                resource_names: name.iter().copied().cloned().collect(),
                paths: [].into(),
            }));
        }
        for path in &self.paths {
            let verbs = lacking(&|rule, verb| rule.allows_path(verb, path));
            parts.push(Rule { verbs, paths: [path.clone()].into(), ..Rule::default() });
        }
        parts.retain(|part| !part.verbs.is_empty());
        parts
    }
}

#[cfg(test)]
mod tests {
    use coracle_model::User;
    use coracle_model::resource::PODS;

    use super::*;

    #[test]
    fn subresources_and_names_must_be_granted_themselves() {
        let user = User::default();
        let pod = Access { name: "a", ..Access::to_resource(&user, "get", PODS) };
        let log = Access { subresource: "log", ..pod };
        let allowed =
            |resources, names| [pod, log].map(|access| Rule::on_resources("get", "", resources, names).allows(&access));
        assert_eq!(allowed("pods", ""), [true, false]);
        assert_eq!(allowed("*/log", ""), [false, true]);
        assert_eq!(allowed("pods/*", ""), [false, false]);
        assert_eq!(allowed("*", "a,b"), [true, true]);
        assert_eq!(allowed("*", "*"), [false, false]);
        assert!(!Rule::on_resources("*", "*", "*", "").allows(&Access::to_path(&user, "get", "/metrics")));
    }

    #[test]
    fn a_wildcard_is_held_only_through_a_wildcard() {
        let held = [Rule::on_resources("get,list", "", "pods", ""), Rule::on_resources("*", "", "secrets", "a,")];
        let beyond = |verbs, resources, names| Rule::on_resources(verbs, "", resources, names).beyond(&held);
        assert_eq!(beyond("get", "pods,secrets", "a"), []);
        assert_eq!(beyond("get,*", "pods", ""), [Rule::on_resources("*", "", "pods", "")]);
        assert_eq!(beyond("get", "secrets", ""), [Rule::on_resources("get", "", "secrets", "")]);
        assert_eq!(beyond("get", "*", "").len(), 1);
    }
}
