//! Large clusters: the time to restart, and the time that a write takes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use coracle_client::{PatchKind, Scope};
use coracle_model::ObjectKey;
use coracle_model::resource::{CONFIG_MAPS, DEPLOYMENTS, PODS, SECRETS};
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::pod_spec;
use super::report::Figures;
use super::rollout::{WithStatus, deployment};
use super::seal;
use super::target::{Target, launch, poll};

const APPS: usize = 750;
const REPLICAS: usize = 200;
const WRITE_EVERY: Duration = Duration::from_millis(5);
const AT_REST: Duration = Duration::from_secs(20);

pub fn restart(target: &Target, figures: &mut Figures) -> Result<()> {
    let (host, namespace) = (target.host()?, target.namespace()?);
    let named = json!({"generateName": "web-", "labels": {"app": "web"}});
    let mut pod = json!({"metadata": named, "spec": pod_spec(target)});
    pod["spec"]["schedulerName"] = json!("none");
    let text = json!({"settings": "a line of settings\n".repeat(40)});
    let kinds = [
        (PODS, pod, 50_000),
        (CONFIG_MAPS, json!({"metadata": named, "data": text}), 30_000),
        (SECRETS, json!({"metadata": named, "stringData": text}), 20_000),
    ];
    for (resource, object, count) in &kinds {
        target.create_all(resource, &namespace, std::iter::repeat_n(object.clone(), *count))?;
    }
    for _ in 0..3 {
        seal::end_daemon()?;
        std::fs::remove_file(host.kubeconfig())?;
        let mut up = host.command(&target.coracle);
        up.arg("up").arg("--data-dir").arg(host.data_dir());
        let began = Instant::now();
        launch(host, up)?;
        poll("the kubeconfig", Duration::from_millis(1), || Ok(host.kubeconfig().exists()))?;
        figures.time("Restart after a kill, with 100,000 objects", began.elapsed());
    }
    target.measure_memory(figures, "Memory with 100,000 objects");
    let restarted = Target::running(&host.kubeconfig(), &target.image)?;
    for (resource, _, count) in kinds {
        let scope = Scope::namespace(&namespace).labels("app=web");
        let listed = restarted.block_on(restarted.client.list::<IgnoredAny>(resource, &scope))?.len();
        ensure!(listed == count, "{listed} {resource} of {count} came back");
    }
    Ok(())
}

/// A client writes at a steady pace while the cluster fills, and then while it is full.
pub fn write_latency(target: &Target, figures: &mut Figures) -> Result<()> {
    let namespace = target.namespace()?;
    let began = Instant::now();
    let apps = (0..APPS).map(|number| deployment(&format!("app-{number}"), REPLICAS, pod_spec(target)));
    let filling = std::thread::scope(|threads| {
        let writer = threads.spawn(|| {
            let watcher = Target::running(&target.kubeconfig, &target.image)?;
            watcher.create_all(DEPLOYMENTS, &namespace, apps)?;
            poll("every pod to be ready", Duration::from_secs(1), || {
                let all =
                    watcher.block_on(watcher.client.list::<WithStatus>(DEPLOYMENTS, &Scope::namespace(&namespace)))?;
                Ok(all.iter().all(|app| app.status["readyReplicas"] == REPLICAS))
            })
        });
        let times = time_writes(target, || writer.is_finished());
        writer.join().map_err(|_| anyhow::anyhow!("filling the cluster panicked"))?.and(times)
    })?;
    figures.rate("150,000 pods made ready on 5,000 simulated nodes", APPS * REPLICAS, began.elapsed());
    let full = Instant::now();
    let at_rest = time_writes(target, || full.elapsed() > AT_REST)?;
    for (when, mut times) in [("while they start", filling), ("once they run", at_rest)] {
        times.sort();
        figures.time(&format!("Median write {when}"), times[times.len() / 2]);
        figures.time(&format!("99% of writes {when}"), times[times.len() * 99 / 100]);
    }
    target.measure_memory(figures, "Memory with 150,000 pods on 5,000 simulated nodes");
    Ok(())
}

/// Creates, changes and deletes pods. Each write starts on time whether or not the last has ended, so that a stall
/// counts against all the writes that it would hold up.
fn time_writes(target: &Target, is_done: impl Fn() -> bool) -> Result<Vec<Duration>> {
    let namespace = target.namespace()?;
    target.block_on(async {
        let (mut ticks, mut writers) = (tokio::time::interval(3 * WRITE_EVERY), tokio::task::JoinSet::new());
        while writers.is_empty() || !is_done() {
            let due = ticks.tick().await.into_std();
            let (client, key) = (target.client.clone(), ObjectKey::new(&namespace, &format!("pod-{}", writers.len())));
            let pod =
                json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": key.name}, "spec": pod_spec(target)});
            writers.spawn(async move {
                client.create(PODS, &key.namespace, pod).await?;
                let created = due.elapsed();
                client.patch(PODS, &key, PatchKind::Merge, json!({"metadata": {"labels": {"seen": "yes"}}})).await?;
                let patched = due.elapsed();
                client.delete_with(PODS, &key, json!({})).await?;
                anyhow::Ok([created, patched - created, due.elapsed() - patched])
            });
        }
        Ok(writers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat())
    })
}
