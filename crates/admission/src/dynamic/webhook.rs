//! Mutating and validating webhooks.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_client::{Whole, view};
use coracle_model::json::{Edit, Read};
use coracle_model::{Meta, Resource, Status};
use futures::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::WebhookClient;
use super::expression::{Expression, Extras, all_hold, evaluate};
use super::matching::{Matcher, Shown};
use crate::review::{Review, Verdict};

#[derive(Deserialize)]
#[serde(from = "Whole")]
pub(crate) struct Configuration {
    metadata: Meta,
    hooks: Vec<Hook>,
}

view!(Configuration);

struct Hook {
    name: String,
    /// Unique among all configurations.
    id: String,
    matcher: Matcher,
    conditions: Vec<Expression>,
    client: WebhookClient,
    review_version: &'static str,
    timeout: Duration,
    fails_open: bool,
    reinvokes: bool,
}

impl From<Whole> for Configuration {
    fn from(Whole { metadata, value }: Whole) -> Self {
        let hook = |hook: &Value| Hook {
            name: hook["name"].text().into(),
            id: format!("{}/{}", metadata.name, hook["name"].text()),
            matcher: Matcher::new(hook, "rules"),
            conditions: Expression::conditions(hook),
            client: WebhookClient::new(hook["clientConfig"].clone()),
            review_version: match hook["admissionReviewVersions"]
                .texts()
                .find(|version| matches!(*version, "v1" | "v1beta1"))
            {
                Some("v1beta1") => "admission.k8s.io/v1beta1",
                _ => "admission.k8s.io/v1",
            },
            timeout: Duration::from_secs(hook["timeoutSeconds"].int().unsigned_abs()),
            fails_open: hook["failurePolicy"] == "Ignore",
            reinvokes: hook["reinvocationPolicy"] == "IfNeeded",
        };
        Self { hooks: value["webhooks"].items().iter().map(hook).collect(), metadata }
    }
}

/// Which webhooks must see the object again, because it changed after they did.
#[derive(Default)]
pub(crate) struct Reinvocation {
    is_second_pass: bool,
    changed: bool,
    invoked: HashSet<String>,
    due: HashSet<String>,
    first_result: Value,
}

impl Reinvocation {
    pub fn start_second_pass(&mut self, object: &Value) -> bool {
        self.is_second_pass = self.changed;
        if self.changed {
            self.first_result = object.clone();
        }
        self.changed
    }

    fn note_change(&mut self) {
        self.changed = true;
        self.due.extend(self.invoked.drain());
    }
}

/// What a webhook that allows a request asks for.
struct Patch {
    operations: Value,
    version: Resource,
}

impl Hook {
    /// Gives the patch that it asks for, if it is called and asks for one.
    async fn consult(&self, review: &Review<'_>, object: &Value, may_patch: bool) -> Result<Option<Patch>, Status> {
        let Some(version) = self.matcher.wanted(review, object).await? else { return Ok(None) };
        let shown = Shown::new(review, object, &version).await?;
        match evaluate(review, &shown, &Extras::NONE, &self.conditions[..], all_hold).await {
            Ok(true) => {}
            Err(cause) if !self.fails_open => return Err(review.forbid(object, cause)),
            _ => return Ok(None),
        }
        let (response, operations) = match self.call(review, shown, may_patch).await {
            Ok(answer) => answer,
            Err(cause) if self.fails_open => {
                tracing::warn!("ignoring webhook {:?}: {cause:#}", self.name);
                return Ok(None);
            }
            Err(cause) => {
                return Err(Status::internal(format_args!("failed calling webhook {:?}: {cause:#}", self.name)));
            }
        };
        response["warnings"].texts().filter(|warning| !warning.is_empty()).for_each(|warning| review.warn(warning));
        if !response["allowed"].flag() {
            return Err(self.denial(&response["status"]));
        }
        Ok(Some(Patch { operations, version }))
    }

    /// Gives the response and its decoded patch.
    async fn call(&self, review: &Review<'_>, shown: Shown<'_>, may_patch: bool) -> anyhow::Result<(Value, Value)> {
        let Shown { mut request, object, old } = shown.with_managers(review);
        let uid = request["uid"].clone();
        request.map_mut().extend([("object".into(), object.into_owned()), ("oldObject".into(), old.into_owned())]);
        let mut sent = json!({"apiVersion": self.review_version, "kind": "AdmissionReview"});
        sent.put("request", request);
        let mut answer = self.client.post(review.cluster.client(), &sent, self.timeout).await?;
        let operations = self.patch_of(&answer, &uid, may_patch).context("received invalid webhook response")?;
        Ok((answer.remove("response"), operations))
    }

