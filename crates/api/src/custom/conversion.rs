//! Brings a custom object from the version that it rests in to the one that is asked for, and back.

use std::sync::Arc;

use coracle_model::json::{Edit, Read};
use coracle_model::{Status, Str};
use coracle_schema::{Schema, normalize, prune};
use coracle_store::{Object, Revision};
use futures::future::BoxFuture;
use serde_json::Value;

use super::webhook::Webhook;
use crate::served::Converter;

/// What the versions of one definition share.
pub(super) struct Versions {
    /// By `apiVersion`.
    pub schemas: Vec<(Str, Schema)>,
    pub storage: Str,
    /// Without one, versions differ only in their name and in what they prune.
    pub webhook: Option<Webhook>,
    /// Objects that were written after this have these schemas' defaults already.
    pub since: Revision,
}

impl Versions {
    fn schema(&self, api_version: &str) -> Result<&Schema, Status> {
        let found = self.schemas.iter().find(|(known, _)| known == api_version);
        let unknown =
            || Status::internal(format_args!("request to convert CR from an invalid group/version: {api_version}"));
        found.map(|(_, schema)| schema).ok_or_else(unknown)
    }

    async fn convert(&self, objects: &mut [Value], to: &str) -> Result<(), Status> {
        let mut others: Vec<&mut Value> = objects.iter_mut().filter(|object| object["apiVersion"] != to).collect();
        if let Some(webhook) = self.webhook.as_ref().filter(|_| !others.is_empty()) {
            webhook.convert(&mut others, to).await?;
        }
        for object in others {
            object.put("apiVersion", to);
            prune(object, self.schema(to)?).map_err(Status::internal)?;
        }
        Ok(())
    }
}

pub(super) struct Version {
    versions: Arc<Versions>,
    api_version: Str,
    /// How the stored bytes of an object of this version begin.
    opening: String,
}

impl Version {
    pub fn new(versions: Arc<Versions>, api_version: Str, kind: &str) -> Self {
        Self { opening: format!(r#"{{"kind":"{kind}","apiVersion":"{api_version}","#), versions, api_version }
    }
}

impl Converter for Version {
    fn is_current(&self, stored: &Object) -> bool {
        stored.revision > self.versions.since && stored.json.starts_with(self.opening.as_bytes())
    }

    fn moves_fields(&self) -> bool {
        self.versions.webhook.is_some()
    }

    fn to_served(&self, mut stored: Vec<Value>) -> BoxFuture<'_, Result<Vec<Value>, Status>> {
        Box::pin(async move {
            for object in &mut stored {
                let schema = self.versions.schema(object["apiVersion"].text())?;
                normalize(object, schema).map_err(Status::internal)?;
            }
            self.versions.convert(&mut stored, &self.api_version).await?;
            Ok(stored)
        })
    }

    fn to_stored(&self, mut served: Value) -> BoxFuture<'_, Result<Value, Status>> {
        Box::pin(async move {
            let storage = &self.versions.storage;
            if self.api_version != *storage {
                self.versions.convert(std::slice::from_mut(&mut served), storage).await?;
                // Reads take it as it is, so it needs the stored version's defaults now.
                normalize(&mut served, self.versions.schema(storage)?)?;
            }
            Ok(served)
        })
    }
}
