//! Ingress and IngressClass.

use crate::column::first_few;
use crate::prelude::*;

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";
const VERSIONED: Habits = Habits { generation: Generation::Content, ..Habits::USUAL };

pub(crate) static INGRESSES: Row = Row {
    short_names: &["ing"],
    habits: VERSIONED,
    validate,
    validate_status: super::load_balancer_status,
    cells: &[
        NAME,
        Cell::new("Class", TextOr("spec.ingressClassName", NONE)),
        Cell::new("Hosts", With(hosts)),
        Cell::new("Address", With(|ingress| joined(super::load_balancer_addresses(ingress), ","))),
        Cell::new("Ports", With(|ingress| if ingress.at("spec.tls").is_set() { "80, 443" } else { "80" }.into())),
        AGE,
    ],
    ..Row::with_status(resource::INGRESSES, super::NO_LOAD_BALANCER)
};

pub(crate) static INGRESS_CLASSES: Row = Row {
    habits: VERSIONED,
    defaults: |class| _ = class.at_mut("spec.parameters").map(|parameters| parameters.fill("scope", "Cluster")),
    validate: |class, _| validate_class(class.at("spec")),
    validate_change: |class, old| class.immutable(old, &["spec.controller"]),
    cells: &[NAME, Cell::new("Controller", Text("spec.controller")), Cell::new("Parameters", With(parameters)), AGE],
    ..Row::of(resource::INGRESS_CLASSES)
};

fn validate(ingress: Field, write: &Write) {
    let spec = ingress.at("spec");
    spec.must(spec.count_of(&["rules", "defaultBackend"]) > 0, "either `defaultBackend` or `rules` must be specified");
    spec.at("defaultBackend").then(backend);
    spec.at("rules").each(|rule| {
        let host = rule.at("host");
        if host.text().contains('*') {
            _ = host.is(Wildcard)
        } else {
            super::host_name(host)
        }
        rule.at("http").then(|http| _ = http.at("paths").required().each(path));
    });
    spec.at("tls").each(|tls| {
        tls.at("hosts").each(|host| _ = host.is(if host.text().contains('*') { Wildcard } else { Subdomain }));
        tls.at("secretName").is(Subdomain);
    });
    let class = spec.at("ingressClassName").is(Subdomain);
    let annotation = ingress
        .at("annotations.kubernetes.io/ingress.class")
        .holding(&ingress.value.at("metadata.annotations")[CLASS_ANNOTATION]);
    if write.old.is_none() && annotation.is_set() {
        annotation.must(
            !class.is_set() || class.value == annotation.value,
            "must match `ingressClassName` when both are specified",
        );
        if !class.is_set() {
            class.warn_plainly(&format_args!(
                "annotation {CLASS_ANNOTATION:?} is deprecated, please use 'spec.ingressClassName' instead"
            ));
        }
    }
}

fn path(route: Field) {
    let kind = route.at("pathType").present("pathType must be specified").one_of(&[
        "Exact",
        "ImplementationSpecific",
        "Prefix",
    ]);
    let (path, text) = (route.at("path"), route.at("path").text());
    match kind.text() {
        _ if !kind.is_set() => return,
        "Exact" | "Prefix" => {
            path.or_empty().must(text.starts_with('/'), "must be an absolute path");
            for part in ["//", "/./", "/../", "%2f", "%2F"] {
                path.must(!text.contains(part), format_args!("must not contain '{part}'"));
            }
            for ending in ["/..", "/."] {
                path.must(!text.ends_with(ending), format_args!("cannot end with '{ending}'"));
            }
        }
        "ImplementationSpecific" => _ = path.must(text.starts_with('/'), "must be an absolute path"),
        _ => {}
    }
    backend(route.at("backend"));
}

fn backend(backend: Field) {
    match (backend.given("resource"), backend.given("service")) {
        (Some(_), Some(_)) => backend.invalid_as("", "cannot set both resource and service backends"),
        (None, None) => backend.invalid_as("", "resource or service backend is required"),
        (Some(resource), None) => typed_reference(resource),
        (None, Some(service)) => {
            service.at("name").required().is(HostLabel);
            match service.count_of(&["port.name", "port.number"]) {
                0 => backend.missing("port name or number is required"),
                1 => _ = (service.at("port.name").is(PortName), service.at("port.number").port()),
                _ => backend.invalid_as("", "cannot set both port name & port number"),
            }
        }
    }
}

fn typed_reference(reference: Field) {
    reference.at("apiGroup").is(Subdomain);
    reference.at("kind").required().is(PathSegment);
    reference.at("name").required().is(PathSegment);
}

fn validate_class(spec: Field) {
    spec.at("controller").required().max_bytes(250).domain_prefixed_path();
    spec.at("parameters").then(|parameters| {
        typed_reference(parameters);
        let namespace = parameters.at("namespace");
        match parameters.at("scope").one_of(&["Cluster", "Namespace"]).text() {
            "Namespace" => _ = namespace.present("`parameters.scope` is set to 'Namespace'").is(Label),
            "Cluster" => namespace.absent("`parameters.scope` is set to 'Cluster'"),
            _ => {}
        }
    });
}

fn hosts(ingress: &Value) -> String {
    let hosts: Vec<_> =
        ingress.at("spec.rules").items().iter().filter_map(|rule| rule["host"].as_str().map(String::from)).collect();
    if hosts.is_empty() { "*".into() } else { first_few(&hosts) }
}

fn parameters(class: &Value) -> String {
    let parameters = class.at("spec.parameters");
    let kind = joined(["kind", "apiGroup"].iter().filter_map(|field| parameters[field].as_str()), ".");
    if parameters.is_set() { format!("{kind}/{}", parameters["name"].text()) } else { NONE.into() }
}
