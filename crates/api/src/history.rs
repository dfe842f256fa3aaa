//! The history of `coracle why`. It has no rights of its own: each part needs the right to read what it repeats.

use coracle_auth::Access;
use coracle_client::{Body, full_body};
use coracle_history::{HISTORY, Named, Query};
use coracle_model::resource::{EVENTS, PODS};
use coracle_model::{Resource, Status, User};
use http::Response;

use crate::Api;
use crate::call::Target;
use crate::params::Params;
use crate::refusals::no_such_resource;
use crate::render::accept::JSON;
use crate::server::respond;

pub(crate) fn is_asked_for(target: &Target) -> bool {
    target.group == HISTORY.group && target.plural == HISTORY.plural && target.name.is_empty()
}

pub(crate) async fn list(api: &Api, user: &User, namespace: &str, params: &Params) -> Result<Response<Body>, Status> {
    let may = |verb: &'static str, resource: &'static Resource, subresource: &'static str| async move {
        api.config.auth.authorize(&Access { namespace, subresource, ..Access::to_resource(user, verb, resource) }).await
    };
    may("list", PODS, "").await?;
    let journal = api.history.get().ok_or_else(no_such_resource)?.clone();
    let moment = |name: &'static str| {
        let text = Some(params.text(name)).filter(|text| !text.is_empty());
        text.map(str::parse).transpose().map_err(|cause| Status::bad_request(format!("invalid {name}: {cause}")))
    };
    let events_refusal = may("list", EVENTS, "").await.err();
    let query = Query {
        without_events: events_refusal.is_some(),
        namespace: namespace.into(),
        about: Named::new(params.text("kind"), params.text("name")),
        since: moment("since")?,
        until: moment("until")?,
        limit: params.number("limit")?.unwrap_or(usize::MAX).min(Query::LARGEST_LIMIT),
    };
    let page = tokio::task::spawn_blocking(move || journal.read(&query)).await.map_err(Status::internal)?;
    let mut page = page.map_err(|cause| Status::internal(format_args!("reading the history: {cause}")))?;
    if let Err(refusal) = may("get", PODS, "log").await {
        page.items.iter_mut().for_each(|entry| entry.log.clear());
        page.unseen.push(refusal.to_string());
    }
    page.unseen.extend(events_refusal.map(|refusal| refusal.to_string()));
    Ok(respond::response(200, JSON, full_body(serde_json::to_vec(&page).map_err(Status::internal)?)))
}
