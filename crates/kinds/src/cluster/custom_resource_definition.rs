//! CustomResourceDefinition.

use coracle_schema::Schema;
use coracle_schema::custom::{JsonPath, check_definition};

use crate::access::webhook::{client_config, review_versions};
use crate::prelude::*;

const APPROVAL: &str = "api-approved.kubernetes.io";
const SCHEMA: &str = "schema.openAPIV3Schema";
const COLUMN_TYPES: &[&str] = &["boolean", "date", "integer", "number", "string"];
const COLUMN_FORMATS: &[&str] = &["byte", "date", "date-time", "double", "float", "int32", "int64", "password"];
const MOST_SELECTABLE_FIELDS: usize = 8;

pub(crate) static DEFINITIONS: Row = Row {
    short_names: &["crd", "crds"],
    categories: &["api-extensions"],
    habits: Habits { delete_returns_object: true, ..Habits::CUSTOM },
    any_finalizer: true,
    defaults,
    prepare,
    validate,
    validate_change,
    validate_status: |definition, _| stored_versions(definition),
    ..Row::with_status(
        resource::CUSTOM_RESOURCE_DEFINITIONS,
        r#"{"acceptedNames": {"kind": "", "plural": ""}, "conditions": null, "storedVersions": null}"#,
    )
};

fn defaults(definition: &mut Value) {
    let spec = definition.place("spec");
    let kind = spec.at("names.kind").text().to_owned();
    if !kind.is_empty() {
        spec.fill_blank("names.singular", kind.to_lowercase());
        spec.fill_blank("names.listKind", kind + "List");
    }
    spec.fill("conversion", json!({"strategy": "None"}));
    if let Some(service) = spec.at_mut("conversion.webhook.clientConfig.service") {
        service.fill("port", 443);
    }
}

fn storage_versions(definition: &Value) -> impl Iterator<Item = &str> {
    let versions = definition.at("spec.versions").items().iter();
    versions.filter(|version| version["storage"].flag()).map(|version| version["name"].text())
}

fn prepare(definition: &mut Value, write: &Write) {
    let Some(storage) = storage_versions(definition).next().map(str::to_owned) else { return };
    if write.part == Part::Main && !definition.at("status.storedVersions").texts().any(|name| name == storage) {
        definition.append("status.storedVersions", storage);
    }
}

