//! APIService.

use crate::prelude::*;

pub(crate) static API_SERVICES: Row = Row {
    categories: &["api-extensions"],
    habits: Habits { status_ignores: &["metadata", "spec"], update_needs_version: true, ..Habits::USUAL },
    name: PathSegment,
    any_finalizer: true,
    defaults: |service| _ = service.at_mut("spec.service").map(|backend| backend.fill("port", 443)),
    prepare: |service, write| {
        if write.old.is_none() && service.at("spec.service").is_null() {
            let mut available = json!({"type": "Available", "status": "True", "reason": "Local", "message": "Local APIServices are always available"});
            available.put("lastTransitionTime", json!(write.now));
            service.append("status.conditions", available);
        }
    },
    validate,
    validate_status: |service, _| {
        _ = service
            .at("status.conditions")
            .each(|condition| _ = condition.at("status").one_of(&["True", "False", "Unknown"]))
    },
    cells: &[NAME, Cell::new("Service", With(backend)), Cell::new("Available", With(availability)), AGE],
    ..Row::with_status(resource::API_SERVICES, "{}")
};

fn validate(service: Field, _: &Write) {
    let (name, spec) = (service.at("metadata.name"), service.at("spec"));
    let (group, version) = (spec.at("group").is(Subdomain), spec.at("version").or_empty().is(HostLabel));
    let wanted = format!("{}.{}", version.text(), group.text());
    name.must(name.text() == wanted, format_args!("must be `spec.version+\".\"+spec.group`: {wanted:?}"));
    if version.text() != "v1" {
        group.required_with("only v1 may have an empty group and it better be legacy kube");
    }
    for (priority, most) in [(spec.at("groupPriorityMinimum"), 20_000), (spec.at("versionPriority"), 1000)] {
        priority.must((1..=most).contains(&priority.int()), format_args!("must be positive and less than {most}"));
    }
    let insecure = spec.at("insecureSkipTLSVerify");
    let Some(backend) = spec.given("service") else {
        spec.at("caBundle").must(false, "local APIServices may not have a caBundle");
        insecure.must(false, "local APIServices may not have insecureSkipTLSVerify");
        return;
    };
    backend.needs(&["namespace", "name"]);
    backend.at("port").port();
    insecure.must(!spec.has("caBundle"), "may not be true if caBundle is present");
}

fn backend(service: &Value) -> String {
    let backend = service.at("spec.service");
    if backend.is_set() {
        format!("{}/{}", backend["namespace"].text(), backend["name"].text())
    } else {
        "Local".into()
    }
}

fn availability(service: &Value) -> String {
    let condition = service.at("status.conditions").find("type", "Available");
    match (condition["status"].as_str().unwrap_or("Unknown"), condition["reason"].as_str()) {
        (status, Some(reason)) if status != "True" => format!("{status} ({reason})"),
        (status, _) => status.into(),
    }
}
