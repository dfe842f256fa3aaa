//! Create.

use coracle_admission::{Admission, Operation};
use coracle_client::Verb;
use coracle_model::json::Edit;
use coracle_model::{Status, Time, random_suffix, resource};
use coracle_schema::managed::Applied;
use coracle_store::Key;
use serde_json::Value;

use super::decode::{BodyType, check_options, place};
use super::delete::{discard, is_going, is_marked};
use super::save::{Attempt, settle, stage, track};
use crate::call::{Answer, Call, Payload};
use crate::fields::{meta, set_meta};

/// With its suffix, a generated name is still a valid label value.
const LONGEST_NAME_BASE: usize = 58;
const NAME_TRIES: usize = 8;

pub(crate) async fn post(call: Call<'_>, payload: Payload) -> Result<Answer, Status> {
    check_options(call, Verb::Create)?;
    let mut object = BodyType::of(call)?.decode(call, payload)?;
    place(call, &mut object)?;
    if !call.dry_run && !matches!(meta(&object, "resourceVersion"), "" | "0") {
        return Err(Status::bad_request("resourceVersion should not be set on objects to be created"));
    }
    let (name, base) = (meta(&object, "name").to_owned(), meta(&object, "generateName").to_owned());
    let created = create(Call { name: &name, ..call }, track(call, None, object)?).await?;
    created.ok_or_else(|| {
        if !name.is_empty() {
            return name_taken(Call { name: &name, ..call });
        }
        let mut status = Status::already_exists(call.resource(), &base);
        status.message += ", the server was not able to generate a unique name for the object";
        status.details_mut().retry_after_seconds = Some(1);
        status
    })
}

fn name_taken(call: Call<'_>) -> Status {
    let mut status = Status::already_exists(call.resource(), call.name);
    if call.stored().is_ok_and(|holder| is_marked(&holder)) {
        status.message.insert_str(0, "object is being deleted: ");
    }
    status
}

/// Admits, validates and stores a new object. `None` means that its name is taken.
pub(crate) async fn create(call: Call<'_>, Applied { mut object, managed }: Applied) -> Attempt {
    let member = call.api.creates.join();
    member.end_stage().await;
    call.admission(Operation::Create, None).managed_by(&managed, &[]).mutate(&mut object).await?;
    place(call, &mut object)?;
    let name = choose_name(call, &object);
    let call = Call { name: &name, ..call };
    let _intake = crate::custom::admit_create(call).await?;
    member.end_stage().await;
    stamp(&mut object, &name);
    // A Service can also lose the race for an address or a port, and then it picks again.
    let unallocated = call.served.is(resource::SERVICES).then(|| object.clone());
    loop {
        let claims = match (settle(call, None, &mut object).await, call.stored()) {
            // Its own address is taken too, but that is not the news.
            (Err(refusal), Ok(_)) if crate::services::is_taken(&refusal) => return Ok(None),
            (Ok(_), Ok(_)) => return Ok(None),
            (claims, _) => claims?,
        };
        member.end_stage().await;
        call.admission(Operation::Create, None).managed_by(&managed, &[]).validate(&object).await?;
        let staged = stage(call, None, &object, managed.clone(), claims).await?;
        drop(object);
        match (staged.commit(call).await?, &unallocated) {
            (None, Some(unallocated)) => object = unallocated.clone(),
            (Some(answer), _) if outlives_namespace(call) || crate::custom::outlives_definition(call) => {
                return Box::pin(discard(call)).await.map(|()| Some(answer));
            }
            (outcome, _) => return Ok(outcome),
        }
    }
}

/// A namespace can be deleted and emptied between a create's admission and its commit. If it is not marked once the
/// object is stored, then whoever empties it later will see the object.
fn outlives_namespace(call: Call<'_>) -> bool {
    let is_enforced = || call.api.admission.get().is_some_and(Admission::guards_namespaces);
    !call.namespace.is_empty()
        && !call.dry_run
        && is_going(call.api, resource::NAMESPACES, call.namespace)
        && is_enforced()
}

fn choose_name(call: Call<'_>, object: &Value) -> String {
    let (name, base) = (meta(object, "name"), meta(object, "generateName"));
    if !name.is_empty() || base.is_empty() {
        return name.into();
    }
    let generate = || format!("{}{}", &base[..base.floor_char_boundary(LONGEST_NAME_BASE)], random_suffix());
    let is_free = |name: &String| call.served.collection.get(&Key::new(call.namespace, name)).is_none();
    std::iter::repeat_with(generate).take(NAME_TRIES).find(is_free).unwrap_or_else(generate)
}

/// Sets the metadata that a client has no say in.
pub(crate) fn stamp(object: &mut Value, name: &str) {
    let metadata = object.place("metadata");
    for field in ["resourceVersion", "selfLink", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        metadata.remove(field);
    }
    if meta(object, "name") != name {
        set_meta(object, "name", name);
    }
    set_meta(object, "uid", uuid::Uuid::new_v4().to_string());
    set_meta(object, "creationTimestamp", Time::now().to_string());
}
