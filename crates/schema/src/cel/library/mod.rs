//! The functions. Each module answers the calls that it knows, and gives `None` for the rest.

mod authorization;
mod conversions;
mod interpolation;
mod lists;
mod measures;
mod names;
mod network;
mod strings;

pub(super) use self::lists::sort;
pub(super) use self::measures::Version;
use super::Error;
use super::operators::no_overload;
use super::syntax::Call;
use super::value::{Budget, Outcome, Val};

type Answer<'a> = Result<Option<Val<'a>>, Error>;

type Module = for<'a> fn(&str, &[Val<'a>], &mut Budget) -> Answer<'a>;

const MODULES: [Module; 7] =
    [conversions::call, strings::call, lists::call, measures::call, network::call, names::call, authorization::call];

pub(super) fn call<'a>(call: &Call, arguments: &[Val<'a>], budget: &mut Budget) -> Outcome<'a> {
    let name = call.name.as_str();
    // Nearly all read their texts through.
    if !matches!(name, "size" | "startsWith" | "endsWith") {
        budget.bytes(arguments.iter().map(Val::byte_count).sum())?;
    }
    if let Some(answer) = strings::search(call, arguments, budget)? {
        return Ok(answer);
    }
    if let ("sum", [Val::List(items)]) = (name, arguments) {
        return lists::sum(items, call.gives.get().copied(), budget);
    }
    let answer = MODULES.into_iter().find_map(|module| module(name, arguments, budget).transpose());
    answer.unwrap_or_else(|| no_overload(name, arguments))
}

/// The result of a conversion that may have failed.
fn converted<'a>(result: Option<Val<'a>>, from: &Val, to: &str) -> Outcome<'a> {
    result.ok_or_else(|| {
        let spelt = from.spelt().unwrap_or_default();
        Error::Failed(format!("type conversion error from '{}' to '{to}': {spelt:.64}", from.type_name()))
    })
}
