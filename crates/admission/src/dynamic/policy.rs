//! ValidatingAdmissionPolicy.

use coracle_client::{Whole, view};
use coracle_model::json::Read;
use coracle_model::{Cause, Meta, ObjectKey, Resource, Selector, Status, resource};
use coracle_schema::cel::{Program, Scope};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::expression::{Expression, Extras, all_hold, evaluate};
use super::matching::{Matcher, Shown};
use crate::review::{Review, Verdict};

const LONGEST_MESSAGE: usize = 5 << 10;

#[derive(Deserialize)]
#[serde(from = "Whole")]
pub(crate) struct Policy {
    metadata: Meta,
    matcher: Matcher,
    parameter_kind: Value,
    parameter_resource: OnceCell<Resource>,
    reads_namespace: bool,
    reads_managers: bool,
    fails_open: bool,
    conditions: Vec<Expression>,
    variables: Vec<(String, Program)>,
    validations: Vec<Validation>,
}

struct Validation {
    rule: Expression,
    message_rule: Option<Program>,
    message: Option<String>,
    reason: String,
}

#[derive(Deserialize)]
#[serde(from = "Whole")]
pub(crate) struct Binding {
    metadata: Meta,
    matcher: Matcher,
    spec: Value,
}

view!(Policy, Binding);

impl From<Whole> for Policy {
    fn from(Whole { metadata, value }: Whole) -> Self {
        let spec = &value["spec"];
        let source = spec.to_string();
        let variable = |variable: &Value| {
            Some((variable["name"].text().into(), Expression::new(&variable["expression"]).program.ok()?))
        };
        let validation = |validation: &Value| Validation {
            rule: Expression::new(&validation["expression"]),
            message_rule: validation.get("messageExpression").and_then(|source| Expression::new(source).program.ok()),
            message: validation["message"].as_str().map(|message| message.trim().into()),
            reason: validation["reason"].as_str().unwrap_or("Invalid").into(),
        };
        Self {
            metadata,
            matcher: Matcher::new(&spec["matchConstraints"], "resourceRules"),
            parameter_kind: spec["paramKind"].clone(),
            parameter_resource: OnceCell::new(),
            reads_namespace: source.contains("namespaceObject"),
            reads_managers: source.contains("managedFields"),
            fails_open: spec["failurePolicy"] == "Ignore",
            conditions: Expression::conditions(spec),
            variables: spec["variables"].items().iter().filter_map(variable).collect(),
            validations: spec["validations"].items().iter().map(validation).collect(),
        }
    }
}

impl From<Whole> for Binding {
    fn from(Whole { metadata, value }: Whole) -> Self {
        Self {
            metadata,
            matcher: Matcher::new(value.at("spec.matchResources"), "resourceRules").or_any_resource(),
            spec: value["spec"].clone(),
        }
    }
}

struct Failure {
    reason: String,
    message: String,
}

impl Policy {
    /// What an error comes to under the failure policy.
    fn error(&self, message: String) -> Option<Failure> {
        (!self.fails_open).then(|| Failure { reason: "Invalid".into(), message })
    }

