//! The kinds of `resource.k8s.io`, by which pods claim devices.

pub(crate) mod claim;
pub(crate) mod slice;

use crate::prelude::*;

const MOST_ITEMS: usize = 32;
const HABITS: Habits = Habits { generation: Generation::Content, delete_returns_object: true, ..Habits::USUAL };

pub(crate) static CLASSES: Row = Row {
    habits: HABITS,
    // Off by default in upstream 1.34.
    prepare: |class, _| _ = class.remove("spec.extendedResourceName"),
    validate: |class, _| {
        selectors(class.at("spec.selectors"));
        class.at("spec.config").max_items(MOST_ITEMS).each(configuration);
    },
    cells: &[NAME, AGE],
    ..Row::of(resource::DEVICE_CLASSES)
};

fn selectors(selectors: Field) {
    selectors.max_items(MOST_ITEMS).each(|selector| {
        selector
            .at("cel")
            .present("")
            .then(|cel| _ = cel.at("expression").required().max_bytes(10 << 10).then(selector_expression));
    });
}

fn selector_expression(source: Field) {
    // Only device selectors have `cel.bind`, which our CEL lacks. They run in a driver's scheduler, not here.
    if !source.text().contains("cel.bind") {
        source.cel(&["device"], Some("bool"));
    }
}

fn configuration(configuration: Field) {
    configuration.at("opaque").present("").then(|opaque| {
        opaque.at("driver").driver_name();
        let parameters = opaque.at("parameters").present("");
        parameters.must(parameters.value.is_object(), "parameters must be a valid JSON object");
        parameters.holding(&parameters.value.to_string().into()).max_bytes(10 << 10);
    });
}

/// The name of a device's attribute or capacity.
fn attribute_name(field: Field, name: &str) {
    let (domain, identifier) =
        name.split_once('/').map_or((None, name), |(domain, identifier)| (Some(domain), identifier));
    domain.inspect(|domain| field.holding(&(*domain).into()).driver_name());
    field.holding(&identifier.into()).required().max_bytes(32).is(Identifier);
}
