//! Volumes of CSI drivers: staged once for the node, published for each pod, and undone in the reverse order.

mod api;
mod drivers;
mod ledger;
mod set_up;
mod source;
mod tear_down;

pub(super) use drivers::{Driver, Drivers, announce_all, deregister, register};
pub(super) use ledger::Ledger;
pub use set_up::set_up;
pub use source::Source;
pub(super) use tear_down::tear_down;

/// For a call to a driver, which may be formatting a disk.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(120);
