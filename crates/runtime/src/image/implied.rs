//! The folders that a layer needs but does not list. They keep the owner and mode that lower layers gave them, which
//! overlayfs cannot know, and which differ between the images that share the layer.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use super::is_opaque;
use crate::files::if_present;

pub(super) type Implied = BTreeSet<PathBuf>;

/// Beside the layer's files, with a zero byte after each path.
fn list_of(layer: &Path) -> PathBuf {
    layer.with_file_name("implied")
}

pub(super) fn record(layer: &Path, folders: &Implied) -> io::Result<()> {
    let list: Vec<u8> = folders.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
    if list.is_empty() { Ok(()) } else { fs::write(list_of(layer), list) }
}

fn recorded(layer: &Path) -> io::Result<Implied> {
    let list = if_present(fs::read(list_of(layer)))?.unwrap_or_default();
    Ok(list
        .split(|&byte| byte == 0)
        .filter(|path| !path.is_empty())
        .map(|path| OsStr::from_bytes(path).into())
        .collect())
}

fn open_folder(top: &Path, path: &Path) -> rustix::io::Result<File> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let top = rustix::fs::open(top, flags, Mode::empty())?;
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    openat2(top, Path::new(".").join(path), flags, Mode::empty(), resolve).map(File::from)
}

/// Puts them right in a container's root. The layers come lowest first.
pub(crate) fn inherit(root: &Path, layers: &[PathBuf]) -> io::Result<()> {
    let implied: Vec<_> = layers.iter().map(|layer| recorded(layer)).collect::<io::Result<_>>()?;
    for path in implied.iter().skip(1).flatten().collect::<BTreeSet<_>>() {
        let Some(listed) = last_listed(path, layers.iter().zip(&implied).rev()) else { continue };
        let Ok(shown) = open_folder(root, path) else { continue };
        let (wanted, found) = (listed.metadata()?, shown.metadata()?);
        if (wanted.uid(), wanted.gid(), wanted.mode()) != (found.uid(), found.gid(), found.mode()) {
            fchown(&shown, Some(wanted.uid()), Some(wanted.gid()))?;
            shown.set_permissions(wanted.permissions())?;
        }
    }
    Ok(())
}

/// The folder in the highest layer that lists it, unless one above has hidden it.
fn last_listed<'a>(path: &Path, layers: impl Iterator<Item = (&'a PathBuf, &'a Implied)>) -> Option<File> {
    for (layer, implied) in layers {
        match open_folder(layer, path) {
            Ok(folder) if !implied.contains(path) => return Some(folder),
            Ok(_) | Err(Errno::NOENT) => {}
            Err(_) => return None,
        }
        if path.ancestors().skip(1).any(|parent| open_folder(layer, parent).is_ok_and(is_opaque)) {
            return None;
        }
    }
    None
}
