//! The kinds that can be asked about, by the names that kubectl knows.

use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use coracle_model::resource::*;
use coracle_model::{Resource, nearest};

/// Each with its short name.
pub(crate) const KINDS: [(&Resource, &str); 11] = [
    (DEPLOYMENTS, "deploy"),
    (STATEFUL_SETS, "sts"),
    (DAEMON_SETS, "ds"),
    (CRON_JOBS, "cj"),
    (JOBS, "job"),
    (REPLICA_SETS, "rs"),
    (PODS, "po"),
    (SERVICES, "svc"),
    (INGRESSES, "ing"),
    (PERSISTENT_VOLUME_CLAIMS, "pvc"),
    (NODES, "no"),
];

pub(crate) fn resource_of(kind: &str) -> Option<&'static Resource> {
    KINDS.iter().map(|(resource, _)| *resource).find(|resource| resource.kind == kind)
}

/// `deploy/web`, or `deploy` for all of a kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub resource: &'static Resource,
    pub name: Option<String>,
}

impl FromStr for Target {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, name) = text.split_once('/').map_or((text, None), |(kind, name)| (kind, Some(name)));
        if name.is_some_and(|name| name.is_empty() || name.contains('/')) {
            return Err(anyhow!("expected TYPE/NAME, such as deploy/web"));
        }
        let lowercase = kind.to_lowercase();
        let (kind, group) = lowercase.split_once('.').unwrap_or((&lowercase, ""));
        let is_named = |(resource, short): &&(&Resource, &str)| {
            (kind == *short || kind == resource.plural || resource.kind.eq_ignore_ascii_case(kind))
                && (group.is_empty() || group.trim_start_matches("v1").trim_start_matches('.') == resource.group)
        };
        let (resource, _) = KINDS.iter().find(is_named).with_context(|| {
            let names = KINDS.iter().flat_map(|(resource, short)| [*short, resource.plural.as_str()]);
            match nearest(kind, names) {
                Some(meant) => format!("unknown type {kind:?}; did you mean {meant:?}?"),
                None => format!("expected TYPE/NAME, with a type of {}", KINDS.map(|(_, short)| short).join(", ")),
            }
        })?;
        Ok(Self { resource, name: name.map(String::from) })
    }
}

#[test]
fn types_go_by_kubectls_names() {
    for text in ["deploy/web", "Deployment/web", "deployments.apps/web", "deployments.v1.apps/web"] {
        assert_eq!(text.parse::<Target>().unwrap(), Target { resource: DEPLOYMENTS, name: Some("web".into()) });
    }
    assert!("deplyo/web".parse::<Target>().unwrap_err().to_string().contains("\"deploy\""));
    assert!("services.serving.knative.dev/web".parse::<Target>().is_err());
}
