//! Lease.

use crate::prelude::*;

pub(crate) static LEASES: Row = Row {
    habits: Habits { creates_on_update: true, update_needs_version: true, ..Habits::USUAL },
    any_finalizer: true,
    // Coordinated leader election is off by default in upstream 1.34.
    prepare: |lease, _| ["spec.strategy", "spec.preferredHolder"].iter().for_each(|field| _ = lease.remove(field)),
    validate: |lease, _| {
        let seconds = lease.at("spec.leaseDurationSeconds");
        seconds.must(seconds.int() > 0, "must be greater than 0");
        lease.counts(&["spec.leaseTransitions"]);
    },
    cells: &[NAME, Cell::new("Holder", Text("spec.holderIdentity")), AGE],
    ..Row::of(resource::LEASES)
};
