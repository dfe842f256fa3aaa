//! `coracle snapshot`: a cluster's objects and credentials in one private file, and back.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use coracle_model::Time;
use coracle_store::{Snapshot, Store};
use serde::{Deserialize, Serialize};

use crate::etcd;
use crate::folder::{Folder, Location, ignoring};
use crate::identity::Identity;
use crate::output::say;
use crate::up::Settings;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    location: Location,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Copy the cluster, running or not, to a file. Whoever can read that file owns the cluster
    Save {
        file: PathBuf,
        /// Replace the file if it exists
        #[arg(long)]
        replace: bool,
    },
    /// Put a saved cluster in the data folder, or with --etcd in etcd, for `coracle up` to start
    Restore {
        file: PathBuf,
        /// Take the place of the stopped cluster in the data folder. Its store and keys are set aside
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        etcd: etcd::Flags,
    },
}

/// What a snapshot holds besides the objects.
#[derive(Serialize, Deserialize)]
struct Note {
    identity: Identity,
    settings: Settings,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(options: Options) -> Result<()> {
    match options.action {
        Action::Save { file, replace } => save(&options.location.existing()?, &file, replace).await,
        Action::Restore { file, replace, etcd } => restore(&options.location.path()?, &file, replace, &etcd).await,
    }
}

async fn save(folder: &Folder, path: &Path, replace: bool) -> Result<()> {
    ensure!(replace || !path.exists(), "{} exists: choose another name, or pass --replace", path.display());
    crate::join::refuse_worker(folder)?;
    refuse_half_restored(folder)?;
    let settings = Settings::stored(folder)?.with_context(|| format!("{} is missing", folder.settings().display()))?;
    let identity = Identity::read(folder, settings.pod_cidr, settings.service_cidr)?;
    let snapshot = match etcd::Flags::remembered(folder)?.unwrap_or_default().etcd()? {
        Some(etcd) => Snapshot::of_etcd(&etcd).await?,
        None => Snapshot::of_folder(&folder.store())?,
    };
    let write = || -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let parent = path.parent().unwrap_or(&path);
        // A temporary file has mode 0600.
        let mut file = tempfile::NamedTempFile::new_in(parent)?;
        snapshot.write(&serde_json::to_vec(&Note { identity, settings })?, file.as_file_mut())?;
        if replace { file.persist(&path) } else { file.persist_noclobber(&path) }?;
        File::open(parent)?.sync_all()
    };
    write().with_context(|| format!("writing {}", path.display()))?;
    say(format!("Saved {} objects and the cluster's keys to {}", snapshot.count(), path.display()));
    Ok(())
}

async fn restore(data_dir: &Path, path: &Path, replace: bool, flags: &etcd::Flags) -> Result<()> {
    let (mut snapshot, note) = Snapshot::read(path)?;
    let Note { mut identity, settings } =
        serde_json::from_slice(&note).with_context(|| format!("reading the credentials in {}", path.display()))?;
    let (etcd, key) = (flags.etcd()?, flags.cluster_key()?);
    let folder = Folder::create(data_dir)?;
    crate::join::refuse_worker(&folder)?;
    folder.hold()?;
    let stores = [Store::file_in(&folder.store()), etcd::Flags::file_in(&folder)];
    let is_taken = Identity::is_in(&folder) || stores.iter().any(|path| path.exists());
    ensure!(
        replace || !is_taken,
        "{} holds a cluster: choose another --data-dir, or pass --replace",
        data_dir.display()
    );
    // The port and the node's name belong to the machine. A store or settings that are damaged are why one restores.
    let local = Settings::stored(&folder).ok().flatten().unwrap_or(settings);
    snapshot.leap_past(Snapshot::of_folder(&folder.store()).map_or(0, |replaced| replaced.revision()));

    // The objects are the likeliest to find no room, so they are written before the folder's cluster is touched.
    let staged = tempfile::tempdir_in(folder.store()).context("making a folder for the objects")?;
    match &etcd {
        Some(etcd) => snapshot.restore_to_etcd(etcd, &identity.seal(key.as_ref())?).await?,
        None => snapshot.restore_to_folder(staged.path())?,
    }
    if is_taken {
        let aside = set_aside(&folder, &stores).context("setting the earlier cluster aside")?;
        say(format!("The earlier store and keys are in {}", aside.display()));
    }
    while_marked(&folder, || {
        identity.install(&folder)?;
        Settings { pod_cidr: identity.pod_cidr, service_cidr: identity.service_cidr, ..local }.store(&folder)?;
        let [log, remembered_flags] = stores;
        let unused = if etcd.is_some() {
            flags.remember(&folder)?;
            log
        } else {
            fs::rename(Store::file_in(staged.path()), log).context("putting the objects in place")?;
            remembered_flags
        };
        ignoring(ErrorKind::NotFound, fs::remove_file(&unused))
            .with_context(|| format!("removing {}", unused.display()))
    })?;
    say(format!(
        "Restored {} objects. To start:\n  coracle up --data-dir {}",
        snapshot.count(),
        folder.path().display()
    ));
    Ok(())
}

/// A file that exists while the folder's keys and store may be those of different clusters.
fn mark_in(folder: &Folder) -> PathBuf {
    folder.store().join("restoring")
}

fn while_marked(folder: &Folder, change: impl FnOnce() -> Result<()>) -> Result<()> {
    let folders = [folder.store(), folder.pki(), folder.path().into()];
    let sync = || folders.iter().try_for_each(|path| File::open(path)?.sync_all());
    File::create(mark_in(folder)).and_then(|_| sync()).context("beginning the restore")?;
    change()?;
    sync().and_then(|()| fs::remove_file(mark_in(folder))).and_then(|()| sync()).context("finishing the restore")
}

pub fn refuse_half_restored(folder: &Folder) -> Result<()> {
    ensure!(
        !mark_in(folder).exists(),
        "a restore into {} did not finish: run `coracle snapshot restore --replace` again",
        folder.path().display()
    );
    Ok(())
}

/// By links, which take no room and leave the folder whole. Each of these files is replaced, never written over.
fn set_aside(folder: &Folder, stores: &[PathBuf]) -> io::Result<PathBuf> {
    let name = format!("replaced-{}-", Time::now().unix());
    let aside = tempfile::Builder::new().prefix(&name).tempdir_in(folder.store())?.keep();
    let keys = fs::read_dir(folder.pki())?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    for path in keys.iter().chain(stores).chain([&folder.settings()]).filter(|path| path.is_file()) {
        fs::hard_link(path, aside.join(path.file_name().unwrap_or_default()))?;
    }
    File::open(&aside)?.sync_all()?;
    Ok(aside)
}
