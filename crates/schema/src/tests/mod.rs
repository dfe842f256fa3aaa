//! Tests through the crate's interface.

mod apply;
mod cel;
mod codecs;
mod custom;
mod definitions;
mod openapi;
mod patches;
mod properties;

use serde_json::Value;

use crate::{Format, Schema, parse};

fn yaml(text: &str) -> Value {
    parse(Format::Yaml, text.as_bytes()).unwrap().value
}

fn pod() -> Schema {
    Schema::builtin("v1", "Pod").unwrap()
}

fn deployment() -> Schema {
    Schema::builtin("apps/v1", "Deployment").unwrap()
}

/// Runs `test` with as much stack as the server's threads have.
fn with_server_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(16 << 20).spawn(test).unwrap().join().unwrap();
}
