//! Reads JSON token by token. `serde_json` alone stops at 128 levels, and hides duplicate keys.

use std::borrow::Cow;

use bytes::Bytes;
use serde_json::{Number, Value};

use crate::Error;
use crate::error::line_and_column;

pub(crate) struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

/// A whole number is an integer however it was spelt, so that equal numbers are equal values.
pub(crate) fn number(float: f64) -> Option<Value> {
    let is_whole = float.fract() == 0.0 && float.abs() < i64::MAX as f64;
    if is_whole { Some(Value::from(float as i64)) } else { Number::from_f64(float).map(Value::Number) }
}

/// Where the first quote, backslash or control character at or after `at` is, or else the end.
#[inline]
pub(super) fn plain_end(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // Eight bytes at a time: a byte that is below `bound` borrows, which sets its high bit.
    let below = |word: u64, bound: u64| word.wrapping_sub(ONES * bound) & !word & (ONES * 0x80);
    while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*word);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = equal(b'"') | equal(b'\\') | below(word, 0x20);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes.iter().skip(at).take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count()
}

/// Like Go, this takes half of a surrogate pair for U+FFFD. Clients send one when they cut a text in UTF-16.
fn unescape(quoted: &str) -> Option<String> {
    serde_json::from_str(quoted).ok().or_else(|| {
        // Read as bytes, each half is three that are not UTF-8, and the first is 0xED.
        let bytes: Bytes = serde_json::from_str(quoted).ok()?;
        let mark = |invalid: &[u8]| if invalid == [0xed] { "\u{fffd}" } else { "" };
        Some(bytes.utf8_chunks().flat_map(|part| [part.valid(), mark(part.invalid())]).collect())
    })
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        let Some(found) = self.rest().chars().next() else {
            return Error::Malformed(format!("unexpected end of JSON input: expected {what}"));
        };
        let (line, column) = line_and_column(&self.text[..self.at]);
        Error::Malformed(format!(
            "invalid character {found:?} at line {line}, column {column} of JSON: expected {what}"
        ))
    }

    /// The first byte of the next token.
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                byte => return byte.copied(),
            }
        }
    }

    /// Takes the punctuation `byte` if it is next.
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// After an opening bracket (`first`) or a member: whether another member comes before `close`.
    pub fn more(&mut self, first: bool, close: u8) -> Result<bool, Error> {
        if self.eat(close) {
            Ok(false)
        } else if first || self.eat(b',') {
            Ok(true)
        } else {
            Err(self.expected(&format!("',' or '{}'", char::from(close))))
        }
    }

    pub fn key(&mut self) -> Result<Cow<'a, str>, Error> {
        let key = self.string()?;
        if self.eat(b':') { Ok(key) } else { Err(self.expected("':'")) }
    }

    fn string(&mut self) -> Result<Cow<'a, str>, Error> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a string"));
        }
        let rest = self.rest();
        let bytes = rest.as_bytes();
        let (mut end, mut escaped) = (1, false);
        loop {
            end = plain_end(bytes, end);
            match bytes.get(end) {
                Some(b'"') => break,
                Some(b'\\') => (end, escaped) = (end + 2, true),
                _ => {
                    self.at += end.min(bytes.len());
                    return Err(self.expected("the end of the string"));
                }
            }
        }
        let text = match escaped {
            true => Cow::Owned(unescape(&rest[..=end]).ok_or_else(|| self.expected("valid escapes"))?),
            false => Cow::Borrowed(&rest[1..end]),
        };
        self.at += end + 1;
        Ok(text)
    }

    /// Any value but an object or a list.
    pub fn scalar(&mut self) -> Result<Value, Error> {
        if self.peek() == Some(b'"') {
            return Ok(Value::String(self.string()?.into_owned()));
        }
        let rest = self.rest();
        let length = rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
        let value = match &rest[..length] {
            "null" => Some(Value::Null),
            "true" => Some(Value::Bool(true)),
            "false" => Some(Value::Bool(false)),
            word => word.parse().ok().and_then(|n: Number| n.as_i64().map(Value::from).or_else(|| number(n.as_f64()?))),
        };
        let value = value.ok_or_else(|| self.expected("a value"))?;
        self.at += length;
        Ok(value)
    }
}
