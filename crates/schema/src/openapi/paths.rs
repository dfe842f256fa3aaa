//! The paths of a document: each endpoint's operations and their parameters.

use serde_json::{Map, Value, json};

use super::definitions::Definitions;
use super::{Dialect, Endpoint, custom, group_version_kind};
use crate::extension::KINDS;
use crate::{Schema, table};

const WRITING: &[&str] = &["dryRun", "fieldManager", "fieldValidation"];
const DELETING: &[&str] = &["dryRun", "gracePeriodSeconds", "orphanDependents", "propagationPolicy"];
const SELECTING: &[&str] = &[
    "continue",
    "fieldSelector",
    "labelSelector",
    "limit",
    "resourceVersion",
    "resourceVersionMatch",
    "timeoutSeconds",
];
const WATCHING: &[&str] = &["allowWatchBookmarks", "sendInitialEvents", "watch"];

const BODY_TYPES: [&str; 3] = ["application/json", "application/yaml", "application/vnd.kubernetes.protobuf"];
const PATCH_TYPES: [&str; 4] = [
    "application/apply-patch+yaml",
    "application/json-patch+json",
    "application/merge-patch+json",
    "application/strategic-merge-patch+json",
];

struct Verb {
    name: &'static str,
    method: &'static str,
    action: &'static str,
    /// The first word of its operation's id.
    word: &'static str,
    parameters: [&'static [&'static str]; 2],
}

const VERBS: [Verb; 7] = [
    Verb { name: "list", method: "get", action: "list", word: "list", parameters: [SELECTING, WATCHING] },
    Verb { name: "create", method: "post", action: "post", word: "create", parameters: [WRITING, &[]] },
    Verb {
        name: "deletecollection",
        method: "delete",
        action: "deletecollection",
        word: "deleteCollection",
        parameters: [SELECTING, DELETING],
    },
    Verb { name: "get", method: "get", action: "get", word: "read", parameters: [&[], &[]] },
    Verb { name: "update", method: "put", action: "put", word: "replace", parameters: [WRITING, &[]] },
    Verb { name: "patch", method: "patch", action: "patch", word: "patch", parameters: [WRITING, &["force"]] },
    Verb { name: "delete", method: "delete", action: "delete", word: "delete", parameters: [DELETING, &[]] },
];

/// No two endpoints share a path.
pub(super) fn describe(endpoint: &Endpoint, definitions: &mut Definitions) -> Map<String, Value> {
    let (resource, subresource) = endpoint.name.split_once('/').unwrap_or((&endpoint.name, ""));
    let root = match endpoint.group.as_str() {
        "" => format!("/api/{}", endpoint.version),
        group => format!("/apis/{group}/{}", endpoint.version),
    };
    let scope = if endpoint.namespaced { "/namespaces/{namespace}" } else { "" };
    let collection = format!("{root}{scope}/{resource}");
    let item = format!("{collection}/{{name}}/{subresource}").trim_end_matches('/').to_owned();
    let (bodies, dialect) = (bodies(endpoint, definitions), definitions.dialect);
    let mut paths = Map::new();
    for verb in VERBS.iter().filter(|verb| endpoint.verbs.iter().any(|name| name == verb.name)) {
        let on_collection = subresource.is_empty() && matches!(verb.name, "list" | "create" | "deletecollection");
        let everywhere = (verb.name == "list" && endpoint.namespaced).then(|| format!("{root}/{resource}"));
        for path in [if on_collection { &collection } else { &item }].into_iter().chain(&everywhere) {
            let described = paths.entry(path).or_insert_with(|| json!({"parameters": path_parameters(path, dialect)}));
            described[verb.method] = operation(endpoint, verb, path, &bodies, definitions);
        }
    }
    paths
}

