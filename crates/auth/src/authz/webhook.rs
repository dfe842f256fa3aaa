//! Asks another service whether to allow a request.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Access, Decision, Grant};
use crate::expression::OnRequest;
use crate::memo::{Fingerprint, Memo};
use crate::remote::Remote;

pub(super) struct Webhook {
    pub remote: Remote,
    pub version: String,
    pub keep_allowed: Duration,
    pub keep_refused: Duration,
    pub denies_on_failure: bool,
    /// It is asked only about requests that meet them all.
    pub conditions: Vec<OnRequest>,
    pub answers: Memo<Decision>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Verdict {
    allowed: bool,
    denied: bool,
    reason: String,
}

impl Webhook {
    pub async fn decide(&self, access: &Access<'_>) -> Decision {
        self.ask(access).await.unwrap_or_else(|error| {
            tracing::warn!("asking the authorization webhook: {error:#}");
            let failed = "the authorization webhook failed; the server's log has the cause".into();
            if self.denies_on_failure { Decision::Deny(failed) } else { Decision::Failed(failed) }
        })
    }

    async fn ask(&self, access: &Access<'_>) -> Result<Decision> {
        let mut spec = spec_of(access);
        let key = Fingerprint::of(&spec.to_string());
        if let Some(answer) = self.answers.get(key) {
            return Ok(answer);
        }
        let met: Vec<_> = self.conditions.iter().map(|condition| condition.holds(&spec)).collect();
        if met.iter().flatten().any(|met| !met) {
            return Ok(Decision::NoOpinion(String::new()));
        }
        met.into_iter().collect::<Result<Vec<_>>>().context("evaluating its match conditions")?;
        if self.version == "v1beta1" {
            spec["group"] = spec.as_object_mut().and_then(|spec| spec.remove("groups")).into();
        }

        let status =
            self.remote.review(&format!("authorization.k8s.io/{}", self.version), "SubjectAccessReview", spec).await?;
        let (decision, keep_for) = match Verdict::deserialize(status).context("reading its answer")? {
            Verdict { denied: true, reason, .. } => (Decision::Deny(reason), self.keep_refused),
            Verdict { allowed: true, reason, .. } => (Decision::Allow(Grant::Said(reason)), self.keep_allowed),
            Verdict { reason, .. } => (Decision::NoOpinion(reason), self.keep_refused),
        };
        self.answers.keep(key, decision.clone(), keep_for);
        Ok(decision)
    }
}

fn spec_of(access: &Access<'_>) -> Value {
    let Access { user, verb, group, version, resource, subresource, namespace, name, path, field_selector } = *access;
    let mut spec = json!({"user": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra});
    if access.is_for_path() {
        spec["nonResourceAttributes"] = json!({"verb": verb, "path": path});
        return spec;
    }
    spec["resourceAttributes"] = json!({
        "verb": verb, "group": group, "version": version, "resource": resource, "subresource": subresource,
        "namespace": namespace, "name": name,
    });
    if let Some(selector) = field_selector.filter(|selector| !selector.is_empty()) {
        let requirements = selector.0.iter().map(
            |term| json!({"key": term.field, "operator": if term.negated { "NotIn" } else { "In" }, "values": [term.value]}),
        );
        spec["resourceAttributes"]["fieldSelector"] = json!({"requirements": requirements.collect::<Value>()});
    }
    spec
}
