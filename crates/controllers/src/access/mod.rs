//! The loops behind certificates, legacy tokens and aggregated roles.

pub mod aggregation;
pub mod certificates;
pub mod token_secrets;
