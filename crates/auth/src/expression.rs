//! CEL expressions in the configuration files.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Expression {
    pub source: String,
}

impl TryFrom<String> for Expression {
    type Error = anyhow::Error;

    fn try_from(source: String) -> Result<Self> {
        bail!("CEL expressions such as {source:?} are not supported")
    }
}

impl Expression {
    pub fn evaluate(&self, variable: &str, value: &Value) -> Result<Value> {
        bail!("cannot evaluate {:?} with {variable} = {value}", self.source)
    }
}
