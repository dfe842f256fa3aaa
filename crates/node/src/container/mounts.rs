//! What is mounted in a container: its volumes, and the files that the node keeps for it.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use coracle_runtime::{Device, Mount, Propagation};

use super::Start;
use super::expand::{Variables, expand};
use crate::spec::{Container, VolumeDevice, VolumeMount};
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
    let folders = host.folders(&pod.metadata.uid);
    let mut wanted = Vec::new();
    for mount in &container.volume_mounts {
        let location = volume::locate(handle, host, pod, &mount.name).await?;
        ensure!(!location.is_block, "volume {} has volumeMode Block, but is specified in volumeMounts", mount.name);
        wanted.push(describe(mount, location, env)?);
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

/// The container's block volumes.
pub async fn devices(start: &Start, container: &Container) -> anyhow::Result<Vec<Device>> {
    let mut devices = Vec::new();
    let Some(host) = &start.handle.node.host else { return Ok(devices) };
    for VolumeDevice { name, device_path } in &container.volume_devices {
        let Location { path, read_only, is_block } = volume::locate(&start.handle, host, &start.pod, name).await?;
        ensure!(is_block, "volume {name} has volumeMode Filesystem, but is specified in volumeDevices");
        let (destination, permissions) = (Path::new("/").join(device_path), if read_only { "r" } else { "mrw" }.into());
        devices.push(Device { source: path, destination, permissions });
    }
    Ok(devices)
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
