//! One row of the registry: a resource at one version, and how its objects rest in the store.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use coracle_kinds::Kind;
use coracle_model::json::Read;
use coracle_model::{Labels, Resource, Status, Str, resource};
use coracle_schema::{Excerpt, Schema};
use coracle_store::{Collection, Draft, Header, Object, Store};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::encoded::{self, Encoded};
use crate::paths::metrics::Requests;
use crate::render::SharedFrames;

/// How many objects are converted at a time, which bounds the memory of a long list.
const CONVERSION_BATCH: usize = 500;

/// Converts between a row's version and the form in which its objects rest. It leaves `resourceVersion` alone, and
/// never sees `managedFields`.
pub(crate) trait Converter: Send + Sync {
    /// Whether the stored bytes are already what this row serves.
    fn is_current(&self, stored: &Object) -> bool;

    /// Whether a field may rest under another path than it is served at.
    fn moves_fields(&self) -> bool {
        false
    }

    /// Gives as many objects as it is given, in the same order.
    fn to_served(&self, stored: Vec<Value>) -> BoxFuture<'_, Result<Vec<Value>, Status>>;

    fn to_stored(&self, served: Value) -> BoxFuture<'_, Result<Value, Status>>;
}

impl Converter for coracle_kinds::Conversion {
    fn is_current(&self, _: &Object) -> bool {
        false
    }

    fn to_served(&self, mut stored: Vec<Value>) -> BoxFuture<'_, Result<Vec<Value>, Status>> {
        stored.iter_mut().for_each(self.from_stored);
        Box::pin(async { Ok(stored) })
    }

    fn to_stored(&self, mut served: Value) -> BoxFuture<'_, Result<Value, Status>> {
        (self.to_stored)(&mut served);
        Box::pin(async { Ok(served) })
    }
}

pub(crate) struct Served {
    pub kind: Arc<Kind>,
    pub api_version: Str,
    pub list_kind: Str,
    /// `None` for a kind that is only ever read.
    pub schema: Option<Schema>,
    /// Rows of one resource's versions share it.
    pub collection: Collection,
    pub converter: Option<Arc<dyn Converter>>,
    /// The kind whose selectable fields are in the stored headers. Without one, a field selector parses the object.
    pub indexed_as: Option<Arc<Kind>>,
    /// Set for a custom resource.
    pub intake: Option<crate::custom::Intake>,
    /// Cancel it when the row is replaced or removed: that ends its watches.
    pub retired: CancellationToken,
    /// Tells this row from its predecessors in the hashes of OpenAPI documents.
    pub id: u64,
    pub requests: Requests,
    pub frames: SharedFrames,
    pub excerpts: Excerpts,
}

/// What Tables and selectors read of an object, worked out when it is first needed.
#[derive(Default)]
pub(crate) struct Excerpts {
    table: OnceLock<Excerpt>,
    selectors: OnceLock<Excerpt>,
}

/// The resource in whose collection the objects of `kind` rest.
pub(crate) fn stored_as(kind: &Kind) -> &Resource {
    kind.conversion.map_or(&kind.resource, |conversion| conversion.stored_as)
}

impl Served {
    /// A row whose objects rest as they are served. `closed` is the server's.
    pub fn new(kind: Arc<Kind>, schema: Option<Schema>, store: &Store, closed: &CancellationToken) -> Self {
        Self {
            api_version: kind.resource.api_version(),
            list_kind: kind.resource.kind.clone() + "List",
            collection: store.collection(&stored_as(&kind).to_string()),
            converter: None,
            indexed_as: None,
            intake: None,
            retired: closed.child_token(),
            id: fastrand::u64(..),
            requests: Requests::default(),
            frames: SharedFrames::default(),
            excerpts: Excerpts::default(),
            schema,
            kind,
        }
    }

    pub fn resource(&self) -> &Resource {
        &self.kind.resource
    }

    pub fn is(&self, resource: &Resource) -> bool {
        self.resource().is(resource)
    }

    pub fn is_builtin(&self) -> bool {
        self.schema.as_ref().is_some_and(Schema::is_builtin)
    }

