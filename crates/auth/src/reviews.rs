//! The resources that are questions: who owns this token, who am I, and what may someone do.

use std::collections::BTreeMap;

use coracle_model::{
    FieldError, FieldRequirement, FieldSelector, Operator, Requirement, Resource, Status, Str, Time, User,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::authz::{Decision, Grant, Rights};
use crate::{Access, Auth};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    token: String,
    audiences: Vec<String>,
    namespace: Str,
    user: Str,
    uid: Str,
    groups: Vec<Str>,
    extra: BTreeMap<Str, Vec<Str>>,
    resource_attributes: Option<Attributes>,
    non_resource_attributes: Option<Attributes>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Attributes {
    verb: Str,
    group: Str,
    version: Str,
    resource: Str,
    subresource: Str,
    namespace: Str,
    name: Str,
    path: Str,
    field_selector: SelectorAttributes,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SelectorAttributes {
    raw_selector: String,
    requirements: Vec<Requirement>,
}

impl SelectorAttributes {
    /// A selector only narrows a request, so it is safe to leave out the parts that cannot be read.
    fn parse(&self) -> FieldSelector {
        let term = |Requirement { key, operator, values }: &Requirement| match (operator, values.as_slice()) {
            (Operator::In | Operator::NotIn, [value]) => Some(FieldRequirement {
                field: key.clone(),
                value: value.clone(),
                negated: *operator == Operator::NotIn,
            }),
            _ => None,
        };
        let raw: FieldSelector = self.raw_selector.parse().unwrap_or_default();
        FieldSelector(raw.0.into_iter().chain(self.requirements.iter().filter_map(term)).collect())
    }
}

impl Auth {
    /// Answers the creation of any review in `authentication.k8s.io` or `authorization.k8s.io`.
    pub async fn review(
        &self,
        caller: &User,
        kind: &Resource,
        namespace: &str,
        review: &Value,
    ) -> Result<Value, Status> {
        let spec =
            Option::<Spec>::deserialize(&review["spec"]).map_err(|error| Status::bad_request(error.to_string()))?;
        let spec = spec.unwrap_or_default();
        let mut answer = json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": {}});
        answer["status"] = match kind.kind.as_str() {
            "SelfSubjectReview" => {
                answer["metadata"]["creationTimestamp"] = json!(Time::now());
                json!({"userInfo": caller})
            }
            "SelfSubjectRulesReview" => {
                answer["spec"] = json!({});
                self.review_rules(caller, &spec.namespace).await?
            }
            "TokenReview" => {
                answer["spec"] = review["spec"].clone();
                self.review_token(&spec).await?
            }
            _ => {
                answer["spec"] = review["spec"].clone();
                if kind.namespaced {
                    answer["metadata"]["namespace"] = json!(namespace);
                }
                let is_about_caller = kind.kind == "SelfSubjectAccessReview";
                let faults = faults_of(&spec, is_about_caller, kind.namespaced.then_some(namespace));
                if !faults.is_empty() {
                    return Err(Status::invalid(&kind.group, "", "", &faults));
                }
                self.review_access(is_about_caller.then_some(caller), spec).await
            }
        };
        Ok(answer)
    }

    async fn review_token(&self, spec: &Spec) -> Result<Value, Status> {
        if spec.token.is_empty() {
            return Err(Status::bad_request("token is required for TokenReview in authentication"));
        }
        let wanted = if spec.audiences.is_empty() {
            &self.authenticators.service_accounts.api_audiences
        } else {
            &spec.audiences
        };
        Ok(match self.authenticators.owner_of(&spec.token, wanted).await {
            Ok((user, audiences)) => json!({"authenticated": true, "user": user, "audiences": audiences}),
            Err(refusal) => json!({"user": {}, "error": refusal.to_string()}),
        })
    }

    async fn review_rules(&self, caller: &User, namespace: &str) -> Result<Value, Status> {
        if namespace.is_empty() {
            return Err(Status::bad_request("no namespace on request"));
        }
        let Rights { rules, gaps, is_incomplete } = self.authorizers.rights_of(caller, namespace).await;
        let (on_resources, on_paths): (Vec<_>, Vec<_>) = rules.into_iter().partition(|rule| rule.paths.is_empty());
        let mut status =
            json!({"resourceRules": on_resources, "nonResourceRules": on_paths, "incomplete": is_incomplete});
        if !gaps.is_empty() {
            status["evaluationError"] = json!(gaps.join(", "));
        }
        Ok(status)
    }

    async fn review_access(&self, caller: Option<&User>, spec: Spec) -> Value {
        let named = User { name: spec.user, uid: spec.uid, groups: spec.groups, extra: spec.extra };
        let asked = spec.resource_attributes.or(spec.non_resource_attributes).unwrap_or_default();
        let access = Access {
            user: caller.unwrap_or(&named),
            verb: &asked.verb,
            group: &asked.group,
            version: if asked.version.is_empty() { "*" } else { &asked.version },
            resource: &asked.resource,
            subresource: &asked.subresource,
            namespace: &asked.namespace,
            name: &asked.name,
            field_selector: Some(&asked.field_selector.parse()),
            path: &asked.path,
        };
        let (mut status, field, text) = match self.authorizers.decide(&access).await {
            Decision::Allow(Grant::Plain) => (json!({"allowed": true}), "reason", String::new()),
            Decision::Allow(Grant::Said(reason)) => (json!({"allowed": true}), "reason", reason),
            Decision::Allow(Grant::Bound(by)) => (json!({"allowed": true}), "reason", by.describe(access.user)),
            Decision::Deny(reason) => (json!({"allowed": false, "denied": true}), "reason", reason),
            Decision::NoOpinion(reason) => (json!({"allowed": false}), "reason", reason),
            Decision::Failed(cause) => (json!({"allowed": false}), "evaluationError", cause),
        };
        if !text.is_empty() {
            status[field] = json!(text);
        }
        status
    }
}

/// `namespace` is that of a local review.
fn faults_of(spec: &Spec, is_about_caller: bool, namespace: Option<&str>) -> Vec<FieldError> {
    let on_path = |detail| FieldError::invalid("spec.nonResourceAttributes", json!({}), detail);
    let mut faults = Vec::from_iter(match (&spec.resource_attributes, &spec.non_resource_attributes, namespace) {
        (Some(_), Some(_), _) => Some(on_path("cannot be specified in combination with resourceAttributes")),
        (None, Some(_), Some(_)) => Some(on_path("disallowed on this kind of request")),
        (None, None, _) => {
            let detail = "exactly one of nonResourceAttributes or resourceAttributes must be specified";
            Some(FieldError::invalid("spec.resourceAttributes", Value::Null, detail))
        }
        (Some(asked), None, Some(namespace)) if asked.namespace != namespace => Some(FieldError::invalid(
            "spec.resourceAttributes.namespace",
            &*asked.namespace,
            "must match metadata.namespace",
        )),
        _ => None,
    });
    if !is_about_caller && spec.user.is_empty() && spec.groups.is_empty() {
        faults.push(FieldError::invalid("spec.user", "", "at least one of user or group must be specified"));
    }
    faults
}
