//! PriorityClass and RuntimeClass.

use crate::pod;
use crate::prelude::*;

const SYSTEM_PRIORITIES: [(&str, i64); 2] =
    [("system-node-critical", 2_000_001_000), ("system-cluster-critical", 2_000_000_000)];
const HIGHEST_OF_USERS: i64 = 1_000_000_000;

pub(crate) static PRIORITY_CLASSES: Row = Row {
    short_names: &["pc"],
    habits: Habits { generation: Generation::Content, ..Habits::USUAL },
    defaults: |class| class.fill("preemptionPolicy", "PreemptLowerPriority"),
    validate: validate_priority,
    validate_change: |class, old| {
        class.changed(old, &["value"], |value| value.forbidden("may not be changed in an update."));
        class.immutable(old, &["preemptionPolicy"]);
    },
    cells: &[
        NAME,
        Cell::new("Value", Int("value")),
        Cell::new("Global-Default", Flag("globalDefault")),
        AGE,
        Cell::new("PreemptionPolicy", Text("preemptionPolicy")),
    ],
    ..Row::of(resource::PRIORITY_CLASSES)
};

pub(crate) static RUNTIME_CLASSES: Row = Row {
    habits: Habits { creates_on_update: true, update_needs_version: true, ..Habits::USUAL },
    any_finalizer: true,
    validate: |class, _| {
        class.at("handler").is(Label);
        pod::overhead(class.at("overhead").holding(class.value.at("overhead.podFixed")));
        class.at("scheduling.nodeSelector").node_labels();
        let (tolerations, mut seen) = (class.at("scheduling.tolerations"), Seen::default());
        pod::tolerations(tolerations.at("tolerations").holding(tolerations.value));
        tolerations
            .items()
            .filter(|each| !seen.insert(each.value.to_string()))
            .for_each(|again| again.duplicate(again.value.clone()));
    },
    validate_change: |class, old| class.immutable(old, &["handler"]),
    cells: &[NAME, Cell::new("Handler", Text("handler")), AGE],
    ..Row::of(resource::RUNTIME_CLASSES)
};

fn validate_priority(class: Field, _: &Write) {
    let (name, value) = (class.at("metadata.name"), class.at("value"));
    if !name.text().starts_with("system-") {
        if value.int() > HIGHEST_OF_USERS {
            value.forbidden(format_args!("maximum allowed value of a user defined priority is {HIGHEST_OF_USERS}"));
        }
    } else if !SYSTEM_PRIORITIES.contains(&(name.text(), value.int())) || class.at("globalDefault").flag() {
        name.forbidden(format_args!("priority class names with 'system-' prefix are reserved for system use only. error: {} is not a known system priority class", name.text()));
    }
    class.at("preemptionPolicy").required().one_of(&["PreemptLowerPriority", "Never"]);
}
