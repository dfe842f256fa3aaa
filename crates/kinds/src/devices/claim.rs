//! ResourceClaim and ResourceClaimTemplate.

use super::MOST_ITEMS;
use crate::prelude::*;

const HABITS: Habits = Habits { delete_returns_object: true, status_ignores: &["metadata", "spec"], ..Habits::USUAL };

pub(crate) static CLAIMS: Row = Row {
    habits: HABITS,
    defaults: |claim| defaults(claim.place("spec")),
    validate: |claim, _| validate(claim.at("spec.devices")),
    validate_change: |claim, old| claim.immutable(old, &["spec"]),
    validate_status,
    cells: &[NAME, Cell::new("State", With(state)), AGE],
    ..Row::with_status(resource::RESOURCE_CLAIMS, "{}")
};

pub(crate) static TEMPLATES: Row = Row {
    habits: HABITS,
    defaults: |template| defaults(template.place("spec.spec")),
    validate: |template, _| {
        template.at("spec.metadata").template_metadata();
        validate(template.at("spec.spec.devices"));
    },
    validate_change: |template, old| template.immutable(old, &["spec"]),
    cells: &[NAME, AGE],
    ..Row::of(resource::RESOURCE_CLAIM_TEMPLATES)
};

fn defaults(spec: &mut Value) {
    let one = |request: &mut Value| {
        request.fill("allocationMode", "ExactCount");
        if request["allocationMode"] == "ExactCount" {
            request.fill("count", 1);
        }
        // Off by default in upstream 1.34.
        request.remove("tolerations");
        request.remove("capacity");
    };
    for request in spec.items_mut("devices.requests") {
        request.at_mut("exactly").map(one);
        request.items_mut("firstAvailable").iter_mut().for_each(one);
    }
}

fn validate(devices: Field) {
    let (mut names, mut known) = (Seen::default(), Seen::default());
    devices.at("requests").max_items(MOST_ITEMS).each(|request| {
        let name = request.at("name").is(Label).unique(&mut names).text();
        known.insert(name.to_owned());
        match request.count_of(&["exactly", "firstAvailable"]) {
            0 => request.missing("exactly one of `exactly` or `firstAvailable` is required"),
            1 => {}
            _ => {
                return request.invalid_as(
                    Value::Null,
                    "exactly one of `exactly` or `firstAvailable` is required, but multiple fields are set",
                );
            }
        }
        request.at("exactly").then(wanted_devices);
        let mut options = Seen::default();
        request.at("firstAvailable").max_items(8).each(|option| {
            known.insert(format!("{name}/{}", option.at("name").is(Label).unique(&mut options).text()));
            wanted_devices(option);
        });
    });
    let refers = |holder: Field| {
        let mut seen = Seen::default();
        holder.at("requests").max_items(MOST_ITEMS).each(|name| {
            let detail =
                "must be the name of a request in the claim or the name of a request and a subrequest separated by '/'";
            name.must(known.contains(name.text()), detail).unique(&mut seen);
        });
    };
    devices.at("constraints").max_items(MOST_ITEMS).each(|constraint| {
        refers(constraint);
        constraint.at("matchAttribute").present("").then(|name| {
            super::attribute_name(name, name.text());
            name.must(name.text().contains('/'), "must include a domain");
        });
    });
    devices.at("config").max_items(MOST_ITEMS).each(|configuration| {
        refers(configuration);
        super::configuration(configuration);
    });
}

fn wanted_devices(request: Field) {
    request.at("deviceClassName").required().is(Subdomain);
    super::selectors(request.at("selectors"));
    let count = request.at("count");
    match request.at("allocationMode").one_of(&["All", "ExactCount"]).text() {
        "All" => _ = count.must(false, "must not be specified when allocationMode is 'All'"),
        "ExactCount" => _ = count.positive(),
        _ => {}
    }
}

fn validate_status(claim: Field, old: &Value) {
    let (users, mut uids) = (claim.at("status.reservedFor").max_items(256), Seen::default());
    users.each(|user| {
        user.needs(&["resource", "name", "uid"]);
        user.holding(&user.value["uid"]).unique(&mut uids);
    });
    if !claim.has("status.allocation") {
        users.absent("may not be specified when `allocated` is not set");
    } else if old.at("status.allocation").is_set() {
        claim.immutable(old, &["status.allocation"]);
    }
}

fn state(claim: &Value) -> String {
    let marks = [
        ("metadata.deletionTimestamp", "deleted"),
        ("status.allocation", "allocated"),
        ("status.reservedFor", "reserved"),
    ];
    let states = joined(marks.iter().filter(|(path, _)| claim.at(path).is_set()).map(|(_, state)| state), ",");
    if states.is_empty() { "pending".into() } else { states }
}
