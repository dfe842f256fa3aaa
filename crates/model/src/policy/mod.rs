//! The rules by which a namespace refuses an object. Each takes normalized JSON, and gives its reasons as data.

pub mod limit_range;
pub mod pod_security;
pub mod quota;
