//! The columns of a Table.

use coracle_model::{LabelSelector, Labels, Operator, Str, human_duration};
use serde::{Deserialize, Serialize};

use crate::prelude::*;

pub(crate) const NONE: &str = "<none>";
pub(crate) const UNSET: &str = "<unset>";
pub(crate) const NAME: Cell = Cell::new("Name", Text("metadata.name")).formatted("name");
pub(crate) const AGE: Cell = Cell::new("Age", Since("metadata.creationTimestamp", "<unknown>"));

/// A Table's column definition.
#[derive(Clone, Debug, Serialize)]
pub struct Column {
    pub name: Str,
    #[serde(rename = "type")]
    pub cell_type: Str,
    pub format: Str,
    pub description: Str,
    /// Above 0, the column shows only with `-o wide`.
    pub priority: i32,
}

/// A built-in column, and where its cells come from.
pub(crate) struct Cell {
    name: &'static str,
    cell_type: &'static str,
    format: &'static str,
    wide: bool,
    source: Source,
    /// The paths that a function reads. Without them, each row costs a tree of the whole object.
    paths: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub(crate) enum Source {
    Text(&'static str),
    /// With what to show for an empty value.
    TextOr(&'static str, &'static str),
    Int(&'static str),
    Flag(&'static str),
    /// The size of a list or map.
    Count(&'static str),
    /// One field of each item of a list.
    Each(&'static str, &'static str),
    /// The age of a time, with what to show for none.
    Since(&'static str, &'static str),
    LabelsAt(&'static str),
    SelectorAt(&'static str),
    With(fn(&Value) -> String),
    Timed(fn(&Value, Time) -> String),
    Raw(fn(&Value) -> Value),
}

impl Cell {
    pub const fn new(name: &'static str, source: Source) -> Self {
        let cell_type = match source {
            Int(_) | Count(_) => "integer",
            Flag(_) => "boolean",
            _ => "string",
        };
        Self { name, cell_type, format: "", wide: false, source, paths: &[""] }
    }

    pub const fn wide(self) -> Self {
        Self { wide: true, ..self }
    }

    pub const fn typed(self, cell_type: &'static str) -> Self {
        Self { cell_type, ..self }
    }

    pub const fn formatted(self, format: &'static str) -> Self {
        Self { format, ..self }
    }

    pub const fn reading(self, paths: &'static [&'static str]) -> Self {
        Self { paths, ..self }
    }

    /// All that [`read`](Self::read) looks at.
    pub fn paths(&self) -> Vec<String> {
        match self.source {
            Text(path)
            | TextOr(path, _)
            | Int(path)
            | Flag(path)
            | Since(path, _)
            | LabelsAt(path)
            | SelectorAt(path) => vec![path.into()],
            Count(path) => vec![format!("{path}.[]")],
            Each(list, field) => vec![format!("{list}.{field}")],
            With(_) | Timed(_) | Raw(_) => self.paths.iter().map(|path| path.to_string()).collect(),
        }
    }

    pub fn column(&self) -> Column {
        Column {
            name: Str::const_new(self.name),
            cell_type: Str::const_new(self.cell_type),
            format: Str::const_new(self.format),
            description: Str::default(),
            priority: self.wide.into(),
        }
    }

    pub fn read(&self, object: &Value, now: Time) -> Value {
        match self.source {
            Text(path) => object.at(path).text().into(),
            TextOr(path, empty) if object.at(path).is_blank() => empty.into(),
            TextOr(path, _) => object.at(path).plain_text().as_str().into(),
            Int(path) => object.at(path).int().into(),
            Flag(path) => object.at(path).flag().into(),
            Count(path) => (object.at(path).items().len() + object.at(path).entries().count()).into(),
            Each(list, field) => joined(object.at(list).items().iter().map(|item| item[field].text()), ",").into(),
            Since(path, empty) => object.at(path).time().map_or(empty.into(), |time| human_duration(now - time)).into(),
            LabelsAt(path) => or_none(Labels::from_value(object.at(path)).to_string()).into(),
            SelectorAt(path) => or_none(selector_text(object.at(path))).into(),
            With(read) => read(object).into(),
            Timed(read) => read(object, now).into(),
            Raw(read) => read(object),
        }
    }
}

/// A label selector in the form of a query.
pub(crate) fn selector_text(selector: &Value) -> String {
    let LabelSelector { match_labels, match_expressions } = LabelSelector::deserialize(selector).unwrap_or_default();
    let equalities = match_labels.iter().map(|(key, value)| (key, format!("{key}={value}")));
    let expressions = match_expressions.iter().map(|term| match (term.operator, &term.values[..]) {
        (Operator::In, [only]) => (&*term.key, format!("{} in ({only})", term.key)),
        (Operator::NotIn, [only]) => (&*term.key, format!("{} notin ({only})", term.key)),
        _ => (&*term.key, term.to_string()),
    });
    let mut terms: Vec<_> = equalities.chain(expressions).collect();
    terms.sort_by_key(|(key, _)| *key);
    joined(terms.into_iter().map(|(_, text)| text), ",")
}

pub(crate) fn joined<T: AsRef<str>>(texts: impl IntoIterator<Item = T>, separator: &str) -> String {
    let texts: Vec<_> = texts.into_iter().collect();
    texts.iter().map(T::as_ref).collect::<Vec<_>>().join(separator)
}

pub(crate) fn or_none(text: String) -> String {
    if text.is_empty() { NONE.into() } else { text }
}

/// Says how many of `total` items are left out of `shown`, which has room for `most`.
pub(crate) fn and_more(shown: String, most: usize, total: usize) -> String {
    if total > most { format!("{shown} + {} more...", total - most) } else { shown }
}

/// The first three texts, and how many are left out.
pub(crate) fn first_few(texts: &[String]) -> String {
    and_more(joined(texts.iter().take(3), ","), 3, texts.len())
}
