//! Volumes, claims, and the kinds of `storage.k8s.io`.

pub(crate) mod claim;
pub(crate) mod class;
pub(crate) mod csi;
pub(crate) mod volume;

use coracle_model::storage::{BETA_CLASS, class_of};

use crate::prelude::*;

/// Each access mode, and its short form.
const ACCESS_MODES: [(&str, &str); 4] =
    [("ReadWriteOnce", "RWO"), ("ReadOnlyMany", "ROX"), ("ReadWriteMany", "RWX"), ("ReadWriteOncePod", "RWOP")];
const RETURNED_ON_DELETE: Habits = Habits { delete_returns_object: true, ..Habits::USUAL };

const STORAGE_CLASS: Cell = Cell::new("StorageClass", With(|object| class_of(object).into()));
const ATTRIBUTES_CLASS: Cell = Cell::new("VolumeAttributesClass", TextOr("spec.volumeAttributesClassName", UNSET));
const VOLUME_MODE: Cell = Cell::new("VolumeMode", TextOr("spec.volumeMode", UNSET)).wide();
const PHASE: Cell = Cell::new(
    "Status",
    With(|object| {
        if object.at("metadata.deletionTimestamp").is_set() { "Terminating" } else { object.at("status.phase").text() }
            .into()
    }),
);

fn access_modes(modes: Field) {
    for mode in modes.value.items() {
        modes.holding(mode).one_of(&["ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"]);
    }
    let named = ACCESS_MODES.map(|(mode, _)| modes.value.texts().any(|given| given == mode));
    if named[3] && named[..3].contains(&true) {
        modes.forbidden("may not use ReadWriteOncePod with other access modes");
    }
}

fn short_modes(modes: &Value) -> String {
    joined(
        ACCESS_MODES.iter().filter(|(mode, _)| modes.texts().any(|given| given == *mode)).map(|(_, short)| short),
        ",",
    )
}

fn warn_of_class_annotation(object: Field) {
    object
        .at("metadata.annotations")
        .key(BETA_CLASS)
        .then(|old| old.warn(r#"deprecated since v1.8; use "storageClassName" attribute instead"#));
}
