//! Where data folders are: by flag, by name or for a throwaway cluster.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use coracle_model::names::is_dns_label;

use super::{Folder, SETTINGS};

pub const DATA_DIR_VARIABLE: &str = "CORACLE_DATA_DIR";
const DEFAULT_NAME: &str = "default";

#[derive(Args, Clone, Default)]
pub struct Location {
    /// The cluster's name, which stands for the folder ~/.local/share/coracle/NAME [default: default]
    #[arg(long, global = true, value_parser = cluster_name, conflicts_with = "data_dir")]
    pub name: Option<String>,
    /// The folder that holds the cluster, in place of a name [env: CORACLE_DATA_DIR]
    #[arg(long, value_name = "DIR", global = true)]
    pub data_dir: Option<PathBuf>,
}

fn cluster_name(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.into()).ok_or("use up to 63 lowercase letters, digits and inner dashes")
}

impl Location {
    fn given_folder(&self) -> Option<PathBuf> {
        let from_environment = std::env::var_os(DATA_DIR_VARIABLE).filter(|path| !path.is_empty());
        self.data_dir.clone().or(from_environment.filter(|_| self.name.is_none()).map(PathBuf::from))
    }

    /// `None` if the cluster is given by its folder.
    pub fn name(&self) -> Option<&str> {
        self.given_folder().is_none().then(|| self.name.as_deref().unwrap_or(DEFAULT_NAME))
    }

    pub fn path(&self) -> Result<PathBuf> {
        let named = || Some(data_home()?.join(self.name()?));
        self.given_folder().or_else(named).context("found no home folder: pass --data-dir")
    }

    /// The folder of a cluster that was started before.
    pub fn existing(&self) -> Result<Folder> {
        let path = self.path()?;
        Folder::find(&path)?.with_context(|| {
            format!("no cluster is in {}: pass --name or --data-dir, or run `coracle up`", path.display())
        })
    }
}

/// Our folder under one of the XDG base folders.
pub fn xdg_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let chosen = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(std::env::home_dir()?.join(in_home)))?.join("coracle"))
}

fn data_home() -> Option<PathBuf> {
    xdg_folder("XDG_DATA_HOME", ".local/share")
}

/// The folders of this user's named clusters, in the order of their names.
pub fn named_clusters() -> Vec<PathBuf> {
    let entries = data_home().and_then(|home| fs::read_dir(home).ok()).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.join(SETTINGS).exists()).collect();
    paths.sort();
    paths
}

/// Where throwaway clusters go. `/tmp` is often in memory, where overlayfs lacks some features.
pub fn scratch_parent() -> PathBuf {
    std::env::var_os("TMPDIR").map_or_else(|| "/var/tmp".into(), PathBuf::from)
}
