//! Delete: preconditions, grace periods, finalizers and the propagation policies.

use coracle_admission::Operation;
use coracle_model::json::{Edit, Read};
use coracle_model::{Details, FieldError, Resource, Status, Time, resource};
use coracle_schema::Schema;
use coracle_store::{Object, Write};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::save::{Attempt, Live, remove, save};
use super::{is_event, list};
use crate::call::{Answer, Call, Content, Listing, Payload, success};
use crate::fields::{meta, set_meta};
use crate::params::{Params, check_dry_run, judge_options};
use crate::{Api, encoded};

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";
const JOB_WARNING: &str = "child pods are preserved by default when jobs are deleted; set propagationPolicy=Background \
    to remove them or set propagationPolicy=Orphan to suppress this warning";
/// Enough at once for the deletions of a collection to share their syncs.
pub(crate) const CONCURRENT_DELETES: usize = 128;

/// The DeleteOptions, from the body or else from the query.
pub(crate) fn read_options(call: Call<'_>, payload: Option<Payload>) -> Result<Value, Status> {
    let schema =
        || Schema::builtin("v1", "DeleteOptions").ok_or_else(|| Status::internal("DeleteOptions has no schema"));
    let params = call.params;
    let mut options = match payload {
        Some(Payload::Value(options)) => options,
        Some(Payload::Bytes(format, bytes)) => coracle_schema::decode(format, &bytes, &schema()?)?.value,
        None => options_in_query(params)?,
    };
    if call.dry_run {
        options.map_mut().insert("dryRun".into(), params.all("dryRun").collect());
    }
    options.map_mut().retain(|_, value| !value.is_null());
    check_options(&options)?;
    if call.served.is(resource::JOBS) && options["propagationPolicy"].is_null() && options["orphanDependents"].is_null()
    {
        call.warn(vec![JOB_WARNING.into()]);
    }
    Ok(options)
}

fn options_in_query(params: &Params) -> Result<Value, Status> {
    let mut options = json!({
        "gracePeriodSeconds": params.number::<i64>("gracePeriodSeconds")?,
        "propagationPolicy": params.all("propagationPolicy").next(),
        "orphanDependents": params.flag("orphanDependents"),
    });
    for field in ["uid", "resourceVersion"] {
        if let Some(expected) = params.all(field).next() {
            options.place("preconditions").put(field, expected);
        }
    }
    Ok(options)
}

pub(crate) fn check_options(options: &Value) -> Result<(), Status> {
    const POLICIES: [&str; 3] = ["Foreground", "Background", "Orphan"];
    let mut errors = Vec::from_iter(check_dry_run(options["dryRun"].texts()));
    if let Some(policy) = options["propagationPolicy"].as_str() {
        if !options["orphanDependents"].is_null() {
            let rule = "orphanDependents and deletionPropagation cannot be both set";
            errors.push(FieldError::invalid("propagationPolicy", policy, rule));
        }
        if !POLICIES.contains(&policy) {
            errors.push(FieldError::not_supported("propagationPolicy", policy, &POLICIES));
        }
    }
    judge_options("DeleteOptions", &errors)
}

pub(crate) fn with_options<'a>(call: Call<'a>, options: &Value) -> Call<'a> {
    Call { dry_run: call.dry_run || !options["dryRun"].items().is_empty(), ..call }
}

pub(crate) async fn delete(call: Call<'_>, options: &Value) -> Result<Answer, Status> {
    let call = with_options(call, options);
    loop {
        let live = Live::get(call).await?;
        let mut admission = call.admission(Operation::Delete, Some(&live.object)).managed_by(&[], &live.stored.aside);
        admission.attributes.options = Some(options);
        admission.pass(&mut Value::Null).await?;
        let mut object = live.object.clone();
        let Some(mut answer) = mark_and_save(call, &live, &mut object, options, Vec::new()).await? else { continue };
        if !is_released(call, &object) {
            answer.code = if options["orphanDependents"] == false { 202 } else { 200 };
        } else if !call.kind().habits.delete_returns_object {
            let (group, kind) = (call.resource().group.clone(), call.resource().plural.clone());
            let details =
                Details { name: call.name.into(), group, kind, uid: meta(&object, "uid").into(), ..Details::default() };
            answer.content = Content::Other(success("details", json!(details)));
        }
        return Ok(answer);
    }
}

/// Deletes on the server's own account, which admission has no say in.
pub(crate) async fn discard(call: Call<'_>) -> Result<(), Status> {
    let options = json!({"propagationPolicy": "Background"});
    while let Some(live) = Live::find(call).await?
        && mark_and_save(call, &live, &mut live.object.clone(), &options, Vec::new()).await?.is_none()
    {}
    Ok(())
}

pub(crate) async fn delete_collection(call: Call<'_>, options: &Value) -> Result<Answer, Status> {
    let (metadata, objects) = list::select(call).await?;
    let names: Vec<_> = objects.iter().map(|object| object.key.name().to_owned()).collect();
    let delete_one = |name: String| async move {
        let answer = coracle_client::ignore_not_found(delete(Call { name: &name, ..call }, options).await)?;
        Ok::<_, Status>(answer.map_or(0, |answer| answer.revision))
    };
    let revisions = stream::iter(names).map(delete_one).buffer_unordered(CONCURRENT_DELETES);
    let revision = revisions.try_collect::<Vec<_>>().await?.into_iter().max().unwrap_or(0);
    let content = Content::List(Listing { metadata, objects: call.served.present(&objects).await? });
    Ok(Answer { code: 200, revision, content })
}

