//! The objects from a workload to its Ingress, each with what it says of itself.

use std::cmp::Reverse;
use std::collections::HashSet;

use coracle_model::json::Read;
use coracle_model::resource::{PODS, REPLICA_SETS};
use serde_json::Value;

use crate::case::Case;
use crate::container::Container;
use crate::object::{created, holds, is_deleting, is_finished, name, ready_endpoints, revision, uid};
use crate::rules::ingress;
use crate::rules::selector::pairs;
use crate::words::{count, some_of};
use crate::{Hop, HopState, Report};

const LINKS_IN_A_TIER: usize = 5;

/// The objects of one kind.
#[derive(Clone, Debug)]
pub struct Tier {
    pub kind: String,
    pub links: Vec<Link>,
    /// How many are left out.
    pub more: usize,
}

#[derive(Clone, Debug)]
pub struct Link {
    pub name: String,
    pub state: HopState,
    pub detail: String,
}

pub(super) struct Family<'a> {
    /// All but the pods.
    members: Vec<&'a Value>,
    /// Those in trouble first, and then the newest.
    pub pods: Vec<&'a Value>,
}

impl<'a> Family<'a> {
    /// Adds what they own to the objects that the rules came to.
    pub fn of(case: &mut Case<'a>, trail: &[&'a Value], report: &Report) -> Self {
        let (mut members, mut pods, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for &object in trail.iter().filter(|object| seen.insert(uid(object))) {
            let mut owners = Vec::new();
            match object["kind"].text() {
                "Pod" => {
                    pods.push(object);
                    continue;
                }
                "Deployment" => {
                    owners = case.owned_by(REPLICA_SETS, object).unwrap_or_default();
                    owners.sort_by_key(|set| Reverse(revision(set)));
                    let newest = owners.first().copied();
                    owners.retain(|set| Some(*set) == newest || set.at("status.replicas").int() > 0);
                    members.extend(&owners);
                }
                "Service" => members.extend(case.slices_of(object).unwrap_or_default()),
                "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job" => owners.push(object),
                _ => {}
            }
            members.push(object);
            pods.extend(owners.into_iter().flat_map(|owner| case.owned_by(PODS, owner).unwrap_or_default()));
        }
        pods.sort_by_cached_key(|pod| (Reverse(pod_state(pod, report)), Reverse(created(pod)), name(pod)));
        Self { members, pods }
    }

    /// The members that have Events of their own, as many as are drawn.
    pub fn others(&self) -> impl Iterator<Item = &'a Value> {
        self.members.iter().copied().filter(|member| member["kind"] != "EndpointSlice").take(2 * LINKS_IN_A_TIER)
    }

    pub fn tiers(&self, report: &Report) -> Vec<Tier> {
        const ORDER: [&str; 12] = [
            "Node",
            "PersistentVolumeClaim",
            "CronJob",
            "Job",
            "Deployment",
            "StatefulSet",
            "DaemonSet",
            "ReplicaSet",
            "Pod",
            "Service",
            "EndpointSlice",
            "Ingress",
        ];
        let tier = |kind: &str| {
            let among = if kind == "Pod" { &self.pods } else { &self.members };
            let all: Vec<_> = among.iter().filter(|object| kind == "Pod" || object["kind"] == kind).collect();
            let links: Vec<_> = all.iter().take(LINKS_IN_A_TIER).map(|object| link(kind, object, report)).collect();
            (!all.is_empty()).then(|| Tier { kind: kind.into(), more: all.len() - links.len(), links })
        };
        ORDER.into_iter().filter_map(tier).collect()
    }
}

fn pod_state(pod: &Value, report: &Report) -> HopState {
    if report.blames(name(pod)) {
        HopState::Stopped
    } else if is_deleting(pod) || pod.at("status.phase") == "Failed" {
        HopState::NotReached
    } else if holds(pod, "Ready") || is_finished(pod) {
        HopState::Done
    } else {
        HopState::Waiting
    }
}

/// Much as kubectl's STATUS and RESTARTS columns.
fn pod_status(pod: &Value) -> String {
    let reason =
        |container: Container| container.status["state"][container.state_name()]["reason"].as_str().map(String::from);
    let held = Container::all(pod).filter(|container| !container.has_finished_well()).find_map(reason);
    let status = match pod.at("status.reason").as_str().map(String::from).or(held) {
        _ if is_deleting(pod) => "Terminating".into(),
        Some(reason) => reason,
        None if holds(pod, "Ready") => "Ready".into(),
        None if pod.at("status.phase") == "Running" => "Running, not ready".into(),
        None => pod.at("status.phase").text().into(),
    };
    match Container::all(pod).map(Container::restarts).sum::<i64>() {
        0 => status,
        restarts => format!("{status}, {}", count(restarts, "restart")),
    }
}

fn link(kind: &str, object: &Value, report: &Report) -> Link {
    let at = |hop| report.hops.iter().find(|step| step.hop == hop).map_or(HopState::NotReached, |step| step.state);
    let number = |path| object.at(path).int();
    let short = if at(Hop::Controller) == HopState::Stopped { HopState::Stopped } else { HopState::Waiting };
    let share = |have: i64, wanted: i64, word: &str| {
        (if have >= wanted { HopState::Done } else { short }, format!("{have} of {wanted} {word}"))
    };
    let (state, detail) = match kind {
        "Pod" => (pod_state(object, report), pod_status(object)),
        "Deployment" | "StatefulSet" => {
            let (ready, updated) = (number("status.readyReplicas"), number("status.updatedReplicas"));
            let (state, detail) = share(ready, number("spec.replicas"), "ready");
            let is_rolling = updated < number("status.replicas");
            if is_rolling { (short, format!("{detail}, {updated} updated")) } else { (state, detail) }
        }
        "ReplicaSet" => {
            let (state, detail) = share(number("status.readyReplicas"), number("spec.replicas"), "ready");
            let revision = revision(object).map(|number| format!("revision {number}, ")).unwrap_or_default();
            (state, revision + &detail)
        }
        "DaemonSet" => share(number("status.numberReady"), number("status.desiredNumberScheduled"), "ready"),
        "Job" => share(number("status.succeeded"), number("spec.completions").max(1), "succeeded"),
        "CronJob" => (at(Hop::Controller), object.at("spec.schedule").text().into()),
        "Service" if object.at("spec.selector").is_blank() => (at(Hop::Service), "no selector".into()),
        "Service" => (at(Hop::Service), format!("selects {}", pairs(object.at("spec.selector")))),
        "EndpointSlice" => {
            let ready = ready_endpoints(object);
            (if ready > 0 { HopState::Done } else { HopState::NotReached }, count(ready, "ready endpoint"))
        }
        "Ingress" => (at(Hop::Ingress), format!("sends to {}", some_of(ingress::backends(object)))),
        "Node" => (at(Hop::Node), object.at("status.nodeInfo.kubeletVersion").text().into()),
        _ => (at(Hop::Scheduler), object.at("status.phase").text().into()),
    };
    Link { name: name(object).into(), state, detail }
}
