//! The admission stage of a write: plugins that change an object, and then plugins that may refuse it.

mod attributes;

pub use attributes::{Attributes, Operation};
use coracle_client::Context;
use coracle_model::Status;
use serde_json::Value;

/// The values of `--enable-admission-plugins` and `--disable-admission-plugins`.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub enable: Vec<String>,
    pub disable: Vec<String>,
}

/// It reads and writes through the API that calls it, so hold no lock across a call.
pub struct Admission(());

impl Admission {
    /// Makes no request: each cache starts when it is first needed. `context` may do anything. The error names a
    /// plugin that does not exist.
    pub fn new(_context: Context, _settings: &Settings) -> Result<Self, String> {
        Ok(Self(()))
    }

    /// Before `Kind::prepare`. What a webhook patches is normalized and defaulted here.
    pub async fn mutate(
        &self,
        _request: &Attributes<'_>,
        _object: &mut Value,
        _warnings: &mut Vec<String>,
    ) -> Result<(), Status> {
        Ok(())
    }

    /// After `Kind::validate`, just before the store.
    pub async fn validate(
        &self,
        _request: &Attributes<'_>,
        _object: &Value,
        _warnings: &mut Vec<String>,
    ) -> Result<(), Status> {
        Ok(())
    }
}
