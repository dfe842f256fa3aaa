//! Reads manifests as kubectl does: files, folders or standard input; YAML documents, JSON and Lists.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use coracle_model::json::Read;
use coracle_schema::Format;
use serde_json::Value;

/// `-` is standard input. A folder gives its `.yaml`, `.yml` and `.json` files, by name.
pub fn read_manifests(paths: &[PathBuf]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for path in paths {
        for file in files_at(path).with_context(|| format!("reading {}", path.display()))? {
            let text = if file == Path::new("-") { io::read_to_string(io::stdin()) } else { fs::read_to_string(&file) };
            let parsed = text.map_err(anyhow::Error::from).and_then(|text| parse(&text));
            objects.extend(parsed.with_context(|| format!("reading {}", file.display()))?);
        }
    }
    ensure!(!objects.is_empty(), "found no objects in the given files");
    Ok(objects)
}

fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending == *known))
    });
    files.sort();
    Ok(files)
}

fn parse(text: &str) -> Result<Vec<Value>> {
    let text = &text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let documents = match serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>() {
        Ok(values) => values.into_iter().map(|value| (1, value)).collect(),
        Err(_) => yaml_documents(text)?,
    };
    let mut objects = Vec::new();
    for (line, document) in documents.into_iter().filter(|(_, document)| document.is_set()) {
        let is_list = document["kind"].text().ends_with("List") && document["items"].is_array();
        for object in if is_list { document["items"].items().to_vec() } else { vec![document] } {
            let is_typed = !object["kind"].text().is_empty() && !object["apiVersion"].text().is_empty();
            ensure!(is_typed, "the document at line {line} needs both `apiVersion` and `kind`");
            objects.push(object);
        }
    }
    Ok(objects)
}

/// Each with its first line.
fn yaml_documents(text: &str) -> Result<Vec<(usize, Value)>> {
    let mut documents = vec![(1, String::new())];
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let separates =
            line.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace));
        match documents.last_mut() {
            Some((_, document)) if !separates => document.push_str(line),
            _ => documents.push((index + 1, line.into())),
        }
    }
    let read = |text: &str| coracle_schema::parse(Format::Yaml, text.as_bytes()).map(|decoded| decoded.value);
    // A document that fails is read again at its place, so that the error has the file's line numbers.
    let read_at =
        |(line, text): (usize, String)| Ok((line, read(&text).or_else(|_| read(&("\n".repeat(line - 1) + &text)))?));
    documents.into_iter().map(read_at).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_gives_the_same_objects() {
        let clean = parse("apiVersion: v1\nkind: A\n---\napiVersion: v1\nkind: B\n").unwrap();
        assert_eq!(clean.len(), 2);
        for saved in [
            "\u{feff}---\r\napiVersion: v1\r\nkind: A\r\n--- # next\r\n\r\n---\r\napiVersion: v1\r\nkind: B",
            "apiVersion: v1\rkind: A\r---\rapiVersion: v1\rkind: B\r",
            r#"{"apiVersion": "v1", "kind": "A"} {"apiVersion": "v1", "kind": "B"}"#,
            "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: A}, {apiVersion: v1, kind: B}]}",
        ] {
            assert_eq!(parse(saved).unwrap(), clean, "{saved}");
        }
    }

    #[test]
    fn a_mistake_is_reported_with_its_line_in_the_file() {
        let error = parse("apiVersion: v1\nkind: A\n---\nkind: B\nname: x: y\n").unwrap_err().to_string();
        assert!(error.contains("line 5"), "{error}");
        assert!(parse("apiVersion: v1\nkind: A\n---\nkind: B\n").unwrap_err().to_string().contains("line 3"));
    }
}
