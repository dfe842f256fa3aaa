//! What only etcd brings: several writers, members that fail, compaction, and its limits.

use std::time::Duration;

use coracle_store::{CommitError, EtcdError, Key, Limits, Scope, Store, Write};
use coracle_testkit::patience;
use futures::future::join_all;
use tokio::time::timeout;

use crate::objects::{delete, draft, put, text, texts};
use crate::place::Members;

impl Members {
    /// Calls etcd as an operator would. `$(key K)` in the body encodes a key.
    fn by_hand(&self, method: &str, body: &str) -> String {
        let (url, body) = (&self.running[0].url, body.replace('"', "\\\""));
        self.host.sh(&format!("key() {{ printf %s $1 | base64; }}; curl -sS {url}/v3/kv/{method} -d \"{body}\""))
    }
}

#[tokio::test]
async fn servers_see_each_other_after_the_barrier_and_lose_no_update() {
    let members = Members::start(1, &[]).await;
    assert_eq!(members.etcd.found(b"second").await.unwrap(), b"first");
    let servers = [members.open(Limits::default()).await, members.open(Limits::default()).await];
    let [(one, one_pods), (other, other_pods)] = &servers;
    let mut seen = other_pods.watch(Scope::All, other.revision());
    for round in 0..20 {
        let written = put(one, one_pods, "a/x", draft(&round.to_string())).await;
        // Another program's keys move etcd's revision, and no event tells of it.
        members.by_hand("put", r#"{"key": "$(key /elsewhere)"}"#);
        other.catch_up().await.unwrap();
        assert_eq!(other_pods.get(&written.key).unwrap().json, written.json);
    }
    let old = one_pods.get(&"a/x".into()).unwrap();
    let last = one.commit(Write::delete(one_pods, &old, Some(draft("last"))), Vec::new()).await.unwrap();
    other.catch_up().await.unwrap();
    let changes = seen.take(usize::MAX).unwrap();
    assert_eq!((changes.len(), &changes[20].object.json), (21, &last.json));

    put(one, one_pods, "a/count", draft("")).await;
    other.catch_up().await.unwrap();
    join_all(servers.iter().cycle().take(20).map(async |(store, pods)| {
        loop {
            let old = pods.get(&"a/count".into()).unwrap();
            let more = draft(&format!("{}+", text(&old).trim_start_matches("a/count ")));
            match store.commit(Write::replace(pods, &old, more), Vec::new()).await {
                Err(CommitError::Conflict { .. }) => assert!(pods.get(&old.key).unwrap().revision > old.revision),
                outcome => return outcome.unwrap(),
            }
        }
    }))
    .await;
    one.catch_up().await.unwrap();
    assert_eq!(texts(&one_pods.list(&Scope::All).objects), [format!("a/count {}", "+".repeat(20))]);
}

#[tokio::test]
async fn any_one_member_may_fail_and_a_watch_misses_nothing() {
    let mut members = Members::start(3, &[]).await;
    let (store, pods) = members.open(Limits::default()).await;
    let mut watcher = pods.watch(Scope::All, store.revision());
    for (index, member) in members.running.iter_mut().enumerate() {
        member.kill();
        let key = Key::new("a", &index.to_string());
        let stored = async {
            while store.catch_up().await.is_err() || pods.get(&key).is_none() {
                let outcome = store.commit(Write::create(&pods, key.clone(), draft("")), Vec::new()).await;
                assert!(outcome.is_err() || pods.get(&key).is_some());
            }
        };
        timeout(patience(), stored).await.unwrap();
        member.restart();
    }
    let seen: Vec<_> = watcher.take(usize::MAX).unwrap().iter().map(|change| text(&change.object)).collect();
    assert_eq!(seen, ["a/0 ", "a/1 ", "a/2 "]);
}

#[tokio::test]
async fn a_write_with_no_quorum_is_neither_acknowledged_nor_called_refused() {
    let mut members = Members::start(2, &[]).await;
    let (store, pods) = members.open(Limits::default()).await;
    put(&store, &pods, "a/before", draft("")).await;
    members.running[1].kill();
    let write = store.commit(Write::create(&pods, "a/x".into(), draft("")), Vec::new());
    let (written, read) = tokio::join!(write, store.catch_up());
    assert!(matches!(written, Err(CommitError::Unknown(_))), "{written:?}");
    assert!(read.is_err() && store.last_failure().is_some() && pods.count() == 1);
    members.running[1].restart();
    timeout(patience(), async { while store.catch_up().await.is_err() {} }).await.unwrap();
    assert!(store.last_failure().is_none());
}

#[test]
fn a_server_that_sleeps_through_a_compaction_reads_everything_again() {
    let [awake, asleep] = [(); 2].map(|()| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    let mut members = awake.block_on(Members::start(1, &[]));
    let (sleeper, stale) = asleep.block_on(members.open(Limits::default()));
    asleep.block_on(put(&sleeper, &stale, "a/gone", draft("")));
    let mut watcher = stale.watch(Scope::All, sleeper.revision());
    members.running[0].restart();
    awake.block_on(async {
        let (store, pods) = members.open(Limits { history_age: Duration::from_millis(20), ..Limits::default() }).await;
        // The last revision is a deletion, which a watch that starts at the compaction would not be told of.
        delete(&store, &pods, "a/gone").await;
        let old = r#"{"key": "$(key /test/objects/pods/a/gone)", "revision": 3}"#;
        let compacted = async {
            while !members.by_hand("range", old).contains("has been compacted") {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(patience(), compacted).await.unwrap();
    });
    asleep.block_on(sleeper.catch_up()).unwrap();
    assert!(stale.count() == 0 && watcher.take(1).is_err());
    asleep.block_on(put(&sleeper, &stale, "a/after", draft("")));
}

#[tokio::test]
async fn keys_that_are_changed_by_hand_are_noticed() {
    let members = Members::start(1, &[]).await;
    let (store, pods) = members.open(Limits::default()).await;
    put(&store, &pods, "a/x", draft("")).await;
    let mut watcher = pods.watch(Scope::All, store.revision());
    members.by_hand("deleterange", r#"{"key": "$(key /test/objects/pods/a/x)"}"#);
    assert!(timeout(patience(), watcher.next(1)).await.unwrap().is_err());
    assert_eq!(pods.count(), 0);

    members.by_hand("deleterange", r#"{"key": "$(key /test/objects/)", "range_end": "$(key /test/objects0)"}"#);
    assert!(matches!(store.catch_up().await, Err(CommitError::Etcd(EtcdError::WentBack))));
    let open = async || Store::connect(&members.etcd, Limits::default()).await.err().unwrap().to_string();
    members.by_hand("put", r#"{"key": "$(key /test/objects/pods/a/x)", "value": "$(key junk)"}"#);
    assert!(open().await.contains("/test/objects/pods/a/x is damaged"));
    members.by_hand("put", r#"{"key": "$(key /test/cluster)", "value": "CAI="}"#);
    assert!(open().await.contains("has format 2"));
}

#[tokio::test]
async fn limits_are_met_or_named() {
    let members = Members::start(1, &["--quota-backend-bytes", "8000000"]).await;
    let (store, pods) = members.open(Limits::default()).await;
    let create = |key: &str, size| Write::create(&pods, key.into(), draft(&"x".repeat(size)));
    let many = |count: usize| (1..count).map(|index| create(&format!("a/{index}"), 0)).collect();
    let largest = store.largest_object().unwrap() - 2;
    for (size, count) in [(0, 128), (1600 << 10, 1), (3 << 20, 1)] {
        let refused = store.commit(create("a/0", size), many(count)).await;
        assert!(matches!(refused, Err(CommitError::TooLarge(_))), "{:?}", refused.err());
    }
    store.commit(create("a/0", largest), many(127)).await.unwrap();

    for index in 0.. {
        assert!(index < 100, "etcd never filled up");
        let key = format!("b/{index}");
        let outcome = store.commit(create(&key, 1 << 20), Vec::new()).await;
        store.catch_up().await.unwrap();
        assert_eq!(outcome.is_ok(), pods.get(&key.as_str().into()).is_some());
        if let Err(refusal) = outcome {
            return assert!(refusal.to_string().contains("database space exceeded"), "{refusal}");
        }
    }
}
