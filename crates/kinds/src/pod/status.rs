//! Validation of a write to a pod's status.

use super::update::fixed_annotations;
use crate::prelude::*;

pub(super) fn validate(pod: Field, old: &Value) {
    fixed_annotations(pod.at("metadata.annotations"), old.at("metadata.annotations"));
    let status = pod.at("status");
    status.at("conditions").each(|condition| {
        condition.at("type").named("Type").is(Qualified);
        condition.counts(&["observedGeneration"]);
    });
    status.at("nominatedNodeName").is(Subdomain);
    status.counts(&["observedGeneration"]);
    status.immutable(&old["status"], &["qosClass"]);
    for (list, of_containers) in [
        ("containerStatuses", "containers"),
        ("initContainerStatuses", "initContainers"),
        ("ephemeralContainerStatuses", "ephemeralContainers"),
    ] {
        stay_ended(status.at(list), &old["status"][list], &old["spec"], of_containers);
    }
    for list in ["podIPs", "hostIPs"] {
        let ips = status.at(list).each(|entry| _ = entry.holding(&entry.value["ip"]).ip());
        ips.one_per_family(
            ips.value.items().iter().map(|entry| entry["ip"].text()),
            "may specify no more than one IP for each IP family",
        );
    }
    let first_host = status.at("hostIPs[0].ip").holding(&status.value["hostIPs"][0]["ip"]);
    first_host.must(*first_host.value == status.value["hostIP"], "must be equal to `hostIP`");
}

/// A container that has ended, and that no policy restarts, may not come back.
fn stay_ended(statuses: Field, were: &Value, spec: &Value, list: &str) {
    let mut ended = were.items().iter().filter(|was| was.at("state.terminated").is_set()).peekable();
    if ended.peek().is_none() {
        return;
    }
    let container = by_name(&spec[list]);
    let may_restart = |was: &Value| {
        let policy = container(was["name"].text())["restartPolicy"].as_str().unwrap_or(spec["restartPolicy"].text());
        let failed = was.at("state.terminated.exitCode").int() != 0;
        list != "ephemeralContainers" && (policy == "Always" || (policy == "OnFailure" && failed))
    };
    let done: Seen<_> = ended.filter(|was| !may_restart(was)).map(|was| was["name"].text()).collect();
    for now in statuses.items().filter(|now| done.contains(now.value["name"].text()) && !now.has("state.terminated")) {
        now.at("state").forbidden("may not be transitioned to non-terminated state");
    }
}
