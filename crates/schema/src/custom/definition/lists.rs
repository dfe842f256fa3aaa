//! Checks how a schema says that its lists and maps merge.

use coracle_model::json::Read;
use serde_json::Value;

use super::Review;
use crate::extension::{LIST_KEYS, LIST_TYPE, MAP_TYPE};

impl Review {
    pub(super) fn topology(&mut self, source: &Value, path: &str) {
        self.one_of(source, path, LIST_TYPE, &["atomic", "set", "map"]);
        self.one_of(source, path, MAP_TYPE, &["atomic", "granular"]);
        for (keyword, wanted) in [(LIST_TYPE, "array"), (MAP_TYPE, "object")] {
            if source.get(keyword).is_some() && source["type"] != wanted {
                self.refuse(source, path, "type", &format!("must be {wanted} if {keyword} is specified"));
            }
        }
        let list_type = source[LIST_TYPE].text();
        if source.get(LIST_KEYS).is_some() && list_type != "map" {
            self.refuse(source, path, LIST_TYPE, &format!("must be map if {LIST_KEYS} is non-empty"));
        }
        if !matches!(list_type, "map" | "set") {
            return;
        }
        let (item, item_path) = (&source["items"], &format!("{path}.items"));
        if item["nullable"] == true {
            self.forbid(item_path, "nullable", &format!("cannot be nullable when {LIST_TYPE} is {list_type}"));
        }
        let in_set = format!("must be atomic as item of a list with {LIST_TYPE}=set");
        match (list_type, item["type"].as_str()) {
            ("set", Some("object")) if item[MAP_TYPE] != "atomic" => self.refuse(item, item_path, MAP_TYPE, &in_set),
            ("set", _) if item.get(LIST_TYPE).is_some_and(|given| given != "atomic") => {
                self.refuse(item, item_path, LIST_TYPE, &in_set);
            }
            ("set", _) => {}
            (_, Some("object")) => self.keys(source, path),
            _ => self.refuse(item, item_path, "type", &format!("must be object if parent array's {LIST_TYPE} is map")),
        }
    }

    fn keys(&mut self, source: &Value, path: &str) {
        if source.get(LIST_KEYS).is_none() {
            self.require(path, LIST_KEYS, &format!("must not be empty if {LIST_TYPE} is map"));
        }
        let (item, mut seen) = (&source["items"], foldhash::HashSet::default());
        let required: foldhash::HashSet<&str> = item["required"].texts().collect();
        for key in source[LIST_KEYS].texts() {
            let Some(property) = item["properties"].get(key) else {
                return self.refuse(source, path, LIST_KEYS, "entries must all be names of item properties");
            };
            if !seen.insert(key) {
                return self.refuse(source, path, LIST_KEYS, "must not contain duplicate entries");
            }
            let (path, is_key) =
                (&format!("{path}.items.properties[{key}]"), format!("this property is in {LIST_KEYS}"));
            if property["type"] == "array" || property["type"] == "object" {
                self.refuse(
                    property,
                    path,
                    "type",
                    &format!("must be a scalar type if parent array's {LIST_TYPE} is map"),
                );
            }
            if property.get("default").is_none() && !required.contains(key) {
                self.require(
                    path,
                    "default",
                    &format!("{is_key}, so it must have a default or be a required property"),
                );
            }
            if property["nullable"] == true {
                self.forbid(path, "nullable", &format!("{is_key}, so it cannot be nullable"));
            }
        }
    }
}
