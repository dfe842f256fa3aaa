//! Serves the OpenAPI documents. The index names each by a hash of its rows, so that listing them builds none.

use std::sync::Arc;

use coracle_model::Status;
use coracle_schema::openapi::{self, Endpoint};
use serde_json::{Map, json};

use super::{Page, tag_of};
use crate::Api;
use crate::refusals::no_such_resource;
use crate::registry::Registry;
use crate::render::accept::{JSON, ranked};
use crate::served::Served;

const V2_PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

pub(super) async fn v2(registry: &Registry, accept: &str) -> Result<Page, Status> {
    let rows = described(registry.rows.iter());
    // Clients spell the type with an '@', which is not valid in a response.
    if ranked(accept).first().is_some_and(|media| media.name().replace('@', ".") == V2_PROTOBUF) {
        document(registry, "v2.pb", V2_PROTOBUF, rows, openapi::v2_protobuf).await
    } else {
        document(registry, "v2.json", JSON, rows, openapi::v2).await
    }
}

pub(super) async fn v3(api: &Api, registry: &Registry, path: &[&str]) -> Result<Page, Status> {
    let rows = match *path {
        [] => return Ok(index(api, registry)),
        ["api", version] => described(registry.rows_in("", version)),
        ["apis", group, version] => match api.remote(group, version) {
            Some(remote) => return Ok(Page::json(&remote.openapi().await?).tagged()),
            None => described(registry.rows_in(group, version)),
        },
        _ => Vec::new(),
    };
    if rows.is_empty() {
        return Err(no_such_resource());
    }
    document(registry, &path.join("/"), JSON, rows, openapi::v3).await
}

fn index(api: &Api, registry: &Registry) -> Page {
    let entries = registry.group_versions().into_iter().filter_map(|(group, version)| {
        let rows = described(registry.rows_in(group, version));
        let path = rows.first()?.resource().group_path();
        Some((path[1..].to_owned(), json!({"serverRelativeURL": format!("/openapi/v3{path}?hash={}", hash(&rows))})))
    });
    let remotes = api.remotes.load();
    let remotes = remotes.iter().filter(|remote| remote.resources().is_ok()).map(|remote| {
        let path = format!("apis/{}/{}", remote.group, remote.version);
        (path.clone(), json!({"serverRelativeURL": format!("/openapi/v3/{path}")}))
    });
    Page::json(&json!({"paths": entries.chain(remotes).collect::<Map<_, _>>()})).tagged()
}

fn described<'a>(rows: impl Iterator<Item = &'a Arc<Served>>) -> Vec<Arc<Served>> {
    rows.filter(|row| row.schema.is_some()).cloned().collect()
}

fn hash(rows: &[Arc<Served>]) -> String {
    tag_of(rows.iter().map(|row| row.id).collect::<Vec<_>>())
}

async fn document(
    registry: &Registry,
    name: &str,
    content_type: &'static str,
    rows: Vec<Arc<Served>>,
    write: fn(&[Endpoint]) -> Vec<u8>,
) -> Result<Page, Status> {
    let build = move || {
        let body = write(&rows.iter().flat_map(endpoints).collect::<Vec<_>>());
        Page { tag: Some(hash(&rows)), ..Page::new(content_type, body.into_boxed_slice()) }
    };
    registry.documents.get(name, async { tokio::task::spawn_blocking(build).await.map_err(Status::internal) }).await
}

/// The resource, and then each of its subresources.
fn endpoints(row: &Arc<Served>) -> Vec<Endpoint> {
    let resource = row.resource();
    let endpoint = |(subresource, verbs): (&str, &[&str])| {
        let (api_version, kind) = row.body_of(subresource).unwrap_or((row.api_version.clone(), resource.kind.as_str()));
        let slash = if subresource.is_empty() { "" } else { "/" };
        Endpoint {
            group: resource.group.to_string(),
            version: resource.version.to_string(),
            name: format!("{}{slash}{subresource}", resource.plural),
            namespaced: resource.namespaced,
            custom: row.schema.clone().filter(|schema| !schema.is_builtin() && api_version == row.api_version),
            api_version: api_version.to_string(),
            kind: kind.into(),
            list_kind: row.list_kind.to_string(),
            verbs: verbs.iter().map(ToString::to_string).collect(),
        }
    };
    let parts = row.kind.subresources.iter().map(|part| (part.name, part.verbs));
    [("", row.kind.verbs)].into_iter().chain(parts).map(endpoint).collect()
}
