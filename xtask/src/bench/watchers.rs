//! Changes of pods, from the first write until every watcher has had them all.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use coracle_client::PatchKind;
use coracle_model::ObjectKey;
use coracle_model::resource::PODS;
use futures::future::try_join_all;
use serde_json::json;

use super::api::pod_spec;
use super::report::{Figures, grouped};
use super::target::{PATIENCE, Target};
use super::wire::{JSON, PROTOBUF, Wire, count};

const MARKER: &str = "changed-to";
const PER_CONNECTION: usize = 50;

pub fn run(target: &Target, figures: &mut Figures) -> Result<()> {
    for (watchers, changes) in [(1, 500), (1000, 100)] {
        for (format, accept) in [("JSON", JSON), ("protobuf", PROTOBUF)] {
            let took = deliver(target, accept, watchers, changes)?;
            let whom = if watchers == 1 { "one watcher".into() } else { format!("{} watchers", grouped(watchers)) };
            figures.rate(&format!("Events to {whom} as {format}"), watchers * changes, took);
        }
    }
    target.measure_memory(figures, "Memory after 1,000 watchers");
    Ok(())
}

fn deliver(target: &Target, accept: &'static str, watchers: usize, changes: usize) -> Result<std::time::Duration> {
    let key = ObjectKey::new(&target.namespace()?, "web");
    let pod = target.create(PODS, &key.namespace, json!({"metadata": {"name": key.name}, "spec": pod_spec(target)}))?;
    let version = pod["metadata"]["resourceVersion"].as_str().context("no resourceVersion")?;
    let path = format!("/api/v1/namespaces/{}/pods?watch=true&resourceVersion={version}", key.namespace);
    let mut watches = Vec::new();
    while watches.len() < watchers {
        let wire = Wire::new(target, accept)?;
        for _ in 0..PER_CONNECTION.min(watchers - watches.len()) {
            watches.push(target.block_on(wire.get(&path))?);
        }
    }
    let write = async {
        for turn in 0..changes {
            let patch = json!({"metadata": {"annotations": {"turn": format!("{MARKER}-{turn}")}}});
            target.client.patch(PODS, &key, PatchKind::Merge, patch).await?;
        }
        anyhow::Ok(())
    };
    let read = try_join_all(watches.into_iter().map(|watch| count(watch, MARKER, changes)));
    let began = Instant::now();
    let (seen, ()) =
        target.block_on(async { tokio::time::timeout(PATIENCE, futures::future::try_join(read, write)).await })??;
    ensure!(seen.iter().all(|seen| *seen == changes), "a watch ended early");
    Ok(began.elapsed())
}
