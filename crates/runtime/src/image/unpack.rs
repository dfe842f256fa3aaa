//! Unpacks a layer's tar into a folder that overlayfs can stack.
//!
//! The kernel resolves each entry's parent as if the folder were the root, and the last part of a path is never
//! followed, so no name or link in a layer reaches outside it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, ResolveFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;
use tar::EntryType;

use super::compression::BUFFER;
use super::entries::{Entry, Extensions, each_entry};
use super::implied::{self, Implied};
use crate::files::{if_present, path_of};
use crate::is_rootless;
use crate::rootless::ids::{GROUPS, USERS};

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE_MARKER: &[u8] = b".wh..wh..opq";
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

fn opaque_mark() -> &'static str {
    if is_rootless() { "user.overlay.opaque" } else { "trusted.overlay.opaque" }
}

/// Whether a folder hides all that lower layers have in it.
pub(crate) fn is_opaque(folder: impl AsFd) -> bool {
    fs::fgetxattr(folder, opaque_mark(), &mut [0u8; 1]).is_ok()
}

pub(crate) fn unpack(source: &mut dyn Read, folder: &Path) -> io::Result<()> {
    let mut layer =
        Layer { root: fs::open(folder, FOLDER, Mode::empty())?, folder_times: Vec::new(), implied: Implied::new() };
    each_entry(source, |entry, extensions| {
        let path = extensions.path("path").unwrap_or(entry.path()?.into_owned());
        layer.add(&path, entry, &extensions).map_err(|error| io::Error::new(error.kind(), format!("{path:?}: {error}")))
    })?;
    // Adding to a folder changes its time, so those come last. A later entry may have replaced one.
    for (path, times) in &layer.folder_times {
        if let Ok(folder) = layer.open_folder(path) {
            fs::futimens(folder, times)?;
        }
    }
    implied::record(folder, &layer.implied)
}

struct Layer {
    implied: Implied,
    root: OwnedFd,
    folder_times: Vec<(PathBuf, Timestamps)>,
}

impl Layer {
    fn add(&mut self, path: &Path, entry: &mut Entry<'_, '_>, extensions: &Extensions<'_>) -> io::Result<()> {
        // The oldest format marks a folder only by its last slash.
        let kind = if path.as_os_str().as_bytes().ends_with(b"/") {
            EntryType::Directory
        } else {
            entry.header().entry_type()
        };
        // Device nodes are left out: a container may open only those in its own /dev.
        if matches!(kind, EntryType::XGlobalHeader | EntryType::Block | EntryType::Char) && !is_whiteout(path) {
            return Ok(());
        }
        let Some((parent, name)) = split(path)? else { return Ok(()) };
        if !self.implied.is_empty() {
            self.implied.remove(&parent.join(name));
        }
        let parent = self.create_folders(&parent)?;
        if name.as_bytes() == OPAQUE_MARKER {
            return make_opaque(&parent, OsStr::new("."));
        }
        if let Some(hidden) = name.as_bytes().strip_prefix(WHITEOUT) {
            return hide(&parent, OsStr::from_bytes(hidden));
        }
        let earlier = type_of(&parent, name)?;
        let stays = kind.is_dir() && earlier == Some(FileType::Directory);
        match earlier {
            Some(FileType::Directory) if !stays => std::fs::remove_dir_all(path_of(&parent).join(name))?,
            Some(_) if !stays => fs::unlinkat(&parent, name, AtFlags::empty())?,
            _ => {}
        }
        let target = extensions.path("linkpath").unwrap_or(entry.link_name()?.unwrap_or_default().into_owned());
        match kind {
            EntryType::Directory if stays => {}
            EntryType::Directory => {
                fs::mkdirat(&parent, name, Mode::RWXU)?;
                if earlier.is_some() {
                    make_opaque(&parent, name)?;
                }
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => write_file(&parent, name, entry)?,
            EntryType::Symlink => fs::symlinkat(&target, &parent, name)?,
            EntryType::Fifo => fs::mknodat(&parent, name, FileType::Fifo, Mode::empty(), 0)?,
            EntryType::Link => {
                let (folder, file) = split(&target)?.ok_or_else(|| io::Error::other("a hard link to nothing"))?;
                return Ok(fs::linkat(self.open_folder(&folder)?, file, &parent, name, AtFlags::empty())?);
            }
            other => return Err(io::Error::other(format!("unknown entry type {other:?}"))),
        }
        let time = Timespec { tv_sec: entry.header().mtime().unwrap_or(0).try_into().unwrap_or(0), tv_nsec: 0 };
        let times = Timestamps { last_access: time, last_modification: time };
        set_owner_and_mode(&parent, name, entry)?;
        set_attributes(&parent, name, extensions)?;
        if kind.is_dir() {
            self.folder_times.push((path.to_owned(), times));
            return Ok(());
        }
        Ok(fs::utimensat(&parent, name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    fn open_folder(&self, path: &Path) -> rustix::io::Result<OwnedFd> {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        loop {
            // The kernel asks for another try when any rename or mount raced with a `..` in a link.
            match fs::openat2(&self.root, Path::new(".").join(path), FOLDER, Mode::empty(), resolve) {
                Err(Errno::AGAIN) => {}
                opened => return opened,
            }
        }
    }

    fn create_folders(&mut self, path: &Path) -> io::Result<OwnedFd> {
        match self.open_folder(path) {
            Err(Errno::NOENT | Errno::NOTDIR) => {}
            opened => return Ok(opened?),
        }
        let (mut reached, mut folder) = (PathBuf::new(), self.root.try_clone()?);
        for name in path {
            reached.push(name);
            match type_of(&folder, name)? {
                None => {
                    make_plain_folder(&folder, name)?;
                    self.implied.insert(reached.clone());
                }
                // A whiteout, so the new folder takes nothing from lower layers.
                Some(FileType::CharacterDevice) => {
                    fs::unlinkat(&folder, name, AtFlags::empty())?;
                    make_plain_folder(&folder, name)?;
                    make_opaque(&folder, name)?;
                }
                Some(_) => {}
            }
            folder = self.open_folder(&reached)?;
        }
        Ok(folder)
    }
}

fn is_whiteout(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(WHITEOUT))
}

/// A path's folder and name, or nothing for the root.
fn split(path: &Path) -> io::Result<Option<(PathBuf, &OsStr)>> {
    let mut names = Vec::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => return Err(io::Error::other("the path leaves the layer")),
            _ => {}
        }
    }
    Ok(names.pop().map(|name| (names.iter().collect(), name)))
}

fn type_of(parent: &OwnedFd, name: &OsStr) -> io::Result<Option<FileType>> {
    let status = if_present(fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW))?;
    Ok(status.map(|status| FileType::from_raw_mode(status.st_mode)))
}

