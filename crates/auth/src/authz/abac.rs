//! Attribute-based policies, from a file with one on each line.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use coracle_files::read_text;
use coracle_model::{Str, User};
use serde::Deserialize;

use super::rbac::{Rule, path_matches};
use super::{Access, Decision, Grant};

const API_VERSION: &str = "abac.authorization.kubernetes.io/v1beta1";

pub(super) struct Policies(Vec<Policy>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    api_version: String,
    kind: String,
    spec: Policy,
}

/// A field that is left out matches only a request in which it is empty, so a misspelt one is refused.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Policy {
    user: Str,
    group: Str,
    readonly: bool,
    api_group: Str,
    namespace: Str,
    resource: Str,
    non_resource_path: Str,
}

impl Policy {
    fn applies_to(&self, user: &User) -> bool {
        if self.user == "*" || self.group == "*" {
            return user.in_group(User::AUTHENTICATED);
        }
        !(self.user.is_empty() && self.group.is_empty())
            && (self.user.is_empty() || self.user == user.name)
            && (self.group.is_empty() || user.in_group(&self.group))
    }

    fn allows(&self, access: &Access<'_>) -> bool {
        let is_target = if access.is_for_path() {
            path_matches(&self.non_resource_path, access.path)
        } else {
            let pairs = [
                (&self.api_group, access.group),
                (&self.namespace, access.namespace),
                (&self.resource, access.resource),
            ];
            pairs.iter().all(|(allowed, asked)| *allowed == "*" || allowed == asked)
        };
        is_target && (access.is_read() || !self.readonly) && self.applies_to(access.user)
    }
}

impl Policies {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?).with_context(|| format!("reading {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let parse = |(line, number): (&str, u32)| {
            let line: Line = serde_json::from_str(line).with_context(|| format!("policy on line {number}"))?;
            ensure!(
                line.api_version == API_VERSION && line.kind == "Policy",
                "line {number} is no Policy of {API_VERSION}"
            );
            Ok(line.spec)
        };
        lines.map(parse).collect::<Result<_>>().map(Self)
    }

    pub fn decide(&self, access: &Access<'_>) -> Decision {
        if self.0.iter().any(|policy| policy.allows(access)) {
            return Decision::Allow(Grant::Plain);
        }
        Decision::NoOpinion("No policy matched.".into())
    }

    pub fn rules_of(&self, user: &User, namespace: &str) -> Vec<Rule> {
        let mut rules = Vec::new();
        for policy in self.0.iter().filter(|policy| policy.applies_to(user)) {
            let verbs = if policy.readonly { "get,list,watch" } else { "*" };
            if !policy.resource.is_empty() && (policy.namespace == "*" || policy.namespace == namespace) {
                rules.push(Rule::on_resources(verbs, &policy.api_group, &policy.resource, ""));
            }
            if !policy.non_resource_path.is_empty() {
                rules.push(Rule::on_paths(verbs, &policy.non_resource_path));
            }
        }
        rules
    }
}

#[cfg(test)]
mod tests {
    use coracle_model::resource::{DEPLOYMENTS, PODS};

    use super::*;

    #[test]
    fn a_policy_matches_its_subject_verbs_and_target() {
        let line = |spec| format!(r#"{{"apiVersion": "{API_VERSION}", "kind": "Policy", "spec": {spec}}}"#);
        let reader = line(r#"{"user": "ana", "namespace": "dev", "resource": "*", "readonly": true}"#);
        let everyone = line(r#"{"user": "*", "nonResourcePath": "/logs/*"}"#);
        let policies = Policies::parse(&format!("# who may read\r\n{reader}\r\n\r\n{everyone}")).unwrap();
        let allows = |access: Access<'_>| policies.decide(&access) == Decision::Allow(Grant::Plain);
        let (ana, anonymous) = (User::new("ana", &[]), User::anonymous());
        let list = Access { namespace: "dev", ..Access::to_resource(&ana, "list", PODS) };
        assert!(allows(list) && allows(Access::to_path(&ana, "get", "/logs/a")));
        assert!(!allows(Access { verb: "create", ..list }) && !allows(Access { namespace: "", ..list }));
        assert!(!allows(Access { group: &DEPLOYMENTS.group, ..list }));
        assert!(!allows(Access::to_path(&anonymous, "get", "/logs/a")));
        assert!(Policies::parse(&line(r#"{"user": "ana", "readOnly": true}"#)).is_err());
    }
}
