//! YAML in and out. It is read as upstream reads it: YAML 1.1, and the first document only.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, StrInput};

use super::{Decoded, json, lexer, scalars};
use crate::limits::{Growth, MAX_DEPTH, too_deep};
use crate::path::Path;
use crate::{Error, Finding};

pub fn encode(value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    write_block(&mut out, value, 0);
    out
}

/// Writes `value` where the line so far is `indent` wide.
fn write_block(out: &mut Vec<u8>, value: &Value, indent: usize) {
    let start_line = |out: &mut Vec<u8>| {
        if out.last() == Some(&b'\n') {
            out.resize(out.len() + indent, b' ');
        }
    };
    match value {
        Value::Object(members) if !members.is_empty() => {
            for (key, value) in members {
                start_line(out);
                write_text(out, key);
                let (separator, step) = match value {
                    Value::Object(inner) if !inner.is_empty() => (b":\n", 2),
                    Value::Array(items) if !items.is_empty() => (b":\n", 0),
                    _ => (b": ", 0),
                };
                out.extend(separator);
                write_block(out, value, indent + step);
            }
            return;
        }
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                start_line(out);
                out.extend(b"- ");
                write_block(out, item, indent + 2);
            }
            return;
        }
        Value::String(text) => write_text(out, text),
        _ => json::write(out, value),
    }
    out.push(b'\n');
}

fn write_text(out: &mut Vec<u8>, text: &str) {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
        && resolve(text).is_none();
    if is_plain {
        return out.extend(text.as_bytes());
    }
    // JSON's quoting is YAML's, but for the characters that YAML takes for line breaks or forbids.
    for c in Value::from(text).to_string().chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                out.extend(format!("\\u{:04x}", u32::from(c)).bytes());
            }
            _ => out.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::Malformed(format!("error converting YAML to JSON: {cause}"))
}

pub(super) fn parse(bytes: &[u8]) -> Result<Decoded, Error> {
    // Clients mostly send JSON under this name, and it reads many times faster.
    if bytes.trim_ascii_start().starts_with(b"{")
        && let Ok(decoded) = json::parse_request(bytes)
    {
        return Ok(decoded);
    }
    let text =
        coracle_files::decode_text(bytes).map_err(|line| malformed(format!("line {line} is not valid UTF-8")))?;
    let options = granit_parser::options! {
        emit_comments: false, flow_nesting_limit: MAX_DEPTH + 1, block_nesting_limit: MAX_DEPTH + 1
    };
    let mut reader = Reader {
        events: Parser::new_from_str_with_options(&text, options),
        anchors: HashMap::default(),
        growth: Growth::new("document contains excessive aliasing: its anchors and aliases"),
        findings: Vec::new(),
        line: 0,
    };
    let value = loop {
        match reader.next()? {
            Event::StreamStart { .. } | Event::DocumentStart { .. } => {}
            Event::StreamEnd { .. } => break Value::Null,
            event => break reader.node(event, &Path::Root, 0)?,
        }
    };
    Ok(Decoded { value, findings: reader.findings })
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    growth: Growth,
    findings: Vec<Finding>,
    /// Where the last event began.
    line: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Event<'a>, Error> {
        let event = self.events.next_event().ok_or_else(|| malformed("unexpected end of the document"))?;
        let (event, span) = event.map_err(malformed)?;
        self.line = span.start.line();
        Ok(event)
    }

    fn node(&mut self, event: Event, path: &Path, depth: usize) -> Result<Value, Error> {
        let anchor = event.anchor_id();
        let value = match event {
            Event::MappingStart { .. } | Event::SequenceStart { .. } if depth >= MAX_DEPTH => return Err(too_deep()),
            Event::MappingStart { .. } => self.mapping(path, depth + 1)?,
            Event::SequenceStart { .. } => self.sequence(path, depth + 1)?,
            Event::Scalar { value, style, tag, .. } => {
                scalar(value, style, tag.as_ref().and_then(|tag| tag.core_suffix().or(Some(tag.suffix()))))?
            }
            _ => {
                let target = event.alias_id().and_then(|id| self.anchors.get(&id));
                let target = target.ok_or_else(|| malformed(format!("the anchor at {path} contains itself")))?;
                self.growth.copy(target, depth)?;
                target.clone()
            }
        };
        if let Some(id) = anchor {
            self.growth.copy(&value, depth)?;
            self.anchors.insert(id, value.clone());
        }
        Ok(value)
    }

    fn sequence(&mut self, path: &Path, depth: usize) -> Result<Value, Error> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(Value::Array(items)),
                event => items.push(self.node(event, &path.index(items.len()), depth)?),
            }
        }
    }

    fn mapping(&mut self, path: &Path, depth: usize) -> Result<Value, Error> {
        let mut members = Map::new();
        let mut merged = HashSet::default();
        loop {
            let event = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok(Value::Object(members));
            }
            let line = self.line;
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = match self.node(event, path, depth)? {
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => return Err(malformed(format!("a key in {:?} is not a string", path.to_string()))),
            };
            let event = self.next()?;
            let value = self.node(event, &path.key(&key), depth)?;
            if is_merge {
                // Within one merge the first source wins. Between keys, upstream lets the later one win.
                let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
                for source in sources.into_iter().rev() {
                    let Value::Object(source) = source else {
                        return Err(malformed("map merge requires map or sequence of maps as the value"));
                    };
                    merged.extend(source.keys().cloned());
                    members.extend(source);
                }
                continue;
            }
            if members.contains_key(&key) && !merged.remove(&key) {
                Finding::note(&mut self.findings, || Finding::DuplicateInYaml { line, key: key.clone() });
            }
            members.insert(key, value);
        }
    }
}

fn scalar(text: Cow<str>, style: ScalarStyle, tag: Option<&str>) -> Result<Value, Error> {
    match (tag, style) {
        (Some("binary"), _) => {
            let bytes = scalars::from_base64(&text.replace(' ', "")).map_err(malformed)?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        (Some("bool" | "int" | "float" | "null"), _) | (None, ScalarStyle::Plain { .. }) => {
            let unsigned = text.trim_start_matches(['+', '-']);
            if matches!(unsigned, ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN") {
                return Err(malformed(format!("unsupported value: {text}")));
            }
            Ok(resolve(&text).unwrap_or_else(|| text.into()))
        }
        _ => Ok(text.into()),
    }
}

/// What an unquoted word means, unless it is just text.
fn resolve(word: &str) -> Option<Value> {
    match word {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Some(false.into()),
        _ if word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let word = word.replace('_', "");
            integer(&word).map(Value::from).or_else(|| lexer::number(word.parse().ok()?))
        }
        _ => None,
    }
}

fn integer(word: &str) -> Option<i64> {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => (if unsigned.starts_with('0') { 8 } else { 10 }, unsigned),
    };
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    i64::try_from(if word.starts_with('-') { -magnitude } else { magnitude }).ok()
}
