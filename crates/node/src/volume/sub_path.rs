//! Opens a `subPath` so that no symbolic link, present or raced in by a container, leads out of its volume.

use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use anyhow::{bail, ensure};
use rustix::fs::{Mode, OFlags, ResolveFlags, fstat, mkdirat, openat2};
use rustix::io::Errno;

use super::disk;

/// The kernel gives up a lookup through `..` when anything is renamed or mounted meanwhile.
const ATTEMPTS: usize = 64;

/// Folders that are missing are made, with the volume's own mode.
pub fn open(volume: &Path, sub_path: &Path) -> anyhow::Result<OwnedFd> {
    ensure!(!sub_path.is_absolute(), "it must not be an absolute path");
    ensure!(sub_path.components().all(|part| part != Component::ParentDir), "it must not contain '..'");
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let root = rustix::fs::open(volume, flags, Mode::empty())?;
    let mode = Mode::from_raw_mode(fstat(&root)?.st_mode);
    let beneath = |path: &Path| {
        let attempt =
            || openat2(&root, path, flags, Mode::empty(), ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS);
        match std::iter::repeat_with(attempt).take(ATTEMPTS).find(|result| !matches!(result, Err(Errno::AGAIN))) {
            Some(Err(Errno::XDEV)) => bail!("a symbolic link leads out of the volume"),
            Some(Err(Errno::NOENT)) => Ok(None),
            opened => Ok(Some(opened.unwrap_or(Err(Errno::AGAIN))?)),
        }
    };
    let (mut reached, mut path) = (root.try_clone()?, PathBuf::new());
    for part in sub_path {
        path.push(part);
        if let Some(next) = beneath(&path)? {
            reached = next;
            continue;
        }
        let made = mkdirat(&reached, part, mode);
        // Another container of the pod may have made it first.
        let Some(next) = beneath(&path)? else { return Err(made.err().unwrap_or(Errno::NOENT).into()) };
        if made.is_ok() {
            disk::set_mode(&next, mode)?;
        }
        reached = next;
    }
    Ok(reached)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_only_within_the_volume() {
        let scratch = tempfile::tempdir().unwrap();
        let volume = scratch.path().join("volume");
        std::fs::create_dir_all(volume.join("real")).unwrap();
        symlink("real", volume.join("inside")).unwrap();
        symlink("..", volume.join("up")).unwrap();
        symlink(scratch.path(), volume.join("absolute")).unwrap();

        open(&volume, Path::new("inside/new/deeper")).unwrap();
        assert!(volume.join("real/new/deeper").is_dir());
        for escape in ["up", "up/made", "absolute/made", "../made", "/tmp"] {
            assert!(open(&volume, Path::new(escape)).is_err(), "{escape}");
        }
        assert!(!scratch.path().join("made").exists());
    }
}
