//! Files, folders and mounts. Trees that containers can write are walked by handle, so that no link misleads us.

use std::ffi::{CString, OsString};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::Context;
use coracle_runtime::check_ids;
use rustix::fs::{AtFlags, Dir, FileType, Gid, Mode, OFlags, Stat, chownat, fstat, openat};
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags};

const SET_GROUP: u32 = 0o2000;
/// Each level holds two descriptors and a frame of the stack.
const DEEPEST: usize = 256;
const BLOCK_BYTES: u64 = 512;

pub fn unless(harmless: io::ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}

/// Also makes those above it. Leaves alone any that exists.
pub fn create_folder(folder: &Path, mode: u32) -> anyhow::Result<()> {
    let created = fs::DirBuilder::new().recursive(true).mode(mode).create(folder);
    created.with_context(|| format!("creating {}", folder.display()))
}

pub fn remove_tree(folder: &Path) -> anyhow::Result<()> {
    let removed = unless(io::ErrorKind::NotFound, fs::remove_dir_all(folder));
    removed.with_context(|| format!("removing {}", folder.display()))
}

/// Sets the mode whatever the umask.
pub fn write_file(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let mut file = fs::File::create(path)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    file.write_all(contents)
}

pub fn set_owner(path: &Path, user: Option<u32>, group: Option<u32>) -> io::Result<()> {
    check_ids(user, group).map_err(io::Error::other)?;
    user.or(group).map_or(Ok(()), |_| chown(path, user, group))
}

/// With a `group`, all that is later made in the folder belongs to it too.
pub fn make_folder(path: &Path, mode: u32, group: Option<u32>) -> io::Result<()> {
    fs::create_dir_all(path)?;
    set_owner(path, None, group)?;
    fs::set_permissions(path, Permissions::from_mode(mode | group.map_or(0, |_| SET_GROUP)))
}

/// Leaves alone one that is already in use.
pub fn make_empty_dir(path: &Path, memory_bytes: Option<i64>, group: Option<u32>) -> io::Result<()> {
    if !path.exists() {
        make_folder(path, 0o777, group)?;
    }
    let Some(bytes) = memory_bytes else { return Ok(()) };
    let ownership = group.map_or("mode=1777".into(), |group| format!("mode=3777,gid={group}"));
    mount_memory(path, &format!("size={bytes},{ownership}"))
}

/// Mounts a tmpfs, unless an earlier call or run has.
pub fn mount_memory(path: &Path, options: &str) -> io::Result<()> {
    if fs::metadata(path)?.dev() == fs::metadata(path.join(".."))?.dev() {
        rustix::mount::mount("tmpfs", path, "tmpfs", MountFlags::NODEV, CString::new(options)?.as_c_str())?;
    }
    Ok(())
}

/// Must precede removing a tree, which would otherwise reach into whatever a container has mounted there.
pub fn unmount_under(folder: &Path) -> io::Result<()> {
    let (folder, table) = (fs::canonicalize(folder)?, fs::read("/proc/self/mountinfo")?);
    let lines = table.split(|byte| *byte == b'\n');
    let points = lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(4)).map(unescape);
    for point in points.rev().filter(|point| point.starts_with(&folder)) {
        match rustix::mount::unmount(&point, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
            // It went with the mount above it.
            Err(Errno::INVAL | Errno::NOENT) => {}
            unmounted => unmounted?,
        }
    }
    Ok(())
}

/// The mount table writes spaces and backslashes in octal.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte: u8, digit| (byte << 3) | (digit & 7)));
        bytes.extend_from_slice(rest);
    }
    OsString::from_vec(bytes).into()
}

/// Works on a handle that only names its file.
pub fn set_mode(file: &OwnedFd, mode: Mode) -> io::Result<()> {
    Ok(rustix::fs::chmod(format!("/proc/self/fd/{}", file.as_raw_fd()), mode)?)
}

/// Lets `group` read and write a whole tree.
pub fn give_to_group(folder: &Path, group: u32, only_if_root_differs: bool) -> io::Result<()> {
    check_ids(None, [group]).map_err(io::Error::other)?;
    let root = fs::metadata(folder)?;
    if only_if_root_differs && root.gid() == group && root.mode() & 0o2770 == 0o2770 {
        return Ok(());
    }
    walk(folder, &mut |file, stat| {
        chownat(file, "", None, Some(Gid::from_raw(group)), AtFlags::EMPTY_PATH)?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Symlink => Ok(()),
            FileType::Directory => set_mode(file, Mode::from_raw_mode(stat.st_mode | SET_GROUP | 0o770)),
            _ => set_mode(file, Mode::from_raw_mode(stat.st_mode | 0o660)),
        }
    })
}

/// The bytes that a tree takes on its own filesystem. One that does not exist takes none.
pub fn usage(folder: &Path) -> io::Result<u64> {
    let (mut bytes, mut linked) = (0u64, foldhash::HashSet::default());
    let counted = walk(folder, &mut |_, stat| {
        if stat.st_nlink == 1 || linked.insert(stat.st_ino) {
            bytes = bytes.saturating_add(u64::try_from(stat.st_blocks).unwrap_or_default() * BLOCK_BYTES);
        }
        Ok(())
    });
    unless(io::ErrorKind::NotFound, counted).map(|()| bytes)
}

type Visit<'a> = dyn FnMut(&OwnedFd, &Stat) -> io::Result<()> + 'a;

fn walk(folder: &Path, visit: &mut Visit) -> io::Result<()> {
    let root = rustix::fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    descend(&root, &fstat(&root)?, 0, visit)
}

fn descend(file: &OwnedFd, stat: &Stat, depth: usize, visit: &mut Visit) -> io::Result<()> {
    visit(file, stat)?;
    if FileType::from_raw_mode(stat.st_mode) != FileType::Directory {
        return Ok(());
    }
    if depth == DEEPEST {
        return Err(io::Error::other(format!("folders are nested more than {DEEPEST} deep")));
    }
    for entry in Dir::new(openat(file, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?)? {
        let entry = entry?;
        if matches!(entry.file_name().to_bytes(), b"." | b"..") {
            continue;
        }
        let child =
            match openat(file, entry.file_name(), OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) {
                Err(Errno::NOENT) => continue,
                opened => opened?,
            };
        let child_stat = fstat(&child)?;
        if child_stat.st_dev == stat.st_dev {
            descend(&child, &child_stat, depth + 1, visit)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_counts_each_file_once_and_follows_no_link() {
        let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for folder in [&inside, &outside] {
            fs::write(folder.path().join("file"), vec![1; 1 << 20]).unwrap();
        }
        fs::hard_link(inside.path().join("file"), inside.path().join("again")).unwrap();
        std::os::unix::fs::symlink(outside.path(), inside.path().join("link")).unwrap();
        assert_eq!(usage(inside.path()).unwrap() >> 20, 1);
        assert_eq!(usage(&inside.path().join("missing")).unwrap(), 0);
    }

    #[test]
    fn mount_points_are_unescaped() {
        assert_eq!(unescape(br"/my\040data/a\134b"), Path::new(r"/my data/a\b"));
    }
}
