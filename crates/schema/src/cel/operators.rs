//! Equality, order and arithmetic.

use std::cmp::Ordering;

use super::Error;
use super::value::{Budget, List, Outcome, Text, Val, failed};
use crate::schema::{Identity, Shape};

pub(super) fn no_overload<T>(name: &str, arguments: &[Val]) -> Result<T, Error> {
    let types: Vec<&str> = arguments.iter().map(Val::type_name).collect();
    failed(format!("no such overload: {name}({})", types.join(", ")))
}

impl<'a> List<'a> {
    fn identity(&self) -> &'a Identity {
        match self {
            Self::Json(_, schema) if let Shape::List(list) = schema.shape() => &list.identity,
            _ => &Identity::Atomic,
        }
    }

    pub fn contains(&self, wanted: &Val, budget: &mut Budget) -> Result<bool, Error> {
        Ok(position(self.iter(), |item| item.equals(wanted, budget))?.is_some())
    }

    pub fn contains_all(&self, wanted: &List, budget: &mut Budget) -> Result<bool, Error> {
        Ok(position(wanted.iter(), |item| Ok(!self.contains(&item, budget)?))?.is_none())
    }

    fn equals(&self, other: &List, budget: &mut Budget) -> Result<bool, Error> {
        if self.len() != other.len() {
            return Ok(false);
        }
        let in_order = position(self.iter().zip(other.iter()), |(a, b)| Ok(!a.equals(&b, budget)?))?.is_none();
        // The order of a set or a keyed list means nothing.
        let is_unordered = *self.identity() != Identity::Atomic;
        Ok(in_order || is_unordered && self.contains_all(other, budget)? && other.contains_all(self, budget)?)
    }

    /// A set takes only new items, and a keyed list replaces those that it has.
    fn concatenate(&self, other: &Self, budget: &mut Budget) -> Outcome<'a> {
        budget.steps(self.len() + other.len())?;
        let mut items: Vec<Val> = self.iter().collect();
        for added in other.iter() {
            let same = match self.identity() {
                Identity::Atomic => None,
                Identity::Value => position(items.iter(), |item| item.equals(&added, budget))?,
                Identity::Keys(keys) => position(items.iter(), |item| same_keys(item, &added, keys, budget))?,
            };
            match same {
                Some(at) => items[at] = added,
                None => items.push(added),
            }
        }
        Ok(Val::list(items))
    }
}

fn same_keys(a: &Val, b: &Val, keys: &[Box<str>], budget: &mut Budget) -> Result<bool, Error> {
    let (Val::Map(a), Val::Map(b)) = (a, b) else { return Ok(false) };
    let differs = position(keys.iter().map(|key| Val::String(Text::Borrowed(key))), |key| {
        Ok(!Val::optional(a.get(&key, budget)?).equals(&Val::optional(b.get(&key, budget)?), budget)?)
    });
    Ok(differs?.is_none())
}

/// `Iterator::position`, with a test that can fail.
pub(super) fn position<T>(
    items: impl Iterator<Item = T>,
    mut test: impl FnMut(T) -> Result<bool, Error>,
) -> Result<Option<usize>, Error> {
    items.enumerate().find_map(|(at, item)| test(item).map(|found| found.then_some(at)).transpose()).transpose()
}

impl Val<'_> {
    pub fn equals(&self, other: &Val, budget: &mut Budget) -> Result<bool, Error> {
        budget.bytes(1 + self.byte_count().min(other.byte_count()))?;
        Ok(match (self, other) {
            (Val::Null, Val::Null) | (Val::Optional(None), Val::Optional(None)) => true,
            (Val::Optional(Some(a)), Val::Optional(Some(b))) => a.equals(b, budget)?,
            (Val::List(a), Val::List(b)) => a.equals(b, budget)?,
            (Val::Map(a), Val::Map(b)) if a.len() == b.len() => {
                let differs = position(a.iter(), |(key, value)| match b.get_even_null(&key, budget)? {
                    Some(other) => Ok(!value.equals(&other, budget)?),
                    None => Ok(true),
                });
                differs?.is_none()
            }
            (Val::Type(a), Val::Type(b)) => a == b,
            (Val::Url(a), Val::Url(b)) | (Val::Format(a), Val::Format(b)) => **a == **b,
            (Val::Ip(a), Val::Ip(b)) => a == b,
            (Val::Cidr(a), Val::Cidr(b)) => a == b,
            _ => self.compare(other) == Some(Ordering::Equal),
        })
    }

    pub fn compare(&self, other: &Val) -> Option<Ordering> {
        Some(match (self, other) {
            (Val::Bool(a), Val::Bool(b)) => a.cmp(b),
            (Val::String(a), Val::String(b)) => (**a).cmp(b),
            (Val::Bytes(a), Val::Bytes(b)) => a.cmp(b),
            (Val::Timestamp(a), Val::Timestamp(b)) => a.cmp(b),
            (Val::Duration(a), Val::Duration(b)) => a.cmp(b),
            (Val::Quantity(a), Val::Quantity(b)) => a.cmp(b),
            (Val::Semver(a), Val::Semver(b)) => a.cmp(b),
            (Val::Double(_), _) | (_, Val::Double(_)) => self.as_double()?.partial_cmp(&other.as_double()?)?,
            _ => self.as_whole()?.cmp(&other.as_whole()?),
        })
    }

    pub fn as_whole(&self) -> Option<i128> {
        match self {
            Val::Int(number) => Some((*number).into()),
            Val::Uint(number) => Some((*number).into()),
            _ => None,
        }
    }

    pub fn as_double(&self) -> Option<f64> {
        if let Val::Double(number) = self { Some(*number) } else { self.as_whole().map(|number| number as f64) }
    }
}

