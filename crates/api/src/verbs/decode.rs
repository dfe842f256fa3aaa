//! Reads the body and the options of a write, and holds the body to the URL that it was sent to.

use coracle_client::{PatchKind, Verb};
use coracle_model::json::{Edit, Read};
use coracle_model::{FieldError, Status, Str};
use coracle_schema::{Decoded, Error, FieldValidation, Finding, Schema};
use serde_json::Value;

use crate::call::{Call, Payload};
use crate::fields::{meta, set_meta};
use crate::params::{check_dry_run, judge_options};
use crate::refusals::no_such_resource;

pub(crate) const LONGEST_MANAGER: usize = 128;

/// The type of a request's body.
pub(crate) struct BodyType {
    pub api_version: Str,
    pub kind: Str,
    pub schema: Schema,
}

impl BodyType {
    pub fn of(call: Call<'_>) -> Result<Self, Status> {
        let Some((api_version, kind)) = call.served.body_of(call.subresource) else {
            let (api_version, kind) = (call.served.api_version.clone(), call.resource().kind.clone());
            return Ok(Self { api_version, kind, schema: call.served.schema()?.clone() });
        };
        let schema = Schema::builtin(&api_version, kind).ok_or_else(no_such_resource)?;
        Ok(Self { api_version, kind: kind.into(), schema })
    }

    /// A whole object, normalized.
    pub fn decode(&self, call: Call<'_>, payload: Payload) -> Result<Value, Status> {
        let version = self.api_version.rsplit('/').next().unwrap_or_default();
        let refuse = |error| match error {
            Error::Malformed(cause) => Status::bad_request(format!(
                "{0} in version {version:?} cannot be handled as a {0}: {cause}",
                self.kind
            )),
            other => other.into(),
        };
        let Decoded { mut value, findings } = match payload {
            Payload::Bytes(format, bytes) => coracle_schema::decode(format, &bytes, &self.schema),
            Payload::Value(mut value) => {
                coracle_schema::normalize(&mut value, &self.schema).map(|findings| Decoded { value, findings })
            }
        }
        .map_err(refuse)?;
        if !self.schema.is_builtin() {
            self.check_custom_type(call, &value)?;
        }
        self.stamp(&mut value)?;
        judge_findings(call, &findings).map_err(refuse)?;
        Ok(value)
    }

    /// Unlike a built-in object, a custom one must say what it is.
    fn check_custom_type(&self, call: Call<'_>, object: &Value) -> Result<(), Status> {
        if let Some(field) = ["kind", "apiVersion"].into_iter().find(|field| object[field].text().is_empty()) {
            return Err(Status::bad_request(format!(
                "the object provided is unrecognized (must be of type {}): Object '{}' is missing",
                self.kind,
                field.replace("kind", "Kind")
            )));
        }
        match object["kind"].text() {
            sent if sent == self.kind => Ok(()),
            sent => {
                let error = FieldError::invalid("kind", sent, format!("must be {}", self.kind));
                Err(Status::invalid(&call.resource().group, sent, meta(object, "name"), &[error]))
            }
        }
    }

    /// Fills in `apiVersion` and `kind`, and refuses those of another type.
    pub fn stamp(&self, object: &mut Value) -> Result<(), Status> {
        for (field, words, expected) in [("apiVersion", "API version", &self.api_version), ("kind", "kind", &self.kind)]
        {
            match object[field].text() {
                sent if sent == expected => {}
                // Clients still send the Eviction of policy/v1beta1, which is the same.
                sent if sent.is_empty() || (self.kind == "Eviction" && sent == "policy/v1beta1") => {
                    object.put(field, expected.as_str());
                }
                sent => {
                    return Err(Status::bad_request(format!(
                        "the {words} in the data ({sent}) does not match the expected {words} ({expected}), so it cannot be handled as a {}",
                        self.kind
                    )));
                }
            }
        }
        Ok(())
    }
}

/// Warns of unknown and duplicate fields or refuses them, as `fieldValidation` says.
pub(crate) fn judge_findings(call: Call<'_>, findings: &[Finding]) -> Result<(), Error> {
    let mode = FieldValidation::parse(call.params.text("fieldValidation")).unwrap_or_default();
    mode.judge(findings).map(|warnings| call.warn(warnings))
}

pub(crate) fn check_options(call: Call<'_>, verb: Verb) -> Result<(), Status> {
    let (manager, validation) = (call.params.text("fieldManager"), call.params.text("fieldValidation"));
    let mut errors = Vec::new();
    match verb {
        Verb::Patch(PatchKind::Apply) if manager.is_empty() => {
            errors.push(FieldError::required("fieldManager", "is required for apply patch"));
        }
        Verb::Patch(kind) if kind != PatchKind::Apply && call.params.flag("force").is_some() => {
            errors.push(FieldError::forbidden("force", "may not be specified for non-apply patch"));
        }
        _ => {}
    }
    if manager.len() > LONGEST_MANAGER || manager.contains(char::is_control) {
        let rule = format!("may not be more than {LONGEST_MANAGER} bytes, all of printable characters");
        errors.push(FieldError::invalid("fieldManager", manager, rule));
    }
    errors.extend(check_dry_run(call.params.all("dryRun")));
    if FieldValidation::parse(validation).is_none() {
        errors.push(FieldError::not_supported("fieldValidation", validation, &["", "Ignore", "Strict", "Warn"]));
    }
    let kind = match verb {
        Verb::Create => "CreateOptions",
        Verb::Update => "UpdateOptions",
        _ => "PatchOptions",
    };
    judge_options(kind, &errors)
}

/// Puts the object in the URL's namespace, unless it names another.
pub(crate) fn place(call: Call<'_>, object: &mut Value) -> Result<(), Status> {
    match meta(object, "namespace") {
        _ if call.namespace.is_empty() => drop(object.remove("metadata.namespace")),
        "" => set_meta(object, "namespace", call.namespace),
        sent if sent == call.namespace => {}
        sent => {
            return Err(Status::bad_request(format!(
                "the namespace of the provided object does not match the namespace sent on the request: {sent:?} is not {:?}",
                call.namespace
            )));
        }
    }
    Ok(())
}

pub(crate) fn place_and_name(call: Call<'_>, object: &mut Value) -> Result<(), Status> {
    let url = call.name;
    match meta(object, "name") {
        sent if sent == url => place(call, object),
        "" => Err(Status::bad_request(format!(
            "the name of the object ({url} based on URL) was undeterminable: name must be provided"
        ))),
        sent => Err(Status::bad_request(format!(
            "the name of the object ({sent}) does not match the name on the URL ({url})"
        ))),
    }
}
