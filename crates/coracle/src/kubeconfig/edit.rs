//! Merges entries into a kubeconfig's text line by line, so that comments and layout stay.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use coracle_client::Kubeconfig;
use coracle_files::Document;
use coracle_model::json::Read;
use coracle_schema::{Format, yaml};
use serde_json::{Value, json};

const LISTS: [&str; 3] = ["clusters", "users", "contexts"];
const CURRENT: &str = "current-context";

/// `ours` has one entry in each list. They go into the first document, which is all that kubectl reads.
pub fn merge(file: &str, text: &str, ours: &Value) -> Result<String> {
    let mut page =
        Page { file, lines: text.replace("\r\n", "\n").split_terminator(['\n', '\r']).map(String::from).collect() };
    let Some((document, old)) = page.first()? else { return Ok(page.joined() + &as_yaml(ours)?) };
    document.decode::<Kubeconfig>()?;
    ensure!(old["kind"].is_null() || old["kind"] == "Config", document.mistake("kind", "this is not a kubeconfig"));

    let mut wanted = old.clone();
    let mut edited = page.clone();
    let mut is_editable = !document.is_json;
    for list in LISTS {
        let mut entries = old[list].items().to_vec();
        let (entry, index) = (&ours[list][0], entries.iter().position(|entry| entry["name"] == ours[list][0]["name"]));
        // A context that is already there may have been given a namespace.
        let is_kept = |known: &Value| {
            known == entry
                || (list == "contexts"
                    && entry["context"].entries().all(|(key, value)| known["context"][key] == *value))
        };
        match index.and_then(|index| entries.get_mut(index)) {
            Some(known) if is_kept(known) => continue,
            Some(known) => *known = entry.clone(),
            None => entries.push(entry.clone()),
        }
        is_editable = is_editable && edited.put_entry(list, index, entry).is_ok();
        wanted[list] = entries.into();
    }
    wanted[CURRENT] = ours[CURRENT].clone();
    is_editable = is_editable && edited.put(CURRENT, &ours[CURRENT]).is_ok();

    // JSON and YAML's flow style have no lines to edit, and are written anew.
    if is_editable && edited.first().ok().flatten().is_some_and(|(_, value)| value == wanted) {
        page = edited;
    } else {
        let anew = if document.is_json { serde_json::to_string_pretty(&wanted)? } else { as_yaml(&wanted)? };
        page.replace(lines_of(&document), &anew, 0);
        ensure!(page.first()?.is_some_and(|(_, value)| value == wanted), "{file} has a layout that cannot be edited");
    }
    Ok(if text.contains("\r\n") { page.joined().replace('\n', "\r\n") } else { page.joined() })
}

fn as_yaml(value: &Value) -> Result<String> {
    Ok(String::from_utf8(yaml::encode(value)?)?)
}

fn lines_of(document: &Document) -> Range<usize> {
    document.first_line - 1..document.first_line - 1 + document.text.lines().count()
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

#[derive(Clone)]
struct Page<'a> {
    file: &'a str,
    lines: Vec<String>,
}

impl Page<'_> {
    fn joined(&self) -> String {
        self.lines.iter().flat_map(|line| [line, "\n"]).collect()
    }

    /// The first document, and what kubectl makes of it.
    fn first(&self) -> Result<Option<(Document, Value)>> {
        let Some(document) = coracle_files::split(self.file, &self.joined())?.into_iter().next() else {
            return Ok(None);
        };
        let value = coracle_schema::parse(Format::Yaml, document.text.as_bytes()).map(|decoded| decoded.value);
        let value = value.map_err(|error| document.mistake("", error))?;
        ensure!(value.is_object(), document.mistake("", "this is not a kubeconfig"));
        Ok(Some((document, value)))
    }

    /// The line of `field` and those under it, and its indent.
    fn block(&self, document: &Document, field: &str) -> (Range<usize>, usize) {
        let start = document.line_of(field) - 1;
        let indent = self.lines.get(start).map_or(0, |line| indent_of(line));
        let is_content = |(_, line): &(usize, &String)| !line.trim().is_empty() && !line.trim().starts_with('#');
        let after = self.lines.iter().enumerate().skip(start + 1).filter(is_content);
        let last = after.take_while(|(_, line)| indent_of(line) > indent).last().map_or(start, |(index, _)| index);
        (start..last + 1, indent)
    }

    fn replace(&mut self, lines: Range<usize>, text: &str, indent: usize) {
        let within = lines.start.min(self.lines.len())..lines.end.min(self.lines.len());
        self.lines.splice(within, text.lines().map(|line| format!("{:indent$}{line}", "")));
    }

    /// Sets a field of the document's own.
    fn put(&mut self, key: &str, value: &Value) -> Result<()> {
        let (document, old) = self.first()?.context("no document")?;
        let end = lines_of(&document).end;
        let (lines, indent) = if old.get(key).is_some() { self.block(&document, key) } else { (end..end, 0) };
        if old[key] != *value {
            self.replace(lines, &as_yaml(&json!({key: value}))?, indent);
        }
        Ok(())
    }

    /// Replaces the entry at `index`, or adds one at the end.
    fn put_entry(&mut self, list: &str, index: Option<usize>, entry: &Value) -> Result<()> {
        let (document, old) = self.first()?.context("no document")?;
        let Some(last) = old[list].items().len().checked_sub(1) else { return self.put(list, &json!([entry])) };
        let (lines, indent) = self.block(&document, &format!("{list}[{}]", index.unwrap_or(last)));
        self.replace(if index.is_some() { lines } else { lines.end..lines.end }, &as_yaml(&json!([entry]))?, indent);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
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
