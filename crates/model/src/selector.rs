//! Label selectors, from their text form and from their form in objects.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::names::{is_label_value, is_qualified_name};
use crate::{Labels, Str};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

/// One entry of `matchExpressions`, in a label selector or a node selector.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Requirement {
    pub key: Str,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Str>,
}

impl Requirement {
    pub fn equals(key: &str, value: &str) -> Self {
        Self { key: key.into(), operator: Operator::In, values: vec![value.into()] }
    }

    /// Judges the value that an object has for this key, if it has one.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|candidate| candidate == value));
        let numbers = || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match self.operator {
            Operator::In if self.values.len() == 1 => write!(f, "{key}={values}"),
            Operator::In => write!(f, "{key} in ({values})"),
            Operator::NotIn => write!(f, "{key} notin ({values})"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::Gt => write!(f, "{key}>{values}"),
            Operator::Lt => write!(f, "{key}<{values}"),
        }
    }
}

/// A selector as objects hold it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

/// Requirements that must all hold; with none it matches everything. It deserializes from a [`LabelSelector`], so a
/// view holds an `Option<Selector>`, and `None` matches nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(from = "LabelSelector")]
pub struct Selector(Box<[Requirement]>);

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.matches_with(|key| labels.get(key))
    }

    /// Matches labels that are held in another form.
    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|requirement| requirement.accepts(label(&requirement.key)))
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        let mut requirements: Box<[Requirement]> = requirements.into_iter().collect();
        requirements.sort_by(|a, b| a.key.cmp(&b.key));
        Self(requirements)
    }
}

impl From<&Labels> for Selector {
    fn from(labels: &Labels) -> Self {
        labels.iter().map(|(key, value)| Requirement::equals(key, value)).collect()
    }
}

impl From<LabelSelector> for Selector {
    fn from(selector: LabelSelector) -> Self {
        let equalities = selector.match_labels.iter().map(|(key, value)| Requirement::equals(key, value));
        equalities.chain(selector.match_expressions).collect()
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SelectorError(pub(crate) String);

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        terms
            .map(|term| parse_requirement(term.trim()))
            .collect::<Result<_, _>>()
            .map_err(|cause| SelectorError(format!("unable to parse requirement: {cause}")))
    }
}

fn parse_requirement(term: &str) -> Result<Requirement, String> {
    let (negated, term) = term.strip_prefix('!').map_or((false, term), |rest| (true, rest.trim_start()));
    let (key, rest) =
        term.split_at(term.find(|c: char| c.is_whitespace() || "=!<>()".contains(c)).unwrap_or(term.len()));
    if !is_qualified_name(key) {
        return Err(format!("found '{key}', expected: a label key such as 'app' or 'example.com/tier'"));
    }
    let (operator, values) = match (negated, rest.trim_start()) {
        (true, "") => (Operator::DoesNotExist, Vec::new()),
        (true, rest) => return Err(format!("found '{rest}', expected: ',' or 'end of string'")),
        (false, "") => (Operator::Exists, Vec::new()),
        (false, rest) => parse_comparison(rest)?,
    };
    let is_ordering = matches!(operator, Operator::Gt | Operator::Lt);
    match values.iter().find(|value| !is_label_value(value) || (is_ordering && value.parse::<i64>().is_err())) {
        Some(value) if is_ordering => Err(format!("found '{value}', expected: an integer")),
        Some(value) => {
            Err(format!("found '{value}', expected: a label value of up to 63 letters, digits, '-', '_' or '.'"))
        }
        None => Ok(Requirement { key: key.into(), operator, values }),
    }
}

fn parse_comparison(text: &str) -> Result<(Operator, Vec<Str>), String> {
    use Operator::{Gt, In, Lt, NotIn};
    let after = |(symbol, operator): (&str, Operator)| Some((operator, text.strip_prefix(symbol)?.trim()));
    if let Some((operator, value)) =
        [("==", In), ("=", In), ("!=", NotIn), (">", Gt), ("<", Lt)].into_iter().find_map(after)
    {
        return Ok((operator, vec![value.into()]));
    }
    let (operator, set) = [("in", In), ("notin", NotIn)]
        .into_iter()
        .find_map(after)
        .ok_or_else(|| format!("found '{text}', expected: in, notin, =, ==, !=, gt, lt"))?;
    let values = set.strip_prefix('(').and_then(|set| set.strip_suffix(')'));
    let values = values.ok_or_else(|| format!("found '{set}', expected: values between '(' and ')'"))?;
    Ok((operator, values.split(',').map(|value| value.trim().into()).collect()))
}
