//! Takes the values of Secrets out of text.

use base64::prelude::*;
use coracle_model::json::Read;
use serde_json::Value;

/// Shorter values, such as `1` or `yes`, would blot out ordinary text.
const SHORTEST: usize = 4;

#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// The `limitBytes` to read a log with.
    pub const LOG_BYTES: usize = 64 << 10;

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
        values.sort();
        values.dedup();
        Self(values)
    }

    /// Values that overlap or touch become one marker.
    pub fn redact(&self, text: &str) -> String {
        let mut is_secret = vec![false; text.len()];
        for (at, found) in self.0.iter().flat_map(|secret| text.match_indices(secret.as_str())) {
            is_secret[at..at + found.len()].fill(true);
        }
        let mut redacted = String::new();
        for (at, character) in text.char_indices() {
            if !is_secret[at] {
                redacted.push(character);
            } else if at == 0 || !is_secret[at - 1] {
                redacted.push_str("[secret]");
            }
        }
        redacted
    }

    /// The lines of a log that are not blank, redacted and then cut short.
    pub fn log_lines(&self, log: &str) -> Vec<String> {
        const LONGEST_LINE: usize = 200;
        // The limit may have cut a secret in two.
        let log = if log.len() < Self::LOG_BYTES { log } else { log.rsplit_once('\n').map_or("", |(whole, _)| whole) };
        let shortened = |line: &str| line[..line.floor_char_boundary(LONGEST_LINE)].trim_end().to_owned();
        self.redact(log).lines().filter(|line| !line.trim().is_empty()).map(shortened).collect()
    }
}

#[test]
fn markers_are_not_redacted_again_and_a_cut_line_is_dropped() {
    let secrets = Secrets::of([&serde_json::json!({"stringData": {"a": "secret", "b": "ecret", "c": "hunter2"}})]);
    assert_eq!(secrets.redact("é secret, hunter2"), "é [secret], [secret]");
    assert_eq!(secrets.log_lines(&format!("first\n{}hunt", " ".repeat(Secrets::LOG_BYTES))), ["first"]);
}
