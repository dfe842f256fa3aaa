//! Lists that go out in pieces, and watches that share their frames, say the same as plain JSON.

use coracle_schema::protobuf;
use futures::future::join_all;
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::server::*;

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const COUNT: usize = 60;

async fn server_with_many_maps() -> Server {
    let server = Server::start();
    let map = |index: usize| {
        let metadata = json!({"name": format!("c{index:02}"), "labels": {"rest": (index % 25).to_string()}});
        json!({"metadata": metadata, "data": {"text": "a \"line\"\n".repeat(index * 30)}})
    };
    join_all((0..COUNT).map(async |index| server.post(CONFIG_MAPS, &map(index)).await.is(201))).await;
    server
}

#[tokio::test]
async fn a_long_list_is_the_same_in_every_encoding() {
    let server = server_with_many_maps().await;
    let list = server.get(CONFIG_MAPS).await.is(200);
    let at = format!("{CONFIG_MAPS}?resourceVersion={}&resourceVersionMatch=Exact", version(&list));
    assert_eq!(server.get_as(&at, PROTOBUF).await.bytes, protobuf::encode(&list).unwrap());
    let yaml = server.get_as(&at, "application/yaml").await.bytes;
    assert_eq!(coracle_schema::parse(coracle_schema::Format::Yaml, &yaml).unwrap().value, list);

    let table = server.get_as(&at, "application/json;as=Table;v=v1;g=meta.k8s.io").await.is(200);
    assert_eq!(table["rows"].items().len(), COUNT);
    for (row, item) in table["rows"].items().iter().zip(list["items"].items()) {
        assert_eq!(row["cells"].items()[..2], [json!(name(item)), json!(1)]);
        assert_eq!(row["object"]["metadata"], item["metadata"]);
    }
}

#[tokio::test]
async fn pages_count_what_remains_and_find_rare_matches() {
    let server = server_with_many_maps().await;
    let pages = async |query: &str| {
        let (mut token, mut pages) = (String::new(), Vec::new());
        while pages.is_empty() || !token.is_empty() {
            let page = server.get(&format!("{CONFIG_MAPS}?{query}&continue={token}")).await.is(200);
            token = page["metadata"]["continue"].as_str().unwrap_or_default().into();
            pages.push(format!("{} {}", names(&page)[0], page["metadata"]["remainingItemCount"]));
        }
        pages
    };
    assert_eq!(pages("limit=25").await, ["c00 35", "c25 10", "c50 null"]);
    assert_eq!(pages("limit=30").await, ["c00 30", "c30 null"]);
    assert_eq!(pages("limit=1&labelSelector=rest=3").await, ["c03 null", "c28 null", "c53 null"]);
}

#[tokio::test]
async fn protobuf_watches_with_different_selectors_each_get_their_own_events() {
    let server = Server::start();
    let open = async |selector: &str| {
        let path = format!("{CONFIG_MAPS}?watch=1&labelSelector={selector}");
        server.open("GET", &path, &[("accept", PROTOBUF)], Vec::new()).await.into_body()
    };
    let watches = join_all(["app", "app", "app=web", "app=db"].map(open)).await;
    let label = |value: &str| json!({"metadata": {"name": "a", "labels": {"app": value}}});
    let web = server.post(CONFIG_MAPS, &label("web")).await.is(201);
    let db = server.patch(&format!("{CONFIG_MAPS}/a"), MERGE, &label("db")).await.is(200);
    let mut left = web.clone();
    left["metadata"]["resourceVersion"] = db["metadata"]["resourceVersion"].clone();

    let frame = |name, object: &Value| protobuf::watch_frame(name, &protobuf::encode(object).unwrap());
    let all = [frame("ADDED", &web), frame("MODIFIED", &db)].concat();
    let expected = [all.clone(), all, [frame("ADDED", &web), frame("DELETED", &left)].concat(), frame("ADDED", &db)];
    for (mut watch, expected) in watches.into_iter().zip(expected) {
        let mut seen = Vec::new();
        while seen.len() < expected.len() {
            let next = tokio::time::timeout(coracle_testkit::patience(), watch.frame()).await.unwrap();
            seen.extend(next.unwrap().unwrap().into_data().unwrap());
        }
        assert_eq!(seen, expected);
    }
}
