//! Takes the values of Secrets out of text.

use base64::prelude::*;
use coracle_model::json::Read;
use serde_json::Value;

/// Shorter values, such as `1` or `yes`, would blot out ordinary text.
const SHORTEST: usize = 4;

/// Longest first, so that one inside another is not left half shown.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Each line of each value, and its base64 form.
    pub fn of<'a>(secrets: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut values = Vec::new();
        for secret in secrets {
            for (_, written) in secret["data"].entries().chain(secret["stringData"].entries()) {
                let written = written.plain_text();
                let decoded = BASE64_STANDARD.decode(&written).unwrap_or_default();
                let decoded = String::from_utf8_lossy(&decoded);
                values.extend(decoded.lines().chain(written.lines()).map(|line| line.trim().to_owned()));
            }
        }
        values.retain(|value| value.len() >= SHORTEST);
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self(values)
    }

    pub fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(secret, "[secret]"))
    }

    /// The lines of a log that are not blank, redacted and then cut short.
    pub fn log_lines(&self, log: &str) -> Vec<String> {
        const LONGEST_LINE: usize = 200;
        let shortened = |line: &str| line[..line.floor_char_boundary(LONGEST_LINE)].trim_end().to_owned();
        self.redact(log).lines().filter(|line| !line.trim().is_empty()).map(shortened).collect()
    }
}
