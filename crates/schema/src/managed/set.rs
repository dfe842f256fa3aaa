//! A set of paths into an object, and its `FieldsV1` form.

use std::borrow::Cow;

use coracle_model::json::Read;
use serde_json::Value;

use crate::codec::json::{self, MAX_STORED_DEPTH};
use crate::codec::lexer::Lexer;

/// One step of a path. It borrows from the object or from the stored set, so that most steps allocate nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Step<'a> {
    Field(Cow<'a, str>),
    /// The item of a list that has these keys, as JSON.
    Keys(String),
    /// The item of a set that is this JSON.
    Value(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Set<'a> {
    /// Whether the path that leads here is itself in the set.
    pub member: bool,
    /// Sorted, and none is empty.
    pub children: Vec<(Step<'a>, Set<'a>)>,
}

impl<'a> Set<'a> {
    pub const LEAF: Self = Self { member: true, children: Vec::new() };

    pub fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    fn position(&self, step: &Step) -> Result<usize, usize> {
        self.children.binary_search_by(|(known, _)| known.cmp(step))
    }

    pub fn child(&self, step: &Step) -> Option<&Self> {
        self.position(step).ok().map(|at| &self.children[at].1)
    }

    /// Adds a child, perhaps out of order: [`Self::sort`] afterwards.
    pub fn push(&mut self, step: Step<'a>, child: Self) {
        if !child.is_empty() {
            self.children.push((step, child));
        }
    }

    pub fn sort(&mut self) {
        self.children.sort_by(|(a, _), (b, _)| a.cmp(b));
        let count = self.children.len();
        self.children.dedup_by(|(step, later), (kept_step, kept)| {
            let is_same = step == kept_step;
            if is_same {
                kept.append(std::mem::take(later));
            }
            is_same
        });
        if self.children.len() < count {
            let is_sorted = |set: &Self| set.children.is_sorted_by(|(a, _), (b, _)| a < b);
            self.children.iter_mut().filter(|(_, child)| !is_sorted(child)).for_each(|(_, child)| child.sort());
        }
    }

    /// Adds another set: [`Self::sort`] after the last.
    pub fn append(&mut self, mut other: Self) {
        self.member |= other.member;
        self.children.append(&mut other.children);
    }

    pub fn subtract(&mut self, other: &Set) {
        self.member &= !other.member;
        self.children.retain_mut(|(step, child)| {
            if let Some(other) = other.child(step) {
                child.subtract(other);
            }
            !child.is_empty()
        });
    }

    pub fn intersection(&self, other: &Set) -> Self {
        let mut shared = Self { member: self.member && other.member, children: Vec::new() };
        for (step, child) in &self.children {
            if let Some(other) = other.child(step) {
                shared.push(step.clone(), child.intersection(other));
            }
        }
        shared
    }

    /// Changes the part under the field `name`, if there is one.
    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Self)) {
        if let Ok(at) = self.position(&Step::Field(name.into())) {
            change(&mut self.children[at].1);
            if self.children[at].1.is_empty() {
                self.children.remove(at);
            }
        }
    }

    /// Removes a path such as `metadata.labels`, with all that is under it.
    pub fn remove_tree(&mut self, path: &str) {
        match path.split_once('.') {
            Some((first, rest)) => self.edit(first, |child| child.remove_tree(rest)),
            None => self.edit(path, |child| *child = Self::default()),
        }
    }

    /// Its first paths, as upstream prints them: `.spec.containers[name="web"].image`.
    pub fn list_paths(&self, prefix: &str, paths: &mut Vec<String>, most: usize) {
        let printed = |step: &Step| format!("{prefix}{}", step.printed());
        let members = self.children.iter().filter(|(_, child)| child.member).take(most.saturating_sub(paths.len()));
        paths.extend(members.map(|(step, _)| printed(step)));
        for (step, child) in self.children.iter().filter(|(_, child)| !child.children.is_empty()) {
            child.list_paths(&printed(step), paths, most);
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        if self.member && !self.children.is_empty() {
            out.extend_from_slice(br#"".":{},"#);
        }
        for (step, child) in &self.children {
            let (prefix, text): (_, &str) = match step {
                Step::Field(name) => (b"\"f:", name),
                Step::Keys(keys) => (b"\"k:", keys),
                Step::Value(value) => (b"\"v:", value),
            };
            // The prefix goes over the string's opening quote.
            let start = out.len();
            out.extend_from_slice(b"  ");
            json::write_text(out, text);
            out[start..start + 3].copy_from_slice(prefix);
            out.push(b':');
            child.write(out);
            out.push(b',');
        }
        out.pop_if(|last| *last == b',');
        out.push(b'}');
    }

    pub fn parse(text: &'a str) -> Option<Self> {
        Some(Self { member: false, ..Self::read(&mut Lexer::new(text), MAX_STORED_DEPTH)? })
    }

    fn read(lexer: &mut Lexer<'a>, levels: usize) -> Option<Self> {
        let (mut set, mut first) = (Self::default(), true);
        lexer.eat(b'{').then_some(())?;
        while lexer.more(first, b'}').ok()? {
            first = false;
            let key = lexer.key().ok()?;
            let child = Self::read(lexer, levels.checked_sub(1)?)?;
            if key == "." {
                set.member = true;
            } else {
                set.push(Step::parse(key)?, child);
            }
        }
        set.member |= first;
        set.sort();
        Some(set)
    }

    /// Respells the JSON in its steps as we write it, for a set that a client sent.
    pub fn respell(&mut self) -> Option<()> {
        for (step, child) in &mut self.children {
            if let Step::Keys(text) | Step::Value(text) = step {
                *text = json::parse(text.as_bytes()).ok()?.to_string();
            }
            child.respell()?;
        }
        self.sort();
        Some(())
    }
}

impl<'a> Step<'a> {
    fn parse(key: Cow<'a, str>) -> Option<Self> {
        match (key.split_at_checked(2)?, &key) {
            (("f:", _), Cow::Borrowed(key)) => Some(Self::Field(key[2..].into())),
            (("f:", name), _) => Some(Self::Field(name.to_owned().into())),
            (("k:", keys), _) => Some(Self::Keys(keys.to_owned())),
            (("v:", value), _) => Some(Self::Value(value.to_owned())),
            _ => None,
        }
    }

    pub fn printed(&self) -> String {
        match self {
            Self::Field(name) => format!(".{name}"),
            Self::Value(value) => format!("[={value}]"),
            Self::Keys(keys) => {
                let keys: Value = serde_json::from_str(keys).unwrap_or_default();
                let pairs: Vec<String> = keys.entries().map(|(name, value)| format!("{name}={value}")).collect();
                format!("[{}]", pairs.join(","))
            }
        }
    }
}
