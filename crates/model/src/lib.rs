//! What several crates must agree on: metadata, quantities, selectors, the shared views, and the evaluators of
//! policies. No I/O.

pub mod cron;
pub mod ending;
mod field_error;
mod field_selector;
mod int_or_string;
pub mod json;
mod labels;
mod meta;
pub mod names;
pub mod network_policy;
pub mod node;
pub mod pod;
pub mod policy;
mod quantity;
pub mod resource;
pub mod resources;
mod selector;
pub mod service;
mod status;
pub mod storage;
mod time;
mod user;

pub use field_error::{FieldError, FieldErrorKind};
pub use field_selector::{FieldRequirement, FieldSelector};
pub use int_or_string::IntOrString;
pub use labels::Labels;
pub use meta::{Condition, Meta, ObjectKey, ObjectRef, OwnerReference, null_as_default};
pub use names::{nearest, random_suffix};
pub use quantity::{Quantity, QuantityError, QuantityFormat};
pub use resource::Resource;
pub use selector::{LabelSelector, Operator, Requirement, Selector, SelectorError};
pub use status::{Cause, Details, Status};
pub use time::{MicroTime, Time, duration, go_duration, human_duration, positive_duration};
pub use user::User;

/// A string that keeps up to 24 bytes inline, as most names and labels are.
pub type Str = compact_str::CompactString;
