//! A YAML file as lines, which are edited by the fields that they hold.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use coracle_files::Document;
use coracle_model::json::Read;
use coracle_schema::{Format, yaml};
use serde_json::{Value, json};

pub fn as_yaml(value: &Value) -> Result<String> {
    Ok(String::from_utf8(yaml::encode(value))?)
}

fn lines_of(document: &Document) -> Range<usize> {
    document.first_line - 1..document.first_line - 1 + document.text.lines().count()
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

#[derive(Clone)]
pub struct Page<'a> {
    file: &'a str,
    lines: Vec<String>,
}

impl<'a> Page<'a> {
    pub fn of(file: &'a str, text: &str) -> Self {
        Self { file, lines: text.replace("\r\n", "\n").split_terminator(['\n', '\r']).map(String::from).collect() }
    }

    pub fn joined(&self) -> String {
        self.lines.iter().flat_map(|line| [line, "\n"]).collect()
    }

    /// The first document, and what kubectl makes of it.
    pub fn first(&self) -> Result<Option<(Document, Value)>> {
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

    /// Writes a whole document anew, in the format that it had.
    pub fn lay_out(&mut self, document: &Document, value: &Value) -> Result<()> {
        let text = if document.is_json { serde_json::to_string_pretty(value)? } else { as_yaml(value)? };
        self.replace(lines_of(document), &text, 0);
        Ok(())
    }

    /// Sets a field of the document's own.
    pub fn put(&mut self, key: &str, value: &Value) -> Result<()> {
        let (document, old) = self.first()?.context("no document")?;
        let end = lines_of(&document).end;
        let (lines, indent) = if old.get(key).is_some() { self.block(&document, key) } else { (end..end, 0) };
        if old[key] != *value {
            self.replace(lines, &as_yaml(&json!({key: value}))?, indent);
        }
        Ok(())
    }

    pub fn remove_entry(&mut self, list: &str, index: usize) -> Result<()> {
        let (document, old) = self.first()?.context("no document")?;
        let (lines, _) = self.block(&document, &format!("{list}[{index}]"));
        self.replace(lines, "", 0);
        if old[list].items().len() == 1 { self.put(list, &json!([])) } else { Ok(()) }
    }

    /// Replaces the entry at `index`, or adds one at the end.
    pub fn put_entry(&mut self, list: &str, index: Option<usize>, entry: &Value) -> Result<()> {
        let (document, old) = self.first()?.context("no document")?;
        let Some(last) = old[list].items().len().checked_sub(1) else { return self.put(list, &json!([entry])) };
        let (lines, indent) = self.block(&document, &format!("{list}[{}]", index.unwrap_or(last)));
        self.replace(if index.is_some() { lines } else { lines.end..lines.end }, &as_yaml(&json!([entry]))?, indent);
        Ok(())
    }
}
