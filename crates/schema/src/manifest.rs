//! The objects in a file's documents, as kubectl finds them.

use std::fmt::Display;
use std::sync::Arc;

use coracle_files::{Document, Mistake};
use coracle_model::Status;
use coracle_model::json::Read;
use serde_json::Value;

use crate::{Format, parse};

/// An object with an `apiVersion` and a `kind`, and its place in a file.
#[derive(Debug)]
pub struct Manifest {
    pub object: Value,
    document: Arc<Document>,
    /// Such as `items[2]`, for an object in a List.
    within: String,
}

impl Manifest {
    /// A List gives its items.
    pub fn all_in(documents: Vec<Document>) -> Result<Vec<Self>, Mistake> {
        let mut manifests = Vec::new();
        for document in documents.into_iter().map(Arc::new) {
            let value =
                parse(Format::Yaml, document.text.as_bytes()).map_err(|error| document.mistake("", error))?.value;
            let at = |within, object| Self { object, document: document.clone(), within };
            if value["kind"].text().ends_with("List") && value["items"].is_array() {
                let items = value["items"].items().iter().enumerate();
                manifests.extend(items.map(|(index, item)| at(format!("items[{index}]"), item.clone())));
            } else {
                manifests.push(at(String::new(), value));
            }
        }
        match manifests.iter().find(|each| ["apiVersion", "kind"].iter().any(|key| each.object[key].text().is_empty()))
        {
            Some(untyped) => Err(untyped.mistake("", "an object needs both `apiVersion` and `kind`")),
            None => Ok(manifests),
        }
    }

    pub fn mistake(&self, field: &str, cause: impl Display) -> Mistake {
        self.document.mistake(&format!("{}.{}", self.within, field.trim_start_matches('.')), cause)
    }

    /// Places the API's refusal of this object at the first field that it names.
    pub fn refused(&self, status: &Status) -> Mistake {
        let message = &status.message;
        let of_cause =
            status.details.iter().flat_map(|details| &details.causes).map(|cause| cause.field.as_str()).next();
        let unknown = || message.split_once("unknown field \"")?.1.split('"').next();
        let mistyped = || message.split_once(" into field ")?.1.split(' ').next();
        let applied = || message.split_whitespace().find(|word| word.starts_with('.'))?.strip_suffix(':');
        let unserved = message.starts_with("no matches for kind").then_some("kind");
        let field = of_cause.or(unserved).or_else(unknown).or_else(mistyped).or_else(applied);
        self.mistake(field.unwrap_or_default(), message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<Manifest>, Mistake> {
        Manifest::all_in(coracle_files::split("f", text)?)
    }

    #[test]
    fn a_list_gives_its_items_each_at_its_own_line() {
        let list =
            "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: A}\n- apiVersion: v1\n  kind: B\n  x: 1\n";
        let items = read(list).unwrap();
        assert_eq!(items.iter().map(|item| item.object["kind"].text()).collect::<Vec<_>>(), ["A", "B"]);
        assert_eq!(
            items[1].refused(&Status::bad_request("unknown field \"x\"")).to_string(),
            "f:7: unknown field \"x\""
        );
        let mistyped = Status::bad_request("cannot unmarshal number into field x of type string");
        assert!(items[1].refused(&mistyped).to_string().starts_with("f:7: "));
        assert!(read("apiVersion: v1\nkind: A\n---\nkind: B\n").unwrap_err().to_string().starts_with("f:4: "));
    }
}
