//! IPAddress and ServiceCIDR.

use crate::prelude::*;

pub(crate) static IP_ADDRESSES: Row = Row {
    short_names: &["ip"],
    name: CanonicalIp,
    validate: |address, _| _ = address.at("spec.parentRef").present("").then(parent),
    validate_change: |address, old| address.immutable(old, &["spec.parentRef"]),
    cells: &[NAME, Cell::new("ParentRef", With(parent_text))],
    ..Row::of(resource::IP_ADDRESSES)
};

pub(crate) static SERVICE_CIDRS: Row = Row {
    habits: Habits { status_ignores: &["metadata", "spec"], ..Habits::USUAL },
    validate: |range, _| ranges(range.at("spec.cidrs")),
    validate_change: |range, old| {
        let (ranges, were) = (range.at("spec.cidrs"), old.at("spec.cidrs").items());
        ranges.must(ranges.value.items().starts_with(were), "field is immutable");
    },
    cells: &[NAME, Cell::new("CIDRs", With(|range| joined(range.at("spec.cidrs").texts(), ","))), AGE],
    ..Row::with_status(resource::SERVICE_CIDRS, "{}")
};

fn parent(parent: Field) {
    parent.at("group").is(Subdomain);
    parent.at("resource").required().is(PathSegment);
    parent.at("name").required().is(PathSegment);
    parent.at("namespace").is(PathSegment);
}

fn ranges(ranges: Field) {
    ranges.required_with("at least one CIDR required").must(ranges.count() <= 2, "may only hold up to 2 values").each(
        |range| {
            range.must(
                range.cidr().is_none_or(|network| network.to_string() == range.text()),
                "must not have bits set beyond the prefix length",
            );
        },
    );
    if ranges.count() == 2 {
        ranges.one_per_family(
            ranges.value.texts(),
            "may specify no more than one IP for each IP family, i.e 192.168.0.0/24 and 2001:db8::/64",
        );
    }
}

fn parent_text(address: &Value) -> String {
    let parent = address.at("spec.parentRef");
    let present = |fields: &'static [&str]| fields.iter().filter_map(|field| parent[field].as_str());
    format!(
        "{}/{}",
        joined(present(&["resource", "group"]), ".").to_lowercase(),
        joined(present(&["namespace", "name"]), "/")
    )
}
