//! The entries of `managedFields`. A set stays as its stored text until something has to look inside it.

use std::borrow::Cow;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Writer;
use super::set::{Set, Step};
use crate::codec::json;

/// Beyond this many entries from updates, the oldest are folded together.
const MAX_UPDATERS: usize = 10;
const FOLDED: &str = "ancient-changes";

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    Apply,
    Update,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry<'a> {
    #[serde(borrow, default)]
    pub manager: Cow<'a, str>,
    pub operation: Operation,
    #[serde(borrow)]
    pub api_version: Cow<'a, str>,
    #[serde(borrow, default)]
    pub subresource: Cow<'a, str>,
    pub time: Option<&'a str>,
    fields_type: &'a str,
    #[serde(rename = "fieldsV1")]
    text: Option<&'a RawValue>,
    #[serde(skip)]
    set: Option<Set<'a>>,
}

impl<'a> Entry<'a> {
    pub fn new(writer: &Writer<'a>, operation: Operation) -> Self {
        Self {
            manager: writer.manager.into(),
            operation,
            api_version: writer.api_version.into(),
            subresource: writer.subresource.into(),
            time: None,
            fields_type: "FieldsV1",
            text: None,
            set: None,
        }
    }

    /// An applier is the same in every version, and an updater is not.
    pub fn is_same_manager(&self, other: &Entry) -> bool {
        (self.operation, &self.manager, &self.subresource) == (other.operation, &other.manager, &other.subresource)
            && (self.operation == Operation::Apply || self.api_version == other.api_version)
    }

    pub fn set(&mut self) -> &mut Set<'a> {
        self.set.get_or_insert_with(|| self.text.and_then(|text| Set::parse(text.get())).unwrap_or_default())
    }

    /// False only if it shares nothing with `set`. A write to `status` so skips those who own only `spec`.
    pub fn may_share(&self, set: &Set) -> bool {
        let (None, Some(text)) = (&self.set, self.text) else { return !set.is_empty() };
        set.children.iter().any(|(step, _)| match step {
            Step::Field(name) if name == "status" => text.get().contains("\"f:status\""),
            _ => true,
        })
    }

    /// `"kubectl" with subresource "scale" using apps/v1`.
    pub fn printed(&self) -> String {
        let mut text = format!("{:?}", self.manager);
        if !self.subresource.is_empty() {
            text += &format!(" with subresource {:?}", self.subresource);
        }
        if self.operation == Operation::Update {
            text += &format!(" using {}", self.api_version);
        }
        text
    }

    fn write(&self, out: &mut Vec<u8>) {
        let operation = if self.operation == Operation::Apply { "Apply" } else { "Update" };
        let texts: [(&str, &str); 5] = [
            (r#""manager":"#, &self.manager),
            (r#""operation":"#, operation),
            (r#""apiVersion":"#, &self.api_version),
            (r#""time":"#, self.time.unwrap_or_default()),
            (r#""subresource":"#, &self.subresource),
        ];
        out.push(b'{');
        for (key, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
            out.extend_from_slice(key.as_bytes());
            json::write_text(out, text);
            out.push(b',');
        }
        out.extend_from_slice(br#""fieldsType":"FieldsV1","fieldsV1":"#);
        match &self.set {
            Some(set) => set.write(out),
            None => out.extend_from_slice(self.text.map_or("{}", RawValue::get).as_bytes()),
        }
        out.push(b'}');
    }
}

#[derive(Default)]
pub(super) struct Entries<'a>(pub Vec<Entry<'a>>);

impl<'a> Entries<'a> {
    pub fn stored(bytes: &'a [u8]) -> Self {
        if bytes.is_empty() { Self::default() } else { Self(serde_json::from_slice(bytes).unwrap_or_default()) }
    }

    /// `None` if any of a client's entries is not valid.
    pub fn sent(bytes: &'a [u8]) -> Option<Self> {
        let mut entries: Vec<Entry> = serde_json::from_slice(bytes).ok()?;
        for entry in &mut entries {
            (entry.fields_type == "FieldsV1" && !entry.api_version.is_empty()).then_some(())?;
            let mut set = entry.text.map_or(Some(Set::default()), |text| Set::parse(text.get()))?;
            set.respell()?;
            entry.set = Some(set);
        }
        // Of two entries for one manager, the later counts.
        entries.reverse();
        let version = |entry: &Entry<'a>| (entry.operation == Operation::Update).then(|| entry.api_version.clone());
        entries.sort_by_cached_key(|entry| (entry.manager.clone(), entry.subresource.clone(), version(entry)));
        entries.dedup_by(|a, b| a.is_same_manager(b));
        Some(Self(entries))
    }

    /// Takes out the entry of the manager that `fresh` names, or gives `fresh` if there is none.
    pub fn take(&mut self, fresh: Entry<'a>) -> Entry<'a> {
        match self.0.iter().position(|entry| entry.is_same_manager(&fresh)) {
            Some(at) => Entry { api_version: fresh.api_version, ..self.0.swap_remove(at) },
            None => fresh,
        }
    }

    /// Nobody in here owns these fields any more.
    pub fn release(&mut self, fields: &Set) {
        for entry in self.0.iter_mut().filter(|entry| entry.may_share(fields)) {
            entry.set().subtract(fields);
        }
    }

    fn sort(&mut self) {
        fn order<'e>(entry: &'e Entry) -> impl Ord + 'e {
            (entry.operation, entry.time, &*entry.manager, &*entry.api_version, &*entry.subresource)
        }
        self.0.sort_by(|a, b| order(a).cmp(&order(b)));
    }

    /// Folds the oldest updaters of each version into one entry, until few enough are left.
    fn fold_oldest(&mut self) {
        let updaters = self.0.iter().filter(|entry| entry.operation == Operation::Update).count();
        let Some(mut excess @ 1..) = updaters.checked_sub(MAX_UPDATERS) else { return };
        let mut buckets: foldhash::HashMap<Cow<str>, usize> = Default::default();
        let mut kept: Vec<Entry> = Vec::new();
        for mut entry in std::mem::take(&mut self.0) {
            if excess > 0 && entry.operation == Operation::Update {
                let at = *buckets.entry(entry.api_version.clone()).or_insert(kept.len());
                if let Some(bucket) = kept.get_mut(at) {
                    bucket.set().append(std::mem::take(entry.set()));
                    (bucket.manager, bucket.subresource, bucket.time) = (FOLDED.into(), "".into(), entry.time);
                    excess -= 1;
                    continue;
                }
            }
            kept.push(entry);
        }
        buckets.into_values().for_each(|at| kept[at].set().sort());
        self.0 = kept;
        self.sort();
    }

    pub fn encode(mut self) -> Bytes {
        self.0.retain(|entry| entry.set.as_ref().map_or(entry.text.is_some(), |set| !set.is_empty()));
        if self.0.is_empty() {
            return Bytes::new();
        }
        self.sort();
        self.fold_oldest();
        let mut out = Vec::with_capacity(2048);
        for entry in &self.0 {
            out.push(if out.is_empty() { b'[' } else { b',' });
            entry.write(&mut out);
        }
        out.push(b']');
        // These bytes are kept for as long as the object is.
        Bytes::copy_from_slice(&out)
    }

    pub fn without_times(mut self) -> Self {
        self.0.iter_mut().for_each(|entry| entry.time = None);
        self
    }
}
