//! A container's root: its image's layers under a writable one.

use std::collections::HashSet;
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::mount::MountFlags;

use crate::files::{path_of, remove_tree};
use crate::image::{inherit, is_opaque};
use crate::kernel::detach;
use crate::{Result, is_rootless};

pub(super) fn writable_layer(folder: &Path) -> PathBuf {
    folder.join("upper")
}

/// The writable layer, overlayfs's scratch space and the mount point, in a container's folder.
fn parts(folder: &Path) -> [PathBuf; 3] {
    [writable_layer(folder), folder.join("work"), folder.join("root")]
}

/// Mounts the layers, which come lowest first, and gives the root.
pub(super) fn mount(folder: &Path, layers: &[PathBuf]) -> io::Result<PathBuf> {
    parts(folder).iter().try_for_each(fs::create_dir)?;
    let [upper, work, root] = parts(folder);
    fs::set_permissions(&upper, fs::Permissions::from_mode(0o755))?;
    let (mut lower, mut seen) = (Vec::new(), HashSet::new());
    // The kernel refuses a layer that comes twice, and heeds no opaque mark on a layer's top folder.
    for layer in layers.iter().rev().filter(|layer| seen.insert(*layer)) {
        lower.push(File::open(layer)?);
        if lower.last().is_some_and(is_opaque) {
            break;
        }
    }
    let short = |folder: &File| path_of(folder).display().to_string();
    let (upper, work, lowers) = (File::open(upper)?, File::open(work)?, lower.iter().map(short).collect::<Vec<_>>());
    let marks = if is_rootless() { "userxattr," } else { "" };
    // Without `volatile`, each unmount would sync the whole disk, for a layer that never outlives its container.
    let options = format!(
        "{marks}volatile,index=off,lowerdir={},upperdir={},workdir={}",
        lowers.join(":"),
        short(&upper),
        short(&work)
    );
    rustix::mount::mount("overlay", &root, "overlay", MountFlags::NODEV, CString::new(options)?.as_c_str())?;
    inherit(&root, layers).map(|()| root)
}

pub(super) fn remove(folder: &Path) -> Result<()> {
    let [.., root] = parts(folder);
    detach(&root)?;
    parts(folder).iter().try_for_each(|part| remove_tree(part))
}
