//! The steps that all writes share: reading the live object, tracking managers, validating and committing.

use std::sync::Arc;

use bytes::Bytes;
use coracle_kinds::{Part, Write};
use coracle_model::json::Read;
use coracle_model::{Status, Time, resource};
use coracle_schema::managed::{self, Applied, Writer};
use coracle_store::{self as store, CommitError, Draft, Object};
use serde_json::Value;

use super::{delete, is_event};
use crate::call::{Answer, Call, Content};
use crate::encoded::{self, Encoded};
use crate::fields::meta;
use crate::refusals::store_failure;
use crate::services;

/// No larger than a request, so that whatever is stored can be sent back.
pub(crate) const LARGEST_OBJECT: usize = 3 << 20;
/// The marks of deletion must fit on even the largest object.
const ROOM_FOR_DELETION: usize = 4096;

/// The stored object, and its value at the call's version.
pub(crate) struct Live {
    pub stored: Arc<Object>,
    pub object: Value,
}

impl Live {
    pub async fn find(call: Call<'_>) -> Result<Option<Self>, Status> {
        let Some(stored) = call.served.collection.get(&call.key()) else { return Ok(None) };
        Ok(Some(Self { object: encoded::parse(&call.served.present_one(&stored).await?.json)?, stored }))
    }

    pub async fn get(call: Call<'_>) -> Result<Self, Status> {
        Self::find(call).await?.ok_or_else(|| call.not_found())
    }

    fn managed(&self) -> managed::Live<'_> {
        managed::Live { object: &self.object, managed: &self.stored.aside }
    }

    pub fn answer(&self) -> Answer {
        Answer::ok(Content::Object(Encoded::new(&self.object, self.stored.aside.clone())))
    }
}

/// A write's outcome, or `None` if another write came first and this one should start again.
pub(crate) type Attempt = Result<Option<Answer>, Status>;

fn part(call: Call<'_>) -> Part {
    Part::of(call.subresource).unwrap_or(Part::Main)
}

fn as_writer<T>(call: Call<'_>, write: impl FnOnce(&Writer) -> T) -> T {
    let manager = call.params.text("fieldManager");
    write(&Writer {
        manager: if manager.is_empty() { call.agent } else { manager },
        api_version: &call.served.api_version,
        subresource: call.subresource,
        time: &Time::now().to_string(),
        reset: call.kind().ignored_fields(part(call)),
    })
}

/// Defaults a new state of the object, and gives the caller the fields that it changes.
pub(crate) fn track(call: Call<'_>, live: Option<&Live>, mut object: Value) -> Result<Applied, Status> {
    call.kind().set_defaults(&mut object);
    let schema = call.served.schema()?;
    let managed = as_writer(call, |writer| managed::update(schema, live.map(Live::managed), &mut object, writer));
    Ok(Applied { object, managed })
}

/// Merges a server-side apply into the object, and defaults the result.
pub(crate) fn apply(call: Call<'_>, live: Option<&Live>, config: Value) -> Result<Applied, Status> {
    let (schema, force) = (call.served.schema()?, call.params.is_set("force"));
    let mut applied = as_writer(call, |writer| managed::apply(schema, live.map(Live::managed), config, writer, force))?;
    call.kind().set_defaults(&mut applied.object);
    Ok(applied)
}

/// Sets what the server owns and validates the result. Returns the writes that claim its addresses and ports.
pub(crate) async fn settle(
    call: Call<'_>,
    old: Option<&Value>,
    object: &mut Value,
) -> Result<Vec<store::Write>, Status> {
    let write = Write { part: part(call), old, user: call.user, now: Time::now() };
    let (kind, is_service) = (call.kind(), call.served.is(resource::SERVICES));
    kind.prepare(object, &write);
    let picked = if is_service { services::allocate(call, object)? } else { Vec::new() };
    let findings = kind.validate(object, &write);
    if !findings.errors.is_empty() {
        return Err(kind.refusal(meta(object, "name"), &findings.errors));
    }
    call.warn(findings.warnings);
    if call.resource().group == resource::ROLES.group {
        let access = call.target().access(call.user, if old.is_some() { "update" } else { "create" });
        call.api.config.auth.check_escalation(&access, object, old).await?;
    }
    if is_service { services::claims(call, old, Some(object), &picked) } else { Ok(Vec::new()) }
}