fn make_plain_folder(parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
    fs::mkdirat(parent, name, Mode::RWXU)?;
    Ok(fs::chmodat(parent, name, Mode::from_raw_mode(0o755), AtFlags::empty())?)
}

fn make_opaque(parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
    let folder = fs::openat(parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
    Ok(fs::fsetxattr(folder, opaque_mark(), b"y", XattrFlags::empty())?)
}

/// Hides what lower layers have under a name. What this layer has there stays.
fn hide(parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
    if matches!(name.as_bytes(), b"" | b"." | b"..") {
        return Err(io::Error::other("the whiteout names no file"));
    }
    match type_of(parent, name)? {
        None => Ok(fs::mknodat(parent, name, FileType::CharacterDevice, Mode::empty(), 0)?),
        Some(FileType::Directory) => make_opaque(parent, name),
        Some(_) => Ok(()),
    }
}

fn write_file(parent: &OwnedFd, name: &OsStr, entry: &mut Entry<'_, '_>) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(fs::openat(parent, name, flags, Mode::RUSR | Mode::WUSR)?);
    let mut left = entry.size();
    let mut content = BufReader::with_capacity(left.min(BUFFER as u64) as usize, entry);
    while left > 0 {
        let piece = content.fill_buf()?;
        let count = piece.len();
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        file.write_all(piece)?;
        content.consume(count);
        left = left.saturating_sub(count as u64);
    }
    Ok(())
}

fn set_owner_and_mode(parent: &OwnedFd, name: &OsStr, entry: &Entry<'_, '_>) -> io::Result<()> {
    let header = entry.header();
    // Some writers leave these fields blank for root.
    let id = |field: io::Result<u64>| {
        let id = u32::try_from(field.unwrap_or(0)).ok().filter(|&id| id != u32::MAX);
        id.ok_or_else(|| io::Error::other("the owner is out of range"))
    };
    let (user, group) = (id(header.uid())?, id(header.gid())?);
    // Without root, an owner may not exist. Its file then goes to root, and must not run as root.
    let is_exact = USERS.has(user) && GROUPS.has(group);
    let mode_bits = if is_exact { 0o7777 } else { 0o1777 };
    let (user, group) = (Uid::from_raw(USERS.or_root(user)), Gid::from_raw(GROUPS.or_root(group)));
    fs::chownat(parent, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW)?;
    if type_of(parent, name)? != Some(FileType::Symlink) {
        fs::chmodat(parent, name, Mode::from_raw_mode(header.mode()? & mode_bits), AtFlags::empty())?;
    }
    Ok(())
}

fn set_attributes(parent: &OwnedFd, name: &OsStr, extensions: &Extensions<'_>) -> io::Result<()> {
    for (key, value) in &extensions.0 {
        let Some(key) = key.strip_prefix(b"SCHILY.xattr.") else { continue };
        // These would steer overlayfs or the host's own security policy.
        if key.starts_with(b"trusted.") || key.starts_with(b"user.overlay.") || key == b"security.selinux" {
            continue;
        }
        match fs::lsetxattr(path_of(parent).join(name), key, value, XattrFlags::empty()) {
            // Other systems' attributes, and user attributes on links, have no place on Linux.
            Ok(()) | Err(Errno::OPNOTSUPP | Errno::PERM) => {}
            // An access list that names an id which does not exist.
            Err(Errno::INVAL) if is_rootless() => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
