//! The next step of a DaemonSet, node by node.

use std::sync::Arc;

use coracle_model::node::Node;
use coracle_model::pod::{Phase, Pod};
use coracle_model::resource::DAEMON_SETS;
use coracle_model::{IntOrString, Time};
use itertools::Itertools;

use super::daemon::{Daemon, Fit, node_of};
use super::{DaemonSet, SetStatus};
use crate::plan::{Event, Plan, Write};
use crate::workload::history::{History, REVISION_LABEL, Revision};
use crate::workload::pods::{self, Availability, replaceable_at};
use crate::workload::{amount, count};

/// Each pod differs, so each is held in full until it is sent.
const BURST: usize = 250;

pub struct Observed<'a> {
    pub set: &'a DaemonSet,
    pub nodes: &'a [Arc<Node>],
    pub pods: &'a [Arc<Pod>],
    pub revisions: &'a [Arc<Revision>],
    pub is_taken: &'a dyn Fn(&str) -> bool,
}

struct Place<'a> {
    node: &'a str,
    fit: Fit,
    /// Bound ones first, then the oldest.
    pods: Vec<&'a Pod>,
    /// The first active pod of the newest template, and of an earlier one.
    new: Option<&'a Pod>,
    old: Option<&'a Pod>,
}

#[derive(Default)]
struct Changes<'a> {
    create_on: Vec<&'a str>,
    delete: Vec<&'a Pod>,
}

fn hash_of(pod: &Pod) -> Option<&str> {
    pod.metadata.labels.get(REVISION_LABEL)
}

pub fn plan(observed: &Observed, now: Time) -> Plan {
    let &Observed { set, nodes, pods, revisions, is_taken } = observed;
    let DaemonSet { metadata, spec, .. } = set;
    if metadata.is_deleting() {
        return Plan::default();
    }
    let availability = Availability { min_ready_seconds: spec.min_ready_seconds, now };
    let mut plan = Plan { wake: availability.next(pods), weight: nodes.len(), ..Plan::default() };
    let mut status = set.status.clone();
    let history =
        History { owner: metadata, owner_resource: DAEMON_SETS, hash_label: REVISION_LABEL, revisions, is_taken };
    let Some(version) = history.record(&mut plan, &spec.template, &mut status.collision_count) else {
        return Plan::of_status(Write::status(DAEMON_SETS, metadata, &set.status, &status));
    };
    let daemon = match Daemon::new(set, &version.hash) {
        Ok(daemon) => daemon,
        Err(error) => {
            return Plan::reporting(Event::warning("FailedSync", format!("reading the pod template: {error}")));
        }
    };

    let in_order =
        pods.iter().map(|pod| &**pod).sorted_by_key(|pod| (!pod.is_bound(), pod.metadata.creation_timestamp));
    let mut by_node = in_order.into_group_map_by(|pod| node_of(pod));
    let is_new = |pod: &Pod| hash_of(pod) == Some(&version.hash);
    let places: Vec<Place> = nodes
        .iter()
        .map(|node| {
            let pods = by_node.remove(node.metadata.name.as_str()).unwrap_or_default();
            let [new, old] =
                [true, false].map(|new| pods.iter().copied().find(|pod| pod.is_active() && is_new(pod) == new));
            Place { node: &node.metadata.name, fit: daemon.fit(node), pods, new, old }
        })
        .collect();
    count_places(&mut status, &places, availability);
    plan.progress = status.updated_number_scheduled;
    status.observed_generation = metadata.generation;

    let strategy = &spec.update_strategy;
    let limit = |bound: &IntOrString| amount(bound.scaled(status.desired_number_scheduled, true).unwrap_or(0));
    let rolls = strategy.kind != "OnDelete";
    let surge = if rolls { limit(&strategy.rolling_update.max_surge) } else { 0 };
    let mut changes = Changes::default();
    // Those that are bound to a node that has gone are left to the pod clean-up.
    changes.delete.extend(by_node.into_values().flatten().filter(|pod| !pod.is_bound() && !pod.metadata.is_deleting()));
    places.iter().for_each(|place| changes.tidy(place, surge > 0, now, &mut plan));
    if surge > 0 {
        changes.surge(&places, surge, availability);
    } else if rolls {
        changes.replace(&places, limit(&strategy.rolling_update.max_unavailable).max(1), availability);
    }

    plan.write_all(changes.delete.into_iter().unique_by(|pod| &pod.metadata.uid).take(BURST).map(pods::delete));
    plan.write_all(changes.create_on.into_iter().take(BURST).map(|node| daemon.create_on(node)));
    plan.write_all(history.prune(spec.revision_history_limit, |revision| {
        revision.name == version.name || pods.iter().any(|pod| hash_of(pod) == revision.labels.get(REVISION_LABEL))
    }));
    plan.status = Write::status(DAEMON_SETS, metadata, &set.status, &status);
    plan
}

