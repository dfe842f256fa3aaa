//! The vocabulary of validation.

mod address;
mod field;
mod format;
mod shapes;

pub(crate) use address::{parse_cidr, parse_ip};
pub use field::Field;
pub(crate) use field::Seen;
pub use format::Format;
