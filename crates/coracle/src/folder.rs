//! A cluster's data folder: where it is, who holds it and what is in it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use coracle_client::{Access, Kubeconfig};
use coracle_model::names::is_dns_label;
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};

/// All that a cluster puts in its folder. A purge removes these and nothing else.
const FOLDERS: [&str; 7] = ["pki", "store", "history", "runtime", "images", "node", "volumes"];
const KUBECONFIG: &str = "kubeconfig";
pub const SETTINGS: &str = "settings.json";
const LOG: &str = "daemon.log";
/// Starts the name of a file that is being written.
const DRAFT: &str = ".coracle-draft";
const LOCK: &str = "lock";

pub const DATA_DIR_VARIABLE: &str = "CORACLE_DATA_DIR";
const DEFAULT_NAME: &str = "default";

#[derive(Args, Clone, Default)]
pub struct Location {
    /// The cluster's name, which stands for the folder ~/.local/share/coracle/NAME [default: default]
    #[arg(long, global = true, value_parser = cluster_name, conflicts_with = "data_dir")]
    pub name: Option<String>,
    /// The folder that holds the cluster, in place of a name [env: CORACLE_DATA_DIR]
    #[arg(long, value_name = "DIR", global = true)]
    pub data_dir: Option<PathBuf>,
}

fn cluster_name(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.into()).ok_or("use up to 63 lowercase letters, digits and inner dashes")
}

impl Location {
    fn given_folder(&self) -> Option<PathBuf> {
        let from_environment = std::env::var_os(DATA_DIR_VARIABLE).filter(|path| !path.is_empty());
        self.data_dir.clone().or(from_environment.filter(|_| self.name.is_none()).map(PathBuf::from))
    }

    /// `None` if the cluster is given by its folder.
    pub fn name(&self) -> Option<&str> {
        self.given_folder().is_none().then(|| self.name.as_deref().unwrap_or(DEFAULT_NAME))
    }

    pub fn path(&self) -> Result<PathBuf> {
        let named = || Some(data_home()?.join(self.name()?));
        self.given_folder().or_else(named).context("found no home folder: pass --data-dir")
    }

    /// The folder of a cluster that was started before.
    pub fn existing(&self) -> Result<Folder> {
        let path = self.path()?;
        Folder::find(&path)?.with_context(|| {
            format!("no cluster is in {}: pass --name or --data-dir, or run `coracle up`", path.display())
        })
    }
}

/// Our folder under one of the XDG base folders.
pub fn xdg_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let chosen = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(std::env::home_dir()?.join(in_home)))?.join("coracle"))
}

fn data_home() -> Option<PathBuf> {
    xdg_folder("XDG_DATA_HOME", ".local/share")
}

/// The folders of this user's named clusters, in the order of their names.
pub fn named_clusters() -> Vec<PathBuf> {
    let entries = data_home().and_then(|home| fs::read_dir(home).ok()).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.join(SETTINGS).exists()).collect();
    paths.sort();
    paths
}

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
        let taken = taken.or([KUBECONFIG, SETTINGS, LOG, LOCK].into_iter().find(has_file));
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
        for name in [KUBECONFIG, SETTINGS, LOG].into_iter().chain(FOLDERS.into_iter().rev()).chain([LOCK]) {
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

/// Where throwaway clusters go. `/tmp` is often in memory, where overlayfs lacks some features.
pub fn scratch_parent() -> PathBuf {
    std::env::var_os("TMPDIR").map_or_else(|| "/var/tmp".into(), PathBuf::from)
}

pub fn ignoring(kind: io::ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == kind { Ok(()) } else { Err(error) })
}

/// `None` if there is no such file.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parsed = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)),
    };
    parsed.map(Some).with_context(|| format!("reading {}", path.display()))
}

/// Replaces a file atomically with one of mode 0600.
pub fn write_private(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::with_prefix_in(DRAFT, path.parent().unwrap_or(path))?;
        file.write_all(contents)?;
        file.as_file().sync_data()?;
        Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("writing {}", path.display()))
}
