//! What is mounted in a container: its volumes, and the files that the node keeps for it.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use coracle_runtime::{Mount, Propagation};

use super::Start;
use super::expand::{Variables, expand};
use crate::spec::{Container, VolumeMount};
use crate::volume::{self, Location, disk, sub_path};

struct Wanted {
    mount: Mount,
    sub_path: PathBuf,
}

/// The mounts, and the handles that their sources name.
pub async fn resolve(
    start: &Start,
    container: &Container,
    env: &Variables,
) -> anyhow::Result<(Vec<Mount>, Vec<OwnedFd>)> {
    let (handle, pod) = (&start.handle, &start.pod);
    let Some(host) = &handle.node.host else { return Ok(Default::default()) };
    ensure!(container.volume_devices.is_empty(), "this node has no block volumes for volumeDevices");
    let folders = host.folders(&pod.metadata.uid);
    let mut wanted = Vec::new();
    for mount in &container.volume_mounts {
        let volume = pod.spec.volumes.iter().find(|volume| volume.name == mount.name);
        let volume = volume.with_context(|| {
            format!("cannot find volume {:?} to mount into container {:?}", mount.name, container.name)
        })?;
        wanted.push(describe(mount, volume::locate(handle, pod, volume, &folders).await?, env)?);
    }

    let mut files = Vec::new();
    for name in ["hosts", "resolv.conf"] {
        let read_only = container.security_context.read_only_root_filesystem;
        files.push(Mount {
            source: folders.disk.join(name),
            destination: Path::new("/etc").join(name),
            read_only,
            ..Mount::default()
        });
    }
    let message = folders.termination_log(&container.name, start.attempt);
    if !container.termination_message_path.is_empty() {
        let destination = Path::new("/").join(&container.termination_message_path);
        files.push(Mount { source: message.clone(), destination, ..Mount::default() });
    }
    files.retain(|file| wanted.iter().all(|volume| volume.mount.destination != file.destination));

    let open = move || {
        disk::write_file(&message, b"", 0o666).context("creating the termination log")?;
        let mut handles = Vec::new();
        for Wanted { mount, sub_path } in wanted.iter_mut().filter(|wanted| !wanted.sub_path.as_os_str().is_empty()) {
            let opened = sub_path::open(&mount.source, sub_path);
            let opened = opened
                .with_context(|| format!("failed to prepare subPath {sub_path:?} for {:?}", mount.destination))?;
            mount.source = format!("/proc/{}/fd/{}", std::process::id(), opened.as_raw_fd()).into();
            handles.push(opened);
        }
        files.extend(wanted.into_iter().map(|wanted| wanted.mount));
        Ok((files, handles))
    };
    host.quick.run(open).await
}

fn describe(mount: &VolumeMount, location: Location, env: &Variables) -> anyhow::Result<Wanted> {
    let sub_path = if mount.sub_path_expr.is_empty() {
        mount.sub_path.clone()
    } else {
        let names = mount.sub_path_expr.split("$(").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        let missing: Vec<_> = names.filter(|name| env.get(*name).is_none_or(String::is_empty)).collect();
        ensure!(missing.is_empty(), "missing value for {}", missing.join(", "));
        expand(&mount.sub_path_expr, env)?
    };
    let mount = Mount {
        source: location.path,
        destination: Path::new("/").join(&mount.mount_path),
        read_only: mount.read_only || location.read_only,
        recursive_read_only: mount.is_recursively_read_only(),
        propagation: match mount.mount_propagation.as_str() {
            "HostToContainer" => Propagation::HostToContainer,
            "Bidirectional" => Propagation::Bidirectional,
            _ => Propagation::None,
        },
    };
    Ok(Wanted { mount, sub_path: sub_path.into() })
}
