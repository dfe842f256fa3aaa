//! ValidatingAdmissionPolicy and its binding.

use super::{extension, webhook};
use crate::prelude::*;

/// What the expressions of policies and match conditions may read.
pub const ADMISSION_VARIABLES: &[&str] =
    &["object", "oldObject", "request", "params", "namespaceObject", "variables", "authorizer"];

pub(crate) static POLICIES: Row = Row {
    subresources: &[Subresource::STATUS],
    first_status: Some("{}"),
    defaults: |policy| {
        policy.fill("spec.failurePolicy", "Fail");
        policy.at_mut("spec.matchConstraints").map(webhook::match_defaults);
    },
    validate: |policy, _| validate_policy(policy.at("spec")),
    validate_status: |policy, _| policy.at("status.conditions").conditions(),
    cells: &[
        NAME,
        Cell::new("Validations", Count("spec.validations")),
        Cell::new("ParamKind", With(parameter_kind)),
        AGE,
    ],
    ..extension(resource::VALIDATING_ADMISSION_POLICIES)
};

pub(crate) static BINDINGS: Row = Row {
    defaults: |binding| _ = binding.at_mut("spec.matchResources").map(webhook::match_defaults),
    validate: |binding, _| validate_binding(binding.at("spec")),
    cells: &[
        NAME,
        Cell::new("PolicyName", Text("spec.policyName")),
        Cell::new("ParamRef", With(parameter_reference)),
        AGE,
    ],
    ..extension(resource::VALIDATING_ADMISSION_POLICY_BINDINGS)
};

fn expression(source: Field, if_missing: &str, gives: Option<&str>) {
    if source.text().trim().is_empty() {
        return source.missing(if_missing);
    }
    source.cel(ADMISSION_VARIABLES, gives);
}

/// Refuses `variables.NAME` for a name that is not declared before it.
fn reads_only(source: Field, declared: &Seen<&str>) {
    let is_name = |letter: char| letter.is_alphanumeric() || "_.".contains(letter);
    let code = source.text().split(['"', '\'']).step_by(2).filter(|_| !source.text().contains("//"));
    let read = code
        .flat_map(|part| part.split(|letter| !is_name(letter)))
        .filter_map(|path| path.strip_prefix("variables.")?.split('.').next());
    if let Some(name) = read.filter(|name| !name.is_empty()).find(|name| !declared.contains(name)) {
        source.invalid(format_args!("compilation failed: ERROR: <input>: undefined field '{name}'"));
    }
}

pub(super) fn match_conditions(conditions: Field) {
    let mut names = Seen::default();
    conditions.max_items(64).each(|condition| {
        expression(condition.at("expression"), "", Some("bool"));
        condition.at("name").required().is(Qualified).unique(&mut names);
    });
}

fn match_resources(matcher: Field) {
    webhook::selectors(matcher);
    for list in ["resourceRules", "excludeResourceRules"] {
        matcher.at(list).each(|rule| {
            let mut names = Seen::default();
            rule.at("resourceNames").each(|name| _ = name.is(PathSegment).unique(&mut names));
            webhook::rule(rule);
        });
    }
}

fn validate_policy(spec: Field) {
    spec.at("failurePolicy").one_of(&["Fail", "Ignore"]);
    spec.at("paramKind").then(|parameters| {
        let api_version = parameters.at("apiVersion").required();
        let (group, version) = api_version
            .text()
            .split_once('/')
            .map_or((None, api_version.text()), |(group, version)| (Some(group), version));
        group.inspect(|group| api_version.text_is(group, Subdomain));
        api_version.then(|field| field.text_is(version, HostLabel));
        let kind = parameters.at("kind").required();
        kind.must(
            HostLabel.accepts(&kind.text().to_lowercase()),
            "may have mixed case, but should otherwise match: a DNS-1035 label",
        );
    });
    spec.at("matchConstraints").present("").then(|constraints| {
        match_resources(constraints);
        constraints.needs(&["resourceRules"]);
    });
    match_conditions(spec.at("matchConditions"));
    let mut declared = Seen::default();
    spec.at("variables").each(|variable| {
        reads_only(variable.at("expression"), &declared);
        declared.insert(variable.at("name").text());
        let name = variable.at("name").required_with("name is not specified");
        name.must(Identifier.accepts(name.text()), "name is not a valid CEL identifier");
        expression(variable.at("expression"), "expression is not specified", None);
    });
    if spec.count_of(&["validations", "auditAnnotations"]) == 0 {
        for list in ["validations", "auditAnnotations"] {
            spec.at(list).missing("validations or auditAnnotations must contain at least one item");
        }
    }
    spec.at("validations").each(|validation| {
        reads_only(validation.at("expression"), &declared);
        expression(validation.at("expression"), "expression is not specified", Some("bool"));
        validation.at("messageExpression").then(|source| expression(source, "", Some("string")));
        let message = validation.at("message");
        message
            .must(!message.text().trim().is_empty(), "message must be non-empty if specified")
            .must(!message.text().trim().contains(['\n', '\r']), "message must not contain line breaks");
        validation.at("reason").one_of(&["Forbidden", "Invalid", "RequestEntityTooLarge"]);
    });
    let mut keys = Seen::default();
    spec.at("auditAnnotations").max_items(20).each(|annotation| {
        annotation.at("key").is(Qualified).unique(&mut keys);
        expression(annotation.at("valueExpression").max_bytes(5 << 10), "valueExpression is not specified", None);
    });
}

fn validate_binding(spec: Field) {
    spec.at("policyName").required().is(Subdomain);
    spec.at("paramRef").then(|reference| {
        let (name, selector) = (reference.at("name").is(PathSegment), reference.at("selector").label_selector());
        match reference.count_of(&["name", "selector"]) {
            0 => reference.missing("one of name or selector must be specified"),
            1 => {}
            _ => [name, selector].iter().for_each(|field| field.forbidden("name and selector are mutually exclusive")),
        }
        reference.at("parameterNotFoundAction").required().one_of(&["Deny", "Allow"]);
    });
    match_resources(spec.at("matchResources"));
    let mut seen = Seen::default();
    let actions = spec.at("validationActions").required_with("at least one validation action is required");
    actions.each(|action| _ = action.one_of(&["Audit", "Deny", "Warn"]).unique(&mut seen));
    let detail = "must not contain both Deny and Warn (repeating the same validation failure information in the API response and headers serves no purpose)";
    actions.must(!(seen.contains("Deny") && seen.contains("Warn")), detail);
}

fn parameter_kind(policy: &Value) -> String {
    let kind = policy.at("spec.paramKind");
    if kind.is_set() { format!("{}/{}", kind["apiVersion"].text(), kind["kind"].text()) } else { UNSET.into() }
}

fn parameter_reference(binding: &Value) -> String {
    let reference = binding.at("spec.paramRef");
    match reference["name"].as_str() {
        Some(name) => format!("{}/{name}", reference["namespace"].as_str().unwrap_or("*")),
        None if reference.is_set() => crate::column::selector_text(&reference["selector"]),
        None => UNSET.into(),
    }
}
