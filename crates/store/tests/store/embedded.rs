//! The embedded log: compaction, torn writes, damage, and copies of a live store.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use coracle_store::{Collection, Draft, Limits, OpenError, Scope, Snapshot, Store};
use futures::future::join_all;

use crate::objects::{delete, draft, put, texts};
use crate::place::with_pods;

fn open(dir: &Path) -> (Store, Collection) {
    open_with(dir, Limits::default())
}

fn open_with(dir: &Path, limits: Limits) -> (Store, Collection) {
    with_pods(Store::open(dir, limits).expect("the store opens"))
}

#[tokio::test]
async fn a_long_log_is_replayed_in_order_and_damage_in_its_middle_is_found() {
    let dir = tempfile::tempdir().unwrap();
    let (store, pods) = open(dir.path());
    for round in 0..120 {
        put(&store, &pods, &format!("a/{}", round % 7), draft(&"x".repeat(round * 700))).await;
    }
    delete(&store, &pods, "a/3").await;
    let (expected, revision) = (texts(&pods.list(&Scope::All).objects), store.revision());
    drop(store);
    let (store, pods) = open(dir.path());
    assert!(texts(&pods.list(&Scope::All).objects) == expected && store.revision() == revision);
    drop(store);

    let mut bytes = fs::read(Store::file_in(dir.path())).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(Store::file_in(dir.path()), bytes).unwrap();
    let opened = Store::open(dir.path(), Limits::default()).map(drop);
    assert!(matches!(opened, Err(OpenError::Damaged { offset, .. }) if middle - (offset as usize) < 100_000));
}

#[tokio::test]
async fn compaction_keeps_the_state_and_bounds_the_file() {
    let dir = tempfile::tempdir().unwrap();
    let (store, pods) = open_with(dir.path(), Limits { log_slack_bytes: 64 << 10, ..Limits::default() });
    let keys: Vec<_> = (0..20).map(|index| format!("a/{index}")).collect();
    let file_size = || fs::metadata(Store::file_in(dir.path())).unwrap().len();
    let (mut shrank, mut size) = (0, 0);
    for round in 0.. {
        assert!(round < 10_000, "the log was not compacted");
        let text = format!("{round} {}", "x".repeat(1000));
        join_all(keys.iter().map(|key| put(&store, &pods, key, draft(&text)))).await;
        shrank += usize::from(file_size() < size);
        size = file_size();
        if shrank == 3 {
            break;
        }
    }
    let revision = delete(&store, &pods, "a/7").await.revision;
    let expected = texts(&pods.list(&Scope::All).objects);
    drop(store);
    let (store, pods) = open(dir.path());
    assert_eq!((texts(&pods.list(&Scope::All).objects), store.revision()), (expected, revision));
}

/// The log of three writes as a crash would leave it, and where the third is.
async fn crashed_log() -> (Vec<u8>, std::ops::Range<usize>) {
    let dir = tempfile::tempdir().expect("a temporary folder");
    let (store, pods) = open(dir.path());
    for key in ["a/1", "a/2", "a/3"] {
        put(&store, &pods, key, Draft { aside: "aside".into(), ..draft("text") }).await;
    }
    let log = fs::read(Store::file_in(dir.path())).expect("the log is readable");
    let start = log.windows(4).rposition(|magic| magic == b"\xffFR\xff").expect("a frame");
    let end = log.iter().rposition(|byte| *byte != 0).expect("a frame") + 1;
    (log[..end + 100].to_vec(), start..end)
}

