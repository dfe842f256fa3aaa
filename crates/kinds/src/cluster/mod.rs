//! The small kinds that have a group to themselves.

pub(crate) mod api_service;
pub(crate) mod autoscaler;
mod autoscaler_v1;
pub(crate) mod classes;
pub(crate) mod custom_resource_definition;
pub(crate) mod disruption_budget;
pub(crate) mod lease;
