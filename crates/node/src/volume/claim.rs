//! Finds what is behind a `hostPath` volume, an inline CSI volume or a claim.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use coracle_model::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES};
use coracle_model::{Meta, ObjectKey, Str};
use serde::Deserialize;
use serde_json::Value;

use crate::plugins::{Plugins, csi};
use crate::pod::Handle;
use crate::spec::{Pod, Volume};

#[derive(Default)]
pub struct Bound {
    pub path: PathBuf,
    /// A `hostPath` type, which says what must be at the path.
    pub kind: Str,
    pub read_only: bool,
    /// Whether `fsGroup` applies. It never changes the owner of a `hostPath`.
    pub takes_group: bool,
    pub is_block: bool,
    /// A driver puts it at the path.
    pub csi: Option<csi::Source>,
}

impl Bound {
    fn of_driver(source: csi::Source, plugins: &Plugins, pod: &Pod) -> Self {
        let (path, read_only, is_block) = (source.path(plugins, pod), source.read_only, source.is_block);
        Self { path, read_only, is_block, csi: Some(source), ..Self::default() }
    }
}

pub async fn on_host(handle: &Handle, plugins: &Plugins, pod: &Pod, volume: &Volume) -> anyhow::Result<Bound> {
    let (name, read_only) = match volume {
        Volume { host_path: Some(host_path), .. } => {
            let (path, kind) = (plugins.root.translate(&host_path.path), host_path.kind.clone());
            return Ok(Bound { path, kind, ..Bound::default() });
        }
        Volume { csi: Some(source), .. } => {
            return Ok(Bound::of_driver(source.inline(pod, &volume.name), plugins, pod));
        }
        Volume { persistent_volume_claim: Some(claim), .. } => (claim.claim_name.to_string(), claim.read_only),
        Volume { ephemeral: Some(_), .. } => (format!("{}-{}", pod.metadata.name, volume.name), false),
        _ => bail!(
            "this node has only emptyDir, hostPath, configMap, secret, downwardAPI, projected, \
             persistentVolumeClaim, ephemeral and csi volumes"
        ),
    };
    // A node may read claims and volumes, but not watch them.
    let client = &handle.node.client;
    let claim: Value = client.get(PERSISTENT_VOLUME_CLAIMS, &handle.neighbour(&name)).await?;
    let metadata = Meta::deserialize(&claim["metadata"])?;
    let is_own = metadata.controller().is_some_and(|owner| owner.uid == pod.metadata.uid);
    ensure!(volume.ephemeral.is_none() || is_own, "persistentvolumeclaim {name:?} was not created for this pod");
    let bound_to = claim["spec"]["volumeName"].as_str();
    let bound_to = bound_to.with_context(|| format!("persistentvolumeclaim {name:?} is not bound"))?;

    let persistent: Value = client.get(PERSISTENT_VOLUMES, &ObjectKey::cluster(bound_to)).await?;
    let spec = &persistent["spec"];
    ensure!(
        spec["claimRef"]["uid"] == metadata.uid.as_str(),
        "persistentvolume {bound_to:?} is not bound to this claim"
    );
    if spec["csi"].is_object() {
        return Ok(Bound::of_driver(csi::Source::persistent(&persistent, read_only)?, plugins, pod));
    }
    ensure!(spec["volumeMode"] != "Block", "only a CSI driver can give this node a block volume");
    let (path, kind, takes_group) = match (spec["hostPath"]["path"].as_str(), spec["local"]["path"].as_str()) {
        (Some(path), _) => (path, spec["hostPath"]["type"].as_str().unwrap_or_default(), false),
        (_, Some(path)) => (path, "Directory", !read_only),
        _ => bail!(
            "persistentvolume {bound_to:?} is not a hostPath, local or csi volume, which are all that this node has"
        ),
    };
    Ok(Bound { path: path.into(), kind: kind.into(), read_only, takes_group, ..Bound::default() })
}