fn count_places(status: &mut SetStatus, places: &[Place], availability: Availability) {
    let wanted = || places.iter().filter(|place| place.fit == Fit::Runs);
    let serving = || wanted().filter_map(|place| place.old.or(place.new));
    status.desired_number_scheduled = count(wanted());
    status.current_number_scheduled = count(wanted().filter(|place| !place.pods.is_empty()));
    status.updated_number_scheduled = count(wanted().filter(|place| place.new.is_some() && place.old.is_none()));
    status.number_misscheduled = count(places.iter().filter(|place| place.fit != Fit::Runs && !place.pods.is_empty()));
    status.number_ready = count(serving().filter(|pod| pod.is_ready()));
    status.number_available = count(serving().filter(|pod| availability.holds(pod)));
    status.number_unavailable = status.desired_number_scheduled - status.number_available;
}

impl<'a> Changes<'a> {
    /// Gives the node a pod if it has none, and removes those that have ended, are doubles or do not belong.
    fn tidy(&mut self, place: &Place<'a>, surges: bool, now: Time, plan: &mut Plan) {
        if place.fit == Fit::Runs && place.pods.iter().all(|pod| surges && pod.metadata.is_deleting()) {
            self.create_on.push(place.node);
        }
        let first_active = place.pods.iter().copied().find(|pod| pod.is_active());
        let kept = if surges { [place.new, place.old] } else { [first_active, None] };
        for pod in place.pods.iter().copied().filter(|pod| !pod.metadata.is_deleting()) {
            if let Some(later) = replaceable_at(pod, now) {
                plan.wake_at(later);
            } else if place.fit == Fit::Leaves || !kept.iter().flatten().any(|kept| std::ptr::eq(*kept, pod)) {
                self.delete.push(pod);
                if pod.phase == Phase::Failed {
                    let message = format!(
                        "Found failed daemon pod {} on node {}, will try to kill it",
                        pod.metadata.key(),
                        place.node
                    );
                    plan.warning("FailedDaemonPod", message);
                }
            }
        }
    }

    /// Deletes old pods, leaving at most `limit` nodes with none that is available.
    fn replace(&mut self, places: &[Place<'a>], limit: usize, availability: Availability) {
        let is_served = |place: &Place| place.old.xor(place.new).is_some_and(|pod| availability.holds(pod));
        let unavailable = places.iter().filter(|place| place.fit == Fit::Runs && !is_served(place)).count();
        let outdated = places.iter().filter(|place| place.new.is_none()).filter_map(|place| place.old);
        let (serving, broken): (Vec<_>, Vec<_>) = outdated.partition(|pod| availability.holds(pod));
        self.delete.extend(broken.into_iter().chain(serving.into_iter().take(limit.saturating_sub(unavailable))));
    }

    /// Starts new pods beside old ones on at most `limit` nodes, and deletes the old once the new is available.
    fn surge(&mut self, places: &[Place<'a>], limit: usize, availability: Availability) {
        let mut room = limit.saturating_sub(places.iter().filter(|place| place.old.and(place.new).is_some()).count());
        for place in places {
            let Some(old) = place.old else { continue };
            if place.fit != Fit::Runs || !old.is_ready() || place.new.is_some_and(|new| availability.holds(new)) {
                self.delete.push(old);
            } else if room > 0 && place.new.is_none() {
                room -= 1;
                // A successor that failed keeps its turn, so that a broken template does not spread.
                if !place.pods.iter().any(|pod| pod.is_finished() && !pod.metadata.is_deleting()) {
                    self.create_on.push(place.node);
                }
            }
        }
    }
}
