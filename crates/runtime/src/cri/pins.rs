//! Gives the runtime a path for a file that we hold open. It would resolve `/proc/PID/fd/N` to a path that a
//! container can swap, so each such file is mounted at a path of ours until the container has started.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rustix::mount::{MountPropagationFlags, mount_bind, mount_change};

use crate::error::Context;
use crate::files::{create_private, entries, remove_file};
use crate::{Mount, Result, kernel};

pub(super) struct Pin(PathBuf);

/// Points the mounts that name one of our descriptors at pins.
pub(super) fn hold(folder: &Path, mounts: &mut [Mount]) -> Result<Vec<Pin>> {
    let descriptors = format!("/proc/{}/fd", std::process::id());
    let pin = |mount: &mut Mount| {
        create_private(&folder.join("pins"))?;
        let pin = Pin(folder.join(format!("pins/{:x}", fastrand::u128(..))));
        let made = if mount.source.is_dir() { fs::create_dir(&pin.0) } else { File::create(&pin.0).map(drop) };
        made.and_then(|()| Ok(mount_bind(&mount.source, &pin.0)?)).context("mount a subPath")?;
        mount.source = pin.0.clone();
        Ok(pin)
    };
    mounts.iter_mut().filter(|mount| mount.source.starts_with(&descriptors)).map(pin).collect()
}

/// Must precede removing the folder, which would otherwise reach into the volumes.
pub(super) fn release_all(folder: &Path) -> Result<()> {
    entries(&folder.join("pins"))?.iter().try_for_each(|pin| release(pin))
}

fn release(pin: &Path) -> Result<()> {
    // Or the unmount would travel to the mounts under it in other places. It fails if nothing is mounted.
    let _ = mount_change(pin, MountPropagationFlags::PRIVATE | MountPropagationFlags::REC);
    kernel::detach(pin)?;
    if pin.is_dir() { fs::remove_dir(pin).context("remove a subPath's mount point") } else { remove_file(pin) }
}

impl Drop for Pin {
    fn drop(&mut self) {
        release(&self.0).unwrap_or_else(|error| tracing::warn!("{error}"));
    }
}