    pub fn is_custom(&self) -> bool {
        self.intake.is_some()
    }

    /// Whether its objects are worked out on each read.
    pub fn is_computed(&self) -> bool {
        self.kind.verbs == ["get", "list"]
    }

    /// Whether a create only acts or answers, as a binding or a review does.
    pub fn stores_nothing(&self) -> bool {
        self.kind.verbs == ["create"]
    }

    /// The `apiVersion` and kind of a subresource's body, unless that is an object of this row.
    pub fn body_of(&self, subresource: &str) -> Option<(Str, &'static str)> {
        let (group, version, kind) = self.kind.subresource(subresource)?.body?;
        let api_version = match (group, version) {
            (_, "") => self.api_version.clone(),
            ("", version) => version.into(),
            (group, version) => format!("{group}/{version}").into(),
        };
        Some((api_version, kind))
    }

    pub fn schema(&self) -> Result<&Schema, Status> {
        self.schema.as_ref().ok_or_else(|| Status::method_not_allowed(format!("{} are read-only", self.resource())))
    }

    /// As much of an object of this version as its row in a Table needs.
    pub fn table_fields(&self, object: &Encoded) -> Result<Value, Status> {
        self.excerpts.table.get_or_init(|| self.kind.table_excerpt()).parse(&object.json).map_err(encoded::unreadable)
    }

    /// As much of a stored object as selectors need.
    pub fn selectable_fields(&self, stored: &Object) -> Value {
        let excerpt = || self.indexed_as.as_ref().unwrap_or(&self.kind).selector_excerpt();
        self.excerpts.selectors.get_or_init(excerpt).parse(&stored.json).unwrap_or_default()
    }

    pub fn header<'a>(&self, stored: &'a Object) -> &'a Header {
        stored.header(|stored| self.header_of(&self.selectable_fields(stored)))
    }

    fn header_of(&self, stored: &Value) -> Header {
        let values =
            |kind: &Arc<Kind>| kind.selectable_fields.iter().map(|name| kind.field_value(stored, name)).collect();
        Header {
            labels: Labels::from_value(&stored["metadata"]["labels"]),
            fields: self.indexed_as.as_ref().map(values).unwrap_or_default(),
        }
    }

    /// What to store for an object of this version.
    pub async fn draft(&self, object: &Value, managed: Bytes) -> Result<Draft, Status> {
        let converted;
        let stored = match &self.converter {
            Some(converter) => {
                converted = converter.to_stored(object.clone()).await?;
                &converted
            }
            None => object,
        };
        let node = if self.is(resource::PODS) { stored["spec"]["nodeName"].text() } else { "" };
        Ok(Draft { node: node.into(), header: Some(self.header_of(stored)), ..encoded::draft(stored, managed) })
    }

    /// A stored object at this version.
    pub async fn present_one(&self, stored: &Arc<Object>) -> Result<Encoded, Status> {
        if self.converter.is_none() {
            return Ok(Encoded::from(&**stored));
        }
        let presented = Box::pin(self.present(std::slice::from_ref(stored))).await?;
        presented.into_iter().next().ok_or_else(|| Status::internal("a conversion lost its object"))
    }

    pub async fn present(&self, stored: &[Arc<Object>]) -> Result<Vec<Encoded>, Status> {
        let mut presented: Vec<_> = stored.iter().map(|object| Encoded::from(&**object)).collect();
        let Some(converter) = &self.converter else { return Ok(presented) };
        let mut stale: Vec<_> =
            presented.iter_mut().zip(stored).filter(|(_, old)| !converter.is_current(old)).collect();
        for batch in stale.chunks_mut(CONVERSION_BATCH) {
            let values = batch.iter().map(|(_, old)| encoded::parse(&old.json)).collect::<Result<_, _>>()?;
            for ((slot, old), value) in batch.iter_mut().zip(converter.to_served(values).await?) {
                **slot = Encoded::new(&value, old.aside.clone());
            }
        }
        Ok(presented)
    }
}
