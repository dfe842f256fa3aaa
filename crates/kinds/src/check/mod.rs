//! The vocabulary of validation.

mod address;
mod field;
mod format;
mod shapes;

pub(crate) use address::{parse_cidr, parse_ip};
pub(crate) use field::{Field, Seen};
pub use format::Format;
pub(crate) use format::is_lowercase_word;
