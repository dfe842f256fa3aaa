//! Where each value lies in JSON that this server wrote, so that it can be read with no tree built.

use std::borrow::Cow;

use super::lexer::plain_end;
use crate::Error;

const NONE: u32 = u32::MAX;

pub(super) struct Outline<'a> {
    text: &'a str,
    /// Values and keys, in the order in which they begin.
    spans: Vec<Span>,
}

#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
    /// The first span that is not inside this one. Until it is closed, the one that it is inside.
    next: u32,
    has_escapes: bool,
}

/// One value. Reading it as another type gives nothing.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    outline: &'a Outline<'a>,
    pub position: u32,
}

impl<'a> Outline<'a> {
    /// It checks only that brackets and quotes are closed.
    pub fn of(bytes: &'a [u8]) -> Result<Self, Error> {
        let text = str::from_utf8(bytes).ok().filter(|text| text.len() < NONE as usize);
        let outline = text.and_then(|text| Some(Self { text, spans: spans(bytes)? }));
        outline.ok_or_else(|| Error::Malformed("an object of the server's own is not JSON".into()))
    }

    pub fn root(&self) -> Part<'_> {
        Part { outline: self, position: 0 }
    }
}

fn spans(bytes: &[u8]) -> Option<Vec<Span>> {
    let mut spans: Vec<Span> = Vec::with_capacity((bytes.len() / 6).min(4096));
    let (mut at, mut open) = (0, NONE);
    while let Some(byte) = bytes.get(at) {
        let count = spans.len() as u32;
        let mut span = Span { start: at as u32, end: 0, next: count + 1, has_escapes: false };
        at += 1;
        match byte {
            b'"' => {
                at = unescaped_end(bytes, at)?;
                while *bytes.get(at)? != b'"' {
                    (at, span.has_escapes) = (unescaped_end(bytes, at + 2)?, true);
                }
                at += 1;
                spans.push(Span { end: at as u32, ..span });
            }
            b'{' | b'[' => spans.push(Span { next: std::mem::replace(&mut open, count), ..span }),
            b'}' | b']' => {
                let closed = spans.get_mut(open as usize)?;
                (open, closed.next, closed.end) = (closed.next, count, at as u32);
            }
            b',' | b':' | ..=b' ' => {}
            _ => {
                at += bytes[at..].iter().take_while(|byte| !matches!(byte, b',' | b'}' | b']' | ..=b' ')).count();
                spans.push(Span { end: at as u32, ..span });
            }
        }
        at += usize::from(matches!(bytes.get(at), Some(b',' | b':')));
    }
    (open == NONE && !spans.is_empty()).then_some(spans)
}

/// The next quote or backslash. Most strings end before `memchr` would have paid for its start.
fn unescaped_end(bytes: &[u8], at: usize) -> Option<usize> {
    let near = bytes.len().min(at + 64);
    match plain_end(&bytes[..near], at) {
        end if end < near => Some(end),
        end => Some(end + memchr::memchr2(b'"', b'\\', bytes.get(end..)?)?),
    }
}

impl<'a> Part<'a> {
    fn span(self) -> Span {
        self.outline.spans[self.position as usize]
    }

    /// The value at another's `position` in the same outline.
    pub fn other(self, position: u32) -> Self {
        Self { position, ..self }
    }

    pub fn json(self) -> &'a str {
        let Span { start, end, .. } = self.span();
        &self.outline.text[start as usize..end as usize]
    }

    /// Its first byte, which tells its type.
    pub fn opening(self) -> u8 {
        self.outline.text.as_bytes()[self.span().start as usize]
    }

    pub fn is_null(self) -> bool {
        self.opening() == b'n'
    }

    #[inline]
    pub fn text(self) -> Option<Cow<'a, str>> {
        if self.span().has_escapes {
            return serde_json::from_str(self.json()).map(Cow::Owned).ok();
        }
        self.json().strip_prefix('"')?.strip_suffix('"').map(Cow::Borrowed)
    }

    fn inside(self, opening: u8) -> impl Iterator<Item = Self> {
        let (mut position, end) = (self.position + 1, if self.opening() == opening { self.span().next } else { 0 });
        std::iter::from_fn(move || {
            let part = (position < end).then(|| self.other(position))?;
            position = part.span().next;
            Some(part)
        })
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.inside(b'[')
    }

    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let mut inside = self.inside(b'{');
        std::iter::from_fn(move || Some((inside.next()?.text()?, inside.next()?)))
    }

    pub fn member(self, name: &str) -> Option<Self> {
        self.members().find(|(key, _)| key == name).map(|(_, value)| value)
    }
}
