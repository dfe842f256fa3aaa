//! PodDisruptionBudget.

use crate::prelude::*;

pub(crate) static BUDGETS: Row = Row {
    short_names: &["pdb"],
    habits: Habits { generation: Generation::Content, update_needs_version: true, ..Habits::USUAL },
    name: PathSegment,
    any_finalizer: true,
    validate: |budget, _| {
        let spec = budget.at("spec");
        spec.must(
            spec.count_of(&["minAvailable", "maxUnavailable"]) < 2,
            "minAvailable and maxUnavailable cannot be both set",
        );
        spec.at("minAvailable").share();
        spec.at("maxUnavailable").share();
        spec.at("selector").label_selector();
        spec.at("unhealthyPodEvictionPolicy").one_of(&["AlwaysAllow", "IfHealthyBudget"]);
    },
    validate_status: |budget, _| {
        budget.at("status.conditions").conditions();
        budget.at("status").counts(&["disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"]);
    },
    cells: &[
        NAME,
        Cell::new("Min Available", TextOr("spec.minAvailable", "N/A")),
        Cell::new("Max Unavailable", TextOr("spec.maxUnavailable", "N/A")),
        Cell::new("Allowed Disruptions", Int("status.disruptionsAllowed")),
        AGE,
    ],
    ..Row::with_status(
        resource::POD_DISRUPTION_BUDGETS,
        r#"{"currentHealthy":0,"desiredHealthy":0,"disruptionsAllowed":0,"expectedPods":0}"#,
    )
};
