//! Update, patch and server-side apply: three ways to a new state, and one way to store it.

use coracle_admission::Operation;
use coracle_client::{PatchKind, Verb};
use coracle_model::json::Read;
use coracle_model::{FieldError, FieldErrorKind, Status};
use coracle_schema::managed::{self, Applied};
use coracle_schema::patch::{self, PatchType};
use coracle_schema::{Decoded, Error, Finding};
use serde_json::Value;

use super::create::create;
use super::decode::{BodyType, check_options, judge_findings, place_and_name};
use super::save::{Attempt, Live, Staged, apply, settle, stage, track};
use crate::call::{Answer, Call, Payload};
use crate::fields::{meta, set_meta};
use crate::refusals::unsupported_media_type;

pub(crate) enum Edit {
    Replace(Value),
    /// With the duplicate fields that reading it found.
    Patch(PatchType, Value, Vec<Finding>),
    Apply(Value),
}

impl Edit {
    pub fn read(call: Call<'_>, verb: Verb, payload: Payload) -> Result<Self, Status> {
        check_options(call, verb)?;
        let body = BodyType::of(call)?;
        let Verb::Patch(kind) = verb else {
            let mut object = body.decode(call, payload)?;
            place_and_name(call, &mut object)?;
            return Ok(Self::Replace(object));
        };
        let Decoded { mut value, findings } = match payload {
            Payload::Bytes(format, bytes) => coracle_schema::parse(format, &bytes)?,
            Payload::Value(value) => Decoded { value, findings: Vec::new() },
        };
        Ok(match kind {
            PatchKind::Json => Self::Patch(PatchType::Json, value, findings),
            PatchKind::Merge => Self::Patch(PatchType::Merge, value, findings),
            PatchKind::Strategic if body.schema.is_builtin() => Self::Patch(PatchType::Strategic, value, findings),
            PatchKind::Strategic => {
                let served = [PatchKind::Json, PatchKind::Merge, PatchKind::Apply].map(PatchKind::content_type);
                return Err(unsupported_media_type(&served));
            }
            PatchKind::Apply => {
                if value["apiVersion"].text().is_empty() || value["kind"].text().is_empty() {
                    return Err(Status::bad_request("invalid object type: an apply must have apiVersion and kind"));
                }
                body.stamp(&mut value)?;
                judge_findings(call, &findings)?;
                Self::Apply(value)
            }
        })
    }
}

pub(crate) async fn update(call: Call<'_>, edit: Edit) -> Result<Answer, Status> {
    loop {
        let attempt = match Live::find(call).await? {
            Some(live) => {
                let staged = replace(call, &live, propose(call, &live, &edit)?).await?;
                drop(live);
                staged.commit(call).await?
            }
            None => create_missing(call, &edit).await?,
        };
        if let Some(answer) = attempt {
            return Ok(answer);
        }
    }
}

fn propose(call: Call<'_>, live: &Live, edit: &Edit) -> Result<Applied, Status> {
    match edit {
        Edit::Replace(object) => {
            check_replacement(call, live, object)?;
            track(call, Some(live), object.clone())
        }
        Edit::Patch(kind, patch, findings) => {
            let mut object = live.object.clone();
            if mentions_managers(patch) {
                managed::attach(&mut object, &live.stored.aside);
            }
            track(call, Some(live), patched(call, object, *kind, patch, findings)?)
        }
        Edit::Apply(config) => apply(call, Some(live), config.clone()),
    }
}

fn mentions_managers(patch: &Value) -> bool {
    let pointers = patch.items().iter().flat_map(|operation| [&operation["path"], &operation["from"]]);
    patch["metadata"].get("managedFields").is_some()
        || pointers.map(Read::text).any(|pointer| pointer.starts_with("/metadata/managedFields"))
}