/// References to an endpoint's kind and to its list.
fn bodies(endpoint: &Endpoint, definitions: &mut Definitions) -> [Value; 2] {
    let is_connection = endpoint.kind.ends_with("Options") && endpoint.name.contains('/');
    let lists = endpoint.verbs.iter().any(|verb| verb == "list");
    let mut builtin = |kind: &str, is_used: bool| {
        let schema = Schema::builtin(&endpoint.api_version, kind).filter(|_| is_used);
        schema.map_or_else(|| json!({"type": "string"}), |schema| definitions.mention(&schema))
    };
    match &endpoint.custom {
        Some(schema) => custom::define(endpoint, schema, definitions),
        None => [builtin(&endpoint.kind, !is_connection), builtin(&endpoint.list_kind, lists)],
    }
}

fn parameter(name: &str, place: &str, dialect: Dialect) -> Value {
    let kind = match name {
        "allowWatchBookmarks" | "force" | "orphanDependents" | "sendInitialEvents" | "watch" => "boolean",
        "gracePeriodSeconds" | "limit" | "timeoutSeconds" => "integer",
        _ => "string",
    };
    let mut parameter = json!({"name": name, "in": place});
    (if dialect == Dialect::V2 { &mut parameter } else { &mut parameter["schema"] })["type"] = kind.into();
    if place == "path" {
        parameter["required"] = true.into();
    }
    parameter
}

fn path_parameters(path: &str, dialect: Dialect) -> Vec<Value> {
    let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    names.map(|name| parameter(name, "path", dialect)).collect()
}

/// `read` and `/apis/apps/v1/deployments/{name}` give `readApisAppsV1DeploymentsName`.
fn operation_id(verb: &Verb, path: &str) -> String {
    let words = path.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(|word| word.split_at_checked(1));
    words.fold(verb.word.to_owned(), |id, (first, rest)| id + &first.to_uppercase() + rest)
}

fn operation(
    endpoint: &Endpoint,
    verb: &Verb,
    path: &str,
    [object, list]: &[Value; 2],
    definitions: &mut Definitions,
) -> Value {
    // A custom resource takes neither protobuf nor a strategic merge patch, which are last in their lists.
    let left_out = usize::from(endpoint.custom.is_some());
    let (body_types, patch_types) = (&BODY_TYPES[..3 - left_out], &PATCH_TYPES[..4 - left_out]);
    let request = match verb.method {
        "post" | "put" => Some((object.clone(), body_types)),
        "delete" => Some((definitions.mention(&table::meta("DeleteOptions")), body_types)),
        "patch" => {
            let name = "io.k8s.apimachinery.pkg.apis.meta.v1.Patch";
            let patch = json!({"type": "object", "description": definitions.description(name)});
            Some((definitions.define(name.to_owned(), &patch), patch_types))
        }
        _ => None,
    };
    let response = match verb.name {
        "list" => list.clone(),
        "delete" | "deletecollection" => definitions.mention(&table::meta("Status")),
        _ => object.clone(),
    };
    let names = verb.parameters.iter().copied().flatten();
    let mut parameters: Vec<Value> = names.map(|name| parameter(name, "query", definitions.dialect)).collect();
    let mut operation = json!({
        "operationId": operation_id(verb, path),
        "x-kubernetes-action": verb.action,
        KINDS: group_version_kind(&endpoint.api_version, &endpoint.kind),
    });
    let (code, is_required) = (if verb.method == "post" { "201" } else { "200" }, verb.method != "delete");
    operation["responses"][code]["description"] = "OK".into();
    if definitions.dialect == Dialect::V2 {
        operation["produces"] = body_types.into();
        operation["responses"][code]["schema"] = response;
        if let Some((schema, types)) = request {
            operation["consumes"] = types.into();
            parameters.push(json!({"name": "body", "in": "body", "required": is_required, "schema": schema}));
        }
    } else {
        let content = |schema: &Value, types: &[&str]| {
            Value::from_iter(types.iter().map(|media| (*media, json!({"schema": schema}))))
        };
        operation["responses"][code]["content"] = content(&response, body_types);
        if let Some((schema, types)) = request {
            operation["requestBody"]["required"] = is_required.into();
            operation["requestBody"]["content"] = content(&schema, types);
        }
    }
    operation["parameters"] = parameters.into();
    operation
}
