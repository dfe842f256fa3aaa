//! Field selectors, such as `spec.nodeName=a,status.phase!=Failed`.

use std::fmt;
use std::str::FromStr;

use crate::{SelectorError, Str};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldRequirement {
    pub field: Str,
    pub value: Str,
    /// True for `!=`.
    pub negated: bool,
}

/// Requirements that must all hold; with none it matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldSelector(pub Vec<FieldRequirement>);

impl FieldSelector {
    pub fn equals(field: &str, value: &str) -> Self {
        Self(vec![FieldRequirement { field: field.into(), value: value.into(), negated: false }])
    }

    /// `field` gives the empty string for a field that is not set.
    pub fn matches<'a>(&self, field: impl Fn(&str) -> &'a str) -> bool {
        self.0.iter().all(|term| (field(&term.field) == term.value) != term.negated)
    }

    /// The one value that `field` must have, if there is one.
    pub fn required(&self, field: &str) -> Option<&str> {
        self.0.iter().find(|term| !term.negated && term.field == field).map(|term| term.value.as_str())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromStr for FieldSelector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let mut escaped = false;
        let terms = text.split(|c| {
            let splits = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            splits
        });
        let parse = |term| {
            parse_term(term)
                .ok_or_else(|| SelectorError(format!("invalid selector: '{text}'; can't understand '{term}'")))
        };
        terms.filter(|term| !term.is_empty()).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn parse_term(term: &str) -> Option<FieldRequirement> {
    let (field, rest) = term.split_once('=')?;
    let (field, negated, escaped) = match field.strip_suffix('!') {
        Some(field) => (field, true, rest),
        None => (field, false, rest.strip_prefix('=').unwrap_or(rest)),
    };
    let (mut value, mut characters) = (Str::default(), escaped.chars());
    while let Some(character) = characters.next() {
        value.push(match character {
            '\\' => characters.next().filter(|next| "\\,=".contains(*next))?,
            '=' => return None,
            plain => plain,
        });
    }
    Some(FieldRequirement { field: field.into(), value, negated })
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (i, term) in self.0.iter().enumerate() {
            write!(f, "{}{}{}", if i > 0 { "," } else { "" }, term.field, if term.negated { "!=" } else { "=" })?;
            for character in term.value.chars() {
                write!(f, "{}{character}", if "\\,=".contains(character) { "\\" } else { "" })?;
            }
        }
        Ok(())
    }
}
