//! Finds the line of a field, and how its value is spelt. It parses the text again, which few callers pay for.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{Event, Parser};

enum Within {
    /// With the key whose value comes next.
    Mapping(Option<String>),
    /// With the index of the next item.
    Sequence(usize),
}

struct Field {
    /// Such as `.spec.ports.0`.
    path: String,
    line: usize,
    /// Set if the value is a scalar.
    word: Option<String>,
}

/// Every key and item.
fn fields(text: &str) -> Vec<Field> {
    let (mut fields, mut open) = (Vec::<Field>::new(), Vec::<(String, Within)>::new());
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let opens = match event {
            Event::MappingStart { .. } => Some(Within::Mapping(None)),
            Event::SequenceStart { .. } => Some(Within::Sequence(0)),
            Event::Scalar { .. } | Event::Alias { .. } => None,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        let is_key = matches!(open.last(), Some((_, Within::Mapping(None))));
        let mut note = |path: String| {
            fields.push(Field { path: path.clone(), line: span.start.line(), word: None });
            path
        };
        let path = match open.last_mut() {
            None => note(String::new()),
            Some((parent, Within::Sequence(next))) => note(format!("{parent}.{}", std::mem::replace(next, *next + 1))),
            Some((parent, Within::Mapping(key))) => key.take().unwrap_or_else(|| {
                key.insert(note(format!("{parent}.{}", event.scalar().map_or("", |(name, _)| name)))).clone()
            }),
        };
        if let Some(field) = fields.last_mut().filter(|_| !is_key) {
            field.word = event.scalar().map(|(word, _)| word.to_owned());
        }
        open.extend(opens.map(|within| (path, within)));
    }
    fields
}

/// By paths such as `.spec.ports.0`.
pub fn words(text: &str) -> HashMap<String, String> {
    fields(text).into_iter().filter_map(|field| Some((field.path, field.word?))).collect()
}

pub fn find(text: &str, field: &str) -> usize {
    let (fields, wanted) = (fields(text), format!(".{}.", field.trim_matches('.').replace('[', ".").replace(']', "")));
    let leads_to = |path: &str, longer: &str| longer.strip_prefix(path).is_some_and(|rest| rest.starts_with('.'));
    let above = fields.iter().filter(|field| leads_to(&field.path, &wanted)).max_by_key(|field| field.path.len());
    let Some(Field { path: above, line, .. }) = above else { return 1 };
    // An apply names an item by its key, as in `containers[name="web"].image`. The rest may still be unique.
    let rest = field.rsplit_once(']').filter(|(before, _)| before.contains('=')).map_or("", |(_, rest)| rest);
    let mut below =
        fields.iter().filter(|Field { path, .. }| !rest.is_empty() && leads_to(above, path) && path.ends_with(rest));
    match (below.next(), below.next()) {
        (Some(only), None) => only.line,
        _ => *line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_or_the_nearest_above_it_is_found() {
        let text =
            "# note\nspec:\n  containers:\n  - name: a\n    image: x\n  - name: b\n    tty: 1\nlabels:\n  a.b/c: d\n";
        for (field, line) in [
            ("", 2),
            ("spec.containers[0].image", 5),
            ("spec.containers[1].image", 6),
            (".spec.containers[name=\"b\"].tty", 7),
            (".spec.containers[name=\"b\"].name", 3),
            ("labels[a.b/c]", 9),
            ("status", 2),
        ] {
            assert_eq!(find(text, field), line, "{field}");
        }
    }
}
