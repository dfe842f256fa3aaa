//! Bounds on how deep a value nests, and on how far copies can make it grow.

use serde_json::Value;

use crate::Error;

/// How deep objects and lists may nest in a request.
pub const MAX_DEPTH: usize = 1000;

pub(crate) fn too_deep() -> Error {
    Error::Malformed(format!("exceeded max depth: values may nest at most {MAX_DEPTH} levels deep"))
}

/// What aliases, `copy` operations or defaults may still add to one request, in about the bytes of its JSON.
pub(crate) struct Growth {
    left: usize,
    cause: &'static str,
}

impl Growth {
    const MEBIBYTES: usize = 4;

    pub fn new(cause: &'static str) -> Self {
        Self { left: Self::MEBIBYTES << 20, cause }
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        let exceeded = || Error::TooLarge(format!("{} would add more than {} MiB", self.cause, Self::MEBIBYTES));
        self.left = self.left.checked_sub(bytes).ok_or_else(exceeded)?;
        Ok(())
    }

    /// Pays for a copy of `value` that will sit inside `depth` objects and lists.
    pub fn copy(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        match value {
            Value::Array(_) | Value::Object(_) if depth >= MAX_DEPTH => Err(too_deep()),
            Value::Array(items) => {
                self.spend(8)?;
                items.iter().try_for_each(|item| self.copy(item, depth + 1))
            }
            Value::Object(members) => {
                self.spend(32)?;
                members.iter().try_for_each(|(key, value)| {
                    self.spend(key.len())?;
                    self.copy(value, depth + 1)
                })
            }
            Value::String(text) => self.spend(text.len() + 4),
            _ => self.spend(4),
        }
    }
}

pub(crate) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
