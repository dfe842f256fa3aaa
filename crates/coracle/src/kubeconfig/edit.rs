//! Puts our entries into a kubeconfig's text and takes them out again, so that comments and layout stay.

use anyhow::{Result, ensure};
use coracle_client::Kubeconfig;
use coracle_model::json::Read;
use serde_json::{Value, json};

use super::page::{Page, as_yaml};

const LISTS: [&str; 3] = ["clusters", "users", "contexts"];
const CURRENT: &str = "current-context";

/// `ours` has one entry in each list.
pub fn merge(file: &str, text: &str, ours: &Value) -> Result<String> {
    let page = Page::of(file, text);
    if page.first()?.is_none() {
        return Ok(page.joined() + &as_yaml(ours)?);
    }
    edit(file, text, |draft| {
        for list in LISTS {
            let entry = &ours[list][0];
            let known = draft.wanted[list].find("name", entry["name"].text());
            // A context that is already there may have been given a namespace.
            let has_our_fields = || entry["context"].entries().all(|(key, value)| known["context"][key] == *value);
            let is_kept = known == entry || (list == "contexts" && has_our_fields());
            if !is_kept {
                draft.put_entry(list, entry);
            }
        }
        draft.put(CURRENT, &ours[CURRENT]);
    })
}

/// Removes a cluster with those of its contexts that are in `names`, and their users, who have the same names. A
/// cluster with another `authority` has taken the name over, and stays.
pub fn unmerge(file: &str, text: &str, cluster: &str, authority: &str, names: &[String]) -> Result<String> {
    edit(file, text, |draft| {
        if draft.wanted["clusters"].find("name", cluster)["cluster"]["certificate-authority-data"] != authority {
            return;
        }
        draft.remove_entry("clusters", cluster);
        for name in names {
            let context = draft.wanted["contexts"].find("name", name);
            if context.is_null() || context["context"]["cluster"] == cluster {
                draft.remove_entry("contexts", name);
                draft.remove_entry("users", name);
                if draft.wanted[CURRENT].text() == name.as_str() {
                    draft.put(CURRENT, &json!(""));
                }
            }
        }
    })
}

/// Changes the first document, which is all that kubectl reads.
fn edit(file: &str, text: &str, change: impl FnOnce(&mut Draft<'_>)) -> Result<String> {
    let mut page = Page::of(file, text);
    let Some((document, old)) = page.first()? else { return Ok(text.into()) };
    document.decode::<Kubeconfig>()?;
    ensure!(old["kind"].is_null() || old["kind"] == "Config", document.mistake("kind", "this is not a kubeconfig"));

    let mut draft = Draft { wanted: old.clone(), page: (!document.is_json).then(|| page.clone()) };
    change(&mut draft);
    let Draft { wanted, page: edited } = draft;
    if wanted == old {
        return Ok(text.into());
    }
    let is_right = |page: &Page<'_>| page.first().ok().flatten().is_some_and(|(_, value)| value == wanted);
    if let Some(edited) = edited.filter(is_right) {
        page = edited;
    } else {
        // JSON and YAML's flow style have no lines to edit.
        page.lay_out(&document, &wanted)?;
        ensure!(is_right(&page), "{file} has a layout that cannot be edited");
    }
    Ok(if text.contains("\r\n") { page.joined().replace('\n', "\r\n") } else { page.joined() })
}

/// Takes each change twice: as a value, and on the file's lines for as long as they can follow.
struct Draft<'a> {
    wanted: Value,
    page: Option<Page<'a>>,
}

impl Draft<'_> {
    fn put(&mut self, key: &str, value: &Value) {
        self.wanted[key] = value.clone();
        self.page.take_if(|page| page.put(key, value).is_err());
    }

    fn position(&self, list: &str, name: &str) -> Option<usize> {
        self.wanted[list].items().iter().position(|entry| entry["name"] == name)
    }

    /// In place of the entry of the same name, if there is one.
    fn put_entry(&mut self, list: &str, entry: &Value) {
        let (index, mut entries) = (self.position(list, entry["name"].text()), self.wanted[list].items().to_vec());
        match index {
            Some(index) => entries[index] = entry.clone(),
            None => entries.push(entry.clone()),
        }
        self.wanted[list] = entries.into();
        self.page.take_if(|page| page.put_entry(list, index, entry).is_err());
    }

    fn remove_entry(&mut self, list: &str, name: &str) {
        if let Some(index) = self.position(list, name)
            && let Some(entries) = self.wanted[list].as_array_mut()
        {
            entries.remove(index);
            self.page.take_if(|page| page.remove_entry(list, index).is_err());
        }
    }
}

#[cfg(test)]
mod tests {
    use coracle_schema::Format;

    use super::*;

    fn ours(server: &str) -> Value {
        json!({
            "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": server}}],
            "users": [{"name": "c", "user": {"token": "t"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
        })
    }

    #[test]
    fn only_our_own_lines_change() {
        let before =
            "# mine\nclusters:\n  - name: prod # careful\n    cluster: {server: p}\n\n# none yet\nusers: []\nx: 010\n";
        let after = "# mine\nclusters:\n  - name: prod # careful\n    cluster: {server: p}\n  - cluster:\n      server: one\n    \
            name: c\n\n# none yet\nusers:\n- name: c\n  user:\n    token: t\nx: 010\n\
            contexts:\n- context:\n    cluster: c\n    user: c\n  name: c\ncurrent-context: c\n";
        assert_eq!(merge("f", before, &ours("one")).unwrap(), after);
        assert_eq!(merge("f", &before.replace('\n', "\r\n"), &ours("one")).unwrap(), after.replace('\n', "\r\n"));
        let chosen = after.replace("    user: c\n", "    user: c\n    namespace: web\n") + "---\nkind: Other\n";
        assert_eq!(merge("f", &chosen, &ours("two")).unwrap(), chosen.replace("server: one", "server: two"));
    }

    #[test]
    fn json_and_flow_style_keep_their_values() {
        for before in
            [r#"{"x": [1], "users": [{"name": "me"}]}"#, "{x: [1], users: [{name: me}]}", "x: [1]\nusers: [{name: me}]"]
        {
            let after = merge("f", before, &ours("one")).unwrap();
            let value = coracle_schema::parse(Format::Yaml, after.as_bytes()).unwrap().value;
            assert_eq!((&value["x"], &value["clusters"]), (&json!([1]), &ours("one")["clusters"]), "{after}");
            assert_eq!(value["users"], json!([{"name": "me"}, ours("")["users"][0]]));
            assert_eq!(after.starts_with('{'), before.starts_with("{\""));
        }
    }

    #[test]
    fn what_is_not_a_kubeconfig_is_refused_with_its_line() {
        for (text, place) in [
            ("a: 1\nkind: Pod\n", "f:2: "),
            ("- a\n", "f:1: "),
            ("a: 1\nusers: 3\n", "f:2: "),
            ("a: 1\nb: c: d\n", "f:2: "),
        ] {
            let error = merge("f", text, &ours("one")).unwrap_err().to_string();
            assert!(error.starts_with(place), "{text}: {error}");
        }
    }
}
