//! `"%s has %d".format([…])`.

use crate::cel::Error;
use crate::cel::value::{Budget, List, Val, failed};

pub(super) fn format(template: &str, values: &List, budget: &mut Budget) -> Result<String, Error> {
    let (mut out, mut rest, mut used) = (String::new(), template, 0);
    while let Some((text, clause)) = rest.split_once('%') {
        out.push_str(text);
        let after_precision = clause.strip_prefix('.').map(|digits| digits.trim_start_matches(char::is_numeric));
        let mut chars = after_precision.unwrap_or(clause).chars();
        let precision = after_precision.and_then(|after| clause[1..clause.len() - after.len()].parse::<u8>().ok());
        let Some(verb) = chars.next() else { return failed("unexpected end of string") };
        rest = chars.as_str();
        if verb == '%' {
            out.push('%');
            continue;
        }
        let Some(value) = values.get(used) else { return failed(format!("index {used} out of range")) };
        used += 1;
        let spelt = match verb {
            's' => plain(&value, false, budget)?,
            _ => numeric(verb, precision.unwrap_or(6).into(), &value)
                .map_or_else(|| failed(format!("the clause %{verb} cannot format a {}", value.type_name())), Ok)?,
        };
        budget.bytes(spelt.len())?;
        out.push_str(&spelt);
    }
    Ok(out + rest)
}

fn numeric(verb: char, precision: usize, value: &Val) -> Option<String> {
    let signed = |spell: fn(u128) -> String| {
        value.as_whole().map(|number| format!("{}{}", if number < 0 { "-" } else { "" }, spell(number.unsigned_abs())))
    };
    match (verb, value) {
        ('d', _) => signed(|number| number.to_string()),
        ('o', _) => signed(|number| format!("{number:o}")),
        ('b', Val::Bool(flag)) => Some(u8::from(*flag).to_string()),
        ('b', _) => signed(|number| format!("{number:b}")),
        ('x', Val::String(text)) => Some(hex::encode(&**text)),
        ('x', Val::Bytes(bytes)) => Some(hex::encode(bytes)),
        ('x', _) => signed(|number| format!("{number:x}")),
        ('X', _) => numeric('x', precision, value).map(|text| text.to_uppercase()),
        ('f', _) => Some(format!("{:.precision$}", value.as_double()?)),
        ('e', _) => Some(format!("{:.precision$e}", value.as_double()?)),
        _ => None,
    }
}

fn plain(value: &Val, is_nested: bool, budget: &mut Budget) -> Result<String, Error> {
    budget.bytes(10 + value.byte_count())?;
    let joined = |parts: Result<Vec<String>, Error>| parts.map(|parts| parts.join(", "));
    Ok(match value {
        Val::Null => "null".to_owned(),
        Val::String(text) if is_nested => format!("{:?}", &**text),
        Val::List(items) => format!("[{}]", joined(items.iter().map(|item| plain(&item, true, budget)).collect())?),
        Val::Map(map) => {
            let mut entry =
                |(key, value)| Ok(format!("{}:{}", plain(&key, true, budget)?, plain(&value, true, budget)?));
            format!("{{{}}}", joined(map.iter().map(&mut entry).collect())?)
        }
        _ => {
            value.spelt().map_or_else(|| failed(format!("the clause %s cannot format a {}", value.type_name())), Ok)?
        }
    })
}
