//! An autoscaler's plan, situation by situation.

use std::time::Duration;

use coracle_model::resource::DEPLOYMENTS;
use serde_json::{Value, json};

use super::pace::Memory;
use super::plan::{Observed, Target, plan};
use crate::plan::Plan;
use crate::testing::{Object, ago, object, parse, pod};

/// Aims at half of the CPU that is requested.
fn autoscaler() -> Object {
    let metric = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"averageUtilization": 50}}});
    object("web").with("spec", json!({"maxReplicas": 10, "metrics": [metric]}))
}

/// Each pod requests 100m and uses the given millicores.
fn look(autoscaler: Object, used: &[Option<i32>], memory: &mut Memory, seconds_later: i64) -> Plan {
    let containers = json!([{"name": "main", "resources": {"requests": {"cpu": "100m"}}}]);
    let running = |name: &str| {
        pod(name).ready(999).with("status.startTime", json!(ago(999))).with("spec.containers", containers.clone())
    };
    let usage = used.iter().enumerate().filter_map(|(each, used)| {
        let containers = json!([{"name": "main", "usage": {"cpu": format!("{}m", (*used)?)}}]);
        Some(parse(object(&each.to_string()).with("containers", containers).0))
    });
    let target = Target {
        resource: DEPLOYMENTS.clone(),
        scale: parse(object("web").with("spec.replicas", used.len()).0),
        pods: Some((0..used.len()).map(|each| running(&each.to_string()).build()).collect()),
        usage: Ok(usage.collect()),
    };
    let observed = Observed {
        autoscaler: &autoscaler.view(),
        target: Ok(target),
        has_rival: false,
        down_window: Duration::from_secs(300),
    };
    plan(&observed, memory, ago(-seconds_later))
}

fn size(plan: &Plan) -> Value {
    plan.status_patch()["desiredReplicas"].clone()
}

fn first_look(used: &[Option<i32>]) -> Plan {
    look(autoscaler(), used, &mut Memory::default(), 0)
}

#[test]
fn grows_in_proportion_to_the_load_within_limits() {
    let plan = first_look(&[Some(75); 2]);
    assert_eq!((&plan.body(0)["spec"]["replicas"], plan.reasons()), (&json!(3), vec!["SuccessfulRescale"]));
    assert_eq!(
        plan.status_patch()["currentMetrics"][0]["resource"]["current"],
        json!({"averageValue": "75m", "averageUtilization": 75})
    );
    assert!(!first_look(&[Some(54); 2]).has_writes());
    assert_eq!(first_look(&[Some(999); 2]).condition("ScalingLimited"), "True ScaleUpLimit");
    assert_eq!(first_look(&[Some(999); 6]).condition("ScalingLimited"), "True TooManyReplicas");
}

#[test]
fn shrinks_only_once_the_load_has_stayed_low() {
    let mut memory = Memory::default();
    let mut after = |seconds| look(autoscaler(), &[Some(10); 4], &mut memory, seconds);
    assert_eq!(after(0).condition("AbleToScale"), "True ScaleDownStabilized");
    assert_eq!([size(&after(299)), size(&after(300))], [4, 1]);
}

#[test]
fn a_pod_with_no_reading_damps_the_change() {
    assert!(!first_look(&[Some(90), None]).has_writes());
    assert_eq!(first_look(&[None; 2]).condition("ScalingActive"), "False FailedGetResourceMetric");
}

#[test]
fn a_policy_limits_the_pods_added_in_its_period() {
    let paced = || {
        autoscaler().with("spec.behavior.scaleUp.policies", json!([{"type": "Pods", "value": 1, "periodSeconds": 60}]))
    };
    let mut memory = Memory::default();
    let mut with = |pods, seconds| size(&look(paced(), &vec![Some(200); pods], &mut memory, seconds));
    assert_eq!([with(2, 0), with(3, 15), with(3, 60)], [3, 3, 4]);
}

#[test]
fn other_kinds_of_metric_are_refused_with_a_reason() {
    let plan =
        look(autoscaler().with("spec.metrics", json!([{"type": "External"}])), &[Some(1)], &mut Memory::default(), 0);
    assert_eq!(plan.condition("ScalingActive"), "False FailedGetExternalMetric");
}
