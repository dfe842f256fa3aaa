//! ResourceQuota.

use crate::pod;
use crate::prelude::*;

const POD_SCOPES: &[&str] =
    &["Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "CrossNamespacePodAffinity"];
const OF_PODS: &[&str] = &["pods", "cpu", "memory", "limits.cpu", "limits.memory", "requests.cpu", "requests.memory"];

pub(crate) static RESOURCE_QUOTAS: Row = Row {
    short_names: &["quota"],
    habits: Habits { delete_returns_object: true, ..Habits::USUAL },
    defaults: |quota| pod::round_amounts(quota, &["spec.hard", "status.hard", "status.used"]),
    validate: |quota, _| validate(quota.at("spec")),
    validate_change: |quota, old| {
        let (scopes, were): (_, Seen<_>) = (quota.at("spec.scopes"), old.at("spec.scopes").texts().collect());
        if scopes.value.texts().collect::<Seen<_>>() != were {
            scopes.invalid("field is immutable");
        }
    },
    validate_status: |quota, _| ["status.hard", "status.used"].iter().for_each(|list| amounts(quota.at(list))),
    cells: &[
        NAME,
        Cell::new("Request", With(|quota| usage(quota, false))),
        Cell::new("Limit", With(|quota| usage(quota, true))),
        AGE,
    ],
    ..Row::with_status(resource::RESOURCE_QUOTAS, "{}")
};

fn amounts(list: Field) {
    for (name, entry) in list.entries() {
        pod::resource_name(entry, name);
        if !name.contains('/') && (name == "storage" || !pod::is_standard(name)) {
            entry.invalid_as(name, "must be a standard resource for quota");
        }
        pod::amount(entry, name);
    }
}

fn validate(spec: Field) {
    let hard = spec.at("hard");
    amounts(hard);
    let scopes = spec.at("scopes");
    scopes.value.texts().for_each(|scope| scope_suits(scopes, scope, hard.value));
    no_conflict(scopes, scopes.value.texts());
    let terms = spec.at("scopeSelector.matchExpressions");
    for term in terms.value.items() {
        let (scope, term) = (term["scopeName"].text(), terms.holding(term));
        scope_suits(if is_scope(scope) { terms } else { term.at("scopeName") }, scope, hard.value);
        let (operator, values) = (term.at("operator"), term.at("values"));
        let detail = "must be 'Exists' when scope is any of ResourceQuotaScopeTerminating, ResourceQuotaScopeNotTerminating, ResourceQuotaScopeBestEffort, ResourceQuotaScopeNotBestEffort or ResourceQuotaScopeCrossNamespacePodAffinity";
        operator.must(operator.text() == "Exists" || !POD_SCOPES.contains(&scope), detail);
        match operator.text() {
            "In" | "NotIn" => {
                _ = values
                    .required_with("must be at least one value when `operator` is 'In' or 'NotIn' for scope selector")
            }
            "Exists" | "DoesNotExist" => {
                _ = values
                    .must(false, "must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector")
            }
            _ => operator.invalid("not a valid selector operator"),
        }
    }
    no_conflict(terms, terms.value.items().iter().map(|term| term["scopeName"].text()));
}

fn is_scope(scope: &str) -> bool {
    POD_SCOPES.contains(&scope) || matches!(scope, "PriorityClass" | "VolumeAttributesClass")
}

fn scope_suits(blamed: Field, scope: &str, hard: &Value) {
    let counted = match scope {
        _ if !is_scope(scope) => return blamed.invalid("unsupported scope"),
        "BestEffort" => &["pods"],
        "VolumeAttributesClass" => &["persistentvolumeclaims", "requests.storage"][..],
        _ => OF_PODS,
    };
    for _ in hard.entries().filter(|(name, _)| pod::is_standard(name) && !counted.contains(name)) {
        blamed.invalid("unsupported scope applied to resource");
    }
}

fn no_conflict<'s>(blamed: Field, scopes: impl Iterator<Item = &'s str>) {
    let scopes: Seen<_> = scopes.collect();
    for pair in [["BestEffort", "NotBestEffort"], ["Terminating", "NotTerminating"]] {
        blamed.must(!pair.iter().all(|scope| scopes.contains(scope)), "conflicting scopes");
    }
}

fn usage(quota: &Value, of_limits: bool) -> String {
    let shown = quota.at("status.hard").entries().filter(|(name, _)| name.starts_with("limits.") == of_limits);
    joined(
        shown.map(|(name, hard)| {
            format!("{name}: {}/{}", quota.at("status.used")[name].as_str().unwrap_or("0"), hard.text())
        }),
        ", ",
    )
}
