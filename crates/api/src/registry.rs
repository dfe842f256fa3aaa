//! What is served at one moment. It never changes: a new one takes its place.

use std::sync::Arc;

use coracle_kinds::Kind;
use coracle_model::{Resource, Status, Str, nearest};
use coracle_schema::Schema;
use coracle_store::{Key, Object, Store};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::paths::Documents;
use crate::refusals::no_such_resource;
use crate::served::{Converter, Served, stored_as};
use crate::{Api, encoded};

pub(crate) struct Registry {
    /// In discovery's order: by group, and with a group's preferred version first.
    pub rows: Vec<Arc<Served>>,
    by_plural: foldhash::HashMap<Str, Vec<Arc<Served>>>,
    /// The discovery and OpenAPI documents that have been asked for.
    pub documents: Documents,
}

impl Registry {
    pub fn new(rows: Vec<Arc<Served>>) -> Self {
        let mut by_plural = foldhash::HashMap::<_, Vec<_>>::default();
        for row in &rows {
            by_plural.entry(row.resource().plural.clone()).or_default().push(row.clone());
        }
        Self { rows, by_plural, documents: Documents::default() }
    }

    pub fn builtin(store: &Store, closed: &CancellationToken) -> Self {
        let kinds = coracle_kinds::builtin();
        let row = |kind: &Arc<Kind>| {
            let schema = Schema::builtin(&kind.resource.api_version(), &kind.resource.kind);
            Arc::new(Served {
                converter: kind.conversion.map(|conversion| Arc::new(conversion) as Arc<dyn Converter>),
                indexed_as: kinds.iter().find(|other| other.resource == *stored_as(kind)).cloned(),
                ..Served::new(kind.clone(), schema, store, closed)
            })
        };
        Self::new(kinds.iter().map(row).collect())
    }

    pub fn with_rows(&self, more: Vec<Arc<Served>>) -> Self {
        Self::new(self.rows.iter().cloned().chain(more).collect())
    }

    pub fn find(&self, group: &str, version: &str, plural: &str) -> Result<&Arc<Served>, Status> {
        let in_version = |row: &&Arc<Served>| row.resource().group == group && row.resource().version == version;
        self.by_plural.get(plural).and_then(|rows| rows.iter().find(in_version)).ok_or_else(|| {
            let mut status = no_such_resource();
            if let Some(plural) = nearest(plural, self.rows_in(group, version).map(|row| &*row.resource().plural)) {
                status.message += &format!(" (did you mean {plural:?}?)");
            }
            status
        })
    }

    /// The rows with this plural, in any group.
    pub fn versions_of(&self, plural: &str) -> &[Arc<Served>] {
        self.by_plural.get(plural).map_or(&[], Vec::as_slice)
    }

    pub fn rows_in<'a>(&'a self, group: &'a str, version: &'a str) -> impl Iterator<Item = &'a Arc<Served>> {
        self.rows.iter().filter(move |row| row.resource().group == group && row.resource().version == version)
    }

    /// Each group and version once, in discovery's order.
    pub fn group_versions(&self) -> Vec<(&str, &str)> {
        let mut seen = foldhash::HashSet::default();
        let named = self.rows.iter().map(|row| (&*row.resource().group, &*row.resource().version));
        named.filter(|pair| seen.insert(*pair)).collect()
    }

    pub fn row(&self, resource: &Resource) -> Result<&Arc<Served>, Status> {
        self.find(&resource.group, &resource.version, &resource.plural)
    }
}

/// The server's own look-ups, which pass no authorizer.
impl Api {
    pub(crate) fn row(&self, resource: &Resource) -> Result<Arc<Served>, Status> {
        self.registry.load().row(resource).cloned()
    }

    pub(crate) fn stored(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Object>>, Status> {
        Ok(self.registry.load().row(resource)?.collection.get(&Key::new(namespace, name)))
    }

    /// An object in the version that it rests in.
    pub(crate) fn parsed(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Option<Value>, Status> {
        self.stored(resource, namespace, name)?.map(|stored| encoded::parse(&stored.json)).transpose()
    }
}
