//! The store's contract. Each test runs on the embedded log and on etcd.

use std::collections::BTreeSet;
use std::time::Duration;

use coracle_store::{Collection, CommitError, Draft, Key, Limits, Scope, Write};
use coracle_testkit::patience;
use futures::future::join_all;

use crate::objects::{delete, draft, put, text, texts};
use crate::place::Place;

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn embedded() {
                super::$test(super::Place::embedded().await).await.expect("the test's steps succeed");
            }

            #[tokio::test]
            async fn etcd() {
                super::$test(super::Place::etcd().await).await.expect("the test's steps succeed");
            }
        }
    )*};
}

on_both!(
    one_of_many_racing_writers_wins,
    a_transaction_is_all_or_nothing_and_each_write_has_its_revision,
    pages_show_one_snapshot,
    a_node_lists_what_is_bound_to_it_also_after_a_restart,
    watchers_see_their_scope_and_expire_only_on_what_they_missed,
    objects_expire_also_after_a_restart,
    a_restore_brings_back_the_objects_at_a_later_revision,
);

type Outcome = Result<(), Box<dyn std::error::Error>>;

async fn one_of_many_racing_writers_wins(place: Place) -> Outcome {
    let (store, pods) = place.open().await;
    let old = put(&store, &pods, "a/x", draft("old")).await;
    assert!(draft("old").has_json_of(&old) && !draft("new").has_json_of(&old));
    let outcomes = join_all((0..50).map(|_| store.commit(Write::replace(&pods, &old, draft("new")), Vec::new()))).await;
    assert_eq!(outcomes.iter().filter(|outcome| matches!(outcome, Err(CommitError::Conflict { .. }))).count(), 49);
    assert_eq!(text(&*delete(&store, &pods, "a/x").await), "a/x new");

    let again = put(&store, &pods, "a/x", draft("again")).await;
    assert!(store.commit(Write::delete(&pods, &old, None), Vec::new()).await.is_err());
    let last = store.commit(Write::delete(&pods, &again, Some(draft("last words"))), Vec::new()).await?;
    assert_eq!((text(&last).as_str(), last.revision, pods.count()), ("a/x last words", store.revision(), 0));
    store.close();
    let refused = store.commit(Write::create(&pods, "a/y".into(), draft("")), Vec::new()).await;
    assert!(matches!(refused, Err(CommitError::Closed)));
    Ok(())
}

async fn a_transaction_is_all_or_nothing_and_each_write_has_its_revision(place: Place) -> Outcome {
    let (store, pods) = place.open().await;
    let ports = store.collection("ports");
    let taken = put(&store, &ports, "80", draft("taken")).await;
    let claims = |wanted: [&str; 2]| wanted.map(|port| Write::create(&ports, port.into(), draft("mine"))).into();
    let refused = store.commit(Write::create(&pods, "a/x".into(), draft("")), claims(["79", "80"])).await;
    assert!(matches!(refused, Err(CommitError::Conflict { key, .. }) if key.as_str() == "80"));
    assert_eq!((pods.count(), ports.count(), store.revision()), (0, 1, taken.revision));

    let pod = store.commit(Write::create(&pods, "a/x".into(), draft("")), claims(["79", "81"])).await?;
    let revisions = |ports: &Collection| Vec::from_iter(ports.list(&Scope::All).objects.iter().map(|it| it.revision));
    let expected = [pod.revision - 2, taken.revision, pod.revision - 1];
    assert_eq!(revisions(&ports), expected);
    assert_eq!(ports.watch(Scope::All, pod.revision - 2).take(usize::MAX)?.len(), 1);
    drop(store);
    let (store, _) = place.open().await;
    let ports = store.collection("ports");
    assert_eq!((revisions(&ports), store.revision()), (expected.into(), pod.revision));
    delete(&store, &ports, "79").await;
    Ok(())
}

async fn pages_show_one_snapshot(place: Place) -> Outcome {
    let (store, pods) = place.open().await;
    for key in ["a/1", "a/2", "a/3", "a/5", "a/6", "a-b/1", "b/1"] {
        put(&store, &pods, key, draft("first")).await;
    }
    let scope = Scope::Namespace("a".into());
    let expected = texts(&pods.list(&scope).objects);
    let mut page = pods.page(&scope, None, None, 2)?;
    delete(&store, &pods, "a/3").await;
    for key in ["a/4", "a/5", "a/5", "a/1"] {
        put(&store, &pods, key, draft("later")).await;
    }
    let mut seen = texts(&page.objects);
    assert_eq!((expected.len(), pods.count_after(&scope, page.revision, &page.objects[1].key)?), (5, 3));
    while !page.objects.is_empty() {
        page = pods.page(&scope, Some(page.revision), page.objects.last().map(|last| &last.key), 2)?;
        seen.extend(texts(&page.objects));
    }
    assert_eq!(seen, expected);
    assert!(pods.page(&scope, None, Some(&Key::from("zzz")), 2)?.objects.is_empty());
    Ok(())
}

