//! Reads only some fields of a stored object.

use serde_json::Value;

use super::json;
use super::outline::{Outline, Part};
use crate::Error;

/// The fields to read, from dotted paths. A path passes through lists, and the empty one is the whole object.
/// One that ends in `.[]` reads a list or map only as far as its size needs.
#[derive(Clone, Debug, Default)]
pub struct Excerpt {
    is_whole: bool,
    is_counted: bool,
    members: Vec<(Box<str>, Excerpt)>,
}

impl<S: AsRef<str>> FromIterator<S> for Excerpt {
    fn from_iter<I: IntoIterator<Item = S>>(paths: I) -> Self {
        let mut excerpt = Self::default();
        for path in paths {
            let counted = path.as_ref().strip_suffix(".[]");
            let names = counted.unwrap_or(path.as_ref()).split('.').take_while(|name| !name.is_empty());
            let last = names.fold(&mut excerpt, Self::add);
            *if counted.is_some() { &mut last.is_counted } else { &mut last.is_whole } = true;
        }
        excerpt
    }
}

impl Excerpt {
    fn add(&mut self, name: &str) -> &mut Self {
        let at = self.members.iter().position(|(known, _)| **known == *name).unwrap_or(self.members.len());
        if at == self.members.len() {
            self.members.push((name.into(), Self::default()));
        }
        &mut self.members[at].1
    }

    /// Like [`json::parse`], for JSON that this server wrote, and with the other fields left out.
    pub fn parse(&self, bytes: &[u8]) -> Result<Value, Error> {
        if self.is_whole { json::parse(bytes) } else { self.read(Outline::of(bytes)?.root()) }
    }

    fn read(&self, part: Part) -> Result<Value, Error> {
        match part.opening() {
            b'{' if !self.is_whole => {
                let mut members = serde_json::Map::new();
                for (name, member) in part.members() {
                    if let Some((_, wanted)) = self.members.iter().find(|(known, _)| **known == *name) {
                        members.insert(name.into(), wanted.read(member)?);
                    } else if self.is_counted {
                        members.insert(name.into(), Value::Null);
                    }
                }
                Ok(members.into())
            }
            b'[' if !self.is_whole => part.items().map(|item| self.read(item)).collect(),
            _ => part.text().map_or_else(|| json::parse(part.json().as_bytes()), |text| Ok(text.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_the_paths_and_nothing_else() {
        let object = json!({"a": [{"b": "\"]\\", "c": {"d": "}"}}, 7, {}], "e\n": {"f": [null, -1.5]}, "g": true});
        let read = |paths: &[&str]| Excerpt::from_iter(paths).parse(format!("{object:#}").as_bytes()).unwrap();
        assert_eq!(read(&["a.b", "e\n", "x"]), json!({"a": [{"b": "\"]\\"}, 7, {}], "e\n": {"f": [null, -1.5]}}));
        assert_eq!([read(&["g", ""]), read(&[])], [object.clone(), json!({})]);
        assert_eq!(read(&["e\n.[]", "a.[]"]), json!({"a": [{"b": null, "c": null}, 7, {}], "e\n": {"f": null}}));
        let text = object.to_string();
        assert!((0..text.len()).all(|end| Excerpt::default().parse(&text.as_bytes()[..end]).is_err()));
    }
}
