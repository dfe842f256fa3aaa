//! Roles and their bindings.

use coracle_model::Resource;

use crate::prelude::*;

const GROUP: &str = "rbac.authorization.k8s.io";

const fn row(resource: &'static Resource) -> Row {
    Row { habits: Habits { creates_on_update: true, ..Habits::USUAL }, name: PathSegment, ..Row::of(resource) }
}

const BINDING_CELLS: &[Cell] = &[
    NAME,
    Cell::new(
        "Role",
        With(|binding| format!("{}/{}", binding.at("roleRef.kind").text(), binding.at("roleRef.name").text())),
    ),
    AGE,
    Cell::new("Users", With(|binding| subjects(binding, "User"))).wide(),
    Cell::new("Groups", With(|binding| subjects(binding, "Group"))).wide(),
    Cell::new("ServiceAccounts", With(|binding| subjects(binding, "ServiceAccount"))).wide(),
];

const fn binding(resource: &'static Resource) -> Row {
    Row {
        defaults: binding_defaults,
        validate: validate_binding,
        validate_change: |binding, old| {
            binding.changed(old, &["roleRef"], |role| role.invalid("cannot change roleRef"))
        },
        cells: BINDING_CELLS,
        ..row(resource)
    }
}

pub(crate) static ROLES: Row = Row { validate: validate_role, ..row(resource::ROLES) };
pub(crate) static CLUSTER_ROLES: Row = Row { validate: validate_role, ..row(resource::CLUSTER_ROLES) };
pub(crate) static ROLE_BINDINGS: Row = binding(resource::ROLE_BINDINGS);
pub(crate) static CLUSTER_ROLE_BINDINGS: Row = binding(resource::CLUSTER_ROLE_BINDINGS);

fn validate_role(role: Field, _: &Write) {
    role.at("rules").each(|rule| {
        rule.at("verbs").required_with("verbs must contain at least one value");
        if let Some(urls) = rule.given("nonResourceURLs") {
            urls.must(!role.has("metadata.namespace"), "namespaced rules cannot apply to non-resource URLs").must(
                rule.count_of(&["apiGroups", "resources", "resourceNames"]) == 0,
                "rules cannot apply to both regular resources and non-resource URLs",
            );
        } else {
            rule.at("apiGroups").required_with("resource rules must supply at least one api group");
            rule.at("resources").required_with("resource rules must supply at least one resource");
        }
    });
    role.at("aggregationRule").then(|rule| {
        let selectors = rule
            .at("clusterRoleSelectors")
            .required_with("at least one clusterRoleSelector required if aggregationRule is non-nil");
        selectors.each(|selector| {
            let errors = selector.error_count();
            selector.label_selector().must(selector.error_count() == errors, "invalid label selector");
        });
    });
}

fn binding_defaults(binding: &mut Value) {
    binding.fill_blank("roleRef.apiGroup", GROUP);
    let people =
        binding.items_mut("subjects").iter_mut().filter(|subject| matches!(subject["kind"].text(), "User" | "Group"));
    people.for_each(|subject| subject.fill("apiGroup", GROUP));
}

fn validate_binding(binding: Field, _: &Write) {
    let namespaced = binding.has("metadata.namespace");
    binding.at("roleRef.apiGroup").one_of(&[GROUP]);
    binding.at("roleRef.kind").one_of(if namespaced { &["Role", "ClusterRole"] } else { &["ClusterRole"] });
    binding.at("roleRef.name").required().is(PathSegment);
    binding.at("subjects").each(|subject| {
        let name = subject.at("name").required();
        match subject.at("kind").one_of(&["ServiceAccount", "User", "Group"]).text() {
            "ServiceAccount" => {
                name.is(Subdomain);
                subject.at("apiGroup").one_of(&[""]);
                if !namespaced {
                    subject.needs(&["namespace"]);
                }
            }
            "User" | "Group" => _ = subject.at("apiGroup").one_of(&[GROUP]),
            _ => {}
        }
    });
}

fn subjects(binding: &Value, kind: &str) -> String {
    let names =
        binding["subjects"].items().iter().filter(|subject| subject["kind"] == kind).map(|subject| match kind {
            "ServiceAccount" => format!("{}/{}", subject["namespace"].text(), subject["name"].text()),
            _ => subject["name"].text().into(),
        });
    joined(names, ", ")
}
