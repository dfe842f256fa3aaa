//! Each verb, once for all kinds.

pub(crate) mod create;
pub(crate) mod decode;
pub(crate) mod delete;
pub(crate) mod list;
pub(crate) mod save;
pub(crate) mod selection;
pub(crate) mod update;
pub(crate) mod watch;

use coracle_client::Verb;
use coracle_kinds::Part;
use coracle_model::{Status, resource};

use crate::call::{Answer, Call, Content, Payload, verb_name};
use crate::refusals::{no_such_resource, verb_not_served};
use crate::{computed, subresources};

/// Answers any verb but a watch. The call has been authorized.
pub(crate) async fn answer(call: Call<'_>, verb: Verb, payload: Option<Payload>) -> Result<Answer, Status> {
    check_served(call, verb)?;
    if verb == Verb::Get && Part::of(call.subresource).is_some() && !call.served.is_computed() {
        call.params.number("resourceVersion")?.map(|asked| list::check_reached(call.api, asked)).transpose()?;
        return Ok(Answer::ok(Content::Object(call.served.present_one(&call.stored()?).await?)));
    }
    // Boxed, so that a get does not carry the state of a write.
    let answering = Box::pin(answer_rest(call, verb, payload));
    let Some(timeout) = call.params.timeout()? else { return answering.await };
    let too_late = |_| Status::timeout("request did not complete within the allotted timeout");
    tokio::time::timeout(timeout, answering).await.map_err(too_late)?
}

async fn answer_rest(call: Call<'_>, verb: Verb, payload: Option<Payload>) -> Result<Answer, Status> {
    let required = |payload: Option<Payload>| payload.ok_or_else(|| Status::bad_request("the request has no body"));
    match verb {
        Verb::Get | Verb::List if call.served.is_computed() => computed::read(call, verb).await,
        Verb::Get if call.subresource == "scale" => subresources::scale::get(call).await,
        Verb::List => list::list(call).await,
        Verb::Create if call.served.stores_nothing() || !call.subresource.is_empty() => {
            subresources::create(call, required(payload)?).await
        }
        Verb::Create => create::post(call, required(payload)?).await,
        Verb::Update | Verb::Patch(_) if call.subresource == "scale" => {
            subresources::scale::update(call, update::Edit::read(call, verb, required(payload)?)?).await
        }
        Verb::Update | Verb::Patch(_) => {
            update::update(call, update::Edit::read(call, verb, required(payload)?)?).await
        }
        Verb::Delete => delete::delete(call, &delete::read_options(call, payload)?).await,
        Verb::DeleteCollection => delete::delete_collection(call, &delete::read_options(call, payload)?).await,
        Verb::Get | Verb::Watch => Err(verb_not_served()),
    }
}

/// Whether the row has this subresource and verb, and the request the namespace and name that they need.
pub(crate) fn check_served(call: Call<'_>, verb: Verb) -> Result<(), Status> {
    let kind = call.kind();
    let verbs = match call.subresource {
        "" => kind.verbs,
        name => kind.subresource(name).ok_or_else(no_such_resource)?.verbs,
    };
    let in_namespace = !call.namespace.is_empty();
    let named = !call.name.is_empty();
    if in_namespace != kind.resource.namespaced && (in_namespace || named) {
        return Err(no_such_resource());
    }
    let fits = match verb {
        Verb::List | Verb::Watch => call.subresource.is_empty(),
        Verb::Create => in_namespace == kind.resource.namespaced && named != call.subresource.is_empty(),
        Verb::DeleteCollection => in_namespace == kind.resource.namespaced,
        Verb::Get | Verb::Update | Verb::Patch(_) | Verb::Delete => named,
    };
    if !fits || !verbs.contains(&verb_name(verb)) {
        return Err(verb_not_served());
    }
    // A proxy's name may hold a scheme and a port, but never these.
    match [call.namespace, call.name].into_iter().find(|part| part.contains(['/', '%']) || matches!(*part, "." | ".."))
    {
        Some(part) => {
            Err(Status::bad_request(format!("invalid name {part:?}: may not be '.' or '..' or contain '/' or '%'")))
        }
        None => Ok(()),
    }
}

/// Events expire and take no part in garbage collection.
fn is_event(call: Call<'_>) -> bool {
    call.served.is(resource::EVENTS) || call.served.is(resource::EVENTS_V1)
}
