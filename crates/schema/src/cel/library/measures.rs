//! Quantities and semantic versions.

use std::rc::Rc;

use coracle_model::Quantity;

use super::{Answer, converted};
use crate::cel::value::{Budget, Val, failed};

/// Its fields are in the order of their precedence.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::cel) struct Version {
    numbers: [i64; 3],
    is_release: bool,
    prerelease: Vec<Identifier>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Word(String),
}

impl Version {
    /// `is_loose` allows `v1.02`.
    fn parse(text: &str, is_loose: bool) -> Option<Self> {
        let text = text.strip_prefix('v').filter(|_| is_loose).unwrap_or(text);
        let (text, build) = text.split_once('+').unwrap_or((text, "0"));
        let (core, prerelease) = text.split_once('-').map_or((text, None), |(core, rest)| (core, Some(rest)));
        let is_word =
            |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let is_padded = |digits: &str| digits.len() > 1 && digits.starts_with('0');
        let numbers = core.split('.').map(|digits| digits.parse().ok().filter(|_| is_loose || !is_padded(digits)));
        let mut numbers: Vec<i64> = numbers.collect::<Option<_>>()?;
        if is_loose && prerelease.is_none() && numbers.len() < 3 {
            numbers.resize(3, 0);
        }
        let identifiers = prerelease.into_iter().flat_map(|words| words.split('.')).map(|word| match word.parse() {
            Ok(number) => (!is_padded(word)).then_some(Identifier::Number(number)),
            Err(_) => is_word(word).then(|| Identifier::Word(word.to_owned())),
        });
        build.split('.').all(is_word).then_some(())?;
        let (numbers, is_release) = (numbers.try_into().ok()?, prerelease.is_none());
        Some(Self { numbers, is_release, prerelease: identifiers.collect::<Option<_>>()? })
    }
}

fn quantity<'a>(amount: Quantity) -> Val<'a> {
    Val::Quantity(Rc::new(amount))
}

fn as_integer(amount: &Quantity) -> Option<i64> {
    (Quantity::from_count(amount.value()) == *amount).then(|| amount.value())
}

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>], _: &mut Budget) -> Answer<'a> {
    let version = |text: &str| Version::parse(text, matches!(arguments, [_, Val::Bool(true)]));
    Ok(Some(match (name, arguments) {
        ("isQuantity", [Val::String(text)]) => Val::Bool(text.parse::<Quantity>().is_ok()),
        ("quantity", [Val::String(text)]) => match text.parse() {
            Ok(amount) => quantity(amount),
            Err(cause) => return failed(cause.to_string()),
        },
        ("sign", [Val::Quantity(amount)]) => Val::Int(amount.nanos().signum() as i64),
        ("isInteger", [Val::Quantity(amount)]) => Val::Bool(as_integer(amount).is_some()),
        ("asInteger", [Val::Quantity(amount)]) => converted(as_integer(amount).map(Val::Int), &arguments[0], "int")?,
        ("asApproximateFloat", [Val::Quantity(amount)]) => Val::Double(amount.as_f64()),
        ("add", [Val::Quantity(a), Val::Quantity(b)]) => quantity(**a + **b),
        ("add", [Val::Quantity(a), Val::Int(b)]) => quantity(**a + Quantity::from_count(*b)),
        ("sub", [Val::Quantity(a), Val::Quantity(b)]) => quantity(**a - **b),
        ("sub", [Val::Quantity(a), Val::Int(b)]) => quantity(**a - Quantity::from_count(*b)),
        ("isSemver", [Val::String(text), ..]) => Val::Bool(version(text).is_some()),
        ("semver", [from @ Val::String(text), ..]) => {
            converted(version(text).map(Rc::new).map(Val::Semver), from, name)?
        }
        ("major", [Val::Semver(version)]) => Val::Int(version.numbers[0]),
        ("minor", [Val::Semver(version)]) => Val::Int(version.numbers[1]),
        ("patch", [Val::Semver(version)]) => Val::Int(version.numbers[2]),
        (_, [a @ (Val::Quantity(_) | Val::Semver(_)), b]) => match (name, a.compare(b)) {
            ("isLessThan", Some(order)) => Val::Bool(order.is_lt()),
            ("isGreaterThan", Some(order)) => Val::Bool(order.is_gt()),
            ("compareTo", Some(order)) => Val::Int(order as i64),
            _ => return Ok(None),
        },
        _ => return Ok(None),
    }))
}
