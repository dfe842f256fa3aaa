//! Which resources the API serves now, for the loops that act on every kind.

use coracle_model::resource::EVENTS_V1;
use coracle_model::{Resource, Status, Str, null_as_default};
use futures::future::join_all;
use itertools::Itertools;
use serde::Deserialize;

use crate::Client;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Group {
    name: Str,
    versions: Vec<Version>,
    preferred_version: Version,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: Str,
}

/// What `/apis` or a group's version answers.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    groups: Vec<Group>,
    #[serde(deserialize_with = "null_as_default")]
    resources: Vec<Listed>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    name: Str,
    kind: Str,
    namespaced: bool,
    #[serde(deserialize_with = "null_as_default")]
    verbs: Vec<Str>,
}

#[derive(Default)]
pub struct Served {
    /// Each once, at its preferred version, with its verbs.
    resources: Vec<(Resource, Vec<Str>)>,
    /// The groups that did not answer.
    pub failures: Vec<(Str, Status)>,
}

impl Served {
    pub fn with_verbs(&self, wanted: &[&str]) -> impl Iterator<Item = &Resource> {
        let has_all = |verbs: &[Str]| wanted.iter().all(|verb| verbs.iter().any(|served| served == verb));
        self.resources.iter().filter(move |(_, verbs)| has_all(verbs)).map(|(resource, _)| resource)
    }
}

/// `apps` of `apps/v1`, and nothing of `v1`.
pub fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

pub async fn discover(client: &Client) -> Result<Served, Status> {
    let groups = client.get_path::<Listing>("/apis").await?.groups;
    let mut versions = vec![Resource::known("", "v1", "", "", false)];
    for group in groups {
        let preferred_first = [group.preferred_version].into_iter().chain(group.versions).map(|each| each.version);
        let at = |version| Resource { group: group.name.clone(), version, ..Resource::known("", "", "", "", false) };
        versions.extend(preferred_first.filter(|version| !version.is_empty()).unique().map(at));
    }
    let paths: Vec<String> = versions.iter().map(Resource::group_path).collect();
    let listings = join_all(paths.iter().map(|path| client.get_path::<Listing>(path))).await;

    let mut served = Served::default();
    for (version, listing) in versions.into_iter().zip(listings) {
        let listed = listing.map(|listing| listing.resources).unwrap_or_else(|failure| {
            served.failures.push((version.group.clone(), failure));
            Vec::new()
        });
        for Listed { name, kind, namespaced, verbs } in listed {
            let resource = Resource { plural: name, kind, namespaced, ..version.clone() };
            // The second Event API shows the objects of the first.
            let is_repeat = resource.is(EVENTS_V1) || served.resources.iter().any(|(known, _)| known.is(&resource));
            if !is_repeat && !resource.plural.contains('/') {
                served.resources.push((resource, verbs));
            }
        }
    }
    Ok(served)
}

/// The group and kind by which one object names another, as a `resource` that can be asked for.
pub async fn resource_of(client: &Client, api_version: &str, kind: &str) -> Result<Resource, Status> {
    let version = api_version.rsplit('/').next().unwrap_or_default();
    let at = Resource {
        group: group_of(api_version).into(),
        version: version.into(),
        ..Resource::known("", "", "", "", true)
    };
    let no_match = || Status::bad_request(format!("no matches for kind {kind:?} in version {api_version:?}"));
    if !api_version.split('/').all(coracle_model::names::is_dns_subdomain) {
        return Err(no_match());
    }
    let listing = crate::ignore_not_found(client.get_path::<Listing>(&at.group_path()).await)?;
    let mut listed = listing.unwrap_or_default().resources.into_iter();
    let found = listed.find(|each| each.kind == kind && !each.name.contains('/')).ok_or_else(no_match)?;
    Ok(Resource { plural: found.name, kind: found.kind, namespaced: found.namespaced, ..at })
}
