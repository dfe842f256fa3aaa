//! Functions of lists and sets.

use std::cmp::Ordering;

use jiff::SignedDuration;

use super::Answer;
use crate::cel::Error;
use crate::cel::operators::{arithmetic, no_overload, position};
use crate::cel::value::{Budget, List, Outcome, Val, failed};

fn order(a: &Val, b: &Val, budget: &mut Budget) -> Result<Ordering, Error> {
    budget.bytes(a.byte_count().min(b.byte_count()))?;
    a.compare(b).map_or_else(|| failed(format!("cannot compare {} with {}", a.type_name(), b.type_name())), Ok)
}

/// Each item comes with the key to sort it by.
pub(in crate::cel) fn sort<'a>(mut items: Vec<(Val<'a>, Val<'a>)>, budget: &mut Budget) -> Outcome<'a> {
    for pair in items.windows(2) {
        // Keys of one type have a total order, which sorting needs.
        if pair[0].1.type_name() != pair[1].1.type_name() {
            return failed("list elements must have the same type");
        }
        order(&pair[0].1, &pair[1].1, budget)?;
        budget.bytes((1 + pair[1].1.byte_count()) * items.len().ilog2() as usize)?;
    }
    items.sort_by(|a, b| a.1.compare(&b.1).unwrap_or(Ordering::Equal));
    Ok(Val::list(items.into_iter().map(|(item, _)| item)))
}

/// An empty list gives the zero of the type that its items were declared with.
pub(super) fn sum<'a>(items: &List<'a>, item_type: Option<&str>, budget: &mut Budget) -> Outcome<'a> {
    budget.steps(items.len())?;
    match (items.get(0), item_type) {
        (Some(first @ (Val::String(_) | Val::Bytes(_))), _) => no_overload("sum", &[first]),
        (Some(first), _) => items.iter().skip(1).try_fold(first, |sum, item| arithmetic("+", sum, item)),
        (None, Some("double")) => Ok(Val::Double(0.0)),
        (None, Some("uint")) => Ok(Val::Uint(0)),
        (None, Some("duration")) => Ok(Val::Duration(SignedDuration::ZERO)),
        (None, _) => Ok(Val::Int(0)),
    }
}

fn flatten<'a>(items: &List<'a>, levels: i64, flat: &mut Vec<Val<'a>>, budget: &mut Budget) -> Result<(), Error> {
    budget.steps(items.len())?;
    for item in items.iter() {
        match item {
            Val::List(inner) if levels > 0 => flatten(&inner, levels - 1, flat, budget)?,
            item => flat.push(item),
        }
    }
    Ok(())
}

fn join<'a>(items: &List, separator: &str, budget: &mut Budget) -> Outcome<'a> {
    let mut joined = String::new();
    for (at, item) in items.iter().enumerate() {
        let Val::String(text) = &item else { return no_overload("join", &[item]) };
        budget.bytes(text.len() + separator.len())?;
        joined.extend([if at == 0 { "" } else { separator }, text]);
    }
    Ok(Val::text(joined))
}

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>], budget: &mut Budget) -> Answer<'a> {
    let (items, rest) = match (name, arguments) {
        ("lists.range", [Val::Int(end)]) => {
            budget.steps(usize::try_from(*end).unwrap_or_default())?;
            return Ok(Some(Val::list((0..*end).map(Val::Int))));
        }
        ("first", [Val::List(items)]) => return Ok(Some(Val::optional(items.iter().next()))),
        ("last", [Val::List(items)]) => return Ok(Some(Val::optional(items.iter().next_back()))),
        (_, [Val::List(items), rest @ ..]) => (items, rest),
        _ => return Ok(None),
    };
    budget.steps(items.len())?;
    let index = |found: Option<usize>| found.map_or(Val::Int(-1), Val::count);
    Ok(Some(match (name, rest) {
        ("join", []) => join(items, "", budget)?,
        ("join", [Val::String(separator)]) => join(items, separator, budget)?,
        ("indexOf", [wanted]) => index(position(items.iter(), |item| item.equals(wanted, budget))?),
        ("lastIndexOf", [wanted]) => {
            index(position(items.iter().rev(), |item| item.equals(wanted, budget))?.map(|at| items.len() - 1 - at))
        }
        ("isSorted", []) => {
            let pairs = items.iter().zip(items.iter().skip(1));
            Val::Bool(position(pairs, |(a, b)| Ok(order(&a, &b, budget)?.is_gt()))?.is_none())
        }
        ("min" | "max", []) => {
            let Some(first) = items.get(0) else { return failed(format!("{name} called on empty list")) };
            let better = if name == "min" { Ordering::Less } else { Ordering::Greater };
            let choose = |best, item| Ok(if order(&item, &best, budget)? == better { item } else { best });
            items.iter().try_fold(first, choose)?
        }
        ("distinct", []) => {
            let mut kept: Vec<Val> = Vec::new();
            for item in items.iter() {
                if position(kept.iter(), |known| known.equals(&item, budget))?.is_none() {
                    kept.push(item);
                }
            }
            Val::list(kept)
        }
        ("reverse", []) => Val::list(items.iter().rev()),
        ("sort", []) => sort(items.iter().map(|item| (item.clone(), item)).collect(), budget)?,
        ("slice", [Val::Int(start), Val::Int(end)]) => {
            if !(0..=*end).contains(start) || *end > items.len() as i64 {
                return failed(format!("cannot slice({start}, {end}) of a list of {}", items.len()));
            }
            Val::list(items.iter().take(*end as usize).skip(*start as usize))
        }
        ("flatten", [] | [Val::Int(0..)]) => {
            let mut flat = Vec::new();
            flatten(items, if let [Val::Int(levels)] = rest { *levels } else { 1 }, &mut flat, budget)?;
            Val::list(flat)
        }
        ("optional.unwrap" | "unwrapOpt", []) => Val::list(items.iter().filter_map(|item| match item {
            Val::Optional(inner) => inner.as_deref().cloned(),
            item => Some(item),
        })),
        ("sets.contains", [Val::List(other)]) => Val::Bool(items.contains_all(other, budget)?),
        ("sets.equivalent", [Val::List(other)]) => {
            Val::Bool(items.contains_all(other, budget)? && other.contains_all(items, budget)?)
        }
        ("sets.intersects", [Val::List(other)]) => {
            Val::Bool(position(items.iter(), |item| other.contains(&item, budget))?.is_some())
        }
        _ => return Ok(None),
    }))
}
