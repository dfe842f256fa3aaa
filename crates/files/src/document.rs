//! Splits a file into its YAML documents or JSON values.

use std::collections::HashMap;
use std::fmt::Display;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::granit_parser::{Event, Parser};

use crate::{Mistake, lines};

/// Well-formed YAML or JSON, and where it came from.
#[derive(Debug)]
pub struct Document {
    file: String,
    /// Counted from 1.
    pub first_line: usize,
    /// Every line ends in `\n` alone.
    pub text: String,
    pub is_json: bool,
}

/// Leaves out documents that hold nothing but comments.
pub fn split(file: &str, text: &str) -> Result<Vec<Document>, Mistake> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut documents = Vec::new();
    for (first_line, part) in between_markers(&text) {
        let document = |offset, text: &str, is_json| Document {
            file: file.into(),
            first_line: first_line + offset,
            text: text.into(),
            is_json,
        };
        if let Some(values) = json_values(&part) {
            documents.extend(values.into_iter().map(|(offset, text)| document(offset, text, true)));
        } else {
            let yaml = document(0, &part, false);
            documents.extend(yaml.has_content()?.then_some(yaml));
        }
    }
    Ok(documents)
}

/// Each part with its first line. kubectl too splits at the markers before it parses.
fn between_markers(text: &str) -> Vec<(usize, String)> {
    let mut parts = vec![(1, String::new())];
    for (index, line) in text.split_inclusive('\n').enumerate() {
        // Files that `cat` has joined each bring their own byte-order mark.
        let line = line.trim_start_matches('\u{feff}');
        let marker = line.split(char::is_whitespace).next().filter(|word| ["---", "...", "%YAML"].contains(word));
        match (marker, parts.last_mut()) {
            (None, Some((_, part))) => part.push_str(line),
            (Some("---"), _) if line.trim_end() != "---" => parts.push((index + 1, line.into())),
            _ => parts.push((index + 2, String::new())),
        }
    }
    parts
}

/// Each value with the number of lines before it, if the text is nothing but JSON objects.
fn json_values(text: &str) -> Option<Vec<(usize, &str)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut values, mut start, mut lines) = (Vec::new(), 0, 0);
    while let Some(value) = stream.next() {
        let value = value.ok().and(text.get(start..stream.byte_offset()))?;
        values.push(value.trim_start().starts_with('{').then_some((lines, value))?);
        (start, lines) = (stream.byte_offset(), lines + value.matches('\n').count());
    }
    Some(values)
}

impl Document {
    fn has_content(&self) -> Result<bool, Mistake> {
        let mut has_content = false;
        for event in Parser::new_from_str(&self.text) {
            let (event, _) = event.map_err(|error| self.mistake_at(error.marker().line(), error.info()))?;
            has_content |= matches!(event, Event::MappingStart { .. } | Event::SequenceStart { .. })
                || event.scalar().is_some_and(|(word, _)| !["", "~", "null"].contains(&word));
        }
        Ok(has_content)
    }

    /// No error shows the file's lines, since they may hold a credential.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Mistake> {
        let at = |line, error: &dyn Display| {
            let message = error.to_string();
            self.mistake_at(line, message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause))
        };
        if self.is_json {
            return serde_json::from_str(&self.text).map_err(|error| at(error.line(), &error));
        }
        serde_saphyr::from_str_with_options(&self.text, serde_saphyr::options! { with_snippet: false })
            .map_err(|error| at(error.location().map_or(1, |place| place.line() as usize), &error))
    }

    /// The file's line that has a field such as `spec.containers[0].image`, or else the nearest field above it.
    pub fn line_of(&self, field: &str) -> usize {
        self.first_line + lines::find(&self.text, field).saturating_sub(1)
    }

    /// Each scalar as it is spelt, by paths such as `.ports.0`. Decoding turns `off` into false and `1.10` into 1.1.
    pub fn spellings(&self) -> HashMap<String, String> {
        lines::words(&self.text)
    }

    pub fn mistake(&self, field: &str, cause: impl Display) -> Mistake {
        Mistake::new(&self.file, Some(self.line_of(field)), cause)
    }

    fn mistake_at(&self, own_line: usize, cause: impl Display) -> Mistake {
        // Text that is copied from a web page has them, and they look like any other space.
        let unseen = self.text.lines().take(own_line).position(|line| line.contains('\u{a0}'));
        let hint = unseen.map(|index| format!("; line {} has a no-break space", self.first_line + index));
        let line = self.first_line + own_line.saturating_sub(1);
        Mistake::new(&self.file, Some(line), format_args!("{cause}{}", hint.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::decode_text;

    fn values(bytes: &[u8]) -> Result<Vec<Value>, String> {
        let documents = split("f", &decode_text(bytes).unwrap());
        let values = documents.and_then(|documents| documents.iter().map(Document::decode).collect());
        values.map_err(|mistake| mistake.to_string())
    }

    #[test]
    fn every_way_of_saving_gives_the_same_values() {
        let clean = "a: |\n  x\n  é\n---\nb: 2\n";
        let wide: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [
            clean.as_bytes(),
            &wide,
            "\u{feff}---\r\na: |\r\n  x\r\n  é\r\n--- # next\r\n\r\n---\r\n# nothing\r\n---\r\nb: 2".as_bytes(),
            "a: |\r  x\r  é\r---\r\u{feff}b: 2\r".as_bytes(),
            "%YAML 1.1\n---\na: |\n  x\n  é\n...\n--- {b: 2}\n---\nnull\n".as_bytes(),
            b"{\n\t\"a\": \"x\\n\\u00e9\\n\"\n}\n{\"b\": 2}",
            b"{\"a\": \"x\\n\\u00e9\\n\"}\n---\n{\"b\": 2}",
        ] {
            assert_eq!(values(saved), Ok(vec![json!({"a": "x\né\n"}), json!({"b": 2})]), "{saved:?}");
        }
    }

    #[test]
    fn a_mistake_has_its_line_in_the_file() {
        assert!(values(b"a: 1\r\n---\r\nb: 2\r\nc: x: y\r\n").unwrap_err().starts_with("f:4: "));
        assert!(values(b"---\n---\na: 1\na: 2\n").unwrap_err().starts_with("f:4: "));
        assert!(values("a:\u{a0}1\nb: 2\n".as_bytes()).unwrap_err().ends_with("line 1 has a no-break space"));
        assert_eq!(decode_text(b"a: 1\nb: caf\xe9\n"), Err(2));
        let second = &split("f", "{\"a\": 1}\n{\n  \"b\": 2\n}").unwrap()[1];
        assert_eq!((second.line_of(""), second.line_of("b")), (2, 3));
    }
}
