//! The store's contract: compare-and-swap, watches, pages, and what survives a crash.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use coracle_store::{Collection, CommitError, Draft, Key, Limits, Object, OpenError, Scope, Store, Write};
use futures::future::join_all;

fn draft(text: &str) -> Draft {
    Draft { json: format!("@ {text}").into(), version_at: 1, ..Draft::default() }
}

fn open(dir: &Path) -> (Store, Collection) {
    open_with(dir, Limits::default())
}

fn open_with(dir: &Path, limits: Limits) -> (Store, Collection) {
    let store = Store::open(dir, limits).expect("the store opens");
    let pods = store.collection("pods");
    (store, pods)
}

async fn put(store: &Store, collection: &Collection, key: &str, draft: Draft) -> Arc<Object> {
    let write = match collection.get(&key.into()) {
        Some(old) => Write::replace(collection, &old, draft),
        None => Write::create(collection, key.into(), draft),
    };
    store.commit(write, Vec::new()).await.expect("the put commits")
}

async fn delete(store: &Store, collection: &Collection, key: &str) -> Arc<Object> {
    let old = collection.get(&key.into()).expect("the key exists");
    store.commit(Write::delete(collection, &old, None), Vec::new()).await.expect("the delete commits")
}

fn texts(objects: &[Arc<Object>]) -> Vec<String> {
    objects.iter().map(|object| format!("{} {}", object.key, String::from_utf8_lossy(&object.json))).collect()
}

#[tokio::test]
async fn one_of_many_racing_writers_wins() {
    let dir = tempfile::tempdir().unwrap();
    let (store, pods) = open(dir.path());
    let old = put(&store, &pods, "a/x", draft("old")).await;
    assert_eq!(old.json, "@2 old");
    assert!(draft("old").has_json_of(&old) && !draft("new").has_json_of(&old));
    let outcomes = join_all((0..50).map(|_| store.commit(Write::replace(&pods, &old, draft("new")), Vec::new()))).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert_eq!(delete(&store, &pods, "a/x").await.json, "@4 new");
}

#[tokio::test]
async fn a_transaction_is_all_or_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let (store, pods) = open(dir.path());
    let ports = store.collection("ports");
    put(&store, &ports, "80", draft("taken")).await;
    let claims = |wanted: [&str; 2]| wanted.map(|port| Write::create(&ports, port.into(), draft("mine"))).into();
    let refused = store.commit(Write::create(&pods, "a/x".into(), draft("")), claims(["79", "80"])).await;
    assert!(matches!(refused, Err(CommitError::Conflict { key, .. }) if key.as_str() == "80"));
    assert_eq!((pods.count(), ports.count(), store.revision()), (0, 1, 2));
    store.commit(Write::create(&pods, "a/x".into(), draft("")), claims(["79", "81"])).await.unwrap();
    assert_eq!((pods.count(), ports.count(), store.revision()), (1, 3, 5));
}

#[tokio::test]
async fn pages_show_one_snapshot() {
    let dir = tempfile::tempdir().unwrap();
    let (store, pods) = open(dir.path());
    for key in ["a/1", "a/2", "a/3", "a/5", "a/6", "a-b/1", "b/1"] {
        put(&store, &pods, key, draft("first")).await;
    }
    let scope = Scope::Namespace("a".into());
    let expected = texts(&pods.list(&scope).objects);
    let mut page = pods.page(&scope, None, None, 2).unwrap();
    delete(&store, &pods, "a/3").await;
    for key in ["a/4", "a/5", "a/5", "a/1"] {
        put(&store, &pods, key, draft("later")).await;
    }
    let mut seen = texts(&page.objects);
    assert_eq!((expected.len(), pods.count_after(&scope, page.revision, &page.objects[1].key).unwrap()), (5, 3));
    while !page.objects.is_empty() {
        page = pods.page(&scope, Some(page.revision), page.objects.last().map(|last| &last.key), 2).unwrap();
        seen.extend(texts(&page.objects));
    }
    assert_eq!(seen, expected);
    assert!(pods.page(&scope, None, Some(&Key::from("zzz")), 2).unwrap().objects.is_empty());
}

