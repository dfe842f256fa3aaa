//! Concurrent writers, resuming watchers and paged lists lose, repeat and reorder nothing.

use std::collections::BTreeMap;

use coracle_testkit::Signal;
use futures::future::join_all;
use serde_json::{Value, json};

use crate::server::*;

#[tokio::test]
async fn racing_writers_lose_no_update() {
    let server = Server::start();
    let path = &format!("{CONFIG_MAPS}/shared");
    let racers = join_all((0..16).map(|_| async { server.post(CONFIG_MAPS, &named("shared")).await.code })).await;
    assert_eq!(racers.iter().filter(|code| **code == 201).count(), 1, "{racers:?}");
    let server = &server;
    let count_up = |writer: usize| async move {
        for round in 0..5 {
            server.patch(path, MERGE, &json!({"data": {format!("{writer}-{round}"): ""}})).await.is(200);
            loop {
                let mut object = server.get(path).await.is(200);
                object["data"]["count"] = (object["data"]["count"].text().parse().unwrap_or(0) + 1).to_string().into();
                match server.put(path, &object).await.code {
                    200 => break,
                    code => assert_eq!(code, 409),
                }
            }
        }
    };
    join_all((0..8).map(count_up)).await;
    let data = &server.get(path).await.is(200)["data"];
    assert_eq!((data["count"].text(), data.as_object().unwrap().len()), ("40", 41));
}

/// Creates, changes and deletes objects of its own, and returns the versions that its creates and patches got.
async fn churn(server: &Server, writer: usize) -> Vec<u64> {
    let mut versions = Vec::new();
    for round in 0..30 {
        let name = format!("{round:02}-{writer}");
        versions.push(version(&server.post(CONFIG_MAPS, &named(&name)).await.is(201)));
        let path = format!("{CONFIG_MAPS}/{name}");
        versions.push(version(&server.patch(&path, MERGE, &json!({"data": {"a": "b"}})).await.is(200)));
        if round % 3 == 0 {
            server.delete(&path).await.is(200);
        }
    }
    versions
}

async fn paged_list(server: &Server) -> (u64, Vec<(String, u64)>) {
    let mut page = server.get(&format!("{CONFIG_MAPS}?limit=7")).await.is(200);
    let (at, mut listed) = (version(&page), Vec::new());
    loop {
        assert_eq!(version(&page), at);
        listed.extend(page["items"].items().iter().map(|object| (name(object).to_owned(), version(object))));
        let Some(token) = page["metadata"]["continue"].as_str() else { return (at, listed) };
        page = server.get(&format!("{CONFIG_MAPS}?limit=7&continue={token}")).await.is(200);
    }
}

#[tokio::test]
async fn resumed_watches_and_paged_lists_agree_with_the_writes() {
    const WRITERS: usize = 8;
    let server = Server::start();
    let (start, existing) = paged_list(&server).await;
    let follow = async {
        let mut events = Vec::<Value>::new();
        while events.len() < WRITERS * 70 {
            let from = events.last().map_or(start, |event| version(&event["object"]));
            let mut watch = server.watch(CONFIG_MAPS, &format!("resourceVersion={from}")).await;
            for _ in 0..14 {
                events.push(watch.next().await);
            }
        }
        events
    };
    let list_often = async {
        let mut lists = Vec::new();
        for _ in 0..25 {
            lists.push(paged_list(&server).await);
        }
        lists
    };
    let (written, events, lists) =
        tokio::join!(join_all((0..WRITERS).map(|writer| churn(&server, writer))), follow, list_often);

    assert!(events.is_sorted_by(|a, b| version(&a["object"]) < version(&b["object"])));
    let mut written = written.concat();
    written.sort_unstable();
    let puts = events.iter().filter(|event| event["type"] != "DELETED");
    assert_eq!(puts.map(|event| version(&event["object"])).collect::<Vec<_>>(), written);
    for (at, listed) in lists {
        let mut state: BTreeMap<_, _> = existing.iter().cloned().collect();
        for event in events.iter().take_while(|event| version(&event["object"]) <= at) {
            let name = name(&event["object"]).to_owned();
            let was = if event["type"] == "DELETED" {
                state.remove(&name)
            } else {
                state.insert(name, version(&event["object"]))
            };
            assert_eq!(was.is_none(), event["type"] == "ADDED");
        }
        assert_eq!(listed, Vec::from_iter(state), "the list at {at}");
    }
}

#[tokio::test]
async fn a_watcher_that_never_reads_stalls_nobody_and_is_told_when_it_falls_behind() {
    let server = Server::start();
    let path = format!("{CONFIG_MAPS}/large");
    for name in ["large", "other"] {
        server.post(CONFIG_MAPS, &named(name)).await.is(201);
    }
    let first_page = server.get(&format!("{CONFIG_MAPS}?limit=1")).await.is(200);
    let from = format!("resourceVersion={}", version(&first_page));
    let mut stalled = server.watch(CONFIG_MAPS, &from).await;
    let mut quiet = server.watch(CONFIG_MAPS, &format!("{from}&fieldSelector=metadata.name=other")).await;

    // Twice the history's size, and more than the connection's buffers hold.
    server.patch(&path, MERGE, &json!({"data": {"a": "x".repeat(1_000_000)}})).await.is(200);
    for round in 0..64 {
        let patch = json!({"data": {"round": round.to_string()}}).to_string();
        let headers = [("content-type", MERGE), ("accept", "application/json;as=Table;v=v1;g=meta.k8s.io")];
        server.send("PATCH", &path, &headers, patch).await.is(200);
    }
    server.delete(&format!("{CONFIG_MAPS}/other")).await.is(200);
    assert_eq!(quiet.next_line().await, "DELETED other");
    let mut event = stalled.next().await;
    while event["type"] == "MODIFIED" {
        event = stalled.next().await;
    }
    assert_eq!((event["type"].text(), &event["object"]["code"]), ("ERROR", &json!(410)));
    assert!(stalled.next().await.is_null());

    assert_eq!(server.watch(CONFIG_MAPS, &from).await.next().await["object"]["reason"], "Expired");
    server.get(&format!("{CONFIG_MAPS}?{from}&resourceVersionMatch=Exact")).await.refuses(410, "too old");
    let resume = |page: &Value| format!("{CONFIG_MAPS}?continue={}", page["metadata"]["continue"].text());
    let expired = server.get(&resume(&first_page)).await.is(410);
    assert!(names(&server.get(&resume(&expired)).await.is(200)).is_empty());
}

#[tokio::test]
async fn acknowledged_writes_survive_a_kill() {
    let mut server = Server::start();
    join_all((0..4).map(|writer| churn(&server, writer))).await;
    server.post(CONFIG_MAPS, &json!({"metadata": {"name": "labelled", "labels": {"a": "b"}}})).await.is(201);
    let before = server.get(CONFIG_MAPS).await.is(200);
    server.cluster.stop(Signal::KILL);
    server.up();
    assert_eq!(server.get(CONFIG_MAPS).await.is(200)["items"], before["items"]);
    assert_eq!(names(&server.get(&format!("{CONFIG_MAPS}?labelSelector=a=b")).await.is(200)), ["labelled"]);
    assert!(version(&server.post(CONFIG_MAPS, &named("after")).await.is(201)) > version(&before));
}