/// The normalized result of a patch.
pub(crate) fn patched(
    call: Call<'_>,
    mut object: Value,
    kind: PatchType,
    patch: &Value,
    duplicates: &[Finding],
) -> Result<Value, Status> {
    let body = BodyType::of(call)?;
    patch::apply(kind, &mut object, patch.clone(), &body.schema)?;
    let judged = coracle_schema::normalize(&mut object, &body.schema)
        .and_then(|findings| judge_findings(call, &[duplicates, &findings].concat()));
    judged.map_err(|error| match error {
        Error::Malformed(cause) => {
            let error = FieldError::new(FieldErrorKind::Invalid, "patch", None, cause);
            call.kind().refusal(call.name, &[error])
        }
        other => other.into(),
    })?;
    body.stamp(&mut object)?;
    Ok(object)
}

pub(crate) fn check_replacement(call: Call<'_>, live: &Live, object: &Value) -> Result<(), Status> {
    let (sent, stored) = (meta(object, "uid"), meta(&live.object, "uid"));
    if !sent.is_empty() && sent != stored {
        let cause = format!("Precondition failed: UID in precondition: {sent}, UID in object meta: {stored}");
        return Err(Status::conflict(call.resource(), call.name, cause));
    }
    let needs_version = call.kind().habits.update_needs_version && call.subresource != "scale";
    if needs_version && matches!(meta(object, "resourceVersion"), "" | "0") {
        let error = FieldError::invalid("metadata.resourceVersion", 0, "must be specified for an update");
        return Err(Status::invalid(&call.resource().group, &call.resource().plural, call.name, &[error]));
    }
    Ok(())
}

/// Holds a new state to the URL, and to the `resourceVersion` that it was made from if it names one.
pub(crate) fn pin(call: Call<'_>, live: &Live, object: &mut Value) -> Result<(), Status> {
    place_and_name(call, object)?;
    let stored = meta(&live.object, "resourceVersion");
    match meta(object, "resourceVersion") {
        sent if sent == stored => {}
        "" | "0" => set_meta(object, "resourceVersion", stored),
        sent if sent.parse::<u64>().is_err() => {
            let error = FieldError::invalid("metadata.resourceVersion", sent, "must be a whole number");
            return Err(call.kind().refusal(call.name, &[error]));
        }
        _ => {
            let cause = "the object has been modified; please apply your changes to the latest version and try again";
            return Err(Status::conflict(call.resource(), call.name, cause));
        }
    }
    Ok(())
}

async fn replace(call: Call<'_>, live: &Live, Applied { mut object, managed }: Applied) -> Result<Staged, Status> {
    pin(call, live, &mut object)?;
    let admission = call.admission(Operation::Update, Some(&live.object)).managed_by(&managed, &live.stored.aside);
    admission.mutate(&mut object).await?;
    let claims = settle(call, Some(&live.object), &mut object).await?;
    admission.validate(&object).await?;
    stage(call, Some(live), &object, managed.clone(), claims).await
}

/// An apply creates an object that is not there, and so does a PUT of some kinds.
async fn create_missing(call: Call<'_>, edit: &Edit) -> Attempt {
    let mut new = match edit {
        _ if !call.subresource.is_empty() => return Err(call.not_found()),
        Edit::Apply(config) => apply(call, None, config.clone())?,
        Edit::Replace(object) if call.kind().habits.creates_on_update => track(call, None, object.clone())?,
        _ => return Err(call.not_found()),
    };
    call.target().authorize(call.api, call.user, Verb::Create, call.params).await?;
    let uid = meta(&new.object, "uid");
    if !uid.is_empty() {
        let cause = format!("uid mismatch: the provided object specified uid {uid}, and no existing object was found");
        return Err(Status::conflict(call.resource(), call.name, cause));
    }
    place_and_name(call, &mut new.object)?;
    let created = create(call, new).await?;
    // Admission may have renamed it to a name that stays taken.
    if created.is_none() && call.stored().is_err() {
        return Err(Status::already_exists(call.resource(), call.name));
    }
    Ok(created)
}
