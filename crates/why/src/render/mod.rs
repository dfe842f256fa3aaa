//! A diagnosis as text or JSON. Text from the cluster stays text in both.

mod history;
mod text;

use serde_json::{Value, json};

pub use text::{Style, printable};

use crate::{Page, Reports};

/// One report, or with `is_about_one` unset all of them under their worst verdict.
pub fn json(reports: &Reports, is_about_one: bool) -> String {
    let all = &reports.0;
    let document = match all.as_slice() {
        [only] if is_about_one => json!(only),
        _ => json!({
            "verdict": reports.verdict(),
            "findings": all.iter().flat_map(|report| &report.findings).collect::<Vec<_>>(),
            "notes": all.iter().flat_map(|report| &report.notes).collect::<Vec<_>>(),
            "unseen": all.iter().flat_map(|report| &report.unseen).collect::<std::collections::BTreeSet<_>>(),
            "reports": all,
        }),
    };
    format!("{:#}\n", cleaned(document))
}

pub fn history_json(page: &Page) -> String {
    format!("{:#}\n", cleaned(json!(page)))
}

/// `jq -r` would pass an escaped control character on to the terminal.
fn cleaned(value: Value) -> Value {
    match value {
        Value::String(text) => printable(&text).into(),
        Value::Array(items) => items.into_iter().map(cleaned).collect(),
        Value::Object(fields) => Value::Object(fields.into_iter().map(|(key, value)| (key, cleaned(value))).collect()),
        other => other,
    }
}
