//! A CNI network's configuration: a list of plug-ins, or one alone.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const LARGEST_FILE: u64 = 1 << 20;

pub type Plugin = Map<String, Value>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct List {
    pub name: String,
    #[serde(default)]
    pub cni_version: String,
    #[serde(default)]
    pub plugins: Vec<Plugin>,
}

impl List {
    /// The first by name, as other runtimes choose.
    pub fn first_in(folder: &Path) -> Result<Self> {
        let entries = std::fs::read_dir(folder).with_context(|| format!("reading {}", folder.display()))?;
        let is_config = |path: &std::path::PathBuf| {
            path.is_file() && path.extension().is_some_and(|end| end == "conflist" || end == "conf" || end == "json")
        };
        let path = entries.flatten().map(|entry| entry.path()).filter(is_config).min();
        let path = path.with_context(|| format!("no network config found in {}", folder.display()))?;
        let read = || {
            let mut text = String::new();
            std::fs::File::open(&path)?.take(LARGEST_FILE + 1).read_to_string(&mut text)?;
            ensure!(text.len() as u64 <= LARGEST_FILE, "it is larger than 1 MiB");
            Self::parse(&text)
        };
        read().with_context(|| format!("reading {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let mut list: Self = serde_json::from_str(text)?;
        if list.plugins.is_empty() {
            list.plugins.push(serde_json::from_str(text)?);
        }
        let is_program =
            |plugin: &Plugin| !matches!(program(plugin), "" | "." | "..") && !program(plugin).contains('/');
        ensure!(list.plugins.iter().all(is_program), "each plug-in needs a \"type\" that names a program");
        Ok(list)
    }
}

pub fn program(plugin: &Plugin) -> &str {
    plugin.get("type").and_then(Value::as_str).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_holds_one_plug_in_or_a_list_and_names_no_path() {
        let programs = |text| List::parse(text).map(|list| list.plugins.iter().map(program).collect::<String>()).ok();
        assert_eq!(programs("\u{feff}{\"name\": \"n\",\r\n\"type\": \"ptp\"}\r\n").unwrap(), "ptp");
        assert_eq!(programs(r#"{"name": "n", "plugins": [{"type": "a"}, {"type": "b"}]}"#).unwrap(), "ab");
        for wrong in [r#"{"name": "n", "type": "../sh"}"#, r#"{"name": "n", "plugins": []}"#, "[]", ""] {
            assert_eq!(programs(wrong), None, "{wrong}");
        }
    }
}
