//! Per built-in kind, only what differs: defaults, validation, columns and field selectors. No I/O.
//!
//! To add a kind, write its `Row` in a file of its group's folder and list that in `builtin.rs`.

mod access;
mod apps;
mod batch;
mod builtin;
mod check;
mod cluster;
mod column;
mod core;
mod custom;
mod devices;
mod kind;
mod lookup;
mod metadata;
mod networking;
mod pod;
mod prelude;
mod row;
mod scale;
mod storage;
mod write;

pub use access::policy::ADMISSION_VARIABLES;
pub use builtin::builtin;
pub use check::Format;
pub use column::Column;
pub use custom::version_rank;
pub use kind::{Conversion, Generation, Habits, Kind, Rules, Subresource};
pub use pod::bind;
pub use scale::ScalePaths;
pub use write::{Findings, Part, Write};
