//! Finds the line of a field. It parses the text again, which only a mistake pays for.

use serde_saphyr::granit_parser::{Event, Parser};

enum Within {
    /// With the key whose value comes next.
    Mapping(Option<String>),
    /// With the index of the next item.
    Sequence(usize),
}

/// Every key and item as a path such as `.spec.ports.0`, with its line.
fn fields(text: &str) -> Vec<(String, usize)> {
    let (mut fields, mut open) = (Vec::new(), Vec::<(String, Within)>::new());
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
        let mut note = |path: String| {
            fields.push((path.clone(), span.start.line()));
            path
        };
        let path = match open.last_mut() {
            None => note(String::new()),
            Some((parent, Within::Sequence(next))) => note(format!("{parent}.{}", std::mem::replace(next, *next + 1))),
            Some((parent, Within::Mapping(key))) => key.take().unwrap_or_else(|| {
                key.insert(note(format!("{parent}.{}", event.scalar().map_or("", |(name, _)| name)))).clone()
            }),
        };
        open.extend(opens.map(|within| (path, within)));
    }
    fields
}

pub fn find(text: &str, field: &str) -> usize {
    let (fields, wanted) = (fields(text), format!(".{}.", field.trim_matches('.').replace('[', ".").replace(']', "")));
    let leads_to = |path: &str, longer: &str| longer.strip_prefix(path).is_some_and(|rest| rest.starts_with('.'));
    let above = fields.iter().filter(|(path, _)| leads_to(path, &wanted)).max_by_key(|(path, _)| path.len());
    let Some((above, line)) = above else { return 1 };
    // An apply names an item by its key, as in `containers[name="web"].image`. The rest may still be unique.
    let rest = field.rsplit_once(']').filter(|(before, _)| before.contains('=')).map_or("", |(_, rest)| rest);
    let mut below = fields.iter().filter(|(path, _)| !rest.is_empty() && leads_to(above, path) && path.ends_with(rest));
    match (below.next(), below.next()) {
        (Some((_, only)), None) => *only,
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
