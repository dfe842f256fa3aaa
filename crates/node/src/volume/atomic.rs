//! Replaces all of a volume's files at once. Each name is a link through `..data`, which one rename repoints; programs
//! that reload their configuration watch for that rename.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Component, Path};

use super::disk::{self, unless};
use crate::digest::fingerprint;

const CURRENT: &str = "..data";
const NEXT: &str = "..data_tmp";

/// Files by their path in the volume.
pub type Tree = BTreeMap<String, File>;

#[derive(Hash)]
pub struct File {
    pub contents: Vec<u8>,
    pub mode: u32,
    pub owner: Option<u32>,
}

/// `group` is the pod's `fsGroup`.
pub fn write(folder: &Path, tree: &Tree, group: Option<u32>) -> io::Result<()> {
    let version = format!("..{:016x}", fingerprint(tree));
    let previous = fs::read_link(folder.join(CURRENT)).ok();
    let tops = tree.keys().map(|path| top_of(path)).collect::<io::Result<BTreeSet<_>>>()?;
    if previous.as_deref() != Some(Path::new(&version)) {
        disk::make_folder(folder, 0o1777, group)?;
        fill(&folder.join(&version), tree, group)?;
        unless(io::ErrorKind::NotFound, fs::remove_file(folder.join(NEXT)))?;
        symlink(&version, folder.join(NEXT))?;
        fs::rename(folder.join(NEXT), folder.join(CURRENT))?;
    }
    for top in &tops {
        unless(io::ErrorKind::AlreadyExists, symlink(Path::new(CURRENT).join(top), folder.join(top)))?;
    }
    if previous.is_none() {
        return Ok(());
    }
    // Folders that are not versions are the mount points of other volumes.
    for entry in fs::read_dir(folder)? {
        let (entry, kept) = (entry?, [CURRENT, &version]);
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_ours = name.starts_with("..") || entry.file_type()?.is_symlink();
        if is_ours && !kept.contains(&name.as_str()) && !tops.contains(name.as_str()) {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

fn fill(version: &Path, tree: &Tree, group: Option<u32>) -> io::Result<()> {
    disk::make_folder(version, 0o755, group)?;
    for (path, file) in tree {
        let parents: Vec<_> =
            Path::new(path).ancestors().skip(1).filter(|parent| parent.file_name().is_some()).collect();
        parents.into_iter().rev().try_for_each(|parent| disk::make_folder(&version.join(parent), 0o755, group))?;
        let path = version.join(path);
        disk::write_file(&path, &file.contents, (file.mode & 0o777) | group.map_or(0, |_| 0o440))?;
        disk::set_owner(&path, file.owner, group)?;
    }
    Ok(())
}

/// The first part of a path that stays in the volume and clear of its versions.
fn top_of(path: &str) -> io::Result<&str> {
    let mut parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    let descends = parts.clone().all(|part| matches!(part, Component::Normal(_)));
    let top = parts.next().and_then(|top| top.as_os_str().to_str()).filter(|top| descends && !top.starts_with(".."));
    top.ok_or_else(|| io::Error::other(format!("invalid path {path:?}: it must be relative, with no '..'")))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn tree(files: &[(&str, &str)]) -> Tree {
        let file = |text: &str| File { contents: text.into(), mode: 0o400, owner: None };
        files.iter().map(|(path, text)| (path.to_string(), file(text))).collect()
    }

    #[test]
    fn an_update_swaps_every_file_and_leaves_nothing_old() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("volume");
        write(&folder, &tree(&[("a", "1"), ("gone", "1")]), None).unwrap();
        fs::create_dir(folder.join("mount-point")).unwrap();
        write(&folder, &tree(&[("a", "2"), ("./b/c/d", "3")]), None).unwrap();

        let read = |path| fs::read_to_string(folder.join(path)).unwrap();
        assert_eq!([read("a"), read("b/c/d")], ["2", "3"]);
        assert_eq!(fs::metadata(folder.join("a")).unwrap().permissions().mode() & 0o777, 0o400);
        let names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let (hidden, shown): (BTreeSet<_>, BTreeSet<_>) = names.partition(|name| name.starts_with(".."));
        assert_eq!((hidden.len(), Vec::from_iter(shown)), (2, ["a", "b", "mount-point"].map(String::from).into()));
    }

    #[test]
    fn no_path_leaves_the_volume() {
        let scratch = tempfile::tempdir().unwrap();
        for path in ["../a", "a/../../b", "/etc/a", "..data", ""] {
            assert!(write(&scratch.path().join("volume"), &tree(&[(path, "")]), None).is_err(), "{path}");
        }
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    }
}
