//! The node, with real containers. Each test creates many pods at once and then checks them in turn.

mod configuration;
mod failures;
mod housekeeping;
mod lifecycle;
mod pods;
mod pressure;
mod probes;
mod simulated;
mod streams;
mod volumes;