fn validate(definition: Field, write: &Write) {
    let spec = definition.at("spec");
    let group = spec.at("group").required().is(Subdomain);
    group.must(group.text().contains('.'), "should be a domain with at least one dot");
    let name = definition.at("metadata.name");
    let expected = format!("{}.{}", spec.at("names.plural").text(), group.text());
    name.must(name.text() == expected, r#"must be spec.names.plural+"."+spec.group"#);
    approval(definition, group.text());
    spec.at("scope").required().one_of(&["Cluster", "Namespaced"]);
    let preserves = spec.at("preserveUnknownFields");
    let advice =
        "cannot set to true, set x-kubernetes-preserve-unknown-fields to true in spec.versions[*].schema instead";
    preserves.must(!preserves.flag(), advice);
    names(spec.at("names"));
    versions(spec.at("versions"), write.old.map_or(&[], |old| old.at("spec.versions").items()));
    conversion(spec.at("conversion"));
    stored_versions(definition);
}

fn validate_change(definition: Field, old: &Value) {
    definition.immutable(old, &["spec.group", "spec.names.plural"]);
    if holds(old, "Established") {
        definition.immutable(old, &["spec.scope", "spec.names.kind"]);
    }
}

fn approval(definition: Field, group: &str) {
    if ![".k8s.io", ".kubernetes.io"].iter().any(|domain| format!(".{group}").ends_with(domain)) {
        return;
    }
    let rule = format!("protected groups must have approval annotation {APPROVAL:?}");
    let annotations = definition.at("metadata.annotations");
    let approval = annotations.key(APPROVAL).required_with(&rule);
    let is_valid = approval.text().starts_with("unapproved") || approval.text().contains("://");
    approval.must(is_valid, format_args!("{rule} with either a URL or a reason starting with \"unapproved\""));
}

fn names(names: Field) {
    for field in ["plural", "singular"] {
        names.at(field).required().is(HostLabel);
    }
    for field in ["kind", "listKind"] {
        let kind = names.at(field).required();
        if !kind.is_blank() {
            HostLabel.faults(&kind.text().to_lowercase(), &mut |fault| {
                kind.invalid(format_args!("may have mixed case, but should otherwise match: {fault}"));
            });
        }
    }
    let list_kind = names.at("listKind");
    list_kind.must(
        list_kind.is_blank() || list_kind.text() != names.at("kind").text(),
        "kind and listKind may not be the same",
    );
    names.at("shortNames").each_is(HostLabel);
    names.at("categories").each_is(HostLabel);
}

fn versions(versions: Field, old: &[Value]) {
    let all = versions.value.items();
    let names: Vec<&str> = all.iter().map(|version| version["name"].text()).collect();
    if all.iter().filter(|version| version["storage"].flag()).count() != 1 {
        versions.invalid_as(names.clone(), "must have exactly one version marked as storage version");
    }
    if names.iter().collect::<Seen<_>>().len() != names.len() {
        versions.invalid_as(names, "must contain unique version names");
    }
    // What all versions have in common, upstream reports once, under `spec`.
    let is_shared = |part: &str| all.iter().skip(1).all(|version| version[part] == all[0][part]);
    type Check = fn(Field, &Value);
    let parts: [(&str, &str, Check); 4] = [
        ("schema", "spec.validation", |given, _| schema(given.at("openAPIV3Schema"))),
        ("subresources", "spec.subresources", |given, _| _ = given.at("scale").then(scale)),
        ("additionalPrinterColumns", "spec.additionalPrinterColumns", |given, _| _ = given.each(column)),
        ("selectableFields", "spec.selectableFields", selectable_fields),
    ];
    for (part, shared_path, check) in parts {
        let is_shared = is_shared(part) && (part != "selectableFields" || is_shared("schema"));
        for (at, version) in versions.items().take(if is_shared { 1 } else { all.len() }).enumerate() {
            let given = version.at(part);
            // A schema that is stored already has been judged, and that takes long for a large one.
            if given.is_set() && (part != "schema" || old.get(at).is_none_or(|old| old[part] != *given.value)) {
                check(if is_shared { given.rooted(shared_path) } else { given }, version.value);
            }
        }
    }
    versions.each(|version| {
        version.at("name").is(HostLabel);
        version.at(SCHEMA).present("");
        version.at("deprecationWarning").then(|warning| {
            warning.must(version.at("deprecated").flag(), "can only be set for deprecated versions");
            let is_printable = !warning.is_blank() && !warning.text().contains(char::is_control);
            warning.must(is_printable, "must be one line of printable characters").max_bytes(256);
        });
    });
}

fn schema(schema: Field) {
    let faults = if schema.is_set() { check_definition(schema.value, &schema.to_string()) } else { Vec::new() };
    for fault in faults {
        schema.rooted(&fault.field).report(fault.kind, fault.value.as_ref(), &fault.detail);
    }
}

fn scale(scale: Field) {
    let under = |path: Field, roots: &[&str]| {
        let is_under = |root: &&str| path.text().strip_prefix(root).is_some_and(|rest| rest.starts_with('.'));
        let rule = format!("should be a json path under {}", roots.join(" or "));
        path.must(path.is_blank() || roots.iter().any(is_under), rule);
    };
    under(scale.at("specReplicasPath").required(), &[".spec"]);
    under(scale.at("statusReplicasPath").required(), &[".status"]);
    under(scale.at("labelSelectorPath"), &[".spec", ".status"]);
}

fn column(column: Field) {
    column.at("name").required();
    column.at("type").required().one_of(COLUMN_TYPES);
    column.at("format").one_of(COLUMN_FORMATS);
    let path = column.at("jsonPath").named("JSONPath").required();
    path.must(path.text().starts_with('.'), "must be a simple json path starting with .");
    if JsonPath::parse(path.text()).is_err() {
        path.warn("is not a JSONPath that this server reads, so the column will be empty");
    }
}

fn selectable_fields(fields: Field, version: &Value) {
    let (schema, mut seen) = (Schema::custom(version.at(SCHEMA)), Seen::default());
    fields.max_items(MOST_SELECTABLE_FIELDS).each(|field| {
        let path = field.at("jsonPath").required().unique(&mut seen);
        path.must(!path.text().starts_with(".metadata."), "must not point to fields in metadata");
        let is_selectable = path.text().starts_with('.') && schema.is_selectable(path.text());
        path.must(is_selectable, "must point to a field of type string, boolean or integer");
    });
}

fn conversion(conversion: Field) {
    let strategy = conversion.at("strategy").required().one_of(&["None", "Webhook"]);
    let config = conversion.at("webhook.clientConfig").rooted("spec.conversion.webhookClientConfig");
    let reviews = conversion.at("webhook.conversionReviewVersions").rooted("spec.conversion.conversionReviewVersions");
    if strategy.text() == "Webhook" {
        config.present("required when strategy is set to Webhook").then(client_config);
        review_versions(reviews);
    } else {
        [config, reviews]
            .into_iter()
            .for_each(|field| field.absent("should not be set when strategy is not set to Webhook"));
    }
}

fn stored_versions(definition: Field) {
    let (stored, versions) = (definition.at("status.storedVersions"), definition.value.at("spec.versions"));
    if stored.is_blank() {
        return stored.invalid("must have at least one stored version");
    }
    let known: Seen<&str> = versions.items().iter().map(|version| version["name"].text()).collect();
    stored.each(|version| {
        let name = version.text();
        let rule = format_args!(
            "missing from spec.versions; {name} was previously a storage version, and must remain in spec.versions \
             until its objects are stored in another and it is removed from status.storedVersions"
        );
        version.must(known.contains(name), rule);
    });
    if let Some(storage) = storage_versions(definition.value).next() {
        stored.must(
            stored.value.texts().any(|name| name == storage),
            format_args!("must have the storage version {storage}"),
        );
    }
}
