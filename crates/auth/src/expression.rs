//! CEL expressions in the configuration files, each over one variable.

use anyhow::Result;
use coracle_schema::cel::{Program, Scope};
use serde::Deserialize;
use serde_json::Value;

/// The variables, of which `Expression`'s parameter is an index.
const VARIABLES: [&str; 3] = ["claims", "user", "request"];

pub(crate) type OnClaims = Expression<0>;
pub(crate) type OnUser = Expression<1>;
pub(crate) type OnRequest = Expression<2>;

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Expression<const VARIABLE: usize> {
    pub source: String,
    program: Program,
}

impl<const VARIABLE: usize> TryFrom<String> for Expression<VARIABLE> {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        Ok(Self { program: Program::compile(&source, &[VARIABLES[VARIABLE]])?, source })
    }
}

impl<const VARIABLE: usize> Expression<VARIABLE> {
    fn scope(input: &Value) -> Scope<'_> {
        let mut scope = Scope::new();
        scope.bind(VARIABLES[VARIABLE], input);
        scope
    }

    pub fn evaluate(&self, input: &Value) -> Result<Value> {
        Ok(Self::scope(input).evaluate(&self.program)?)
    }

    pub fn holds(&self, input: &Value) -> Result<bool> {
        Ok(Self::scope(input).holds(&self.program)?)
    }
}
