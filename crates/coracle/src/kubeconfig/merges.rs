//! The files that a cluster was merged into. Its folder lists them, so that a purge can take its entries out again.

use std::path::{Path, PathBuf};

use anyhow::Result;
use coracle_model::json::Read;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{edit, file};
use crate::folder::{Folder, read_json, write_private};

#[derive(Serialize, Deserialize)]
struct Merge {
    /// A copy of the folder has this list too, but is another cluster.
    made_by: String,
    file: PathBuf,
    cluster: String,
    /// Tells our entry from that of a later cluster with the same name.
    authority: String,
    /// Each names a context and its user.
    names: Vec<String>,
}

fn list_in(folder: &Folder) -> PathBuf {
    folder.store().join("merges.json")
}

fn listed(folder: &Folder) -> Result<Vec<Merge>> {
    let merges: Vec<Merge> = read_json(&list_in(folder))?.unwrap_or_default();
    Ok(merges.into_iter().filter(|merge| merge.made_by == folder.cluster_name()).collect())
}

/// `ours` is the kubeconfig that went into `file`.
pub fn remember(folder: &Folder, file: &Path, ours: &Value) -> Result<()> {
    let (file, entry, mut merges) = (std::path::absolute(file)?, &ours["clusters"][0], listed(folder)?);
    let (cluster, authority) = (entry["name"].text(), entry["cluster"]["certificate-authority-data"].text());
    let earlier = merges.extract_if(.., |merge| merge.file == file && merge.cluster == cluster);
    let mut names: Vec<String> = earlier.flat_map(|merge| merge.names).collect();
    names.push(ours["current-context"].text().into());
    names.sort();
    names.dedup();
    merges.push(Merge {
        made_by: folder.cluster_name(),
        file,
        cluster: cluster.into(),
        authority: authority.into(),
        names,
    });
    write_private(&list_in(folder), &serde_json::to_vec_pretty(&merges)?)
}

/// A file that cannot be changed must not keep a cluster from being deleted, so failures are only told.
pub fn undo_merges(folder: &Folder) {
    let merges = listed(folder).inspect_err(|error| tracing::warn!("finding the merged kubeconfigs: {error:#}"));
    for Merge { file: path, cluster, authority, names, .. } in
        merges.iter().flatten().filter(|merge| merge.file.exists())
    {
        let shown = path.display().to_string();
        if let Err(error) = file::rewrite(path, |text| edit::unmerge(&shown, text, cluster, authority, names)) {
            tracing::warn!("left {cluster} in {shown}: {error:#}");
        }
    }
}
