//! The rows of the registry that one definition makes.

use std::sync::Arc;

use coracle_kinds::Kind;
use coracle_model::Str;
use coracle_model::json::Read;
use coracle_schema::Schema;
use coracle_store::Revision;
use serde_json::Value;

use super::Intake;
use super::conversion::{Version, Versions};
use super::webhook::Webhook;
use crate::Api;
use crate::served::Served;

#[derive(Default)]
pub(super) struct Rows {
    pub served: Vec<Arc<Served>>,
    /// The version that objects rest in, which need not be served.
    pub storage: Option<Arc<Served>>,
}

impl Rows {
    pub fn new(api: &Arc<Api>, spec: &Value, names: &Value, since: Revision, intake: &Intake) -> Self {
        let all = spec["versions"].items();
        let api_version = |version: &Value| Str::from(format!("{}/{}", spec["group"].text(), version["name"].text()));
        let mut schemas: Vec<(Str, Schema)> = Vec::new();
        for (at, version) in all.iter().enumerate() {
            // Versions often repeat one large schema.
            let repeated = schemas.last().filter(|_| all[at - 1]["schema"] == version["schema"]);
            let schema =
                repeated.map_or_else(|| Schema::custom(version.at("schema.openAPIV3Schema")), |last| last.1.clone());
            schemas.push((api_version(version), schema));
        }
        let storage = all.iter().find(|version| version["storage"].flag()).map(api_version).unwrap_or_default();
        let versions = Arc::new(Versions { schemas, storage, webhook: Webhook::new(api, &spec["conversion"]), since });

        let mut rows = Self::default();
        for (version, (api_version, schema)) in all.iter().zip(&versions.schemas) {
            let kind = Arc::new(Kind::custom(spec, version, names, schema.clone()));
            let row = Arc::new(Served {
                list_kind: names["listKind"].plain_text(),
                converter: Some(Arc::new(Version::new(versions.clone(), api_version.clone(), names["kind"].text()))),
                intake: Some(intake.clone()),
                ..Served::new(kind, Some(schema.clone()), &api.store, &api.closed)
            });
            rows.served.extend(version["served"].flag().then(|| row.clone()));
            rows.storage = rows.storage.or(version["storage"].flag().then_some(row));
        }
        rows
    }

    /// Ends their watches, and a clean-up that uses them.
    pub fn retire(&self) {
        self.served.iter().chain(&self.storage).for_each(|row| row.retired.cancel());
    }
}
