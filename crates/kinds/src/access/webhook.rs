//! Webhook configurations, and the rules by which they and policies match requests.

use url::Url;

use super::{extension, lone_wildcard, policy};
use crate::prelude::*;

const CELLS: &[Cell] = &[NAME, Cell::new("Webhooks", Count("webhooks")), AGE];
const URL_FORM: &str = "; desired format: https://host[/path]";

pub(crate) static MUTATING: Row = Row {
    defaults: |configuration| {
        defaults(configuration);
        configuration.items_mut("webhooks").iter_mut().for_each(|hook| hook.fill("reinvocationPolicy", "Never"));
    },
    validate,
    cells: CELLS,
    ..extension(resource::MUTATING_WEBHOOK_CONFIGURATIONS)
};

pub(crate) static VALIDATING: Row =
    Row { defaults, validate, cells: CELLS, ..extension(resource::VALIDATING_WEBHOOK_CONFIGURATIONS) };

fn defaults(configuration: &mut Value) {
    for hook in configuration.items_mut("webhooks") {
        match_defaults(hook);
        hook.fill("failurePolicy", "Fail");
        hook.fill("timeoutSeconds", 10);
        hook.at_mut("clientConfig.service").into_iter().for_each(|service| service.fill("port", 443));
    }
}

pub(super) fn match_defaults(matcher: &mut Value) {
    matcher.fill("matchPolicy", "Equivalent");
    matcher.fill("namespaceSelector", json!({}));
    matcher.fill("objectSelector", json!({}));
    for list in ["rules", "resourceRules", "excludeResourceRules"] {
        matcher.items_mut(list).iter_mut().for_each(|rule| rule.fill("scope", "*"));
    }
}

fn validate(configuration: Field, _: &Write) {
    let mut names = Seen::default();
    configuration.at("webhooks").each(|hook| {
        hook.at("name").required().unique(&mut names).domain(3);
        hook.at("rules").each(rule);
        hook.at("failurePolicy").one_of(&["Fail", "Ignore"]);
        hook.at("sideEffects").present("must specify one of None, NoneOnDryRun").one_of(&["None", "NoneOnDryRun"]);
        let timeout = hook.at("timeoutSeconds");
        timeout.must((1..=30).contains(&timeout.int()), "the timeout value must be between 1 and 30 seconds");
        selectors(hook);
        hook.at("reinvocationPolicy").one_of(&["IfNeeded", "Never"]);
        client_config(hook.at("clientConfig"));
        policy::match_conditions(hook.at("matchConditions"));
        review_versions(hook.at("admissionReviewVersions"));
    });
}

pub(super) fn selectors(matcher: Field) {
    matcher.at("matchPolicy").one_of(&["Equivalent", "Exact"]);
    matcher.at("namespaceSelector").label_selector();
    matcher.at("objectSelector").label_selector();
}

pub(super) fn rule(rule: Field) {
    for (list, noun) in [("operations", "operations"), ("apiGroups", "API groups"), ("apiVersions", "API versions")] {
        lone_wildcard(rule.at(list).required(), format_args!("if '*' is present, must not specify other {noun}"));
    }
    rule.at("operations").each(|operation| _ = operation.one_of(&["*", "CONNECT", "CREATE", "DELETE", "UPDATE"]));
    rule.at("apiVersions").each(|version| _ = version.required());
    let mut earlier = Seen::default();
    let resources = rule.at("resources").required().each(|name| {
        if let Some((resource, subresource)) = name.required().text().split_once('/').filter(|_| name.text() != "*/*") {
            for wider in [format!("{resource}/*"), format!("*/{subresource}")] {
                name.must(
                    !earlier.contains(wider.as_str()),
                    format_args!("if '{wider}' is present, must not specify {}", name.text()),
                );
            }
        }
        earlier.insert(name.text());
    });
    let names_a_resource = earlier.iter().any(|name| !name.is_empty() && *name != "*" && !name.contains('/'));
    resources
        .must(
            !earlier.contains("*/*") || resources.count() == 1,
            "if '*/*' is present, must not specify other resources",
        )
        .must(
            !(earlier.contains("*") && names_a_resource),
            "if '*' is present, must not specify other resources without subresources",
        );
    rule.at("scope").one_of(&["*", "Cluster", "Namespaced"]);
}

pub(crate) fn review_versions(versions: Field) {
    let mut seen = Seen::default();
    let versions = versions
        .required_with("must specify one of v1, v1beta1")
        .each(|version| _ = version.must(seen.insert(version.text()), "duplicate version").is(HostLabel));
    versions.must(seen.contains("v1") || seen.contains("v1beta1"), "must include at least one of v1, v1beta1");
}

/// Where a webhook is: at a URL, or behind a Service.
pub(crate) fn client_config(config: Field) {
    match (config.given("url"), config.given("service")) {
        (Some(url), None) => address(url),
        (None, Some(service)) => {
            service.needs(&["name", "namespace"]);
            let port = service.at("port");
            port.must((1..=65_535).contains(&port.int()), "port is not valid: must be between 1 and 65535, inclusive");
            service.at("path").optional().then(service_path);
        }
        _ => config.missing("exactly one of url or service is required"),
    }
}

fn address(field: Field) {
    let url = match Url::parse(field.text()) {
        Ok(url) => url,
        Err(fault) => return field.invalid(format_args!("url must be a valid URL: {fault}{URL_FORM}")),
    };
    if url.scheme() != "https" {
        field.invalid_as(url.scheme(), format_args!("'https' is the only allowed URL scheme{URL_FORM}"));
    }
    let user = (!url.username().is_empty() || url.password().is_some()).then(|| url.username());
    for (part, words) in
        [(user, "user information is"), (url.fragment(), "fragments are"), (url.query(), "query parameters are")]
    {
        part.inspect(|part| field.invalid_as(*part, format_args!("{words} not permitted in the URL")));
    }
}

fn service_path(path: Field) {
    let Some(rest) = path.text().strip_prefix('/') else { return path.invalid("must start with a '/'") };
    for (index, step) in rest.split_terminator('/').enumerate() {
        if step.is_empty() {
            path.invalid(format_args!("segment[{index}] may not be empty"));
        } else {
            Subdomain.faults(step, &mut |fault| path.invalid(format_args!("segment[{index}]: {fault}")));
        }
    }
}
