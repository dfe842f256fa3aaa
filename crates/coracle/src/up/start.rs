//! The flags that say how a cluster is started, and not what it is.

use std::path::PathBuf;

use super::background::Role;

#[derive(clap::Args)]
pub struct Start {
    /// Return once the cluster is ready, and leave it running in the background
    #[arg(short, long)]
    pub detach: bool,
    /// A YAML or JSON file of these flags. For `up --name NAME` [default: ~/.config/coracle/NAME.yaml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Manifests to apply before the cluster counts as ready: a file, a folder or -. May be repeated
    #[arg(long, value_name = "PATH")]
    pub apply: Vec<PathBuf>,
    #[arg(long = "started-as", hide = true)]
    pub role: Option<Role>,
}
