//! Patterns: the part of a value that a test cares about.
//!
//! A map matches if each of its fields does, and a list if each of its items matches some item. `null`, `[]`, `0`,
//! `false` and `''` also match a missing field, as the API leaves those out. `'*'` matches any value that is there, and
//! `~word` any text that contains the word.

use serde_json::Value;

use super::Read;

pub fn check(value: &Value, pattern: &Value) -> Result<(), String> {
    let holds = match pattern {
        Value::Object(fields) => {
            let field = |(name, part): (&String, _)| check(&value[name], part).map_err(|why| format!(".{name}{why}"));
            return fields.iter().try_for_each(field);
        }
        Value::Array(parts) if parts.is_empty() => value.items().is_empty(),
        Value::Array(parts) => parts.iter().all(|part| value.items().iter().any(|item| check(item, part).is_ok())),
        Value::String(any) if any == "*" => !value.is_null() && value != "",
        Value::String(word) if word.starts_with('~') => value.text().contains(&word[1..]),
        _ => value == pattern || (value.is_null() && (pattern == 0 || pattern == false || pattern == "")),
    };
    if holds { Ok(()) } else { Err(format!(" is {:.1500}, not {pattern}", value.to_string())) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::check;

    #[test]
    fn a_pattern_matches_only_what_it_describes() {
        let value = json!({"a": [{"b": 1, "c": "text"}, {"b": 2}], "d": true});
        for pattern in [json!({"a": [{"b": 2}, {"c": "~ex"}]}), json!({"d": "*", "e": null, "f": [], "g": {"h": 0}})] {
            assert_eq!(check(&value, &pattern), Ok(()));
        }
        let wrong = [json!({"a": [{"b": 2, "c": "text"}]}), json!({"a": []}), json!({"d": false}), json!({"d": null})];
        for pattern in wrong.into_iter().chain([json!({"e": "*"}), json!({"e": 1}), json!({"a": [{"c": "~no"}]})]) {
            assert!(check(&value, &pattern).is_err(), "{pattern}");
        }
    }
}
