//! Replaces a user's file in one step, and keeps its links, owner and mode.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::{NamedTempFile, TempPath};

const LOCK_PATIENCE: Duration = Duration::from_secs(5);
const MOST_LINKS: usize = 40;

/// `change` gets the file's text, which is empty if there is no file yet.
pub fn rewrite(path: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    let path = std::path::absolute(path)?;
    let target = past_links(&path);
    let folder = target.parent().context("it names no file")?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .with_context(|| format!("making {}", folder.display()))?;
    let _lock = lock(&path)?;
    // Opened for writing too, since a rename would not notice that the file is read-only.
    let old = match File::options().read(true).write(true).open(&target) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        opened => Some(opened.and_then(|file| file.metadata()).with_context(|| format!("opening {}", path.display()))?),
    };
    ensure!(old.as_ref().is_none_or(fs::Metadata::is_file), "{} is not a regular file", path.display());
    let old_text = old.as_ref().map(|_| coracle_files::read_text(&path)).transpose()?.unwrap_or_default();
    let text = change(&old_text)?;
    if text == old_text {
        return Ok(());
    }
    let write = || -> io::Result<()> {
        let mut new = NamedTempFile::new_in(folder)?;
        new.write_all(text.as_bytes())?;
        if let Some(old) = &old {
            fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
            new.as_file().set_permissions(old.permissions())?;
        }
        new.as_file().sync_all()?;
        Ok(new.persist(&target).map(drop)?)
    };
    write().with_context(|| format!("writing {}", target.display()))
}

/// Where the links lead, even if no file is there yet.
fn past_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MOST_LINKS).last().unwrap_or_default()
}

/// The lock that kubectl takes: a file beside the kubeconfig, for as long as the value lives.
fn lock(path: &Path) -> Result<TempPath> {
    let (lock, deadline) = (path.with_added_extension("lock"), Instant::now() + LOCK_PATIENCE);
    loop {
        match File::create_new(&lock) {
            Ok(_) => return Ok(TempPath::try_from_path(lock)?),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => bail!("making {}: {error}", lock.display()),
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(10)),
            Err(_) => bail!("another program holds {}: remove it if none is running", lock.display()),
        }
    }
}