#[tokio::test]
async fn a_torn_last_write_is_dropped() {
    let (log, last) = crashed_log().await;
    for cut in last.clone().step_by(7) {
        let (mut lost_tail, mut lost_head) = (log.clone(), log.clone());
        lost_tail[cut..].fill(0);
        lost_head[last.start..=cut].fill(0);
        for torn in [log[..cut].to_vec(), lost_tail, lost_head] {
            let dir = tempfile::tempdir().unwrap();
            fs::write(Store::file_in(dir.path()), torn).unwrap();
            let (store, pods) = open(dir.path());
            put(&store, &pods, "a/4", draft("after")).await;
            drop(store);
            let objects = open(dir.path()).1.list(&Scope::All).objects;
            assert_eq!(texts(&objects), ["a/1 text", "a/2 text", "a/4 after"]);
            assert_eq!(objects[0].aside, "aside");
        }
    }
}

#[tokio::test]
async fn damage_and_newer_formats_are_reported_and_left_untouched() {
    let (log, last) = crashed_log().await;
    let dir = tempfile::tempdir().unwrap();
    let path = Store::file_in(dir.path());
    for at in 0..last.start {
        let mut damaged = log.clone();
        damaged[at] ^= 0x10;
        fs::write(&path, &damaged).unwrap();
        match Store::open(dir.path(), Limits::default()).map(drop) {
            Err(OpenError::Format { .. }) => assert!((8..12).contains(&at)),
            Err(OpenError::Damaged { offset, .. }) => assert!(offset <= at as u64),
            other => panic!("damage at byte {at} gave {other:?}"),
        }
        assert_eq!(fs::read(&path).unwrap(), damaged);
    }
}

#[tokio::test]
async fn a_snapshot_of_a_busy_store_holds_all_that_was_acknowledged() {
    let dir = tempfile::tempdir().unwrap();
    let (store, pods) = open_with(dir.path(), Limits { log_slack_bytes: 16 << 10, ..Limits::default() });
    for round in 0..20 {
        let (acknowledged, path) = (store.revision(), dir.path().to_owned());
        let copying = tokio::task::spawn_blocking(move || Snapshot::of_folder(&path));
        put(&store, &pods, &format!("a/{round}"), draft("")).await;
        while !copying.is_finished() {
            put(&store, &pods, "a/busy", draft(&"x".repeat(1000))).await;
        }
        let snapshot = copying.await.unwrap().unwrap();
        assert!(snapshot.revision() >= acknowledged && snapshot.count() >= round);
    }
}

#[tokio::test]
async fn a_snapshot_that_is_cut_short_or_damaged_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let ((store, pods), path) = (open(dir.path()), dir.path().join("copy"));
    put(&store, &pods, "a/1", draft("text")).await;
    Snapshot::of_folder(dir.path()).unwrap().write(b"note", &mut fs::File::create(&path).unwrap()).unwrap();
    let whole = fs::read(&path).unwrap();
    assert_eq!(Snapshot::read(&path).unwrap().1, b"note");
    // The empty frame at the end holds nothing.
    for at in 0..whole.len() - 20 {
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        for bytes in [&whole[..at], &damaged] {
            fs::write(&path, bytes).unwrap();
            assert!(Snapshot::read(&path).is_err(), "at byte {at}");
        }
    }
}

#[tokio::test]
async fn the_history_of_a_burst_is_dropped_with_no_further_write() {
    static AGED: tokio::sync::Notify = tokio::sync::Notify::const_new();
    let dir = tempfile::tempdir().unwrap();
    let limits =
        Limits { burst_age: Duration::from_millis(50), after_ageing: || AGED.notify_one(), ..Limits::default() };
    let (store, pods) = open_with(dir.path(), limits);
    let large = Arc::downgrade(&put(&store, &pods, "a/x", draft(&"x".repeat(2 << 20))).await);
    delete(&store, &pods, "a/x").await;
    while large.strong_count() > 0 {
        tokio::time::timeout(Duration::from_secs(60), AGED.notified()).await.unwrap();
    }
    let later = put(&store, &pods, "a/y", draft("small")).await.revision;
    assert!(pods.page(&Scope::All, Some(later - 2), None, 1).is_err());
    assert!(pods.page(&Scope::All, Some(later - 1), None, 1).unwrap().objects.is_empty());
}