pub(super) fn unary<'a>(symbol: &str, operand: Val<'a>) -> Outcome<'a> {
    match (symbol, &operand) {
        ("!", Val::Bool(flag)) => Ok(Val::Bool(!flag)),
        ("-", Val::Int(number)) => in_range(number.checked_neg().map(Val::Int)),
        ("-", Val::Double(number)) => Ok(Val::Double(-number)),
        ("-", Val::Duration(duration)) => in_range(duration.checked_neg().map(Val::Duration)),
        _ => no_overload(symbol, &[operand]),
    }
}

fn in_range(result: Option<Val>) -> Outcome {
    result.map_or_else(|| failed("integer overflow"), Ok)
}

pub(super) fn binary<'a>(symbol: &str, left: Val<'a>, right: Val<'a>, budget: &mut Budget) -> Outcome<'a> {
    match (symbol, &left, &right) {
        ("==" | "!=", ..) => Ok(Val::Bool(left.equals(&right, budget)? == (symbol == "=="))),
        ("<" | "<=" | ">" | ">=", ..) => {
            budget.bytes(left.byte_count().min(right.byte_count()))?;
            match left.compare(&right) {
                Some(Ordering::Less) => Ok(Val::Bool(symbol.starts_with('<'))),
                Some(Ordering::Equal) => Ok(Val::Bool(symbol.ends_with('='))),
                Some(Ordering::Greater) => Ok(Val::Bool(symbol.starts_with('>'))),
                None => no_overload(symbol, &[left, right]),
            }
        }
        ("in", _, Val::List(items)) => items.contains(&left, budget).map(Val::Bool),
        ("in", _, Val::Map(map)) => Ok(Val::Bool(map.get(&left, budget)?.is_some())),
        ("+", Val::List(a), Val::List(b)) => a.concatenate(b, budget),
        _ => {
            budget.bytes(left.byte_count() + right.byte_count())?;
            arithmetic(symbol, left, right)
        }
    }
}

pub(super) fn arithmetic<'a>(symbol: &str, left: Val<'a>, right: Val<'a>) -> Outcome<'a> {
    let whole = |a: i128, b: i128| match symbol {
        "+" => Some(a + b),
        "-" => Some(a - b),
        "*" => a.checked_mul(b),
        "/" => a.checked_div(b),
        _ => a.checked_rem(b),
    };
    in_range(match (symbol, &left, &right) {
        ("in", ..) => return no_overload(symbol, &[left, right]),
        ("/", _, Val::Int(0) | Val::Uint(0)) => return failed("division by zero"),
        ("%", _, Val::Int(0) | Val::Uint(0)) => return failed("modulus by zero"),
        (_, Val::Int(a), Val::Int(b)) => whole((*a).into(), (*b).into()).and_then(|n| n.try_into().ok()).map(Val::Int),
        (_, Val::Uint(a), Val::Uint(b)) => {
            whole((*a).into(), (*b).into()).and_then(|n| n.try_into().ok()).map(Val::Uint)
        }
        ("+", Val::Double(a), Val::Double(b)) => Some(Val::Double(a + b)),
        ("-", Val::Double(a), Val::Double(b)) => Some(Val::Double(a - b)),
        ("*", Val::Double(a), Val::Double(b)) => Some(Val::Double(a * b)),
        ("/", Val::Double(a), Val::Double(b)) => Some(Val::Double(a / b)),
        ("+", Val::String(a), Val::String(b)) => Some(Val::text([&**a, &**b].concat())),
        ("+", Val::Bytes(a), Val::Bytes(b)) => Some(Val::Bytes([&**a, &**b].concat().into())),
        ("+", Val::Duration(a), Val::Duration(b)) => a.checked_add(*b).map(Val::Duration),
        ("-", Val::Duration(a), Val::Duration(b)) => a.checked_sub(*b).map(Val::Duration),
        ("+", Val::Timestamp(time), Val::Duration(span)) | ("+", Val::Duration(span), Val::Timestamp(time)) => {
            time.checked_add(*span).ok().map(Val::Timestamp)
        }
        ("-", Val::Timestamp(time), Val::Duration(span)) => time.checked_sub(*span).ok().map(Val::Timestamp),
        ("-", Val::Timestamp(a), Val::Timestamp(b)) => Some(Val::Duration(a.duration_since(*b))),
        _ => return no_overload(symbol, &[left, right]),
    })
}
