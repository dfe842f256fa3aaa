//! Tables, which `kubectl get` prints.

use coracle_model::{Status, Time};
use coracle_schema::json::write_value;
use serde_json::{Value, json};

use super::{Renderer, open_list};
use crate::encoded::{Encoded, write_json};
use crate::params::Params;

/// How much of its object a row carries.
#[derive(Clone, Copy)]
pub(super) enum Include {
    Nothing,
    Metadata,
    Object,
}

impl Include {
    pub fn of(params: &Params) -> Result<Self, Status> {
        match params.text("includeObject") {
            "" | "Metadata" => Ok(Self::Metadata),
            "None" => Ok(Self::Nothing),
            "Object" => Ok(Self::Object),
            other => Err(Status::bad_request(format!(
                "Unable to convert to Table as requested: includeObject: Invalid value: {other:?}: must be 'Metadata', 'Object', 'None', or empty"
            ))),
        }
    }
}

impl Renderer {
    /// From after a Table's metadata to its first row. A watch sends the columns only once.
    pub(super) fn open_rows(&self, with_columns: bool, out: &mut Vec<u8>) {
        out.extend_from_slice(br#""columnDefinitions":"#);
        write_json(&with_columns.then_some(&self.served.kind.columns), out);
        out.extend_from_slice(br#","rows":["#);
    }

    pub(super) fn write_row(
        &self,
        object: &Encoded,
        value: &Value,
        version: &str,
        out: &mut Vec<u8>,
    ) -> Result<(), Status> {
        out.extend_from_slice(br#"{"cells":"#);
        write_value(out, &self.served.kind.cells(value, Time::now()).into());
        out.extend_from_slice(br#","object":"#);
        match self.include {
            Include::Nothing => out.extend_from_slice(b"null"),
            Include::Metadata => object.write_partial(version, out)?,
            Include::Object => object.write(out),
        }
        out.push(b'}');
        Ok(())
    }

    pub(super) fn write_table_of(
        &self,
        object: &Encoded,
        version: &str,
        with_columns: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), Status> {
        let value = self.served.table_fields(object)?;
        let metadata = json!({"resourceVersion": crate::fields::meta(&value, "resourceVersion")});
        open_list(&format!("meta.k8s.io/{version}"), "Table", &metadata, out);
        self.open_rows(with_columns, out);
        self.write_row(object, &value, version, out)?;
        out.extend_from_slice(b"]}");
        Ok(())
    }
}

pub(super) fn of_scale(version: &str, scale: Value) -> Value {
    let column =
        |name, kind, format| json!({"name": name, "type": kind, "format": format, "description": "", "priority": 0});
    let replicas = |part: &str| scale[part]["replicas"].as_i64().unwrap_or(0);
    json!({
        "kind": "Table", "apiVersion": format!("meta.k8s.io/{version}"), "metadata": {},
        "columnDefinitions": [column("Name", "string", "name"), column("Desired", "integer", ""), column("Available", "integer", "")],
        "rows": [{"cells": [scale["metadata"]["name"], replicas("spec"), replicas("status")], "object": scale}],
    })
}
