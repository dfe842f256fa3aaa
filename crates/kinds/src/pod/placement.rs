//! Validation of affinity, topology spread and tolerations.

use crate::prelude::*;

pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn weight(term: Field) {
    let weight = term.at("weight");
    weight.must((1..=100).contains(&weight.int()), "must be in the range 1-100");
}

pub(super) fn affinity(affinity: Field) {
    let nodes = affinity.at("nodeAffinity");
    nodes.at(REQUIRED).then(Field::node_selector);
    nodes.at(PREFERRED).each(|term| {
        weight(term);
        term.at("preference").node_selector_term(false);
    });
    for name in ["podAffinity", "podAntiAffinity"] {
        let pods = affinity.at(name);
        pods.at(REQUIRED).each(pod_term);
        pods.at(PREFERRED).each(|term| {
            weight(term);
            pod_term(term.at("podAffinityTerm"));
        });
    }
}

fn pod_term(term: Field) {
    selector(term);
    term.at("namespaceSelector").label_selector();
    term.value["namespaces"].texts().for_each(|name| term.at("namespace").text_is(name, Label));
    label_keys(term, "matchLabelKeys");
    label_keys(term, "mismatchLabelKeys");
    let mismatched: Seen<_> = term.value["mismatchLabelKeys"].texts().collect();
    term.at("matchLabelKeys").each(|key| {
        _ = key.must(!mismatched.contains(key.text()), "exists in both matchLabelKeys and mismatchLabelKeys")
    });
    let key = term.at("topologyKey");
    key.required_with("can not be empty");
    key.is(Qualified);
}

fn selector(term: Field) {
    let selector = term.at("labelSelector").label_selector();
    if !selector.is_set() {
        selector.warn("a null labelSelector results in matching no pod");
    }
}

fn label_keys(term: Field, name: &str) {
    let Some(keys) = term.given(name) else { return };
    let Some(selector) = term.given("labelSelector") else {
        return keys.forbidden("must not be specified when labelSelector is not set");
    };
    keys.each_is(Qualified);
    if name != "matchLabelKeys" {
        return;
    }
    // By now a pod's selector has gained one requirement for each of these keys.
    let mut selected: Seen<_> = selector.value["matchLabels"].entries().map(|(key, _)| key).collect();
    let expressions = selector.value["matchExpressions"].items().iter().map(|each| each["key"].text());
    let twice: Seen<_> = expressions.filter(|key| !selected.insert(key)).collect();
    term.holding(keys.value)
        .each(|key| _ = key.must(!twice.contains(key.text()), "exists in both matchLabelKeys and labelSelector"));
}

pub(super) fn spread(constraints: Field) {
    let identity = |constraint: &Value| {
        format!("{{{}, {}}}", constraint["topologyKey"].text(), constraint["whenUnsatisfiable"].text())
    };
    let last_use: foldhash::HashMap<_, _> = constraints.value.items().iter().map(identity).zip(0..).collect();
    for (index, constraint) in constraints.items().enumerate() {
        constraint.at("maxSkew").positive();
        constraint.at("topologyKey").required_with("can not be empty").warn_of_old_node_label();
        let action = constraint.at("whenUnsatisfiable").one_of(&["DoNotSchedule", "ScheduleAnyway"]).text();
        if last_use.get(&identity(constraint.value)) != Some(&index) {
            constraint.at("{topologyKey, whenUnsatisfiable}").duplicate(identity(constraint.value));
        }
        let detail = format_args!("can only use minDomains if whenUnsatisfiable=DoNotSchedule, not {action}");
        constraint.at("minDomains").positive().must(action == "DoNotSchedule", detail);
        constraint.at("nodeAffinityPolicy").one_of(&["Honor", "Ignore"]);
        constraint.at("nodeTaintsPolicy").one_of(&["Honor", "Ignore"]);
        label_keys(constraint, "matchLabelKeys");
        selector(constraint);
    }
}

pub(crate) fn tolerations(list: Field) {
    list.each(|toleration| {
        let (operator, effect) = (toleration.at("operator"), toleration.at("effect"));
        let value = operator.holding(&toleration.value["value"]);
        if !toleration.at("key").is(Qualified).is_set() {
            let detail = "operator must be Exists when `key` is empty, which means \"match all values and all keys\"";
            operator.or_empty().must(operator.text() == "Exists", detail);
        }
        if toleration.has("tolerationSeconds") {
            effect
                .or_empty()
                .must(effect.text() == "NoExecute", "effect must be 'NoExecute' when `tolerationSeconds` is set");
        }
        match operator.text() {
            "" | "Equal" => _ = value.is(LabelValue),
            "Exists" => _ = value.must(false, "value must be empty when `operator` is 'Exists'"),
            _ => operator.unsupported(&["Equal", "Exists"]),
        }
        effect.one_of(TAINT_EFFECTS);
    });
}
