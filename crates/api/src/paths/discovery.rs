//! Discovery, one group version at a time and aggregated.

use std::sync::Arc;

use coracle_model::json::{Edit, Read};
use coracle_model::{Status, Str};
use serde_json::{Value, json};

use super::Page;
use crate::Api;
use crate::refusals::no_such_resource;
use crate::registry::Registry;
use crate::render::accept::ranked;
use crate::served::Served;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

struct Group {
    name: Str,
    /// The preferred one first.
    versions: Vec<Str>,
}

pub(super) async fn get(api: &Api, registry: &Registry, segments: &[&str], accept: &str) -> Result<Page, Status> {
    let aggregated = ranked(accept).into_iter().find(|media| matches!(media.parameter("v"), None | Some("v2")));
    let aggregated = aggregated.is_some_and(|media| media.parameter("as") == Some("APIGroupDiscoveryList"));
    let document = match *segments {
        [root] if aggregated => {
            let build =
                async { Ok(Page::new(AGGREGATED, aggregate(api, registry, root == "api").to_string()).tagged()) };
            return registry.documents.get(root, build).await;
        }
        ["api"] => json!({
            "kind": "APIVersions", "versions": ["v1"],
            "serverAddressByClientCIDRs": [{"clientCIDR": "0.0.0.0/0", "serverAddress": api.config.advertise}],
        }),
        ["apis"] => {
            let groups: Vec<_> =
                groups(api, registry).iter().filter(|group| !group.name.is_empty()).map(describe_group).collect();
            json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups})
        }
        ["apis", name] => {
            let group =
                groups(api, registry).into_iter().find(|group| group.name == name).ok_or_else(no_such_resource)?;
            let mut group = describe_group(&group);
            group.put("kind", "APIGroup");
            group.put("apiVersion", "v1");
            group
        }
        ["api", version] => resource_list(api, registry, "", version)?,
        ["apis", group, version] if !group.is_empty() => resource_list(api, registry, group, version)?,
        _ => return Err(no_such_resource()),
    };
    Ok(Page::json(&document).tagged())
}

fn groups(api: &Api, registry: &Registry) -> Vec<Group> {
    let mut groups = Vec::<Group>::new();
    let remotes = api.remotes.load();
    let remotes = remotes.iter().map(|remote| (&*remote.group, &*remote.version));
    for (name, version) in registry.group_versions().into_iter().chain(remotes) {
        match groups.iter_mut().find(|group| group.name == name) {
            Some(group) if group.versions.iter().any(|known| known == version) => {}
            Some(group) => group.versions.push(version.into()),
            None => groups.push(Group { name: name.into(), versions: vec![version.into()] }),
        }
    }
    groups
}

fn describe_group(group: &Group) -> Value {
    let version = |version| json!({"groupVersion": format!("{}/{version}", group.name), "version": version});
    let versions: Vec<_> = group.versions.iter().map(version).collect();
    json!({"name": group.name, "preferredVersion": versions.first(), "versions": versions})
}

fn resource_list(api: &Api, registry: &Registry, group: &str, version: &str) -> Result<Value, Status> {
    if let Some(remote) = api.remote(group, version) {
        return remote.resources().cloned();
    }
    let mut resources: Vec<_> = registry.rows_in(group, version).flat_map(describe_resource).collect();
    resources.sort_by(|a, b| a["name"].text().cmp(b["name"].text()));
    if resources.is_empty() {
        return Err(no_such_resource());
    }
    let group_version = if group.is_empty() { version.into() } else { format!("{group}/{version}") };
    Ok(json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group_version, "resources": resources}))
}

/// The resource, and then each of its subresources.
fn describe_resource(row: &Arc<Served>) -> Vec<Value> {
    let (kind, resource) = (&row.kind, row.resource());
    let mut main = json!({
        "name": resource.plural, "singularName": kind.singular, "namespaced": resource.namespaced,
        "kind": resource.kind, "verbs": kind.verbs,
    });
    let lists: [(_, &Vec<Str>); 2] = [("shortNames", &kind.short_names), ("categories", &kind.categories)];
    main.map_mut().extend(
        lists.into_iter().filter(|(_, names)| !names.is_empty()).map(|(key, names)| (key.into(), json!(names))),
    );
    let parts = kind.subresources.iter().map(|part| {
        let (group, version, body) = part.body.unwrap_or(("", "", &resource.kind));
        let mut described = json!({
            "name": format!("{}/{}", resource.plural, part.name), "singularName": "", "namespaced": resource.namespaced,
            "kind": body, "verbs": part.verbs,
        });
        let named = [("group", group), ("version", version)].into_iter().filter(|(_, value)| !value.is_empty());
        described.map_mut().extend(named.map(|(key, value)| (key.into(), value.into())));
        described
    });
    [main].into_iter().chain(parts).collect()
}

fn aggregate(api: &Api, registry: &Registry, core: bool) -> Value {
    let describe = |group: &Group| {
        let version = |version: &Str| match resource_list(api, registry, &group.name, version) {
            Ok(list) => {
                json!({"version": version, "resources": nest(list["resources"].items()), "freshness": "Current"})
            }
            Err(_) => json!({"version": version, "freshness": "Stale"}),
        };
        let metadata = if core { json!({}) } else { json!({"name": group.name}) };
        json!({"metadata": metadata, "versions": group.versions.iter().map(version).collect::<Vec<_>>()})
    };
    let groups: Vec<_> =
        groups(api, registry).iter().filter(|group| group.name.is_empty() == core).map(describe).collect();
    json!({"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {}, "items": groups})
}

/// The entries of an APIResourceList in aggregated form, with each subresource under its resource.
fn nest(resources: &[Value]) -> Vec<Value> {
    let response = |entry: &Value| json!({"group": entry["group"].text(), "version": entry["version"].text(), "kind": entry["kind"]});
    let describe = |entry: &Value| {
        let prefix = format!("{}/", entry["name"].text());
        let parts = resources.iter().filter_map(|part| {
            let name = part["name"].text().strip_prefix(&prefix)?;
            Some(json!({"subresource": name, "responseKind": response(part), "verbs": part["verbs"]}))
        });
        let parts: Vec<_> = parts.collect();
        let mut described = json!({
            "resource": entry["name"], "responseKind": response(entry), "singularResource": entry["singularName"].text(),
            "scope": if entry["namespaced"] == true { "Namespaced" } else { "Cluster" },
            "verbs": entry["verbs"], "shortNames": entry["shortNames"], "categories": entry["categories"],
            "subresources": (!parts.is_empty()).then_some(parts),
        });
        described.map_mut().retain(|_, value| !value.is_null());
        described
    };
    resources.iter().filter(|entry| !entry["name"].text().contains('/')).map(describe).collect()
}
