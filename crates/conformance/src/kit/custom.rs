//! Custom kinds.

use serde_json::{Value, json};

use super::cluster::Resource;
use super::{Document, Read, Test, merged};

impl Test<'_> {
    /// Defines a kind in `<group>`. Its versions are `v1`, `v2`…, served with any fields unless they say otherwise, and
    /// the first is stored. Paths then take its plural, such as `widgets`, or `widgets.v2`.
    #[track_caller]
    pub fn definition(&self, kind: &str, spec: &str) -> (String, Value) {
        let plural = format!("{}s", kind.to_lowercase());
        let names = json!({"kind": kind, "plural": plural});
        let base = json!({"group": "<group>", "scope": "Namespaced", "names": names, "versions": [{}]});
        let mut spec = merged(base, &spec.read(self)).read(self);
        let (group, namespaced) = (spec["group"].text().to_owned(), spec["scope"] == "Namespaced");
        for (index, version) in spec["versions"].as_array_mut().into_iter().flatten().enumerate() {
            let any = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
            let schema = version.as_object_mut().and_then(|version| version.remove("schema")).unwrap_or(any);
            let base = json!({"name": format!("v{}", index + 1), "served": true, "storage": index == 0});
            *version = merged(base, version);
            version["schema"] = json!({"openAPIV3Schema": schema});
            let name = version["name"].text();
            let (api_version, kind) = (format!("{group}/{name}"), kind.to_owned());
            let key = if index == 0 { plural.clone() } else { format!("{plural}.{name}") };
            self.resources.borrow_mut().insert(key, Resource { api_version, plural: plural.clone(), kind, namespaced });
        }
        (format!("{plural}.{group}"), json!({"metadata": {"labels": {"test": "<ns>"}}, "spec": spec}))
    }

    /// Creates a [definition](Self::definition), waits until it is served, and gives its path.
    #[track_caller]
    pub fn define(&self, kind: &str, spec: &str) -> String {
        let (name, definition) = self.definition(kind, spec);
        self.create("customresourcedefinitions", &name, &definition);
        let path = format!("customresourcedefinitions/{name}");
        self.condition(&path, "Established", "");
        self.wait(definition["spec"]["names"]["plural"].text(), "{}");
        path
    }

    /// Makes the second version of a definition the stored one.
    #[track_caller]
    pub fn store_v2(&self, definition: &str) {
        let operations = "[{op: replace, path: /spec/versions/0/storage, value: false},
            {op: replace, path: /spec/versions/1/storage, value: true}]";
        self.json_patch(definition, operations);
    }

    /// Applies a JSON patch.
    #[track_caller]
    pub fn json_patch(&self, path: &str, operations: &str) -> Value {
        self.send("PATCH", path, "application/json-patch+json", &operations.read(self).to_string()).ok()
    }
}
