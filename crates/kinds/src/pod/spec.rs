//! Validation of a pod's spec as a whole, and of the annotations that belong to it.

use std::cell::OnceCell;

use super::{CONTAINER_LISTS, MIRROR, container, placement, resources, security, volume};
use crate::prelude::*;

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

pub(super) fn validate(spec: Field) {
    let volumes = volume::validate(spec.at("volumes"));
    let claims = resource_claims(spec.at("resourceClaims"));
    container::validate_all(spec, &container::Surroundings { spec: spec.value, volumes, claims });
    resources::of_whole_pod(spec);
    host_network(spec);
    spec.at("restartPolicy").one_of(&["Always", "OnFailure", "Never"]);
    spec.at("dnsPolicy").one_of(&["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    spec.at("nodeSelector").node_labels();
    security::of_pod(spec);
    pull_secrets(spec.at("imagePullSecrets"));
    spec.at("affinity").then(placement::affinity);
    dns(spec.at("dnsConfig"), spec.value["dnsPolicy"] == "None");
    spec.at("readinessGates").each(|gate| _ = gate.at("conditionType").is(Qualified));
    let mut gates = Seen::default();
    spec.at("schedulingGates").each(|gate| _ = gate.holding(&gate.value["name"]).is(Qualified).unique(&mut gates));
    placement::spread(spec.at("topologySpreadConstraints"));
    security::windows_host_process(spec);
    security::user_namespace(spec);
    spec.at("serviceAccountName").is(Subdomain);
    spec.at("nodeName").is(Subdomain);
    spec.at("activeDeadlineSeconds").between(1, i32::MAX.into());
    spec.at("hostname").is(Label);
    spec.at("subdomain").is(Label);
    placement::tolerations(spec.at("tolerations"));
    host_aliases(spec.at("hostAliases"));
    spec.at("priorityClassName").is(Subdomain);
    spec.at("runtimeClassName").is(Subdomain);
    spec.at("preemptionPolicy").then(|policy| _ = policy.required().one_of(&["PreemptLowerPriority", "Never"]));
    spec.at("overhead").then(resources::overhead);
    spec.at("os").then(|os| security::operating_system(os, spec));
    let grace = spec.at("terminationGracePeriodSeconds");
    if grace.int() < 0 {
        grace.warn("must be >= 0; negative values are invalid and will be treated as 1");
    }
}

fn resource_claims<'v>(claims: Field<'v, '_>) -> Seen<&'v str> {
    let mut names = Seen::default();
    claims.each(|claim| {
        claim.at("name").required().unique(&mut names).is(Label);
        let sources = claim.count_of(&["resourceClaimName", "resourceClaimTemplateName"]);
        claim.must(sources < 2, "at most one of `resourceClaimName` or `resourceClaimTemplateName` may be specified");
        claim.must(sources > 0, "must specify one of: `resourceClaimName`, `resourceClaimTemplateName`");
        claim.at("resourceClaimName").is(Subdomain);
        claim.at("resourceClaimTemplateName").is(Subdomain);
    });
    names
}

fn host_network(spec: Field) {
    if !spec.at("hostNetwork").flag() {
        return;
    }
    spec.at("containers").each(|container| {
        container.at("ports").each(|port| {
            let on_host = port.at("hostPort");
            on_host.must(
                *on_host.value == port.value["containerPort"],
                "must match `containerPort` when `hostNetwork` is true",
            );
        });
    });
}

fn pull_secrets(secrets: Field) {
    let mut names = Seen::default();
    secrets.each(|secret| {
        let name = secret.at("name");
        if !names.insert(name.text()) {
            name.warn(format_args!("duplicate name {:?}", name.text()));
        }
        if name.is_blank() {
            name.warn("invalid empty name \"\"");
        }
    });
}

fn dns(config: Field, is_all: bool) {
    if is_all
        && config.present("must provide `dnsConfig` when `dnsPolicy` is None").is_set()
        && !config.has("nameservers")
    {
        return config.at("nameservers").missing("must provide at least one DNS nameserver when `dnsPolicy` is None");
    }
    let (servers, searches) = (config.at("nameservers"), config.at("searches"));
    servers.must(servers.count() <= 3, "must not have more than 3 nameservers").each(|server| _ = server.ip());
    let length: usize = searches.value.texts().map(|domain| domain.len() + 1).sum();
    searches
        .must(searches.count() <= 32, "must not have more than 32 search paths")
        .must(length <= 2049, "must not have more than 2048 characters (including spaces) in the search list");
    for domain in searches.items().filter(|domain| domain.text() != ".") {
        domain.text_is(domain.text().strip_suffix('.').unwrap_or(domain.text()), SearchDomain);
    }
    config.at("options").each(|option| _ = option.holding(&option.value["name"]).required_with("must not be empty"));
}

fn host_aliases(aliases: Field) {
    let mut addresses = Seen::default();
    aliases.each(|alias| {
        let ip = alias.at("ip");
        ip.ip();
        if !addresses.insert(ip.text()) {
            ip.warn(format_args!("duplicate ip {:?}", ip.text()));
        }
        alias.at("hostnames").each_is(Subdomain);
    });
}

/// `holder` is the pod or the template.
pub(super) fn annotations(annotations: Field, holder: Field) {
    let (spec, names) = (holder.at("spec"), OnceCell::new());
    let all_names = || {
        let containers = CONTAINER_LISTS.iter().flat_map(|list| spec.value[*list].items());
        containers.map(|container| container["name"].text()).collect::<Seen<_>>()
    };
    for (key, annotation) in annotations.entries() {
        let text = annotation.text();
        if key == MIRROR {
            annotation.must(spec.has("nodeName"), "must set spec.nodeName if mirror pod annotation is set");
        } else if key == DELETION_COST {
            let plain = text == "0" || !text.starts_with(['+', '0']);
            annotation.must(plain && text.parse::<i32>().is_ok(), "must be a 32bit integer");
        } else if let Some(name) = key.strip_prefix(security::APPARMOR_PREFIX) {
            if !names.get_or_init(all_names).contains(name) {
                annotation.invalid_as(name, "container not found");
            }
            let known = text.is_empty() || security::apparmor_profile(text).is_some();
            annotation.must(known, format_args!("invalid AppArmor profile name: {text:?}"));
        } else if security::is_seccomp_annotation(key) {
            let annotation = annotations.at(key).holding(annotation.value);
            match text.strip_prefix("localhost/") {
                Some(path) => _ = annotation.holding(&path.into()).descending_path(),
                None => {
                    _ = annotation.must(
                        matches!(text, "runtime/default" | "docker/default" | "unconfined"),
                        "must be a valid seccomp profile",
                    )
                }
            }
        }
    }
}

pub(super) fn warn_of_annotations(holder: Field) {
    for (key, annotation) in holder.at("metadata.annotations").entries() {
        match key {
            "scheduler.alpha.kubernetes.io/critical-pod" => {
                annotation.warn(r#"non-functional in v1.16+; use the "priorityClassName" field instead"#)
            }
            "security.alpha.kubernetes.io/sysctls" | "security.alpha.kubernetes.io/unsafe-sysctls" => {
                annotation.warn(r#"non-functional in v1.11+; use the "sysctls" field instead"#);
            }
            _ if security::is_seccomp_annotation(key) && !holder.has("spec.securityContext.seccompProfile") => {
                annotation.warn(r#"non-functional in v1.27+; use the "seccompProfile" field instead"#);
            }
            _ if key.starts_with(security::APPARMOR_PREFIX) => {
                annotation.warn(r#"deprecated since v1.30; use the "appArmorProfile" field instead"#);
            }
            _ => {}
        }
    }
}
