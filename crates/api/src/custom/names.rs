//! Which of a definition's names it may have, given those that others in its group hold.

use coracle_model::json::{Edit, Read};
use serde_json::{Value, json};

/// Each name, the reason given if it is taken, and whether it is a kind. Kinds clash only with kinds.
const NAMES: [(&str, &str, bool); 5] = [
    ("plural", "PluralConflict", false),
    ("singular", "SingularConflict", false),
    ("shortNames", "ShortNamesConflict", false),
    ("kind", "KindConflict", true),
    ("listKind", "ListKindConflict", true),
];

pub(super) struct Naming {
    pub accepted: Value,
    /// The reason and the message of the last clash.
    pub conflict: Option<(&'static str, String)>,
}

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value.as_str().into_iter().chain(value.texts())
}

fn first_taken<'a>(names: &'a Value, is_kind: bool, others: &[&Value]) -> Option<&'a str> {
    let rivals = NAMES.iter().filter(|name| name.2 == is_kind);
    let taken: foldhash::HashSet<&str> =
        rivals.flat_map(|(rival, ..)| others.iter().flat_map(move |other| texts(&other[rival]))).collect();
    texts(names).find(|name| taken.contains(*name))
}

/// A name that is taken leaves the definition with the one that it `held`.
pub(super) fn accept(wanted: &Value, held: &Value, others: &[&Value]) -> Naming {
    let mut naming = Naming { accepted: json!({"kind": "", "plural": ""}), conflict: None };
    naming.accepted.copy_from(wanted, "categories");
    for (field, reason, is_kind) in NAMES {
        let clash = if wanted[field] == held[field] { None } else { first_taken(&wanted[field], is_kind, others) };
        if let Some(name) = clash {
            naming.conflict = Some((reason, format!("{name:?} is already in use")));
        }
        if let Some(name) = if clash.is_some() { held } else { wanted }.get(field) {
            naming.accepted.put(field, name.clone());
        }
    }
    naming
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_holder_of_a_name_keeps_it() {
        let first = json!({"plural": "widgets", "singular": "widget", "shortNames": ["w"], "kind": "Widget"});
        let second = json!({"plural": "wheels", "singular": "wheel", "shortNames": ["widget"], "kind": "Wheel"});
        let naming = accept(&second, &Value::Null, &[&first]);
        assert_eq!(naming.conflict, Some(("ShortNamesConflict", "\"widget\" is already in use".into())));
        assert_eq!(naming.accepted, json!({"plural": "wheels", "singular": "wheel", "kind": "Wheel"}));
        let naming = accept(&first, &first, &[&second]);
        assert_eq!((naming.accepted, naming.conflict), (first, None));
    }
}
