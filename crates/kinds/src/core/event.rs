//! Event, in the core group and in `events.k8s.io`, over the same objects.

use coracle_model::{Str, human_duration};

use crate::Conversion;
use crate::prelude::*;

/// A field's name in `events.k8s.io`, and in the core group.
const RENAMED: &[(&str, &str)] = &[
    ("regarding", "involvedObject"),
    ("note", "message"),
    ("reportingController", "reportingComponent"),
    ("deprecatedSource", "source"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
    ("deprecatedCount", "count"),
];
/// The core group writes these even when they are empty.
const ALWAYS_IN_CORE: [&str; 2] = ["reportingComponent", "reportingInstance"];

const CORE_FIELDS: &[&str] = &[
    "involvedObject.kind",
    "involvedObject.namespace",
    "involvedObject.name",
    "involvedObject.uid",
    "involvedObject.apiVersion",
    "involvedObject.resourceVersion",
    "involvedObject.fieldPath",
    "reason",
    "reportingComponent",
    "type",
    "source",
];
/// In the order of [`CORE_FIELDS`].
const FIELDS: &[&str] = &[
    "regarding.kind",
    "regarding.namespace",
    "regarding.name",
    "regarding.uid",
    "regarding.apiVersion",
    "regarding.resourceVersion",
    "regarding.fieldPath",
    "reason",
    "reportingController",
    "type",
];

const CELLS: &[Cell] = &[
    Cell::new("Last Seen", Timed(last_seen)),
    Cell::new("Type", Text("type")),
    Cell::new("Reason", Text("reason")),
    Cell::new("Object", With(object)),
    Cell::new("Subobject", With(|event| read(event, "involvedObject")["fieldPath"].text().into())).wide(),
    Cell::new("Source", With(source)).wide(),
    Cell::new("Message", With(|event| read(event, "message").text().trim().into())),
    Cell::new("First Seen", Timed(first_seen)).wide(),
    Cell::new(
        "Count",
        Raw(|event| event.at("series.count").as_i64().unwrap_or(read(event, "count").int().max(1)).into()),
    )
    .wide(),
    NAME.wide(),
];

pub(crate) static CORE_EVENTS: Row = Row {
    short_names: &["ev"],
    habits: Habits { creates_on_update: true, ..Habits::USUAL },
    name: PathSegment,
    any_finalizer: true,
    validate: |event, _| validate(event),
    cells: CELLS,
    fields: CORE_FIELDS,
    field_value: |event, field| (field == "source").then(|| Str::from(component(event))),
    ..Row::of(resource::EVENTS)
};

pub(crate) static EVENTS: Row = Row {
    short_names: &["ev"],
    habits: Habits { creates_on_update: true, ..Habits::USUAL },
    conversion: Some(Conversion { stored_as: resource::EVENTS, to_stored, from_stored, stored_field }),
    validate: validate_strictly,
    validate_change,
    cells: CELLS,
    fields: FIELDS,
    ..Row::of(resource::EVENTS_V1)
};

fn to_stored(event: &mut Value) {
    event.put("apiVersion", "v1");
    for (new, core) in RENAMED {
        event.map_mut().remove(*new).map(|value| event.map_mut().insert((*core).into(), value));
    }
    ALWAYS_IN_CORE.iter().for_each(|field| event.fill(field, ""));
}

fn from_stored(event: &mut Value) {
    event.put("apiVersion", "events.k8s.io/v1");
    event.map_mut().retain(|field, value| !(ALWAYS_IN_CORE.contains(&field.as_str()) && value.is_blank()));
    for (new, core) in RENAMED {
        event.map_mut().remove(*core).map(|value| event.map_mut().insert((*new).into(), value));
    }
}

fn stored_field(field: &str) -> &str {
    FIELDS.iter().zip(CORE_FIELDS).find(|(new, _)| **new == field).map_or(field, |(_, core)| core)
}

/// A field of either form, by its core name.
fn read<'e>(event: &'e Value, field: &str) -> &'e Value {
    let renamed = RENAMED.iter().find(|(_, core)| *core == field).map(|(new, _)| &event[new]);
    renamed.filter(|value| value.is_set()).unwrap_or(&event[field])
}

fn core_field<'v, 'c>(event: &'c Field<'v, '_>, field: &'c str) -> Field<'v, 'c> {
    event.at(field).holding(read(event.value, field))
}

fn validate(event: Field) {
    let (about, namespace) = (core_field(&event, "involvedObject"), event.at("metadata.namespace").text());
    let (own, is_timed) = (about.at("namespace").or_empty(), event.has("eventTime"));
    let agrees = if own.is_blank() {
        namespace == "default" || (is_timed && namespace == "kube-system")
    } else {
        is_timed || own.text() == namespace
    };
    own.must(agrees, "does not match event.namespace");
    if is_timed {
        let controller = if event.value["apiVersion"] == "v1" { "reportingComponent" } else { "reportingController" };
        event.at(controller).required().is(Qualified);
        let limited = |field: Field, most: usize| {
            if field.text().len() > most {
                field.invalid_as("", format_args!("can have at most {most} characters"));
            }
        };
        for field in ["reportingInstance", "action", "reason"] {
            limited(event.at(field).required(), 128);
        }
        limited(core_field(&event, "message"), 1024);
    }
}

fn validate_strictly(event: Field, write: &Write) {
    validate(event);
    if let Some(series) =
        event.given("series").filter(|series| write.old.is_none_or(|old| old["series"] != *series.value))
    {
        if series.at("count").int() < 2 {
            series.at("count").invalid_as("", "should be at least 2");
        }
        series.needs(&["lastObservedTime"]);
    }
    if write.old.is_some() {
        return;
    }
    event.needs(&["eventTime"]);
    let kind = event.at("type");
    if !matches!(kind.text(), "Normal" | "Warning") {
        kind.invalid_as("", format_args!("has invalid value: {}", kind.text()));
    }
    for field in ["firstTimestamp", "lastTimestamp", "count", "source"] {
        core_field(&event, field).optional().then(|old| old.invalid_as("", "needs to be unset"));
    }
}

fn validate_change(event: Field, old: &Value) {
    for field in [
        "involvedObject",
        "reason",
        "message",
        "source",
        "firstTimestamp",
        "lastTimestamp",
        "count",
        "type",
        "eventTime",
        "action",
        "related",
        "reportingController",
        "reportingInstance",
    ] {
        let now = core_field(&event, field);
        if now.value != read(old, field) {
            now.invalid("field is immutable");
        }
    }
}

fn age(times: &[&Value], now: Time) -> String {
    times.iter().find_map(|time| time.time()).map_or("<unknown>".into(), |time| human_duration(now - time))
}

fn first_seen(event: &Value, now: Time) -> String {
    age(&[read(event, "firstTimestamp"), &event["eventTime"]], now)
}

fn last_seen(event: &Value, now: Time) -> String {
    age(
        &[
            event.at("series.lastObservedTime"),
            read(event, "lastTimestamp"),
            read(event, "firstTimestamp"),
            &event["eventTime"],
        ],
        now,
    )
}

fn object(event: &Value) -> String {
    let about = read(event, "involvedObject");
    joined([about["kind"].text().to_lowercase().as_str()].into_iter().chain(about["name"].as_str()), "/")
}

fn component(event: &Value) -> &str {
    read(event, "source")["component"].as_str().unwrap_or(read(event, "reportingComponent").text())
}

fn source(event: &Value) -> String {
    let instance = read(event, "source")["host"].as_str().unwrap_or(event["reportingInstance"].text());
    if instance.is_empty() { component(event).into() } else { format!("{}, {instance}", component(event)) }
}
