//! OpenAPI documents.

use serde_json::{Value, json};

use super::yaml;
use crate::openapi::{Endpoint, v2, v3};
use crate::{Schema, json};

fn endpoint(api_version: &str, name: &str, kind: &str, custom: Option<Schema>) -> Endpoint {
    let (group, version) = api_version.split_once('/').unwrap();
    let verbs = ["create", "delete", "get", "list", "patch"].map(str::to_owned).into();
    let list_kind = format!("{kind}List");
    let [group, version, name, api_version, kind] = [group, version, name, api_version, kind].map(str::to_owned);
    Endpoint { group, version, name, namespaced: true, api_version, kind, list_kind, verbs, custom }
}

fn assert_references_resolve(value: &Value, document: &Value) {
    if let Some(reference) = value["$ref"].as_str() {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference}");
    }
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    members.chain(value.as_array().into_iter().flatten()).for_each(|part| assert_references_resolve(part, document));
}

#[test]
fn documents_hold_what_kubectl_looks_for() {
    let schema = yaml("{type: object, required: [spec], properties: {spec: {type: string, nullable: true}}}");
    let endpoints = [
        endpoint("apps/v1", "deployments", "Deployment", None),
        endpoint("apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition", None),
        endpoint("example.com/v1", "widgets", "Widget", Some(Schema::custom(&schema))),
    ];
    let [v2, v3] = [v2, v3].map(|build| json::parse(&build(&endpoints)).unwrap());
    assert_references_resolve(&v2, &v2);
    assert_references_resolve(&v3, &v3);

    let patch = |path: &str| v3["paths"][path]["patch"].clone();
    let built_in = patch("/apis/apps/v1/namespaces/{namespace}/deployments/{name}");
    assert_eq!(
        built_in["x-kubernetes-group-version-kind"],
        json!({"group": "apps", "version": "v1", "kind": "Deployment"})
    );
    assert!(built_in["parameters"].as_array().unwrap().iter().any(|parameter| parameter["name"] == "fieldValidation"));
    let is_strategic =
        |patch: &Value| patch["requestBody"]["content"].get("application/strategic-merge-patch+json").is_some();
    assert!(
        is_strategic(&built_in) && !is_strategic(&patch("/apis/example.com/v1/namespaces/{namespace}/widgets/{name}"))
    );

    let schemas = &v3["components"]["schemas"];
    let containers = &schemas["io.k8s.api.core.v1.PodSpec"]["properties"]["containers"];
    assert_eq!(containers["x-kubernetes-patch-merge-key"], "name");
    assert!(containers["description"].as_str().unwrap().contains("containers"));
    assert_eq!(schemas["com.example.v1.Widget"]["properties"]["spec"], schema["properties"]["spec"]);
    let loosened = &v2["definitions"]["com.example.v1.Widget"];
    assert_eq!((loosened.get("required"), &loosened["properties"]["spec"]), (None, &json!({})));
}
