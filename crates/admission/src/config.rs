//! The flags of admission, and the AdmissionConfiguration file that one of them names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use coracle_model::json::Read;
use coracle_model::nearest;
use serde::Deserialize;
use serde_json::Value;

use crate::plugins::{PLUGINS, Plugin, PodSecurity};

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

impl Settings {
    /// The plugins that run, in their order.
    pub(crate) fn plugins(&self) -> Result<Vec<&'static Plugin>, String> {
        let names = || PLUGINS.iter().map(|plugin| plugin.name);
        let mut given = self.enable.iter().chain(&self.disable).filter(|name| !name.is_empty());
        if let Some(unknown) = given.find(|name| names().all(|known| known != name.as_str())) {
            let help = match nearest(unknown, names()) {
                Some(meant) => format!("did you mean {meant}?"),
                None => format!("there are {}", Vec::from_iter(names()).join(", ")),
            };
            return Err(format!("there is no admission plugin {unknown:?}; {help}"));
        }
        if let Some(both) = self.enable.iter().find(|name| !name.is_empty() && self.disable.contains(name)) {
            return Err(format!("the admission plugin {both} is both enabled and disabled"));
        }
        let named = |list: &[String], plugin: &Plugin| list.iter().any(|name| name == plugin.name);
        let runs = |plugin: &&Plugin| {
            if plugin.by_default { !named(&self.disable, plugin) } else { named(&self.enable, plugin) }
        };
        Ok(PLUGINS.iter().filter(runs).collect())
    }

    pub(crate) fn pod_security(&self) -> Result<PodSecurity, String> {
        let Some(path) = &self.config_file else { return Ok(PodSecurity::default()) };
        read(path).map_err(|cause| format!("reading {}: {cause:#}", path.display()))
    }
}

/// Pod Security is the one plugin with a configuration. That of any other is refused, since it would have no effect.
fn read(path: &Path) -> Result<PodSecurity> {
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