#[tokio::test]
async fn a_node_lists_what_is_bound_to_it_also_after_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let (store, pods) = open(dir.path());
    for (key, node) in [("a/1", ""), ("a/2", "n1"), ("a/3", "n1"), ("a/4", ""), ("a/1", "n1"), ("a/2", "n2")] {
        put(&store, &pods, key, Draft { node: node.into(), ..draft("") }).await;
    }
    delete(&store, &pods, "a/3").await;
    let on =
        |pods: &Collection, node: &str, at| texts(&pods.page(&Scope::Node(node.into()), at, None, 9).unwrap().objects);
    assert_eq!(on(&pods, "n1", Some(4)), ["a/2 @3 ", "a/3 @4 "]);
    let expected = [["a/4 @5 "], ["a/1 @6 "], ["a/2 @7 "]];
    assert_eq!(["", "n1", "n2"].map(|node| on(&pods, node, None)), expected);
    drop(store);
    let (_store, pods) = open(dir.path());
    assert_eq!(["", "n1", "n2"].map(|node| on(&pods, node, None)), expected);
}

#[tokio::test]
async fn watchers_see_their_scope_and_expire_only_on_what_they_missed() {
    let dir = tempfile::tempdir().unwrap();
    let (store, pods) = open_with(dir.path(), Limits { history_bytes: 4096, ..Limits::default() });
    let mut stalled = pods.watch(Scope::All, 1);
    let mut on_node = pods.watch(Scope::Node("n1".into()), 1);
    assert!(on_node.take(10).unwrap().is_empty());
    for _ in 0..50 {
        put(&store, &pods, "a/noisy", draft(&"x".repeat(500))).await;
    }
    put(&store, &pods, "a/bound", Draft { node: "n1".into(), ..draft("bound") }).await;
    delete(&store, &pods, "a/bound").await;
    let first = on_node.next(1).await.unwrap();
    assert_eq!((first[0].object.revision, first[0].deleted, on_node.reached()), (52, false, 52));
    let second = on_node.next(10).await.unwrap();
    assert_eq!((second.len(), second[0].deleted, on_node.reached()), (1, true, 53));
    assert_eq!(stalled.next(10).await.unwrap_err().asked, 1);
    assert!(pods.page(&Scope::All, Some(2), None, 1).is_err());
    drop((stalled, on_node));
    assert_eq!(pods.watcher_count(), 0);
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

#[tokio::test]
async fn objects_expire_also_after_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let (store, events) = open(dir.path());
    let brief = || Draft { time_to_live: Some(Duration::from_millis(300)), ..draft("brief") };
    put(&store, &events, "a/brief", brief()).await;
    put(&store, &events, "a/long", Draft { time_to_live: Some(Duration::from_secs(3600)), ..draft("long") }).await;
    drop(store);
    let (store, events) = open(dir.path());
    let mut watcher = events.watch(Scope::All, store.revision());
    if events.count() == 2 {
        assert!(tokio::time::timeout(Duration::from_secs(60), watcher.next(1)).await.unwrap().unwrap()[0].deleted);
    }
    assert_eq!(texts(&events.list(&Scope::All).objects), ["a/long @3 long"]);
}

#[tokio::test]
async fn compaction_keeps_the_state_and_bounds_the_file() {
    let dir = tempfile::tempdir().unwrap();
    let (store, pods) = open_with(dir.path(), Limits { log_slack_bytes: 64 << 10, ..Limits::default() });
    let keys: Vec<_> = (0..20).map(|index| format!("a/{index}")).collect();
    let file_size = || fs::metadata(dir.path().join("objects.log")).unwrap().len();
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
    let log = fs::read(dir.path().join("objects.log")).expect("the log is readable");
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
            fs::write(dir.path().join("objects.log"), torn).unwrap();
            let (store, pods) = open(dir.path());
            put(&store, &pods, "a/4", draft("after")).await;
            drop(store);
            let objects = open(dir.path()).1.list(&Scope::All).objects;
            assert_eq!(texts(&objects), ["a/1 @2 text", "a/2 @3 text", "a/4 @4 after"]);
            assert_eq!(objects[0].aside, "aside");
        }
    }
}

#[tokio::test]
async fn damage_and_newer_formats_are_reported_and_left_untouched() {
    let (log, last) = crashed_log().await;
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("objects.log");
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