/// Stores `object` in place of `live`, together with `companions`. An object that nothing holds any more is removed.
pub(crate) async fn save(
    call: Call<'_>,
    live: Option<&Live>,
    object: &Value,
    managed: Bytes,
    companions: Vec<store::Write>,
) -> Attempt {
    stage(call, live, object, managed, companions).await?.commit(call).await
}

/// The first half of [`save`]. Trees that are dropped before the second are freed by the core that still has them.
pub(crate) async fn stage(
    call: Call<'_>,
    live: Option<&Live>,
    object: &Value,
    managed: Bytes,
    companions: Vec<store::Write>,
) -> Result<Staged, Status> {
    encode(call, live, object, managed, companions, delete::is_released(call, object)).await
}

/// Removes `live` as it is, with no marks of deletion.
pub(crate) async fn remove(call: Call<'_>, live: &Live) -> Attempt {
    encode(call, Some(live), &live.object, live.stored.aside.clone(), Vec::new(), true).await?.commit(call).await
}

/// A write that needs its trees no longer.
pub(crate) enum Staged {
    /// There is nothing to store.
    Answered(Answer),
    Write {
        write: store::Write,
        companions: Vec<store::Write>,
        code: u16,
    },
}

async fn encode(
    call: Call<'_>,
    live: Option<&Live>,
    object: &Value,
    managed: Bytes,
    mut companions: Vec<store::Write>,
    removes: bool,
) -> Result<Staged, Status> {
    let (collection, code) = (&call.served.collection, if live.is_some() { 200 } else { 201 });
    let mut draft = call.served.draft(object, managed.clone()).await?;
    let room = if meta(object, "deletionTimestamp").is_empty() { 0 } else { ROOM_FOR_DELETION };
    let (size, limit) = match call.api.store.largest_object() {
        Some(limit) => (draft.json.len() + managed.len(), limit - 2 * ROOM_FOR_DELETION),
        None => (draft.json.len().max(managed.len()), LARGEST_OBJECT),
    };
    if size > limit + room {
        return Err(Status::too_large(format_args!("an object may not be more than {limit} bytes")));
    }
    draft.time_to_live = is_event(call).then_some(call.api.config.options.event_ttl);
    let write = match live {
        Some(live) if removes => {
            if call.served.is(resource::SERVICES) {
                companions = services::claims(call, Some(&live.object), None, &[])?;
                companions.extend(delete_endpoints(call)?);
            }
            store::Write::delete(collection, &live.stored, Some(draft))
        }
        Some(live) if companions.is_empty() && changes_nothing(&draft, &live.stored) => {
            return Ok(Staged::Answered(live.answer()));
        }
        Some(live) => store::Write::replace(collection, &live.stored, draft),
        None => store::Write::create(collection, call.key(), draft),
    };
    if call.dry_run {
        return Ok(Staged::Answered(Answer { code, ..Answer::ok(Content::Object(Encoded::new(object, managed))) }));
    }
    Ok(Staged::Write { write, companions, code })
}

impl Staged {
    pub async fn commit(self, call: Call<'_>) -> Attempt {
        let (write, companions, code) = match self {
            Self::Answered(answer) => return Ok(Some(answer)),
            Self::Write { write, companions, code } => (write, companions, code),
        };
        match call.api.store.commit(write, companions).await {
            Ok(stored) => {
                crate::custom::wait_until_served(call, stored.revision).await;
                let content = Content::Object(call.served.present_one(&stored).await?);
                Ok(Some(Answer { code, revision: stored.revision, content }))
            }
            Err(CommitError::Conflict { .. }) => Ok(None),
            Err(cause) => Err(store_failure(cause)),
        }
    }
}

/// A Service takes its Endpoints with it, whoever wrote them, unless a finalizer holds them.
fn delete_endpoints(call: Call<'_>) -> Result<Option<store::Write>, Status> {
    let endpoints = call.api.row(resource::ENDPOINTS)?;
    let Some(stored) = endpoints.collection.get(&call.key()) else { return Ok(None) };
    let is_held = !encoded::parse(&stored.json)?.at("metadata.finalizers").is_blank();
    Ok((!is_held).then(|| store::Write::delete(&endpoints.collection, &stored, None)))
}

/// A write that would only move the times in `managedFields` is not made.
fn changes_nothing(draft: &Draft, stored: &Object) -> bool {
    draft.has_json_of(stored) && (draft.aside == stored.aside || managed::same_owners(&stored.aside, &draft.aside))
}
