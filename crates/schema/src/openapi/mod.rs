//! OpenAPI documents. They take milliseconds to build: build on first request, and keep the bytes.

mod custom;
mod definitions;
mod paths;
mod protobuf;

use serde_json::{Value, json};

use self::definitions::Definitions;
use crate::Schema;
use crate::codec::json::encode;

/// A served resource or subresource, as discovery lists it.
#[derive(Debug, Clone)]
pub struct Endpoint {
    pub group: String,
    pub version: String,
    /// `deployments`, or `deployments/scale`.
    pub name: String,
    pub namespaced: bool,
    /// The `apiVersion` and `kind` of its body: `autoscaling/v1` and `Scale` for a scale.
    pub api_version: String,
    pub kind: String,
    /// Discovery's verbs.
    pub verbs: Vec<String>,
    /// A custom resource's schema. A built-in kind is found by `api_version` and `kind`.
    pub custom: Option<Schema>,
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    V2,
    V3,
}

/// The JSON of `/openapi/v3/apis/GROUP/VERSION`, given that group version's endpoints.
pub fn v3(endpoints: &[Endpoint]) -> Vec<u8> {
    encode(&document(endpoints, Dialect::V3))
}

/// The JSON of `/openapi/v2`, given all endpoints.
pub fn v2(endpoints: &[Endpoint]) -> Vec<u8> {
    encode(&document(endpoints, Dialect::V2))
}

/// `/openapi/v2` as `application/com.github.proto-openapi.spec.v2.v1.0+protobuf`.
pub fn v2_protobuf(endpoints: &[Endpoint]) -> Vec<u8> {
    protobuf::encode(&document(endpoints, Dialect::V2))
}

fn document(endpoints: &[Endpoint], dialect: Dialect) -> Value {
    let mut definitions = Definitions::new(dialect);
    let mut document = json!({"info": {"title": "Kubernetes", "version": "1.34"}});
    document["paths"] = paths::describe(endpoints, &mut definitions).into();
    if dialect == Dialect::V2 {
        document["swagger"] = "2.0".into();
        document["definitions"] = definitions.finish().into();
    } else {
        document["openapi"] = "3.0.0".into();
        document["components"]["schemas"] = definitions.finish().into();
    }
    document
}

/// The value of `x-kubernetes-group-version-kind`.
fn group_version_kind(api_version: &str, kind: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({"group": group, "version": version, "kind": kind})
}
