//! A cluster's data folder: who holds it and what is in it.

mod files;
mod location;

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use coracle_client::{Access, Kubeconfig};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};

use self::files::DRAFT;
pub use self::files::{ignoring, read_json, write_private};
pub use self::location::{DATA_DIR_VARIABLE, Location, named_clusters, scratch_parent, xdg_folder};

/// All that a cluster puts in its folder. A purge removes these and nothing else.
const FOLDERS: [&str; 7] = ["pki", "store", "history", "runtime", "images", "node", "volumes"];
const KUBECONFIG: &str = "kubeconfig";
pub const SETTINGS: &str = "settings.json";
const LOG: &str = "daemon.log";
const EARLIER_LOG: &str = "daemon.log.1";
const LOCK: &str = "lock";

pub struct Folder {
    path: PathBuf,
    lock: File,
    /// It was named by a symbolic link, which must not be left dangling.
    is_linked: bool,
}

impl Folder {
    /// Makes the folder if it is missing. Only its owner can enter the parts inside.
    pub fn create(path: &Path) -> Result<Self> {
        // A purge that was cut short can leave our own lock, which is always empty.
        let has_file =
            |name: &&str| path.join(name).symlink_metadata().is_ok_and(|file| *name != LOCK || file.len() > 0);
        let taken = FOLDERS.into_iter().find(|name| has_files(&path.join(name)));
        let taken = taken.or([KUBECONFIG, SETTINGS, LOG, EARLIER_LOG, LOCK].into_iter().find(has_file));
        if let Some(name) = taken.filter(|_| !Self::exists(path)) {
            bail!(
                "{} is not Coracle's, and a cluster there would overwrite or delete it: choose another --data-dir",
                path.join(name).display()
            );
        }
        let make = |path: PathBuf| DirBuilder::new().recursive(true).mode(0o700).create(path);
        let made = FOLDERS.iter().try_for_each(|name| make(path.join(name)));
        made.with_context(|| format!("making the data folder {} (choose another with --data-dir)", path.display()))?;
        Self::at(path)
    }

    pub fn exists(path: &Path) -> bool {
        holds_cluster(path).unwrap_or_default()
    }

    /// `None` if no cluster was ever started there.
    pub fn find(path: &Path) -> Result<Option<Self>> {
        let holds_cluster = holds_cluster(path).with_context(|| format!("looking in {}", path.display()))?;
        holds_cluster.then(|| Self::at(path)).transpose()
    }

    fn at(path: &Path) -> Result<Self> {
        let open = || -> io::Result<Self> {
            Ok(Self {
                path: path.canonicalize()?,
                lock: File::options().create(true).append(true).open(path.join(LOCK))?,
                is_linked: path.components().as_path().is_symlink(),
            })
        };
        open().with_context(|| format!("opening the data folder {}", path.display()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.path.join(KUBECONFIG)
    }

    /// The administrator's.
    pub fn access(&self) -> Result<Access> {
        Kubeconfig::load(Some(&self.kubeconfig()))?.access(None, None, None)
    }

    pub fn pki(&self) -> PathBuf {
        self.path.join("pki")
    }

    pub fn store(&self) -> PathBuf {
        self.path.join("store")
    }

    pub fn settings(&self) -> PathBuf {
        self.path.join(SETTINGS)
    }

    /// What the CNI plug-ins were told of each pod, and answered.
    pub fn cni_cache(&self) -> PathBuf {
        self.path.join("node/cni")
    }

    /// Where a daemon in the background writes its log.
    pub fn log(&self) -> PathBuf {
        self.path.join(LOG)
    }

    pub fn earlier_log(&self) -> PathBuf {
        self.path.join(EARLIER_LOG)
    }

    /// Marks what the cluster makes on the host. It comes from the path, so that a copied folder is another cluster.
    pub fn cluster_name(&self) -> String {
        format!("{:08x}", crc32fast::hash(self.path.as_os_str().as_encoded_bytes()))
    }

    /// Takes the folder until this value is dropped or the process ends. False if another process still has it.
    pub fn try_hold(&self, patience: Duration) -> Result<bool> {
        let deadline = Instant::now() + patience;
        loop {
            match fcntl_lock(&self.lock, FlockOperation::NonBlockingLockExclusive) {
                Ok(()) => return Ok(true),
                Err(Errno::AGAIN | Errno::ACCESS) if Instant::now() >= deadline => return Ok(false),
                Err(Errno::AGAIN | Errno::ACCESS) => std::thread::sleep(Duration::from_millis(5)),
                Err(error) => return Err(error).with_context(|| format!("locking {}", self.path.display())),
            }
        }
    }

    /// Like [`Self::try_hold`], with long enough for a dying process to let go.
    pub fn hold(&self) -> Result<()> {
        if self.try_hold(Duration::from_secs(2))? {
            return Ok(());
        }
        let (path, holder) =
            (self.path.display(), self.holder()?.map(|pid| format!(" by process {}", pid.as_raw_nonzero())));
        let holder = holder.unwrap_or_default();
        bail!(
            "the data folder {path} is in use{holder}: run `coracle down --data-dir {path}`, or choose another --data-dir"
        )
    }

    /// The other process that holds the folder, if this one can see it.
    pub fn holder(&self) -> Result<Option<Pid>> {
        let held = fcntl_getlk(&self.lock, &Flock::from(FlockType::WriteLock));
        Ok(held.with_context(|| format!("finding who holds {}", self.path.display()))?.and_then(|lock| lock.pid))
    }

    /// Whether the cluster may have something on the host.
    pub fn has_run_pods(&self) -> bool {
        has_files(&self.path.join("runtime"))
    }

    /// Whether it may hold files of containers, which without root belong to other ids than the user's own.
    pub fn has_container_files(&self) -> bool {
        ["runtime", "images", "node", "volumes"].into_iter().any(|name| has_files(&self.path.join(name)))
    }

    /// Removes what a killed process was writing. The caller holds the folder.
    pub fn remove_drafts(&self) -> Result<()> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let mut drafts = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(DRAFT));
        drafts.try_for_each(|draft| fs::remove_file(draft.path())).context("removing half-written files")
    }

    pub fn purge(self) -> Result<()> {
        self.remove_drafts()?;
        // A `down` that was cut short can leave a driver's volume mounted, and its files are not ours.
        coracle_node::unmount_all(&self.path)?;
        // What marks a cluster goes last, so that a purge that fails can be repeated.
        for name in [KUBECONFIG, SETTINGS, LOG, EARLIER_LOG].into_iter().chain(FOLDERS.into_iter().rev()).chain([LOCK])
        {
            let path = self.path.join(name);
            let removed = if FOLDERS.contains(&name) { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            ignoring(io::ErrorKind::NotFound, removed).with_context(|| format!("removing {}", path.display()))?;
        }
        if self.is_linked {
            return Ok(());
        }
        // The folder may be a mount point, or hold files of the user's own.
        let removed = ignoring(io::ErrorKind::ResourceBusy, fs::remove_dir(&self.path));
        ignoring(io::ErrorKind::DirectoryNotEmpty, removed).with_context(|| format!("removing {}", self.path.display()))
    }
}

/// Any two of these names could be a user's own.
fn holds_cluster(path: &Path) -> io::Result<bool> {
    let has = |name: &str| path.join(name).try_exists();
    Ok(has("pki")? && has("store")? && (has(LOCK)? || has(SETTINGS)?))
}

fn has_files(path: &Path) -> bool {
    fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some())
}
