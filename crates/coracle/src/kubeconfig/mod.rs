//! `coracle kubeconfig`: a cluster's credentials under a name of their own, printed or merged into a file.

mod edit;
mod file;
mod merges;
mod page;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use clap::Args;
use coracle_auth::{Pki, Usage};
use coracle_client::Kubeconfig;
use serde_json::{Value, json};

pub use self::merges::undo_merges;
use crate::folder::{Folder, Location};
use crate::output::say;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    location: Location,
    /// Add the cluster to your kubeconfig, and make it the current context
    #[arg(long)]
    merge: bool,
    /// The file to merge into [default: the first in KUBECONFIG that exists, or ~/.kube/config]
    #[arg(long, value_name = "FILE", requires = "merge")]
    kubeconfig: Option<PathBuf>,
    /// Issue a year's certificate to this user, in place of the administrator's
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    user: Option<String>,
    /// That user's group
    #[arg(long, value_name = "NAME", requires = "user")]
    group: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = options.location.existing()?;
    let ours = entries(&folder, options)?;
    if !options.merge {
        return std::io::stdout().write_all(&coracle_schema::yaml::encode(&ours)).context("printing the kubeconfig");
    }
    let defaults = Kubeconfig::default_paths();
    // The first file to name a thing wins, so nothing can hide entries in the first that exists.
    let path = options.kubeconfig.as_ref().or_else(|| defaults.iter().find(|path| path.exists())).or(defaults.first());
    let path = path.context("found no home folder: pass --kubeconfig")?;
    let is_a_clusters = path.ends_with("kubeconfig") && path.parent().is_some_and(Folder::exists);
    ensure!(!is_a_clusters, "a cluster rewrites {} itself: unset KUBECONFIG, or pass --kubeconfig", path.display());
    file::rewrite(path, |text| edit::merge(&path.display().to_string(), text, &ours))
        .context("left the kubeconfig as it was")?;
    merges::remember(&folder, path, &ours).context("noting the merge for a purge")?;
    say(format!("The current context in {} is now {}.", path.display(), ours["current-context"]));
    Ok(())
}

fn entries(folder: &Folder, options: &Options) -> Result<Value> {
    ensure!(folder.kubeconfig().exists(), "the cluster is not ready: see `coracle status`");
    let mut access = folder.access()?;
    let cluster = format!("coracle-{}", options.location.name().map_or_else(|| folder.cluster_name(), String::from));
    let mut name = cluster.clone();
    if let Some(user) = &options.user {
        let pki = Pki::open(&folder.pki())?;
        let issued =
            pki.authority().issue(user, options.group.as_deref(), &[], Usage::ClientAuth, jiff::Timestamp::now())?;
        (access.certificate, access.key) = (Some(issued.certificate_pem.into()), Some(issued.key_pem.into()));
        name = format!("{user}@{cluster}");
    }
    let pems = [&access.authority, &access.certificate, &access.key].map(|pem| pem.as_deref().unwrap_or_default());
    Ok(document(&Names { cluster: &cluster, user: &name, context: &name }, &access.server, pems))
}

pub struct Names<'a> {
    pub cluster: &'a str,
    pub user: &'a str,
    pub context: &'a str,
}

/// A whole kubeconfig. `pems` are the authority, and the user's certificate and key.
pub fn document(Names { cluster, user, context }: &Names, server: &str, pems: [&[u8]; 3]) -> Value {
    let [authority, certificate, key] = pems.map(|pem| BASE64_STANDARD.encode(pem));
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": context,
        "clusters": [{"name": cluster, "cluster": {"server": server, "certificate-authority-data": authority}}],
        "users": [{"name": user, "user": {"client-certificate-data": certificate, "client-key-data": key}}],
        "contexts": [{"name": context, "context": {"cluster": cluster, "user": user}}],
    })
}
