//! Sizes, conversions, optionals and the parts of times.

use std::rc::Rc;

use coracle_model::go_duration;
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::{Answer, converted};
use crate::cel::value::{Budget, Val, failed};
use crate::codec::scalars;

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>], budget: &mut Budget) -> Answer<'a> {
    Ok(Some(match (name, arguments) {
        ("size", [Val::String(text)]) => {
            budget.bytes(text.len() / 16)?;
            Val::count(text.chars().count())
        }
        ("size", [Val::Bytes(bytes)]) => Val::count(bytes.len()),
        ("size", [Val::List(items)]) => Val::count(items.len()),
        ("size", [Val::Map(map)]) => Val::count(map.len()),
        ("type", [value]) => Val::Type(value.type_name()),
        ("dyn", [value]) | ("or" | "orValue", [Val::Optional(None), value]) => value.clone(),
        ("bool" | "bytes" | "double" | "duration" | "int" | "string" | "timestamp" | "uint", [value]) => {
            converted(convert(value, name), value, name)?
        }
        ("optional.none", []) => Val::Optional(None),
        ("optional.of", [value]) => Val::optional(Some(value.clone())),
        ("optional.ofNonZeroValue", [value]) => Val::optional(Some(value.clone()).filter(|value| !is_zero(value))),
        ("hasValue", [Val::Optional(inner)]) => Val::Bool(inner.is_some()),
        ("value", [Val::Optional(Some(inner))]) => (**inner).clone(),
        ("value", [Val::Optional(None)]) => return failed("optional.none() dereference"),
        ("getHours", [Val::Duration(span)]) => Val::Int(span.as_hours()),
        ("getMinutes", [Val::Duration(span)]) => Val::Int(span.as_mins()),
        ("getSeconds", [Val::Duration(span)]) => Val::Int(span.as_secs()),
        ("getMilliseconds", [Val::Duration(span)]) => Val::Int(span.as_millis() as i64),
        (_, [Val::Timestamp(time)]) => return Ok(part(name, *time, TimeZone::UTC)),
        (_, [Val::Timestamp(time), Val::String(zone)]) => match time_zone(zone) {
            Some(zone) => return Ok(part(name, *time, zone)),
            None => return failed(format!("unknown time zone {:.64}", &**zone)),
        },
        _ => return Ok(None),
    }))
}

fn convert<'a>(value: &Val<'a>, to: &str) -> Option<Val<'a>> {
    let whole = || match value {
        Val::Double(number) => number.is_finite().then_some(*number as i128),
        Val::String(text) => text.parse().ok(),
        Val::Timestamp(time) => Some(time.as_second().into()),
        Val::Duration(span) => Some(span.as_nanos()),
        _ => value.as_whole(),
    };
    Some(match (to, value) {
        ("bool", Val::Bool(_))
        | ("bytes", Val::Bytes(_))
        | ("string", Val::String(_))
        | ("duration", Val::Duration(_))
        | ("timestamp", Val::Timestamp(_)) => value.clone(),
        ("bool", Val::String(text)) => match &**text {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Val::Bool(true),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Val::Bool(false),
            _ => return None,
        },
        ("bytes", Val::String(text)) => Val::Bytes(Rc::from(text.as_bytes())),
        ("double", Val::String(text)) => Val::Double(text.parse().ok()?),
        ("double", _) => Val::Double(value.as_double()?),
        ("duration", Val::String(text)) => Val::Duration(go_duration(text)?),
        ("int", _) => Val::Int(whole()?.try_into().ok()?),
        ("uint", _) => Val::Uint(whole()?.try_into().ok()?),
        ("string", _) => Val::text(value.spelt()?),
        ("timestamp", Val::String(text)) => Val::Timestamp(scalars::from_rfc3339(text)?),
        ("timestamp", Val::Int(seconds)) => Val::Timestamp(Timestamp::from_second(*seconds).ok()?),
        _ => return None,
    })
}

fn is_zero(value: &Val) -> bool {
    match value {
        Val::Null | Val::Bool(false) => true,
        Val::String(_) | Val::Bytes(_) => value.byte_count() == 0,
        Val::List(items) => items.len() == 0,
        Val::Map(map) => map.len() == 0,
        Val::Duration(span) => span.is_zero(),
        _ => value.as_double() == Some(0.0),
    }
}

/// `Europe/Paris`, or `-08:00`.
fn time_zone(name: &str) -> Option<TimeZone> {
    let Some((hours, minutes)) = name.split_once(':') else { return TimeZone::get(name).ok() };
    let minutes = i32::from(hours.parse::<i8>().ok()?).abs() * 60 + i32::from(minutes.parse::<u8>().ok()?);
    Some(TimeZone::fixed(Offset::from_seconds(minutes * if name.starts_with('-') { -60 } else { 60 }).ok()?))
}

fn part<'a>(name: &str, time: Timestamp, zone: TimeZone) -> Option<Val<'a>> {
    let time = zone.to_datetime(time);
    let part: i16 = match name {
        "getFullYear" => time.year(),
        "getMonth" => (time.month() - 1).into(),
        "getDayOfYear" => time.day_of_year() - 1,
        "getDayOfMonth" => (time.day() - 1).into(),
        "getDate" => time.day().into(),
        "getDayOfWeek" => time.weekday().to_sunday_zero_offset().into(),
        "getHours" => time.hour().into(),
        "getMinutes" => time.minute().into(),
        "getSeconds" => time.second().into(),
        "getMilliseconds" => time.millisecond(),
        _ => return None,
    };
    Some(Val::Int(part.into()))
}
