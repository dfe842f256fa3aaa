//! Validation of resource names, requests and limits.

use coracle_model::resources::{PodResources, is_huge_pages};

use crate::prelude::*;

const OF_CONTAINERS: &[&str] = &["cpu", "memory", "ephemeral-storage"];
const OTHER_AMOUNTS: &[&str] = &[
    "storage",
    "requests.cpu",
    "requests.memory",
    "requests.storage",
    "requests.ephemeral-storage",
    "limits.cpu",
    "limits.memory",
    "limits.ephemeral-storage",
];
const OBJECT_COUNTS: &[&str] = &[
    "pods",
    "resourcequotas",
    "services",
    "replicationcontrollers",
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
    "services.nodeports",
    "services.loadbalancers",
];

pub(crate) fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}

pub(crate) fn is_standard(name: &str) -> bool {
    [OF_CONTAINERS, OTHER_AMOUNTS, OBJECT_COUNTS].iter().any(|names| names.contains(&name))
        || is_huge_pages(name.strip_prefix("requests.").unwrap_or(name))
}

fn is_extended(name: &str) -> bool {
    !is_native(name) && !name.starts_with("requests.") && Qualified.accepts(&format!("requests.{name}"))
}

pub(super) fn suits_whole_pod(name: &str) -> bool {
    matches!(name, "cpu" | "memory") || is_huge_pages(name)
}

/// Judges the key of `entry`, and says whether it is a standard name or has a domain.
pub(crate) fn resource_name(entry: Field, name: &str) -> bool {
    let known = name.contains('/') || is_standard(name);
    entry.text_is(name, Qualified);
    if !known && Qualified.accepts(name) {
        entry.invalid_as(name, "must be a standard resource type or fully qualified");
    }
    known
}

pub(crate) fn container_resource_name(entry: Field, name: &str) {
    if OF_CONTAINERS.contains(&name) {
        return;
    }
    resource_name(entry, name);
    if !name.contains('/') && !is_huge_pages(name) {
        entry.invalid_as(name, "must be a standard resource for containers");
    } else if !is_native(name) && !is_extended(name) {
        entry.invalid_as(name, "doesn't follow extended resource name standard");
    }
}

/// Judges the quantity of the resource `name`.
pub(crate) fn amount(entry: Field, name: &str) {
    entry.non_negative();
    if entry.quantity().is_some_and(|amount| !amount.is_whole()) && (OBJECT_COUNTS.contains(&name) || is_extended(name))
    {
        entry.invalid("must be an integer");
    }
}

fn amounts(list: Field, judge_name: fn(Field, &str)) {
    for (name, entry) in list.entries() {
        judge_name(entry, name);
        amount(entry, name);
        if let Some(size) = name.strip_prefix("hugepages-") {
            let size = size.parse::<Quantity>().ok().filter(|size| size.is_whole() && *size > Quantity::ZERO);
            let fits = size.zip(entry.quantity()).is_some_and(|(size, amount)| amount.value() % size.value() == 0);
            entry.must(fits, format_args!("{} is not positive integer multiple of {name}", entry.text()));
        }
        if entry.text().ends_with('m') && matches!(name, "memory" | "ephemeral-storage") {
            entry.warn(format_args!("fractional byte value {:?} is invalid, must be an integer", entry.text()));
        }
    }
}

fn requirements(resources: Field, judge_name: fn(Field, &str)) {
    let (limits, requests) = (resources.at("limits"), resources.at("requests"));
    amounts(limits, judge_name);
    amounts(requests, judge_name);
    for (name, request) in requests.value.entries() {
        let (limit, request) = (&limits.value[name], requests.holding(request));
        if is_native(name) && !is_huge_pages(name) {
            let within = limit.is_null() || request.quantity() <= limit.quantity();
            request.must(within, format_args!("must be less than or equal to {name} limit of {}", limit.text()));
        } else if limit.is_null() {
            limits.missing("Limit must be set for non overcommitable resources");
        } else {
            request.must(
                request.quantity() == limit.quantity(),
                format_args!("must be equal to {name} limit of {}", limit.text()),
            );
        }
    }
    huge_pages_need_more(resources, limits.value.entries().chain(requests.value.entries()).map(|(name, _)| name));
}

fn huge_pages_need_more<'n>(resources: Field, names: impl Iterator<Item = &'n str>) {
    let (huge, usual) = names.fold((false, false), |(huge, usual), name| {
        (huge || is_huge_pages(name), usual || matches!(name, "cpu" | "memory"))
    });
    if huge && !usual {
        resources.forbidden("HugePages require cpu or memory");
    }
}

pub(super) fn of_container(resources: Field, pod_claims: &Seen<&str>) {
    requirements(resources, container_resource_name);
    let (mut whole, mut used) = (Seen::default(), Seen::default());
    resources.at("claims").each(|claim| {
        let (name, request) = (claim.holding(&claim.value["name"]).required(), claim.at("request").is(Label));
        if !name.is_set() {
            return;
        }
        if whole.contains(name.text()) || !used.insert((name.text(), request.text())) {
            name.duplicate(joined([name.text(), request.text()].into_iter().filter(|part| !part.is_empty()), "/"));
        }
        if !request.is_set() {
            whole.insert(name.text());
        }
        if !pod_claims.contains(name.text()) {
            let mut known: Vec<_> = pod_claims.iter().take(20).copied().collect();
            known.sort_unstable();
            let known = if known.is_empty() { " which is empty".into() } else { format!(": {}", known.join(", ")) };
            let detail = format_args!("must be one of the names in pod.spec.resourceClaims{known}");
            name.report(coracle_model::FieldErrorKind::NotFound, Some(name.value), &detail);
        }
    });
}

pub(crate) fn overhead(overhead: Field) {
    amounts(overhead.at("limits").holding(overhead.value), container_resource_name);
    huge_pages_need_more(overhead, overhead.value.entries().map(|(name, _)| name));
}

pub(super) fn of_whole_pod(spec: Field) {
    let Some(resources) = spec.given("resources") else { return };
    if spec.at("os.name").text() == "windows" {
        return resources.forbidden("may not be set for a windows pod");
    }
    resources.at("claims").absent("claims may not be set for Resources at pod-level");
    requirements(resources, |entry, name| {
        if resource_name(entry, name) && Qualified.accepts(name) && !suits_whole_pod(name) {
            entry.holding(&name.into()).unsupported(&["cpu", "hugepages-", "memory"]);
        }
    });
    let containers = PodResources::from_spec(spec.value);
    for (side, sums) in
        [("requests", containers.peak(|each| &each.requests)), ("limits", containers.peak(|each| &each.limits))]
    {
        for (name, sum) in sums.iter().filter(|(name, _)| side == "requests" || is_huge_pages(name)) {
            let list = resources.at(side);
            let own = list.key(name);
            own.must(
                own.quantity() >= Some(sum),
                format_args!("must be greater than or equal to aggregate container {side} of {sum}"),
            );
        }
    }
    resources.at("containers").holding(&spec.value["containers"]).each(|container| {
        for (name, limit) in container.holding(container.value.at("resources.limits")).entries() {
            let most = &resources.value["limits"][name];
            let within = most.is_null() || limit.quantity() <= most.quantity();
            limit
                .at("limits")
                .holding(limit.value)
                .must(within, format_args!("must be less than or equal to pod limits of {}", most.text()));
        }
    });
}
