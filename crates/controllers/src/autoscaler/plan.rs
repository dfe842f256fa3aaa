//! One look by an autoscaler: the size to ask for, and the conditions that explain it.

use std::cmp::Ordering;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::pod::Pod;
use coracle_model::resource::HORIZONTAL_POD_AUTOSCALERS;
use coracle_model::{Condition, Resource, Status, Time};
use itertools::Itertools;
use serde_json::json;

use super::demand::{Demand, Usage};
use super::pace::Memory;
use super::{Autoscaler, AutoscalerStatus};
use crate::plan::{Plan, Write};
use crate::scale::Scale;

const ABLE: &str = "AbleToScale";
const ACTIVE: &str = "ScalingActive";

pub struct Observed<'a> {
    pub autoscaler: &'a Arc<Autoscaler>,
    pub target: Result<Target, String>,
    /// Another autoscaler has the same target.
    pub has_rival: bool,
    pub down_window: Duration,
}

pub struct Target {
    pub resource: Resource,
    pub scale: Scale,
    /// `None` if the scale has no usable selector.
    pub pods: Option<Vec<Arc<Pod>>>,
    pub usage: Result<Vec<Usage>, String>,
}

struct Look<'a> {
    observed: &'a Observed<'a>,
    status: AutoscalerStatus,
    plan: Plan,
    now: Time,
}

pub fn plan(observed: &Observed, memory: &mut Memory, now: Time) -> Plan {
    let Autoscaler { metadata, status: before, .. } = &**observed.autoscaler;
    let mut look = Look { observed, status: before.clone(), plan: Plan::default(), now };
    match &observed.target {
        Ok(target) => {
            look.status.current_replicas = target.scale.spec.replicas;
            if let Some((size, why)) = look.decide(target, memory) {
                look.resize(target, size, &why);
            }
        }
        Err(cause) => {
            look.fail(ABLE, "FailedGetScale", "the HPA controller was unable to get the target's current scale", cause)
        }
    }
    Plan { status: Write::status(HORIZONTAL_POD_AUTOSCALERS, metadata, before, &look.status), ..look.plan }
}

