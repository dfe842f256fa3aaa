//! The API server, its extensions, and the loops that work on every kind.

mod collection;
mod definitions;
mod discovery;
mod fields;
mod namespaces;
mod openapi;
mod policies;
mod quota;
mod reading;
mod webhooks;

pub fn cases() -> Vec<super::Case> {
    [
        collection::cases(),
        definitions::cases(),
        discovery::cases(),
        fields::cases(),
        namespaces::cases(),
        openapi::cases(),
        policies::cases(),
        quota::cases(),
        reading::cases(),
        webhooks::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