    fn judge<'a>(&'a self, scope: &mut Scope<'a>) -> Vec<Failure> {
        match all_hold(&self.conditions, scope) {
            Ok(true) => {}
            Ok(false) => return Vec::new(),
            Err(cause) => return Vec::from_iter(self.error(cause)),
        }
        let failures = self.validations.iter().filter_map(|validation| match validation.rule.holds(scope) {
            Ok(true) => None,
            Ok(false) => Some(Failure { reason: validation.reason.clone(), message: validation.message(scope) }),
            Err(cause) => self.error(cause),
        });
        failures.collect()
    }

    /// The objects that the policy runs with, once for each. A policy with no parameters runs once, with null.
    async fn parameters(&self, review: &Review<'_>, reference: &Value) -> Result<Vec<Value>, Status> {
        if self.parameter_kind.is_null() || reference.is_null() {
            return Ok(vec![Value::Null]);
        }
        let client = review.cluster.client();
        let find = || {
            coracle_client::discovery::resource_of(
                client,
                self.parameter_kind["apiVersion"].text(),
                self.parameter_kind["kind"].text(),
            )
        };
        let resource = self.parameter_resource.get_or_try_init(find).await?;
        let namespace =
            reference["namespace"].as_str().unwrap_or(if resource.namespaced { review.namespace } else { "" });
        if resource.namespaced == namespace.is_empty() {
            return Err(Status::bad_request(match resource.namespaced {
                true => "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources",
                false => "paramRef.namespace must not be provided for a cluster-scoped `paramKind`",
            }));
        }
        let found = match reference["name"].as_str() {
            Some(name) => Vec::from_iter(client.get_if_exists(resource, &ObjectKey::new(namespace, name)).await?),
            None => {
                let selector = Selector::deserialize(&reference["selector"]).unwrap_or_default();
                client.list(resource, &coracle_client::Scope::namespace(namespace).labels(selector)).await?
            }
        };
        if found.is_empty() && reference["parameterNotFoundAction"] == "Deny" {
            return Err(Status::bad_request("no params found for policy binding with `Deny` parameterNotFoundAction"));
        }
        Ok(found)
    }

    async fn apply(&self, binding: &Binding, review: &Review<'_>, object: &Value) -> Verdict {
        let Some(version) = self.matcher.wanted(review, object).await? else { return Ok(()) };
        if binding.matcher.wanted(review, object).await?.is_none() {
            return Ok(());
        }
        let subject =
            format!("ValidatingAdmissionPolicy '{}' with binding '{}'", self.metadata.name, binding.metadata.name);
        let deny = |Failure { reason, message }: Failure| {
            let message = format!("{subject} denied request: {message}");
            let code = match reason.as_str() {
                "Forbidden" => 403,
                "RequestEntityTooLarge" => 413,
                _ => 422,
            };
            Err(Status { code, reason: reason.into(), ..review.forbid(object, &message) }
                .with_cause(Cause { message, ..Cause::default() }))
        };
        let parameters = match self.parameters(review, &binding.spec["paramRef"]).await {
            Ok(parameters) => parameters,
            Err(cause) => return self.error(format!("failed to configure binding: {cause}")).map_or(Ok(()), deny),
        };
        let namespace = match self.reads_namespace && !review.namespace.is_empty() {
            true => review.cluster.client().get(resource::NAMESPACES, &ObjectKey::cluster(review.namespace)).await?,
            false => Value::Null,
        };
        let shown = Shown::new(review, object, &version).await?;
        let shown = if self.reads_managers { shown.with_managers(review) } else { shown };
        let acts = |action| binding.spec["validationActions"].texts().any(|listed| listed == action);
        for params in &parameters {
            let extras = Extras { params, namespace: &namespace, variables: &self.variables };
            for failure in evaluate(review, &shown, &extras, self, Self::judge).await {
                if acts("Audit") {
                    tracing::warn!("{} {}/{} fails {subject}", review.resource, review.namespace, review.name);
                }
                if acts("Deny") {
                    return deny(failure);
                } else if acts("Warn") {
                    review.warn(format!("Validation failed for {subject}: {}", failure.message));
                }
            }
        }
        Ok(())
    }
}

impl Validation {
    fn message<'a>(&'a self, scope: &mut Scope<'a>) -> String {
        let computed = self
            .message_rule
            .as_ref()
            .and_then(|rule| scope.evaluate(rule).ok())
            .map(|message| message.text().trim().to_owned());
        let usable =
            computed.filter(|message| (1..=LONGEST_MESSAGE).contains(&message.len()) && !message.contains('\n'));
        usable.or(self.message.clone()).unwrap_or_else(|| format!("failed expression: {}", self.rule.source))
    }
}

pub(crate) async fn apply_policies(review: &Review<'_>, object: &Value) -> Verdict {
    for binding in review.cluster.bindings.read().await?.all() {
        if let Some(policy) = review.cluster.policies.read().await?.named("", binding.spec["policyName"].text()) {
            Box::pin(policy.apply(&binding, review, object)).await?;
        }
    }
    Ok(())
}
