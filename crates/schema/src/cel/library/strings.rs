//! Functions of strings. Positions count characters, not bytes.

use super::{Answer, interpolation};
use crate::cel::Error;
use crate::cel::lexer::CONTROL_LETTERS;
use crate::cel::syntax::Call;
use crate::cel::value::{Budget, Val, failed};
use crate::pattern::Pattern;

/// What it costs to compile a regular expression that is not a literal.
const COMPILE_STEPS: usize = 2000;

/// An optional last argument that limits a count. A negative one is no limit.
fn most(rest: &[Val]) -> usize {
    if let [Val::Int(limit)] = rest { usize::try_from(*limit).unwrap_or(usize::MAX) } else { usize::MAX }
}

fn byte_offset(text: &str, position: i64) -> Result<usize, Error> {
    let mut offsets = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    let offset = usize::try_from(position).ok().and_then(|position| offsets.nth(position));
    offset.map_or_else(|| failed(format!("index out of range: {position}")), Ok)
}

fn texts<'a, 't>(parts: impl Iterator<Item = &'t str>, budget: &mut Budget) -> Result<Val<'a>, Error> {
    let parts: Result<Vec<_>, _> = parts.map(|part| budget.steps(1).map(|()| Val::text(part))).collect();
    parts.map(Val::list)
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\x07'..='\r' => quoted.extend(['\\', char::from(CONTROL_LETTERS.as_bytes()[c as usize - 7])]),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

/// The functions that take a regular expression.
pub(super) fn search<'a>(call: &Call, arguments: &[Val<'a>], budget: &mut Budget) -> Answer<'a> {
    let (name @ ("matches" | "find" | "findAll"), [Val::String(text), Val::String(source), rest @ ..]) =
        (call.name.as_str(), arguments)
    else {
        return Ok(None);
    };
    budget.bytes(text.len().saturating_mul(source.len() / 4))?;
    let computed;
    let pattern = match &call.pattern {
        Some(literal) => literal,
        None => {
            budget.steps(COMPILE_STEPS + source.len())?;
            computed = Pattern::new(source);
            &computed
        }
    };
    let regex = pattern.regex().map_err(Error::Failed)?;
    Ok(Some(match name {
        "matches" => Val::Bool(regex.is_match(text)),
        "find" => Val::text(regex.find(text).map_or("", |found| found.as_str())),
        _ => texts(regex.find_iter(text).take(most(rest)).map(|found| found.as_str()), budget)?,
    }))
}

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>], budget: &mut Budget) -> Answer<'a> {
    let [Val::String(text), rest @ ..] = arguments else { return Ok(None) };
    let position = |found: Option<usize>| found.map_or(Val::Int(-1), |at| Val::count(text[..at].chars().count()));
    Ok(Some(match (name, rest) {
        ("contains", [Val::String(part)]) => Val::Bool(text.contains(&**part)),
        ("startsWith" | "endsWith", [Val::String(part)]) => {
            budget.bytes(part.len())?;
            Val::Bool(if name == "startsWith" { text.starts_with(&**part) } else { text.ends_with(&**part) })
        }
        ("charAt", [Val::Int(at)]) => Val::text(text[byte_offset(text, *at)?..].chars().take(1).collect::<String>()),
        ("indexOf", [Val::String(part)]) => position(text.find(&**part)),
        ("indexOf", [Val::String(part), Val::Int(from)]) => {
            let from = byte_offset(text, *from)?;
            position(text[from..].find(&**part).map(|at| at + from))
        }
        ("lastIndexOf", [Val::String(part)]) => position(text.rfind(&**part)),
        ("lastIndexOf", [Val::String(part), Val::Int(from)]) => {
            let end = text.floor_char_boundary(byte_offset(text, *from)? + part.len());
            position(text[..end].rfind(&**part))
        }
        ("lowerAscii", []) => Val::text(text.to_ascii_lowercase()),
        ("upperAscii", []) => Val::text(text.to_ascii_uppercase()),
        ("trim", []) => Val::text(text.trim()),
        ("strings.quote", []) => Val::text(quote(text)),
        ("replace", [Val::String(old), Val::String(new), rest @ ..]) => {
            budget.bytes(text.matches(&**old).take(most(rest)).count().saturating_mul(new.len()))?;
            Val::text(text.replacen(&**old, new, most(rest)))
        }
        ("split", [Val::String(separator), rest @ ..]) if separator.is_empty() => {
            let starts = text.char_indices().take(most(rest)).enumerate();
            let end = |index: usize, end| if index + 1 == most(rest) { text.len() } else { end };
            texts(starts.map(|(index, (at, c))| &text[at..end(index, at + c.len_utf8())]), budget)?
        }
        ("split", [Val::String(separator), rest @ ..]) => texts(text.splitn(most(rest), &**separator), budget)?,
        ("substring", [Val::Int(start)]) => Val::text(&text[byte_offset(text, *start)?..]),
        ("substring", [Val::Int(start), Val::Int(end)]) => {
            match text.get(byte_offset(text, *start)?..byte_offset(text, *end)?) {
                Some(part) => Val::text(part),
                None => return failed(format!("invalid substring range. start: {start}, end: {end}")),
            }
        }
        ("format", [Val::List(values)]) => Val::text(interpolation::format(text, values, budget)?),
        _ => return Ok(None),
    }))
}
