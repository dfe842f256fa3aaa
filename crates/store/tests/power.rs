//! Lost power and failed syncs. This program has its own `fsync` and `fdatasync`, which the store then calls: they keep
//! what a disk has been promised, and nothing else.

use std::collections::{BTreeMap, HashMap};
use std::ffi::c_int;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use coracle_store::{CommitError, Draft, Key, Limits, Scope, Store, Write};
use parking_lot::Mutex;

const SECTOR: usize = 512;
const EIO: c_int = 5;

/// By the store's folder.
static DISKS: Mutex<BTreeMap<PathBuf, Disk>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Disk {
    /// The synced bytes of each inode. The open file keeps its number from being used again.
    synced: HashMap<u64, (File, Vec<u8>)>,
    /// The inode that the log's name had when the folder was synced.
    named: Option<u64>,
    is_failing: bool,
    acknowledged: usize,
    /// Each log that a loss of power could have left, with the number of writes that were acknowledged by then.
    remains: Vec<(usize, Option<Vec<u8>>)>,
}

impl Disk {
    fn lose_power(&mut self, dir: &Path) {
        let synced = |inode| self.synced.get(&inode).map(|(_, bytes)| bytes.clone()).unwrap_or_default();
        let mut logs = vec![self.named.map(synced)];
        // The disk may also have taken, unasked, a new name and any of the sectors.
        if let Ok(mut file) = File::open(Store::file_in(dir)) {
            let (mut log, mut cached) = (synced(file.metadata().expect("an inode").ino()), Vec::new());
            std::io::Read::read_to_end(&mut file, &mut cached).expect("reading the log");
            log.resize(log.len().max(cached.len()), 0);
            for (sector, written) in log.chunks_mut(SECTOR).zip(cached.chunks(SECTOR)).filter(|_| fastrand::bool()) {
                sector[..written.len()].copy_from_slice(written);
            }
            logs.push(Some(log));
        }
        self.remains.extend(logs.into_iter().map(|log| (self.acknowledged, log)));
    }
}

unsafe extern "C" {
    fn __errno_location() -> *mut c_int;
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    fsync(descriptor)
}

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: c_int) -> c_int {
    let (link, mut disks) = (format!("/proc/self/fd/{descriptor}"), DISKS.lock());
    let path = fs::read_link(&link).expect("an open file");
    let Some((dir, disk)) = disks.iter_mut().find(|(dir, _)| path.starts_with(dir)) else { return 0 };
    if disk.is_failing {
        // SAFETY: it points to this thread's `errno`.
        unsafe { *__errno_location() = EIO };
        return -1;
    }
    disk.lose_power(dir);
    if path == *dir {
        disk.named = fs::metadata(Store::file_in(dir)).ok().map(|log| log.ino());
    } else {
        let file = File::open(&link).expect("the synced file");
        disk.synced.insert(file.metadata().expect("an inode").ino(), (file, fs::read(&link).expect("its bytes")));
    }
    0
}

fn on_disk<T>(dir: &Path, act: impl FnOnce(&mut Disk) -> T) -> T {
    act(DISKS.lock().entry(dir.into()).or_default())
}

const KEYS: usize = 3;

/// Write number `count` says its number, in one of a few keys, over several sectors.
async fn write(store: &Store, count: usize) -> Result<(), CommitError> {
    let (all, key) = (store.collection("counts"), Key::new("", &(count % KEYS).to_string()));
    let draft = Draft { json: format!(" {count:<1500}").into(), ..Draft::default() };
    let write = match all.get(&key) {
        Some(old) => Write::replace(&all, &old, draft),
        None => Write::create(&all, key, draft),
    };
    store.commit(write, Vec::new()).await.map(drop)
}

fn counts(store: &Store) -> Vec<usize> {
    let objects = store.collection("counts").list(&Scope::All).objects;
    let texts = objects.iter().map(|object| String::from_utf8_lossy(object.around_version().1));
    let mut counts: Vec<_> = texts.map(|text| text.trim().parse().expect("a number")).collect();
    counts.sort();
    counts
}

fn reopen(log: Option<Vec<u8>>) -> Store {
    let dir = tempfile::tempdir().expect("a temporary folder");
    log.into_iter().for_each(|log| fs::write(Store::file_in(dir.path()), log).expect("writing the log"));
    Store::open(dir.path(), Limits::default()).expect("what a loss of power leaves can be opened")
}

#[tokio::test]
async fn no_acknowledged_write_is_lost_with_the_power() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = &scratch.path().canonicalize().unwrap();
    on_disk(dir, |_| ());
    let store = Store::open(dir, Limits { log_slack_bytes: 4096, ..Limits::default() }).unwrap();
    // Until several compactions have made new files, and the last of them has been written to.
    for count in 1.. {
        assert!(count < 2000, "the log was not compacted");
        let files = on_disk(dir, |disk| disk.synced.len());
        write(&store, count).await.unwrap();
        on_disk(dir, |disk| {
            disk.acknowledged = count;
            disk.lose_power(dir);
        });
        if files > 4 {
            break;
        }
    }
    drop(store);
    for (acknowledged, log) in on_disk(dir, |disk| std::mem::take(&mut disk.remains)) {
        let store = reopen(log);
        let (found, writes) = (counts(&store), store.revision() as usize - 1);
        assert!((acknowledged..=acknowledged + 1).contains(&writes), "{writes} of {acknowledged} writes are left");
        assert_eq!(found, Vec::from_iter(writes.saturating_sub(KEYS) + 1..=writes));
    }
}

#[tokio::test]
async fn a_failed_sync_is_not_acknowledged_and_the_store_recovers_by_itself() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = &scratch.path().canonicalize().unwrap();
    on_disk(dir, |_| ());
    let store = Store::open(dir, Limits::default()).unwrap();
    write(&store, 1).await.unwrap();
    let mut watcher = store.collection("counts").watch(Scope::All, store.revision());
    on_disk(dir, |disk| disk.is_failing = true);
    for _ in 0..2 {
        assert!(write(&store, 2).await.unwrap_err().to_string().contains("Input/output error"));
    }
    assert!(counts(&store) == [1] && watcher.take(1).unwrap().is_empty() && store.last_failure().is_some());

    on_disk(dir, |disk| disk.is_failing = false);
    coracle_testkit::until("the store to recover with no write", || store.last_failure().is_none());
    write(&store, 3).await.unwrap();
    let (_, log) = on_disk(dir, |disk| {
        disk.lose_power(dir);
        disk.remains.pop().unwrap()
    });
    assert_eq!(counts(&reopen(log)), [1, 3]);
}
