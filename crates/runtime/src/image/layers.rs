//! Unpacked layers, each in a folder named by the digest of its tar.
//!
//! A pull does not wait for the disk. A layer counts as present if it was unpacked since the machine started, or
//! was synced afterwards, so that lost power never leaves an image with holes in it.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use super::compression::{BUFFER, decompress};
use super::digest::Digesting;
use super::name::sha256_hex;
use super::unpack::unpack;
use crate::error::Context;
use crate::files::{entries, measure, remove_tree};
use crate::{Error, PullError, PullFailure, Result};

const FILES: &str = "files";
const STAGED: &str = "staged-";
const REMOVED: &str = "removed-";
const SYNCED: &str = "synced";
/// How long a layer that no image has is kept, for the pull that may yet want it.
const ORPHAN_AGE: Duration = Duration::from_secs(6 * 3600);

pub(crate) struct Layers {
    folder: PathBuf,
    this_boot: String,
}

/// A layer that is not in place yet. Dropping it removes it.
pub(crate) struct Staged {
    folder: TempDir,
    /// Tells it from one that a killed process left.
    _lock: File,
}

impl Staged {
    pub fn files(&self) -> PathBuf {
        self.folder.path().join(FILES)
    }
}

/// A staged layer with the digests that its content turned out to have.
pub(crate) struct Unpacked {
    pub staged: Staged,
    pub blob_digest: String,
    pub tar_digest: String,
}

impl Layers {
    pub fn new(folder: PathBuf) -> Result<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").context("read the boot id")?;
        Ok(Self { folder, this_boot: format!("boot-{}", boot.trim()) })
    }

    fn folder_of(&self, digest: &str) -> PathBuf {
        self.folder.join(sha256_hex(digest).unwrap_or("malformed"))
    }

    pub fn files(&self, digest: &str) -> PathBuf {
        self.folder_of(digest).join(FILES)
    }

    pub fn has(&self, digest: &str) -> bool {
        let folder = self.folder_of(digest);
        folder.join(SYNCED).exists() || folder.join(&self.this_boot).exists()
    }

    pub fn stage(&self) -> io::Result<Staged> {
        let folder = TempDir::with_prefix_in(STAGED, &self.folder)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        let staged = Staged { folder, _lock: lock };
        fs::create_dir(staged.files())?;
        fs::set_permissions(staged.files(), fs::Permissions::from_mode(0o755))?;
        Ok(staged)
    }

    pub fn unpack(&self, blob: &mut dyn Read) -> Result<Unpacked, PullError> {
        let staged = self.stage().context("make a folder for a layer")?;
        let mut blob = Digesting::new(blob);
        let digests = (|| {
            let mut tar = Digesting::new(decompress(&mut blob)?);
            unpack(&mut BufReader::with_capacity(BUFFER, &mut tar), &staged.files())?;
            io::Result::Ok((tar.finish()?, blob.finish()?))
        })();
        let (tar_digest, blob_digest) = digests.map_err(|error| {
            use ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
            match error.kind() {
                StorageFull | QuotaExceeded | ReadOnlyFilesystem | PermissionDenied => {
                    PullFailure::Storage.because(format_args!("store a layer: {error}"))
                }
                _ => PullFailure::Corrupt.because(format_args!("a layer is corrupt: {error}")),
            }
        })?;
        Ok(Unpacked { staged, blob_digest, tar_digest })
    }

    /// Puts a layer in place, unless it already is.
    pub fn keep(&self, staged: Staged, digest: &str) -> Result<()> {
        if self.has(digest) {
            return Ok(());
        }
        self.remove(digest)?;
        let (bytes, _) = measure(&staged.files());
        fs::write(staged.folder.path().join(&self.this_boot), bytes.to_string()).context("store a layer")?;
        match fs::rename(staged.folder.path(), self.folder_of(digest)) {
            Err(_) if self.has(digest) => Ok(()),
            renamed => renamed.context("store a layer"),
        }
    }

    /// Makes the layers that are in place outlast a loss of power.
    pub fn sync(&self) -> Result<()> {
        let mut fresh = entries(&self.folder)?;
        fresh.retain(|layer| layer.join(&self.this_boot).exists() && !layer.join(SYNCED).exists());
        if !fresh.is_empty() {
            let sync = || io::Result::Ok(rustix::fs::syncfs(File::open(&self.folder)?)?);
            sync().context("sync the images")?;
        }
        // A layer that went meanwhile needs no mark.
        fresh.iter().for_each(|layer| drop(fs::hard_link(layer.join(&self.this_boot), layer.join(SYNCED))));
        Ok(())
    }

    pub fn used_bytes(&self) -> Result<u64> {
        let size = |mark: PathBuf| fs::read_to_string(mark).ok()?.parse::<u64>().ok();
        let size = |layer: &PathBuf| size(layer.join(SYNCED)).or_else(|| size(layer.join(&self.this_boot)));
        Ok(entries(&self.folder)?.iter().filter_map(size).sum())
    }

    pub fn remove(&self, digest: &str) -> Result<()> {
        self.discard(&self.folder_of(digest))
    }

    /// Removes, in the background, the layers that a killed process was unpacking or removing.
    pub fn sweep(&self) -> Result<()> {
        let mut left = entries(&self.folder)?;
        left.retain(|layer| {
            let name = layer.file_name().unwrap_or_default().to_string_lossy();
            let is_passing = name.starts_with(STAGED) || name.starts_with(REMOVED);
            is_passing && File::open(layer).is_ok_and(|folder| folder.try_lock().is_ok())
        });
        for layer in left {
            tokio::task::spawn_blocking(move || remove_tree(&layer).inspect_err(|error| tracing::warn!("{error}")));
        }
        Ok(())
    }

    /// Removes what failed and killed pulls left long ago.
    pub fn remove_orphans(&self, wanted: &[&str]) -> Result<()> {
        let wanted: Vec<_> = wanted.iter().map(|digest| self.folder_of(digest)).collect();
        let age = |layer: &Path| layer.metadata().ok()?.modified().ok()?.elapsed().ok();
        let is_orphan = |layer: &&PathBuf| !wanted.contains(layer) && age(layer) > Some(ORPHAN_AGE);
        entries(&self.folder)?.iter().filter(is_orphan).try_for_each(|layer| self.discard(layer))
    }

    /// Renames first, so that half a layer never passes for a whole one.
    fn discard(&self, layer: &Path) -> Result<()> {
        let doomed = self.folder.join(format!("{REMOVED}{:x}", fastrand::u64(..)));
        crate::files::if_present(fs::rename(layer, &doomed)).context("remove a layer")?;
        remove_tree(&doomed)
    }
}

impl From<Error> for PullError {
    fn from(error: Error) -> Self {
        PullFailure::Storage.because(error)
    }
}
