//! OpenAPI documents. They take milliseconds to build: build on first request, and keep the bytes.

mod custom;
mod definitions;
mod paths;
mod protobuf;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::definitions::{Definitions, unpack_descriptions};
use crate::Schema;
use crate::codec::json::{encode, write_text};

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
    /// The kind of its resource's lists.
    pub list_kind: String,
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
    let middle = format!(r#"}},"info":{},"openapi":"3.0.0","paths":"#, info());
    Document::of(endpoints, Dialect::V3, encode, encode).json(r#"{"components":{"schemas":"#, &middle, "}")
}

/// The JSON of `/openapi/v2`, given all endpoints.
pub fn v2(endpoints: &[Endpoint]) -> Vec<u8> {
    let middle = format!(r#","info":{},"paths":"#, info());
    Document::of(endpoints, Dialect::V2, encode, encode).json(r#"{"definitions":"#, &middle, r#","swagger":"2.0"}"#)
}

/// `/openapi/v2` as `application/com.github.proto-openapi.spec.v2.v1.0+protobuf`.
pub fn v2_protobuf(endpoints: &[Endpoint]) -> Vec<u8> {
    protobuf::document(&Document::of(endpoints, Dialect::V2, protobuf::encode_path, protobuf::encode_schema))
}

fn info() -> Value {
    json!({"title": "Kubernetes", "version": "1.34"})
}

type Encode = fn(&Value) -> Vec<u8>;
type Encoded = BTreeMap<String, Vec<u8>>;

/// Each part is encoded as soon as it is whole, since one tree of them all would be many times the document's size.
struct Document {
    paths: Encoded,
    definitions: Encoded,
}

impl Document {
    fn of(endpoints: &[Endpoint], dialect: Dialect, encode_path: Encode, encode_schema: Encode) -> Self {
        let descriptions = unpack_descriptions();
        let mut definitions = Definitions::new(dialect, encode_schema, &descriptions);
        let paths = endpoints.iter().flat_map(|endpoint| paths::describe(endpoint, &mut definitions));
        let paths = paths.map(|(path, described)| (path, encode_path(&described))).collect();
        Self { paths, definitions: definitions.finish() }
    }

    /// The definitions and then the paths, with these texts around them.
    fn json(&self, opening: &str, middle: &str, closing: &str) -> Vec<u8> {
        let mut out = Vec::new();
        for (before, members) in [(opening, &self.definitions), (middle, &self.paths)] {
            out.extend_from_slice(before.as_bytes());
            out.push(b'{');
            for (name, member) in members {
                write_text(&mut out, name);
                out.push(b':');
                out.extend_from_slice(member);
                out.push(b',');
            }
            out.pop_if(|last| *last == b',');
            out.push(b'}');
        }
        out.extend_from_slice(closing.as_bytes());
        out
    }
}

/// The value of `x-kubernetes-group-version-kind`.
fn group_version_kind(api_version: &str, kind: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({"group": group, "version": version, "kind": kind})
}