async fn a_node_lists_what_is_bound_to_it_also_after_a_restart(place: Place) -> Outcome {
    let (store, pods) = place.open().await;
    let mut revisions = Vec::new();
    for (key, node) in [("a/1", ""), ("a/2", "n1"), ("a/3", "n1"), ("a/4", ""), ("a/1", "n1"), ("a/2", "n2")] {
        revisions.push(put(&store, &pods, key, Draft { node: node.into(), ..draft(node) }).await.revision);
    }
    delete(&store, &pods, "a/3").await;
    let on = |pods: &Collection, node: &str, at| {
        texts(&pods.page(&Scope::Node(node.into()), at, None, 9).expect("a page").objects)
    };
    assert_eq!(on(&pods, "n1", Some(revisions[2])), ["a/2 n1", "a/3 n1"]);
    let expected = [["a/4 "], ["a/1 n1"], ["a/2 n2"]];
    assert_eq!(["", "n1", "n2"].map(|node| on(&pods, node, None)), expected);
    drop(store);
    let (_store, pods) = place.open().await;
    assert_eq!(["", "n1", "n2"].map(|node| on(&pods, node, None)), expected);
    Ok(())
}

async fn watchers_see_their_scope_and_expire_only_on_what_they_missed(place: Place) -> Outcome {
    let (store, pods) = place.open_with(Limits { history_bytes: 4096, ..Limits::default() }).await;
    let start = store.revision();
    let mut stalled = pods.watch(Scope::All, start);
    let mut on_node = pods.watch(Scope::Node("n1".into()), start);
    assert!(on_node.take(10)?.is_empty());
    for round in 0..50 {
        put(&store, &pods, "a/noisy", draft(&round.to_string().repeat(500))).await;
    }
    let bound = put(&store, &pods, "a/bound", Draft { node: "n1".into(), ..draft("bound") }).await.revision;
    let deleted = delete(&store, &pods, "a/bound").await.revision;
    let first = on_node.next(1).await?;
    assert_eq!((first[0].object.revision, first[0].deleted), (bound, false));
    assert!((bound..deleted).contains(&on_node.reached()));
    let second = on_node.next(10).await?;
    assert_eq!((second.len(), second[0].deleted, on_node.reached()), (1, true, deleted));
    assert!(stalled.next(10).await.is_err());
    assert!(pods.page(&Scope::All, Some(start + 1), None, 1).is_err());
    drop((stalled, on_node));
    assert_eq!(pods.watcher_count(), 0);
    Ok(())
}

async fn objects_expire_also_after_a_restart(place: Place) -> Outcome {
    let (store, events) = place.open().await;
    put(&store, &events, "a/brief", Draft { time_to_live: Some(Duration::from_millis(300)), ..draft("brief") }).await;
    put(&store, &events, "a/long", Draft { time_to_live: Some(Duration::from_secs(3600)), ..draft("long") }).await;
    drop(store);
    let (store, events) = place.open().await;
    let mut watcher = events.watch(Scope::All, store.revision());
    if events.count() == 2 {
        assert!(tokio::time::timeout(patience(), watcher.next(1)).await??[0].deleted);
    }
    assert_eq!(texts(&events.list(&Scope::All).objects), ["a/long long"]);
    Ok(())
}

async fn a_restore_brings_back_the_objects_at_a_later_revision(mut place: Place) -> Outcome {
    let (store, pods) = place.open().await;
    // More than one page of a read and one transaction of a restore.
    for round in 0..21 {
        let create = |index| Write::create(&pods, Key::new("a", &format!("{round}-{index}")), draft("saved"));
        store.commit(create(0), (1..100).map(create).collect()).await?;
    }
    put(&store, &pods, "b/full", Draft { node: "n1".into(), aside: "aside".into(), ..draft("saved") }).await;
    let (expected, mut snapshot) = (texts(&pods.list(&Scope::All).objects), place.snapshot().await);
    let lost = put(&store, &pods, "a/later", draft("lost")).await.revision;
    drop(store);

    snapshot.leap_past(0);
    place.restore(&snapshot).await;
    let (store, pods) = place.open().await;
    let restored = pods.list(&Scope::All).objects;
    assert_eq!(texts(&restored), expected);
    assert_eq!(BTreeSet::from_iter(restored.iter().map(|object| object.revision)).len(), expected.len());
    assert_eq!(pods.list(&Scope::Node("n1".into())).objects[0].aside, "aside");
    assert!(store.revision() > lost && pods.watch(Scope::All, lost).take(1).is_err());
    let before = store.revision();
    assert!(put(&store, &pods, "a/3-7", draft("changed")).await.revision > before);
    Ok(())
}
