//! OpenAPI documents. They take milliseconds to build: build on first request, and keep the bytes.

use crate::Schema;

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

/// The JSON of `/openapi/v3/apis/GROUP/VERSION`, given that group version's endpoints.
pub fn v3(_endpoints: &[Endpoint]) -> Vec<u8> {
    todo!()
}

/// The JSON of `/openapi/v2`, given all endpoints.
pub fn v2(_endpoints: &[Endpoint]) -> Vec<u8> {
    todo!()
}

/// `/openapi/v2` as `application/com.github.proto-openapi.spec.v2.v1.0+protobuf`.
pub fn v2_protobuf(_endpoints: &[Endpoint]) -> Vec<u8> {
    todo!()
}