/// Marks `object` as deleted and stores it, which removes it if nothing holds it.
pub(crate) async fn mark_and_save(
    call: Call<'_>,
    live: &Live,
    object: &mut Value,
    options: &Value,
    companions: Vec<Write>,
) -> Attempt {
    check_preconditions(call, object, &options["preconditions"])?;
    if !is_event(call) {
        set_propagation(call, object, options);
    }
    mark(call, object, options["gracePeriodSeconds"].as_i64(), Time::now());
    // Only a pod shows its marks when it goes at once.
    if is_released(call, object) && !call.served.is(resource::PODS) {
        return remove(call, live).await;
    }
    save(call, Some(live), object, live.stored.aside.clone(), companions).await
}

fn check_preconditions(call: Call<'_>, object: &Value, preconditions: &Value) -> Result<(), Status> {
    for (field, words, guess) in
        [("uid", "UID", "deleted and then recreated"), ("resourceVersion", "ResourceVersion", "modified")]
    {
        let stored = meta(object, field);
        if let Some(expected) = preconditions[field].as_str().filter(|expected| *expected != stored) {
            let cause = format!(
                "the {words} in the precondition ({expected}) does not match the {words} in record ({stored}). The object might have been {guess}"
            );
            return Err(Status::conflict(call.resource(), call.name, cause));
        }
    }
    Ok(())
}

/// Leaves the garbage collector the finalizer of the policy that was asked for. Without one, a finalizer that is
/// already there stands.
fn set_propagation(call: Call<'_>, object: &mut Value, options: &Value) {
    let mut finalizers = object["metadata"]["finalizers"].items().to_vec();
    let is_policy = |finalizer: &Value| finalizer == ORPHAN || finalizer == FOREGROUND;
    let wanted = match (options["orphanDependents"].as_bool(), options["propagationPolicy"].as_str()) {
        (Some(true), _) | (None, Some("Orphan")) => Some(ORPHAN),
        (None, Some("Foreground")) => Some(FOREGROUND),
        (Some(false), _) | (None, Some(_)) => None,
        (None, None) if finalizers.iter().any(is_policy) => return,
        (None, None) => Some(ORPHAN).filter(|_| call.kind().habits.orphans_by_default),
    };
    finalizers.retain(|finalizer| !is_policy(finalizer) || finalizer.as_str() == wanted);
    if !finalizers.iter().any(is_policy) {
        finalizers.extend(wanted.map(Value::from));
    }
    if finalizers.is_empty() {
        object.remove("metadata.finalizers");
    } else {
        set_meta(object, "finalizers", finalizers);
    }
}

/// Sets the time of deletion. A second delete can only bring it forward.
fn mark(call: Call<'_>, object: &mut Value, requested: Option<i64>, now: Time) {
    let requested = requested.map(|seconds| if seconds < 0 { 1 } else { seconds });
    let metadata = &object["metadata"];
    let (from, grace) = match meta(object, "deletionTimestamp").parse::<Time>() {
        Ok(due) => {
            let granted = metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
            let Some(shorter) = requested.filter(|requested| *requested < granted) else { return };
            (due.plus_seconds(-granted), shorter)
        }
        Err(_) if call.served.is(resource::CUSTOM_RESOURCE_DEFINITIONS) => {
            set_meta(object, "deletionTimestamp", now.to_string());
            return crate::custom::mark_terminating(object);
        }
        Err(_) => {
            if let Some(generation) = metadata["generation"].as_i64() {
                set_meta(object, "generation", generation.saturating_add(1));
            }
            (now, call.kind().grace_period(object, requested).unwrap_or(0))
        }
    };
    set_meta(object, "deletionTimestamp", from.plus_seconds(grace).to_string());
    if call.served.is(resource::NAMESPACES) {
        object.put("status.phase", "Terminating");
    } else {
        set_meta(object, "deletionGracePeriodSeconds", grace);
    }
}

/// Whether the object has been deleted. Few have, so most need no parsing.
pub(crate) fn is_marked(stored: &Object) -> bool {
    const MARK: &str = "deletionTimestamp";
    str::from_utf8(&stored.json).is_ok_and(|json| json.contains(MARK))
        && encoded::parse(&stored.json).is_ok_and(|object| !meta(&object, MARK).is_empty())
}

/// Whether a cluster-wide object is gone, or has been deleted.
pub(crate) fn is_going(api: &Api, resource: &Resource, name: &str) -> bool {
    api.stored(resource, "", name).ok().flatten().is_none_or(|stored| is_marked(&stored))
}

/// Whether the object has been deleted, and neither a grace period nor a finalizer holds it.
pub(crate) fn is_released(call: Call<'_>, object: &Value) -> bool {
    let metadata = &object["metadata"];
    metadata["deletionTimestamp"].is_string()
        && metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0) <= 0
        && metadata["finalizers"].items().is_empty()
        && (!call.served.is(resource::NAMESPACES) || object["spec"]["finalizers"].items().is_empty())
}
