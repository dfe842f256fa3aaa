//! The flags of admission, and the AdmissionConfiguration file that one of them names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use coracle_model::json::Read;
use serde::Deserialize;
use serde_json::Value;

use crate::plugins::PodSecurity;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The names of plugins.
    pub enable: Vec<String>,
    pub disable: Vec<String>,
    pub config_file: Option<PathBuf>,
    /// How long a pod stays on such a node, unless it says otherwise.
    pub not_ready_seconds: u32,
    pub unreachable_seconds: u32,
}

/// Pod Security is the one plugin with a configuration. That of any other is refused, since it would have no effect.
pub(crate) fn read(path: &Path) -> Result<PodSecurity> {
    let (file, mut security) = (coracle_files::read_one::<Value>(path)?, PodSecurity::default());
    ensure!(file["kind"] == "AdmissionConfiguration", "its kind is not AdmissionConfiguration");
    for plugin in file["plugins"].items() {
        ensure!(plugin["name"] == "PodSecurity", "only PodSecurity can be configured, and not {}", plugin["name"]);
        let configuration = match (&plugin["configuration"], plugin["path"].as_str()) {
            (Value::Null, Some(beside)) => coracle_files::read_one(&path.with_file_name(beside))?,
            (inline, _) => inline.clone(),
        };
        security = PodSecurity::deserialize(configuration).context("configuring PodSecurity")?;
    }
    Ok(security)
}
