//! LimitRange.

use std::collections::BTreeSet;

use crate::pod;
use crate::prelude::*;

const LISTS: [&str; 5] = ["max", "min", "default", "defaultRequest", "maxLimitRequestRatio"];

pub(crate) static LIMIT_RANGES: Row = Row {
    short_names: &["limits"],
    habits: Habits { creates_on_update: true, ..Habits::USUAL },
    defaults: |range| range.items_mut("spec.limits").iter_mut().for_each(defaults),
    validate: |range, _| {
        let mut types = Seen::default();
        range.at("spec.limits").each(|limit| {
            limit.at("type").unique(&mut types);
            validate(limit);
        });
    },
    ..Row::of(resource::LIMIT_RANGES)
};

fn defaults(limit: &mut Value) {
    pod::round_amounts(limit, &LISTS);
    if limit["type"] == "Container" {
        for (from, to) in [("max", "default"), ("default", "defaultRequest"), ("min", "defaultRequest")] {
            for (name, amount) in limit[from].clone().entries() {
                limit.place(to).map_mut().entry(name).or_insert(amount.clone());
            }
        }
    }
}

fn validate(limit: Field) {
    let kind = limit.at("type").is(Qualified);
    let known = kind.text().contains('/') || matches!(kind.text(), "Pod" | "Container" | "PersistentVolumeClaim");
    kind.must(known || !Qualified.accepts(kind.text()), "must be a standard limit type or fully qualified");
    let mut names = BTreeSet::new();
    for list in LISTS {
        if kind.text() == "Pod" && list.starts_with("default") {
            limit.at(list).absent("may not be specified when `type` is 'Pod'");
            continue;
        }
        for (name, entry) in limit.at(list).entries() {
            names.insert(name);
            match kind.text() {
                "Pod" | "Container" => pod::container_resource_name(entry, name),
                _ => _ = pod::resource_name(entry, name),
            }
        }
    }
    if kind.text() == "PersistentVolumeClaim" && limit.count_of(&["min.storage", "max.storage"]) == 0 {
        limit.at("limits").missing("either minimum or maximum storage value is required, but neither was provided");
    }
    names.into_iter().for_each(|name| bounds(limit, name));
}

fn bounds(limit: Field, name: &str) {
    let amount = |list: &str| {
        limit.value[list][name].quantity().filter(|_| limit.value["type"] != "Pod" || !list.starts_with("default"))
    };
    let refuse = |list: &str, detail: String| limit.at(list).key(name).invalid(detail);
    let word = |list| match list {
        "defaultRequest" => "default request",
        other => other,
    };
    for (blamed, lower, upper) in [
        ("min", "min", "max"),
        ("defaultRequest", "min", "defaultRequest"),
        ("defaultRequest", "defaultRequest", "max"),
        ("defaultRequest", "defaultRequest", "default"),
        ("default", "min", "default"),
        ("default", "default", "max"),
    ] {
        if let Some((low, high)) = amount(lower).zip(amount(upper)).filter(|(low, high)| low > high) {
            let upper = if (lower, upper) == ("defaultRequest", "default") { "default limit" } else { word(upper) };
            refuse(blamed, format!("{} value {low} is greater than {upper} value {high}", word(lower)));
        }
    }
    if let Some(ratio) = amount("maxLimitRequestRatio") {
        if ratio < Quantity::from_count(1) {
            refuse("maxLimitRequestRatio", format!("ratio {ratio} is less than 1"));
        }
        let widest = amount("max").zip(amount("min")).map(|(max, min)| max.as_f64() / min.as_f64());
        if let Some(widest) = widest.filter(|widest| ratio.as_f64() > *widest) {
            refuse("maxLimitRequestRatio", format!("ratio {ratio} is greater than max/min = {widest:.6}"));
        }
    }
    let overcommits = pod::is_native(name) && !name.starts_with("hugepages-");
    if let Some((limit, request)) =
        amount("default").zip(amount("defaultRequest")).filter(|(limit, request)| !overcommits && limit != request)
    {
        refuse(
            "defaultRequest",
            format!("default value {limit} must equal to defaultRequest value {request} in {name}"),
        );
    }
}
