//! The API's refusal, with the codes, reasons and wording that clients match.

use std::collections::HashSet;
use std::fmt::Display;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{FieldError, Resource, Str};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, thiserror::Error)]
#[serde(default)]
#[error("{message}")]
pub struct Status {
    pub code: u16,
    pub reason: Str,
    pub message: String,
    pub details: Option<Box<Details>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Details {
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub name: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub group: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub kind: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub uid: Str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u32>,
    /// For a list whose token has expired, one that goes on from the present. It is sent as `metadata.continue`.
    #[serde(skip)]
    pub continue_token: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub reason: Str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field: String,
}

impl Status {
    pub fn new(code: u16, reason: &str, message: impl Into<String>) -> Self {
        Self { code, reason: reason.into(), message: message.into(), details: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub fn unauthorized() -> Self {
        Self::new(401, "Unauthorized", "Unauthorized")
    }

    /// `name` is empty for a request about no one object.
    pub fn forbidden(resource: &Resource, name: &str, cause: impl Display) -> Self {
        let subject = if name.is_empty() { resource.to_string() } else { format!("{resource} {name:?}") };
        Self::new(403, "Forbidden", format!("{subject} is forbidden: {cause}")).about(resource, name)
    }

    pub fn not_found(resource: &Resource, name: &str) -> Self {
        Self::new(404, "NotFound", format!("{resource} {name:?} not found")).about(resource, name)
    }

    pub fn method_not_allowed(message: impl Into<String>) -> Self {
        Self::new(405, "MethodNotAllowed", message)
    }

    pub fn already_exists(resource: &Resource, name: &str) -> Self {
        Self::new(409, "AlreadyExists", format!("{resource} {name:?} already exists")).about(resource, name)
    }

    pub fn conflict(resource: &Resource, name: &str, cause: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {resource} {name:?}: {cause}");
        Self::new(409, "Conflict", message).about(resource, name)
    }

    pub fn expired(message: impl Into<String>) -> Self {
        Self::new(410, "Expired", message)
    }

    pub fn too_large(message: impl Display) -> Self {
        Self::new(413, "RequestEntityTooLarge", format!("Request entity too large: {message}"))
    }

    pub fn invalid(group: &str, kind: &str, name: &str, errors: &[FieldError]) -> Self {
        let mut seen = HashSet::new();
        let lines: Vec<_> = errors.iter().map(FieldError::to_string).filter(|line| seen.insert(line.clone())).collect();
        let listed = if lines.len() == 1 { lines.join("") } else { format!("[{}]", lines.join(", ")) };
        let dot = if group.is_empty() { "" } else { "." };
        let causes = errors.iter().map(|error| Cause {
            reason: error.kind.reason_and_words().0.into(),
            message: error.body(),
            field: error.field.clone(),
        });
        let mut status = Self::new(422, "Invalid", format!("{kind}{dot}{group} {name:?} is invalid: {listed}"));
        *status.details_mut() = Details {
            name: name.into(),
            group: group.into(),
            kind: kind.into(),
            causes: causes.collect(),
            ..Details::default()
        };
        status
    }

    pub fn too_many_requests(message: impl Into<String>, retry_after_seconds: u32) -> Self {
        let mut status = Self::new(429, "TooManyRequests", message);
        status.details_mut().retry_after_seconds = Some(retry_after_seconds).filter(|seconds| *seconds > 0);
        status
    }

    pub fn internal(cause: impl Display) -> Self {
        let status = Self::new(500, "InternalError", format!("Internal error occurred: {cause}"));
        status.with_cause(Cause { message: cause.to_string(), ..Cause::default() })
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(503, "ServiceUnavailable", message)
    }

    pub fn timeout(message: impl Display) -> Self {
        Self::new(504, "Timeout", format!("Timeout: {message}"))
    }

    /// Names the object in `details`.
    pub fn about(mut self, resource: &Resource, name: &str) -> Self {
        let details = self.details_mut();
        (details.name, details.group, details.kind) = (name.into(), resource.group.clone(), resource.plural.clone());
        self
    }

    pub fn with_cause(mut self, cause: Cause) -> Self {
        self.details_mut().causes.push(cause);
        self
    }

    pub fn details_mut(&mut self) -> &mut Details {
        self.details.get_or_insert_default()
    }

    pub fn has_cause(&self, reason: &str) -> bool {
        self.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == reason)
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    pub fn is_already_exists(&self) -> bool {
        self.reason == "AlreadyExists"
    }

    pub fn is_conflict(&self) -> bool {
        self.reason == "Conflict"
    }

    /// The `Status` object that a client receives.
    pub fn to_value(&self) -> Value {
        let mut value = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": self.message, "code": self.code,
        });
        if !self.reason.is_empty() {
            value["reason"] = json!(self.reason);
        }
        if let Some(details) = &self.details {
            value["details"] = json!(details);
            if !details.continue_token.is_empty() {
                value["metadata"]["continue"] = json!(details.continue_token);
            }
        }
        value
    }
}