impl Look<'_> {
    fn set(&mut self, kind: &str, holds: bool, reason: &str, message: impl Into<String>) {
        Condition::new(kind, holds, reason, message, self.now).set_in(&mut self.status.conditions);
    }

    fn fail(&mut self, kind: &str, reason: &str, failure: &str, cause: &str) {
        self.plan.warning(reason, cause);
        self.set(kind, false, reason, format!("{failure}: {cause}"));
    }

    /// The size to have and the reason for it, or `None` if that cannot be told.
    fn decide(&mut self, target: &Target, memory: &mut Memory) -> Option<(i32, String)> {
        let spec = &self.observed.autoscaler.spec;
        let (current, fewest, most) = (target.scale.spec.replicas, spec.min_replicas.unwrap_or(1), spec.max_replicas);
        memory.note_size(current, self.now);
        self.set(ABLE, true, "SucceededGetScale", "the HPA controller was able to get the target's current scale");
        if current == 0 {
            let message = "scaling is disabled since the replica count of the target is zero";
            self.set(ACTIVE, false, "ScalingDisabled", message);
            return Some((0, String::new()));
        } else if self.observed.has_rival {
            let failure = "the pods are controlled by multiple HPAs";
            self.fail(ACTIVE, "AmbiguousSelector", failure, "another HPA has the same target");
            return None;
        } else if current > most {
            return Some((most, "Current number of replicas above Spec.MaxReplicas".into()));
        } else if current < fewest {
            return Some((fewest, "Current number of replicas below Spec.MinReplicas".into()));
        }

        let demand = self.highest_demand(target)?;
        let behavior = spec.behavior.as_ref();
        let down_window = self.observed.down_window.as_secs().try_into().unwrap_or(i64::MAX);
        let stable = memory.stabilize(demand.replicas, current, behavior, down_window, self.now);
        let (reason, message) = explain_window(stable, demand.replicas);
        self.set(ABLE, true, reason, message);

        let (lowest, highest) = memory.reach(current, behavior, self.now);
        let size = stable.min(most).min(highest).max(fewest).max(lowest);
        let (reason, message) = explain_limit(size, stable, fewest..=most);
        self.set("ScalingLimited", size != stable, reason, message);
        let why =
            if size > current { format!("{} above target", demand.name) } else { "All metrics below target".into() };
        Some((size, why))
    }

    /// A metric that cannot be read allows growth by the others, but no shrinking.
    fn highest_demand(&mut self, target: &Target) -> Option<Demand> {
        let Some(pods) = &target.pods else {
            let failure = "the HPA target's scale is missing a selector";
            self.fail(ACTIVE, "InvalidSelector", failure, "selector is required");
            return None;
        };
        let (metrics, current) = (&self.observed.autoscaler.spec.metrics, target.scale.spec.replicas);
        let read: Vec<_> = metrics.iter().map(|metric| metric.demand(current, pods, &target.usage, self.now)).collect();
        let entry =
            |read: &Result<Demand, _>| read.as_ref().map_or(json!({"type": ""}), |demand| demand.status.clone());
        self.status.current_metrics = Some(read.iter().map(entry).collect());
        let named = metrics.iter().zip(read).map(|(metric, read)| read.map_err(|cause| (&metric.kind, cause)));
        let (demands, failures): (Vec<_>, Vec<_>) = named.partition_result();
        let highest = demands.into_iter().max_by_key(|demand| demand.replicas);
        if let Some((kind, cause)) = failures.first() {
            let failure = "the HPA was unable to compute the replica count";
            self.fail(ACTIVE, &format!("FailedGet{kind}Metric"), failure, cause);
        }
        let Some(highest) = highest.filter(|highest| failures.is_empty() || highest.replicas >= current) else {
            let (invalid, all, (_, first)) = (failures.len(), metrics.len(), failures.first()?);
            let message = format!("invalid metrics ({invalid} invalid out of {all}), first error is: {first}");
            self.plan.warning("FailedComputeMetricsReplicas", message);
            return None;
        };
        let message = format!("the HPA was able to successfully calculate a replica count from {}", highest.name);
        self.set(ACTIVE, true, "ValidMetricFound", message);
        Some(highest)
    }

    fn resize(&mut self, target: &Target, size: i32, why: &str) {
        let (autoscaler, mut refused, now) = (self.observed.autoscaler.clone(), self.status.clone(), self.now);
        self.status.desired_replicas = size;
        if size == target.scale.spec.replicas {
            return;
        }
        let message = format!("New size: {size}; reason: {why}");
        let write =
            Write::patch(&target.resource, &target.scale.metadata, json!({"spec": {"replicas": size}})).on("scale");
        self.plan.write(
            write.if_refused("FailedRescale", format!("{message}; error: ")).if_done("SuccessfulRescale", message),
        );
        self.plan.status_if_refused = Some(Box::new(move |refusal: &Status| {
            let message = format!("the HPA controller was unable to update the target scale: {refusal}");
            Condition::new(ABLE, false, "FailedUpdateScale", message, now).set_in(&mut refused.conditions);
            Write::status(HORIZONTAL_POD_AUTOSCALERS, &autoscaler.metadata, &autoscaler.status, &refused)
        }));
        self.status.last_scale_time = Some(now);
        let message = format!("the HPA controller was able to update the target scale to {size}");
        self.set(ABLE, true, "SucceededRescale", message);
    }
}

/// The reason and message for what the stabilization window made of the size that the metrics call for.
fn explain_window(stable: i32, wanted: i32) -> (&'static str, &'static str) {
    match stable.cmp(&wanted) {
        Ordering::Equal => ("ReadyForNewScale", "recommended size matches current size"),
        Ordering::Less => (
            "ScaleUpStabilized",
            "recent recommendations were lower than current one, applying the lowest recent recommendation",
        ),
        Ordering::Greater => (
            "ScaleDownStabilized",
            "recent recommendations were higher than current one, applying the highest recent recommendation",
        ),
    }
}

/// The reason and message for what the bounds and the rate limits made of the stable size.
fn explain_limit(size: i32, stable: i32, bounds: RangeInclusive<i32>) -> (&'static str, &'static str) {
    match size.cmp(&stable) {
        Ordering::Equal => ("DesiredWithinRange", "the desired count is within the acceptable range"),
        Ordering::Less if size == *bounds.end() => {
            ("TooManyReplicas", "the desired replica count is more than the maximum replica count")
        }
        Ordering::Less => {
            ("ScaleUpLimit", "the desired replica count is increasing faster than the maximum scale rate")
        }
        Ordering::Greater if size == *bounds.start() => {
            ("TooFewReplicas", "the desired replica count is less than the minimum replica count")
        }
        Ordering::Greater => {
            ("ScaleDownLimit", "the desired replica count is decreasing faster than the maximum scale rate")
        }
    }
}
