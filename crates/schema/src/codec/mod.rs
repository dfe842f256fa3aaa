//! Bytes to values and back.

mod excerpt;
pub mod json;
pub(crate) mod lexer;
mod normalize;
mod outline;
pub mod protobuf;
pub(crate) mod scalars;
pub mod yaml;

use serde_json::Value;

pub use self::excerpt::Excerpt;
pub(crate) use self::normalize::normalize_part;
pub use self::normalize::{normalize, prune};
use crate::{Error, Finding, Schema};

/// A wire format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Yaml,
    Protobuf,
}

/// A value, and the fields that were lost on the way, for [`FieldValidation::judge`](crate::FieldValidation::judge).
#[derive(Debug)]
pub struct Decoded {
    pub value: Value,
    pub findings: Vec<Finding>,
}

/// Reads a body and [`normalize`]s it. `apiVersion` and `kind` stay as sent (perhaps absent), for the caller to check.
pub fn decode(format: Format, body: &[u8], schema: &Schema) -> Result<Decoded, Error> {
    let mut decoded = match format {
        Format::Protobuf => Decoded { value: protobuf::decode(body, Some(schema))?, findings: Vec::new() },
        _ => parse(format, body)?,
    };
    decoded.findings.append(&mut normalize(&mut decoded.value, schema)?);
    Ok(decoded)
}

/// Reads a body as it is, for patches and applies. Only duplicate fields are found. Protobuf names its own kind.
pub fn parse(format: Format, body: &[u8]) -> Result<Decoded, Error> {
    match format {
        Format::Json => json::parse_request(body),
        Format::Yaml => yaml::parse(body),
        Format::Protobuf => Ok(Decoded { value: protobuf::decode(body, None)?, findings: Vec::new() }),
    }
}
