//! Whether a request is one that a webhook or a policy asks for, and in which version.

use std::borrow::Cow;

use coracle_model::json::{Edit, Read};
use coracle_model::resource::NAMESPACES;
use coracle_model::{Resource, Selector, Status};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Operation;
use crate::review::Review;

pub(super) struct Matcher {
    rules: Value,
    excluded: Value,
    is_exact: bool,
    namespaces: Selector,
    objects: Selector,
}

fn lists(list: &Value, wanted: &str) -> bool {
    list.texts().any(|item| item == "*" || item == wanted)
}

fn covers(rule: &Value, review: &Review, resource: &Resource) -> bool {
    let names_resource = |pattern: &str| {
        let (plural, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
        (plural == "*" || plural == resource.plural) && (subresource == "*" || subresource == review.subresource)
    };
    lists(&rule["operations"], review.operation.as_str())
        && lists(&rule["apiGroups"], &resource.group)
        && lists(&rule["apiVersions"], &resource.version)
        && rule["resources"].texts().any(names_resource)
        && rule["scope"] != if resource.namespaced { "Cluster" } else { "Namespaced" }
        && (rule["resourceNames"].is_null() || rule["resourceNames"].texts().any(|name| name == review.name))
}

fn selects(selector: &Selector, object: &Value) -> bool {
    object["metadata"].is_set() && selector.matches_with(|key| object.at("metadata.labels")[key].as_str())
}

impl Matcher {
    /// Reads a webhook, `matchConstraints` or `matchResources`.
    pub fn new(holder: &Value, rules: &str) -> Self {
        let selector = |field| Selector::deserialize(&holder[field]).unwrap_or_default();
        Self {
            rules: holder[rules].clone(),
            excluded: holder["excludeResourceRules"].clone(),
            is_exact: holder["matchPolicy"] == "Exact",
            namespaces: selector("namespaceSelector"),
            objects: selector("objectSelector"),
        }
    }

    /// For a binding, which need not narrow its policy's rules.
    pub fn or_any_resource(mut self) -> Self {
        if self.rules.is_blank() {
            self.rules = json!([{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"]}]);
        }
        self
    }

    fn version_in(&self, rules: &Value, review: &Review) -> Option<Resource> {
        let is_named = |resource: &Resource| rules.items().iter().any(|rule| covers(rule, review, resource));
        match is_named(review.resource) {
            true => Some(review.resource.clone()),
            false if self.is_exact || rules.is_blank() => None,
            false => review.versions.equivalents().into_iter().find(is_named),
        }
    }

    /// The version in which it wants the request, if it does.
    pub async fn wanted(&self, review: &Review<'_>, object: &Value) -> Result<Option<Resource>, Status> {
        let Some(version) =
            self.version_in(&self.rules, review).filter(|_| self.version_in(&self.excluded, review).is_none())
        else {
            return Ok(None);
        };
        if !(self.objects.is_empty() || selects(&self.objects, object) || selects(&self.objects, review.before())) {
            return Ok(None);
        }
        let in_namespace = match review.namespace {
            _ if self.namespaces.is_empty() => true,
            "" => {
                !review.resource.is(NAMESPACES)
                    || selects(&self.namespaces, if object.is_set() { object } else { review.before() })
            }
            name => self.namespaces.matches(&review.cluster.namespace(name).await?.metadata.labels),
        };
        Ok(in_namespace.then_some(version))
    }
}

/// A request as a webhook or an expression is shown it.
pub(super) struct Shown<'a> {
    /// An AdmissionRequest without its objects.
    pub request: Value,
    pub object: Cow<'a, Value>,
    pub old: Cow<'a, Value>,
}

impl<'a> Shown<'a> {
    pub async fn new(review: &'a Review<'a>, object: &'a Value, version: &Resource) -> Result<Self, Status> {
        let [mut shown, mut old] = [object, review.before()].map(Cow::Borrowed);
        for each in [&mut shown, &mut old]
            .into_iter()
            .filter(|each| version != review.resource && each["kind"] == *review.resource.kind)
        {
            *each = Cow::Owned(review.versions.convert(each.clone().into_owned(), review.resource, version).await?);
        }
        let kind_of = |object: &Value, resource: &Resource| match object["apiVersion"].as_str() {
            Some(api_version) => {
                let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
                json!({"group": group, "version": version, "kind": object["kind"]})
            }
            None => json!({"group": resource.group, "version": resource.version, "kind": resource.kind}),
        };
        let named = |resource: &Resource| json!({"group": resource.group, "version": resource.version, "resource": resource.plural});
        let mut request = json!({
            "uid": uuid::Uuid::new_v4().to_string(),
            "kind": kind_of(&shown, version),
            "resource": named(version),
            "requestKind": kind_of(object, review.resource),
            "requestResource": named(review.resource),
            "operation": review.operation.as_str(),
            "userInfo": review.user,
            "dryRun": review.dry_run,
            "options": options(review),
        });
        let namespace = if review.resource.is(NAMESPACES) { review.name } else { review.namespace };
        for (field, text) in [
            ("name", review.name),
            ("namespace", namespace),
            ("subResource", review.subresource),
            ("requestSubResource", review.subresource),
        ] {
            request.put(field, Some(text).filter(|text| !text.is_empty()));
        }
        Ok(Self { request, object: shown, old })
    }

    /// Adds `managedFields`, which takes a copy of both objects.
    pub fn with_managers(mut self, review: &Review) -> Self {
        for (object, managed) in [&mut self.object, &mut self.old].into_iter().zip(review.managed_fields) {
            coracle_schema::managed::attach(object.to_mut(), managed);
        }
        self
    }
}

fn options(review: &Review) -> Value {
    let kind = match review.operation {
        Operation::Create => "CreateOptions",
        Operation::Update => "UpdateOptions",
        Operation::Delete => "DeleteOptions",
        Operation::Connect => return Value::Null,
    };
    let mut options = review.options.cloned().unwrap_or_default();
    options.put("apiVersion", "meta.k8s.io/v1");
    options.put("kind", kind);
    options.put("dryRun", review.dry_run.then(|| json!(["All"])));
    for (field, text) in [("fieldManager", review.field_manager), ("fieldValidation", review.field_validation)] {
        options.put(field, Some(text).filter(|text| !text.is_empty() && review.operation != Operation::Delete));
    }
    options
}
