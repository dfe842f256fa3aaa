//! `autoscaling/v1` has fields only for CPU, and carries the rest of an autoscaler in annotations.

use std::borrow::Cow;

use coracle_schema::Schema;

use super::autoscaler::{self, SOURCES, cpu_metric};
use crate::prelude::*;

const PREFIX: &str = "autoscaling.alpha.kubernetes.io/";

/// For each source, a path in v2 and the name in v1. `*` stands for `target` or `current`.
const RENAMED: &[(&str, &[(&str, &str)])] = &[
    (
        "resource",
        &[("name", "name"), ("*.averageUtilization", "*AverageUtilization"), ("*.averageValue", "*AverageValue")],
    ),
    (
        "containerResource",
        &[
            ("name", "name"),
            ("container", "container"),
            ("*.averageUtilization", "*AverageUtilization"),
            ("*.averageValue", "*AverageValue"),
        ],
    ),
    ("pods", &[("metric.name", "metricName"), ("metric.selector", "selector"), ("*.averageValue", "*AverageValue")]),
    (
        "object",
        &[
            ("describedObject", "target"),
            ("metric.name", "metricName"),
            ("metric.selector", "selector"),
            ("*.value", "*Value"),
            ("*.averageValue", "averageValue"),
        ],
    ),
    (
        "external",
        &[
            ("metric.name", "metricName"),
            ("metric.selector", "metricSelector"),
            ("*.value", "*Value"),
            ("*.averageValue", "*AverageValue"),
        ],
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum Towards {
    V1,
    V2,
}

fn convert_metric(metric: &Value, side: &str, towards: Towards) -> Value {
    let mut converted = json!({"type": metric["type"]});
    for (source, fields) in RENAMED {
        for (in_v2, in_v1) in *fields {
            let (from, to) = if towards == Towards::V1 { (in_v2, in_v1) } else { (in_v1, in_v2) };
            converted.put(
                &format!("{source}.{}", to.replace('*', side)),
                metric[source].at(&from.replace('*', side)).clone(),
            );
        }
    }
    for (_, source) in SOURCES.iter().filter(|_| towards == Towards::V2) {
        let Some(target) = converted.get_mut(source).and_then(|source| source.at_mut("target")) else { continue };
        let kinds = [("averageUtilization", "Utilization"), ("averageValue", "AverageValue")];
        target.put("type", kinds.iter().find(|(field, _)| target[field].is_set()).map_or("Value", |(_, kind)| kind));
    }
    converted
}

/// The keys of `behavior` start with a capital in its annotation.
fn recase(value: &Value, first_letter: fn(&mut str)) -> Value {
    let rekeyed = |(key, value): (&str, &Value)| {
        let mut key = key.to_owned();
        key.get_mut(..1).map(first_letter);
        (key, recase(value, first_letter))
    };
    match value {
        Value::Object(_) => value.entries().map(rekeyed).collect(),
        Value::Array(items) => items.iter().map(|item| recase(item, first_letter)).collect(),
        other => other.clone(),
    }
}

fn cpu_utilization(metric: &Value, side: &str) -> Option<i64> {
    metric["resource"][side]["averageUtilization"].as_i64().filter(|_| metric.at("resource.name") == "cpu")
}

pub(super) fn defaults(scaler: &mut Value) {
    scaler.fill("spec.minReplicas", 1);
    if scaler.at("metadata.annotations")[format!("{PREFIX}metrics")].is_null() {
        scaler.fill("spec.targetCPUUtilizationPercentage", autoscaler::USUAL_UTILIZATION);
    }
}

pub(super) fn from_v2(scaler: &mut Value) {
    let (metrics, current) = (scaler.remove("spec.metrics"), scaler.remove("status.currentMetrics"));
    scaler.put("apiVersion", "autoscaling/v1");
    scaler.put(
        "spec.targetCPUUtilizationPercentage",
        metrics.items().iter().find_map(|metric| cpu_utilization(metric, "target")),
    );
    scaler.put(
        "status.currentCPUUtilizationPercentage",
        current.items().iter().find_map(|metric| cpu_utilization(metric, "current")),
    );
    scaler.fill("status.currentReplicas", 0);
    let others = metrics.items().iter().filter(|metric| cpu_utilization(metric, "target").is_none());
    let carried = [
        ("metrics", others.map(|metric| convert_metric(metric, "target", Towards::V1)).collect()),
        (
            "current-metrics",
            current.items().iter().map(|metric| convert_metric(metric, "current", Towards::V1)).collect(),
        ),
        ("behavior", recase(&scaler.remove("spec.behavior"), str::make_ascii_uppercase)),
        ("conditions", scaler.remove("status.conditions")),
    ];
    for (name, value) in carried.iter().filter(|(_, value)| !value.is_blank()) {
        scaler.place("metadata.annotations").map_mut().insert(format!("{PREFIX}{name}"), value.to_string().into());
    }
}

pub(super) fn to_v2(scaler: &mut Value) {
    let [metrics, current, behavior, conditions] =
        ["metrics", "current-metrics", "behavior", "conditions"].map(|name| {
            let annotation =
                scaler.at_mut("metadata.annotations").and_then(|all| all.map_mut().remove(&format!("{PREFIX}{name}")));
            serde_json::from_str::<Value>(annotation.unwrap_or_default().text()).unwrap_or_default()
        });
    scaler.put("apiVersion", "autoscaling/v2");
    let target = scaler.remove("spec.targetCPUUtilizationPercentage").as_i64();
    let measured = scaler.remove("status.currentCPUUtilizationPercentage").as_i64();

    let mut carried = json!({"spec": {"behavior": recase(&behavior, str::make_ascii_lowercase)}, "status": {"conditions": conditions}});
    carried.put(
        "spec.metrics",
        metrics.items().iter().map(|metric| convert_metric(metric, "target", Towards::V2)).collect::<Value>(),
    );
    carried.put(
        "status.currentMetrics",
        current.items().iter().map(|metric| convert_metric(metric, "current", Towards::V2)).collect::<Value>(),
    );
    // Anyone can write an annotation, so what has the wrong shape is ignored, as upstream ignores it.
    let schema = Schema::builtin("autoscaling/v2", "HorizontalPodAutoscaler");
    if schema.is_some_and(|schema| coracle_schema::normalize(&mut carried, &schema).is_ok()) {
        for path in ["spec.metrics", "spec.behavior", "status.currentMetrics", "status.conditions"] {
            scaler.put(path, carried.remove(path));
        }
    }

    target.inspect(|percent| scaler.append("spec.metrics", cpu_metric(*percent)));
    if scaler.at("status.currentMetrics").is_blank() {
        let cpu = |percent| json!([{"type": "Resource", "resource": {"name": "cpu", "current": {"averageUtilization": percent}}}]);
        *scaler.place("status.currentMetrics") = measured.map(cpu).unwrap_or_default();
    }
    for path in ["metadata.annotations", "status.currentReplicas"] {
        if scaler.at(path).is_blank() || scaler.at(path) == 0 {
            scaler.remove(path);
        }
    }
    autoscaler::defaults(scaler);
}

pub(super) fn as_v2(scaler: &Value) -> Cow<'_, Value> {
    let mut scaler = Cow::Borrowed(scaler);
    if scaler["apiVersion"] == "autoscaling/v1" {
        to_v2(scaler.to_mut());
    }
    scaler
}
