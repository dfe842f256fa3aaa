//! HorizontalPodAutoscaler. It rests as `autoscaling/v2`.

use super::autoscaler_v1 as v1;
use crate::Conversion;
use crate::column::and_more;
use crate::prelude::*;

/// Each type of metric, and the field that describes it.
pub(super) const SOURCES: [(&str, &str); 5] = [
    ("ContainerResource", "containerResource"),
    ("External", "external"),
    ("Object", "object"),
    ("Pods", "pods"),
    ("Resource", "resource"),
];

pub(super) const USUAL_UTILIZATION: i64 = 80;

const CELLS: &[Cell] = &[
    NAME,
    Cell::new(
        "Reference",
        With(|scaler| {
            format!("{}/{}", scaler.at("spec.scaleTargetRef.kind").text(), scaler.at("spec.scaleTargetRef.name").text())
        }),
    ),
    Cell::new("Targets", With(|scaler| targets(&v1::as_v2(scaler)))),
    Cell::new("MinPods", TextOr("spec.minReplicas", UNSET)),
    Cell::new("MaxPods", Int("spec.maxReplicas")).typed("string"),
    Cell::new("Replicas", Int("status.currentReplicas")).typed("string"),
    AGE,
];

const SHARED: Row = Row {
    short_names: &["hpa"],
    categories: &["all"],
    validate_status: |scaler, _| scaler.at("status").counts(&["currentReplicas", "desiredReplicas"]),
    validate: |scaler, _| validate(scaler.holding(&v1::as_v2(scaler.value)).at("spec")),
    cells: CELLS,
    ..Row::with_status(resource::HORIZONTAL_POD_AUTOSCALERS, r#"{"currentMetrics":null,"desiredReplicas":0}"#)
};

pub(crate) static AUTOSCALERS: Row = Row { defaults, ..SHARED };

pub(crate) static AUTOSCALERS_V1: Row = Row {
    resource: resource::HORIZONTAL_POD_AUTOSCALERS_V1,
    first_status: Some(r#"{"currentReplicas":0,"desiredReplicas":0}"#),
    conversion: Some(Conversion {
        stored_as: resource::HORIZONTAL_POD_AUTOSCALERS,
        to_stored: v1::to_v2,
        from_stored: v1::from_v2,
        stored_field: |field| field,
    }),
    defaults: v1::defaults,
    ..SHARED
};

pub(super) fn cpu_metric(utilization: i64) -> Value {
    json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": utilization}}})
}

pub(super) fn defaults(scaler: &mut Value) {
    let spec = scaler.place("spec");
    spec.fill("minReplicas", 1);
    if spec["metrics"].is_blank() {
        spec.append("metrics", cpu_metric(USUAL_UTILIZATION));
    }
    let Some(behavior) = spec.at_mut("behavior") else { return };
    let policy = |kind, value| json!({"type": kind, "value": value, "periodSeconds": 15});
    behavior.fill("scaleUp.stabilizationWindowSeconds", 0);
    behavior.fill("scaleUp.policies", vec![policy("Pods", 4), policy("Percent", 100)]);
    behavior.fill("scaleDown.policies", vec![policy("Percent", 100)]);
    for rules in behavior.map_mut().values_mut() {
        rules.fill("selectPolicy", "Max");
        // Off by default in upstream 1.34.
        rules.remove("tolerance");
    }
}

fn validate(spec: Field) {
    let (fewest, most) = (spec.at("minReplicas"), spec.at("maxReplicas"));
    fewest.must(fewest.int() >= 1, "must be greater than or equal to 1");
    most.must(most.int() >= 1, "must be greater than 0")
        .must(most.int() >= fewest.int(), "must be greater than or equal to `minReplicas`");
    reference(spec.at("scaleTargetRef"));
    let version = spec.at("scaleTargetRef.apiVersion").or_empty();
    version.must(
        version.text().matches('/').count() < 2,
        format_args!("unexpected GroupVersion string: {}", version.text()),
    );
    version.must(
        version.text().contains('/') || spec.at("scaleTargetRef.kind").text() == "ReplicationController",
        "apiVersion must specify API group",
    );
    spec.at("metrics").each(metric);
    for direction in ["behavior.scaleUp", "behavior.scaleDown"] {
        spec.at(direction).then(scaling_rules);
    }
}

fn reference(reference: Field) {
    reference.at("kind").required().is(PathSegment);
    reference.at("name").required().is(PathSegment);
}

fn metric(metric: Field) {
    let kind = metric.at("type");
    kind.required_with("must specify a metric source type");
    kind.one_of(&SOURCES.map(|(kind, _)| kind));
    for (owner, field) in SOURCES {
        let source = metric.at(field);
        if kind.text() == owner {
            source.present("must populate information for the given metric source");
        } else if metric.count() > 2 {
            source.absent("must populate the given metric source only");
        }
        source.then(|source| metric_source(owner, source));
    }
}

fn metric_source(kind: &str, source: Field) {
    let target = source.at("target");
    if kind.ends_with("Resource") {
        let name = source.at("name").required_with("must specify a resource name");
        if kind == "ContainerResource" {
            name.then(|name| crate::pod::container_resource_name(name, name.text()));
            source.at("container").required_with("must specify a container").is(Label);
        }
    } else {
        source.at("describedObject").then(reference);
        source.at("metric.name").required_with("must specify a metric name").is(PathSegment);
    }
    let target_type = target.at("type");
    target_type.required_with("must specify a metric target type");
    target_type.must(
        matches!(target_type.text(), "Utilization" | "Value" | "AverageValue"),
        "must be either Utilization, Value, or AverageValue",
    );
    for amount in ["value", "averageValue"].map(|field| target.at(field)) {
        amount.must(amount.quantity() > Some(Quantity::ZERO), "must be positive");
    }
    let (average, utilization) = (target.at("averageValue"), target.at("averageUtilization"));
    utilization.must(utilization.int() > 0, "must be greater than 0");
    match (kind, target.has("value"), average.is_set(), utilization.is_set()) {
        ("Pods", _, false, _) => average.missing("must specify a positive target averageValue"),
        ("Object", false, false, _) => average.missing("must set either a target value or averageValue"),
        ("External", false, false, _) => {
            average.missing("must set either a target value for metric or a per-pod target")
        }
        ("External", true, true, _) => {
            target.at("value").forbidden("may not set both a target value for metric and a per-pod target")
        }
        ("Resource" | "ContainerResource", _, false, false) => {
            utilization.missing("must set either a target raw value or a target utilization")
        }
        ("Resource" | "ContainerResource", _, true, true) => {
            average.forbidden("may not set both a target raw value and a target utilization")
        }
        _ => {}
    }
}

fn scaling_rules(rules: Field) {
    let window = rules.at("stabilizationWindowSeconds");
    window
        .must(window.int() >= 0, "must be greater than or equal to zero")
        .must(window.int() <= 3600, "must be less than or equal to 3600");
    rules.at("selectPolicy").one_of(&["Disabled", "Max", "Min"]);
    rules.at("policies").required_with("must specify at least one Policy").each(|policy| {
        policy.at("type").one_of(&["Percent", "Pods"]);
        policy.at("value").positive();
        let period = policy.at("periodSeconds").positive();
        period.must(period.int() <= 1800, "must be less than or equal to 1800");
    });
}

fn targets(scaler: &Value) -> String {
    let metrics = scaler.at("spec.metrics").items();
    let shown = metrics.iter().take(2).enumerate().map(|(index, metric)| {
        let field = SOURCES.iter().find(|(kind, _)| metric["type"] == *kind).map_or("", |(_, field)| field);
        let (target, current) =
            (&metric[field]["target"], &scaler.at("status.currentMetrics")[index][field]["current"]);
        let measure = ["averageValue", "averageUtilization"]
            .into_iter()
            .find(|measure| target[measure].is_set())
            .unwrap_or("value");
        let amount = |side: &Value| match &side[measure] {
            Value::Null => "<unknown>".into(),
            Value::Number(percent) => format!("{percent}%"),
            quantity => quantity.text().to_owned(),
        };
        let name = metric[field]["name"].as_str().map(|name| format!("{name}: ")).unwrap_or_default();
        let mark = if measure == "averageValue" && matches!(field, "object" | "external") { " (avg)" } else { "" };
        format!("{name}{}/{}{mark}", amount(current), amount(target))
    });
    and_more(or_none(joined(shown, ", ")), 2, metrics.len())
}
