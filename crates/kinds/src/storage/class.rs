//! StorageClass and VolumeAttributesClass.

use coracle_model::Labels;
use coracle_model::storage::marks_default;

use crate::prelude::*;

const MOST_PARAMETER_BYTES: usize = 256 << 10;

pub(crate) static STORAGE_CLASSES: Row = Row {
    short_names: &["sc"],
    habits: super::RETURNED_ON_DELETE,
    defaults: |class| {
        class.fill("reclaimPolicy", "Delete");
        class.fill("volumeBindingMode", "Immediate");
    },
    validate: |class, _| {
        driver(class.at("provisioner"));
        parameters(class.at("parameters"));
        class.at("reclaimPolicy").optional().one_of(&["Delete", "Retain"]);
        class.at("volumeBindingMode").one_of(&["Immediate", "WaitForFirstConsumer"]);
        topologies(class.at("allowedTopologies"));
    },
    validate_change: |class, old| {
        class.changed(old, &["parameters", "provisioner", "reclaimPolicy"], frozen);
        class.immutable(old, &["volumeBindingMode"]);
    },
    cells: &[
        Cell::new("Name", With(marked_name)).formatted("name"),
        Cell::new("Provisioner", Text("provisioner")),
        Cell::new("ReclaimPolicy", Text("reclaimPolicy")),
        Cell::new("VolumeBindingMode", Text("volumeBindingMode")),
        Cell::new("AllowVolumeExpansion", Flag("allowVolumeExpansion")).typed("string"),
        AGE,
    ],
    ..Row::of(resource::STORAGE_CLASSES)
};

pub(crate) static ATTRIBUTES_CLASSES: Row = Row {
    short_names: &["vac"],
    habits: super::RETURNED_ON_DELETE,
    validate: |class, _| {
        driver(class.at("driverName"));
        parameters(class.at("parameters").required_with("must contain at least one key/value pair"));
    },
    validate_change: |class, old| class.changed(old, &["driverName", "parameters"], frozen),
    cells: &[Cell::new("Name", With(marked_name)).formatted("name"), Cell::new("DriverName", Text("driverName")), AGE],
    ..Row::of(resource::VOLUME_ATTRIBUTES_CLASSES)
};

fn frozen(field: Field) {
    field.forbidden(format_args!("updates to {field} are forbidden."));
}

fn driver(name: Field) {
    if name.required().is_set() {
        Qualified.faults(&name.text().to_lowercase(), &mut |fault| name.invalid(fault));
    }
}

fn parameters(parameters: Field) {
    if parameters.count() > 512 {
        return parameters.too_long(512);
    }
    if parameters.value[""].is_set() {
        parameters.invalid_as("", "field can not be empty.");
    }
    if parameters.value.entries().map(|(key, value)| key.len() + value.text().len()).sum::<usize>()
        > MOST_PARAMETER_BYTES
    {
        parameters.too_long(MOST_PARAMETER_BYTES);
    }
}

fn topologies(terms: Field) {
    let mut distinct = Seen::default();
    terms.each(|term| {
        let mut keys = Seen::default();
        let expressions = term.at("matchLabelExpressions").each(|expression| {
            let mut values = Seen::default();
            expression.at("values").required().each(|value| _ = value.unique(&mut values));
            expression.at("key").is(Qualified).unique(&mut keys).warn_of_old_node_label();
        });
        if !expressions.is_set() || !distinct.insert(expressions.value.to_string()) {
            expressions.duplicate("");
        }
    });
}

fn marked_name(class: &Value) -> String {
    let is_default = marks_default(&Labels::from_value(class.at("metadata.annotations")));
    format!("{}{}", class.at("metadata.name").text(), if is_default { " (default)" } else { "" })
}
