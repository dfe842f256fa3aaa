//! JSON in and out.

use serde_json::map::Entry;
use serde_json::{Map, Value};

use super::Decoded;
use super::lexer::{Lexer, plain_end};
use crate::limits::{MAX_DEPTH, too_deep};
use crate::path::Path;
use crate::{Error, Finding};

/// `managedFields`, lists and reviews put a stored object's fields a few levels further down.
pub(crate) const MAX_STORED_DEPTH: usize = MAX_DEPTH + 16;

/// Reads JSON that nests as deep as a stored object can.
pub fn parse(bytes: &[u8]) -> Result<Value, Error> {
    read(bytes, MAX_STORED_DEPTH).map(|decoded| decoded.value)
}

pub(super) fn parse_request(bytes: &[u8]) -> Result<Decoded, Error> {
    read(bytes, MAX_DEPTH)
}

fn read(bytes: &[u8], levels: usize) -> Result<Decoded, Error> {
    // Like Go, take bytes that are not UTF-8 for U+FFFD. The strict check is the faster one.
    let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
    let mut parser = Parser { lexer: Lexer::new(text.trim_start_matches('\u{feff}')), findings: Vec::new() };
    let value = parser.value(&Path::Root, levels)?;
    match parser.lexer.peek() {
        None => Ok(Decoded { value, findings: parser.findings }),
        Some(_) => Err(parser.lexer.expected("the end of the input")),
    }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    findings: Vec<Finding>,
}

impl Parser<'_> {
    fn value(&mut self, path: &Path, levels: usize) -> Result<Value, Error> {
        let inside = || levels.checked_sub(1).ok_or_else(too_deep);
        if self.lexer.eat(b'{') {
            self.object(path, inside()?)
        } else if self.lexer.eat(b'[') {
            self.list(path, inside()?)
        } else {
            self.lexer.scalar()
        }
    }

    fn object(&mut self, path: &Path, levels: usize) -> Result<Value, Error> {
        let mut members = Map::new();
        while self.lexer.more(members.is_empty(), b'}')? {
            let key = self.lexer.key()?;
            let value = self.value(&path.key(&key), levels)?;
            match members.entry(key) {
                Entry::Vacant(entry) => _ = entry.insert(value),
                Entry::Occupied(mut entry) => {
                    entry.insert(value);
                    Finding::note(&mut self.findings, || Finding::Duplicate {
                        path: path.key(entry.key()).to_string(),
                    });
                }
            }
        }
        Ok(Value::Object(members))
    }

    fn list(&mut self, path: &Path, levels: usize) -> Result<Value, Error> {
        let mut items = Vec::new();
        while self.lexer.more(items.is_empty(), b']')? {
            items.push(self.value(&path.index(items.len()), levels)?);
        }
        Ok(Value::Array(items))
    }
}

pub(crate) fn write(out: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("JSON values and strings always fit a Vec");
}

/// A string, which mostly needs no escapes and is then copied.
#[inline]
pub fn write_text(out: &mut Vec<u8>, text: &str) {
    if plain_end(text.as_bytes(), 0) < text.len() {
        return write(out, text);
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// Appends what [`encode`] gives.
pub fn write_value(out: &mut Vec<u8>, value: &Value) {
    let close = match value {
        Value::String(text) => return write_text(out, text),
        Value::Array(items) => {
            out.push(b'[');
            for item in items {
                write_value(out, item);
                out.push(b',');
            }
            b']'
        }
        Value::Object(members) => {
            out.push(b'{');
            for (key, member) in members {
                write_text(out, key);
                out.push(b':');
                write_value(out, member);
                out.push(b',');
            }
            b'}'
        }
        scalar => return write(out, scalar),
    };
    out.pop_if(|last| *last == b',');
    out.push(close);
}

/// Compact JSON with sorted keys.
pub fn encode(value: &Value) -> Vec<u8> {
    let mut out = Vec::with_capacity(1024);
    write_value(&mut out, value);
    out
}