    /// Checks the form of an answer, and decodes its patch, which may be null.
    fn patch_of(&self, answer: &Value, uid: &Value, may_patch: bool) -> anyhow::Result<Value> {
        let response = &answer["response"];
        ensure!(response.is_object(), "webhook response was absent");
        if self.review_version.ends_with("v1") {
            ensure!(response["uid"] == *uid, "expected response.uid={uid}, got {:?}", response["uid"].text());
            let is_review = answer["apiVersion"] == self.review_version && answer["kind"] == "AdmissionReview";
            ensure!(is_review, "expected webhook response of {}, Kind=AdmissionReview", self.review_version);
            ensure!(response["patch"].is_blank() || may_patch, "validating webhook may not return response.patch");
            ensure!(
                response["patch"].is_blank() || response["patchType"] == "JSONPatch",
                "webhook returned response.patch but not response.patchType \"JSONPatch\""
            );
            ensure!(
                response["patchType"].is_blank() || !response["patch"].is_blank(),
                "webhook returned response.patchType but not response.patch"
            );
        }
        let patch = STANDARD.decode(response["patch"].text()).context("response.patch is not base64")?;
        if patch.is_empty() {
            return Ok(Value::Null);
        }
        let operations = coracle_schema::json::parse(&patch).context("response.patch is not JSON")?;
        ensure!(operations.is_array() || operations.is_null(), "response.patch is not a list of operations");
        Ok(operations)
    }

    fn denial(&self, status: &Value) -> Status {
        let status = Status::deserialize(status)
            .unwrap_or_else(|_| Status { message: status["message"].text().into(), ..Status::default() });
        let explanation = [status.message.as_str(), &status.reason].into_iter().find(|text| !text.is_empty());
        let explanation = explanation.map_or(" without explanation".into(), |text| format!(": {text}"));
        let code = if (400..600).contains(&status.code) { status.code } else { 400 };
        Status { code, message: format!("admission webhook {:?} denied the request{explanation}", self.name), ..status }
    }

    async fn patched(
        &self,
        review: &Review<'_>,
        object: &Value,
        Patch { operations, version }: Patch,
    ) -> Result<Value, Status> {
        let failure = |cause: &dyn std::fmt::Display| {
            Status::internal(format_args!("applying the patch of admission webhook {:?}: {cause}", self.name))
        };
        if object.is_null() {
            return Err(failure(&"this operation has no object to modify"));
        }
        let mut patched = Shown::new(review, object, &version).await?.with_managers(review).object.into_owned();
        coracle_schema::patch::json(&mut patched, operations).map_err(|cause| failure(&cause))?;
        if version != *review.resource && object["kind"] == *review.resource.kind {
            patched = review.versions.convert(patched, &version, review.resource).await?;
        }
        ["apiVersion", "kind", "metadata.managedFields"].iter().for_each(|path| patched.copy_from(object, path));
        review.versions.settle(&mut patched).map_err(|cause| failure(&cause))?;
        Ok(patched)
    }
}

pub(crate) async fn call_mutating(review: &Review<'_>, object: &mut Value) -> Verdict {
    let configurations = review.cluster.mutating.read().await?.all();
    let is_second_pass = {
        let mut state = review.reinvocation.lock();
        if state.is_second_pass && state.first_result != *object {
            state.note_change();
        }
        state.is_second_pass
    };
    for configuration in configurations {
        for hook in &configuration.hooks {
            if is_second_pass && !review.reinvocation.lock().due.contains(&hook.id) {
                continue;
            }
            let Some(patch) = Box::pin(hook.consult(review, object, true)).await? else { continue };
            if !patch.operations.is_blank() {
                let patched = Box::pin(hook.patched(review, object, patch)).await?;
                if std::mem::replace(object, patched) != *object {
                    review.reinvocation.lock().note_change();
                }
            }
            if hook.reinvokes {
                review.reinvocation.lock().invoked.insert(hook.id.clone());
            }
        }
    }
    Ok(())
}

pub(crate) async fn call_validating(review: &Review<'_>, object: &Value) -> Verdict {
    let (configurations, mut calls) = (review.cluster.validating.read().await?.all(), Vec::new());
    for configuration in &configurations {
        calls.extend(configuration.hooks.iter().map(|hook| hook.consult(review, object, false)));
    }
    join_all(calls).await.into_iter().try_for_each(|outcome| outcome.map(drop))
}
