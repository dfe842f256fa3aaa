//! What a node and its containers use, measured only when asked.

use std::fmt::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use coracle_model::{Status, Str};
use coracle_runtime::ContainerId;
use foldhash::HashMap;
use serde_json::{Value, json};

use crate::clock::{between, to_api};
use crate::node::{Node, PodView, machine};

/// A rate of CPU use is taken over at least this long, so the first request in a while waits.
const SHORTEST_WINDOW: Duration = Duration::from_millis(250);
const USUAL_WINDOW: Duration = Duration::from_secs(10);
const LONGEST_WINDOW: Duration = Duration::from_secs(90);

/// Up to two earlier readings of the CPU counters, the older first.
#[derive(Default)]
pub struct CpuHistory(Vec<Arc<Counters>>);

struct Counters {
    at: SystemTime,
    node: u64,
    containers: HashMap<ContainerId, u64>,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    cpu_nanos: u64,
    nano_cores: u64,
    working_set_bytes: u64,
}

struct ContainerUsage {
    name: Str,
    id: ContainerId,
    started_at: SystemTime,
    usage: Usage,
}

pub struct Reading {
    at: SystemTime,
    name: Str,
    node: Usage,
    pods: Vec<(Arc<PodView>, Vec<ContainerUsage>)>,
}

pub async fn measure(node: &Node) -> Result<Reading, Status> {
    let mut reading = read(node).await?;
    let Some(host) = &node.host else { return Ok(reading) };
    let base = host.cpu_history.lock().advance(&reading);
    if let Some(rest) = SHORTEST_WINDOW.checked_sub(between(base.at, reading.at)) {
        tokio::time::sleep(rest).await;
        reading = read(node).await?;
    }
    let window = between(base.at, reading.at);
    reading.node.nano_cores = rate(reading.node.cpu_nanos.saturating_sub(base.node), window);
    for ContainerUsage { id, usage, .. } in reading.pods.iter_mut().flat_map(|(_, containers)| containers) {
        if let Some(earlier) = base.containers.get(id) {
            usage.nano_cores = rate(usage.cpu_nanos.saturating_sub(*earlier), window);
        }
    }
    Ok(reading)
}

/// Each container's rate is that since its start.
async fn read(node: &Node) -> Result<Reading, Status> {
    let mut pods = Vec::new();
    for handle in node.residents() {
        let (view, mut containers) = (handle.view(), Vec::new());
        let launches: Vec<_> =
            handle.life.lock().iter().flat_map(|life| &life.tracks).map(|track| track.running().cloned()).collect();
        for (container, launch) in view.spec.containers.iter().zip(launches) {
            let Some(launch) = launch else { continue };
            let Ok(stats) = node.runtime.container_stats(&launch.id).await else { continue };
            let nano_cores = rate(stats.cpu_nanos, between(launch.started_at, stats.at).max(SHORTEST_WINDOW));
            let usage = Usage { cpu_nanos: stats.cpu_nanos, nano_cores, working_set_bytes: stats.working_set_bytes };
            containers.push(ContainerUsage {
                name: container.name.clone(),
                id: launch.id,
                started_at: launch.started_at,
                usage,
            });
        }
        pods.extend((!containers.is_empty()).then_some((view, containers)));
    }
    let whole = match node.host {
        Some(_) => {
            let failed = |error: anyhow::Error| Status::internal(format_args!("{error:#}"));
            let (cpu_nanos, memory) = (machine::busy_nanos().map_err(failed)?, machine::memory().map_err(failed)?);
            Usage { cpu_nanos, nano_cores: 0, working_set_bytes: memory.used() }
        }
        None => Usage::sum(pods.iter().flat_map(|(_, containers)| containers)),
    };
    Ok(Reading { at: SystemTime::now(), name: node.identity.name.clone(), node: whole, pods })
}

fn rate(cpu_nanos: u64, window: Duration) -> u64 {
    (cpu_nanos as f64 / window.as_secs_f64().max(f64::EPSILON)) as u64
}

impl CpuHistory {
    /// Notes the reading if it is time to, and returns the counters to compare it with.
    fn advance(&mut self, reading: &Reading) -> Arc<Counters> {
        self.0.retain(|counters| between(counters.at, reading.at) < LONGEST_WINDOW);
        if self.0.last().is_none_or(|newest| between(newest.at, reading.at) >= USUAL_WINDOW) {
            let containers = reading.pods.iter().flat_map(|(_, containers)| containers);
            let containers = containers.map(|container| (container.id.clone(), container.usage.cpu_nanos)).collect();
            self.0.drain(..self.0.len().saturating_sub(1));
            self.0.push(Arc::new(Counters { at: reading.at, node: reading.node.cpu_nanos, containers }));
        }
        self.0[0].clone()
    }
}

impl Usage {
    fn sum<'a>(containers: impl IntoIterator<Item = &'a ContainerUsage>) -> Self {
        containers.into_iter().fold(Self::default(), |sum, ContainerUsage { usage, .. }| Self {
            cpu_nanos: sum.cpu_nanos.saturating_add(usage.cpu_nanos),
            nano_cores: sum.nano_cores.saturating_add(usage.nano_cores),
            working_set_bytes: sum.working_set_bytes.saturating_add(usage.working_set_bytes),
        })
    }
}

impl Reading {
    /// The kubelet's `/stats/summary`, with CPU and memory only.
    pub fn summary(&self) -> Value {
        let time = to_api(self.at);
        let with = |mut subject: Value, usage: Usage| {
            subject["cpu"] =
                json!({"time": time, "usageNanoCores": usage.nano_cores, "usageCoreNanoSeconds": usage.cpu_nanos});
            subject["memory"] = json!({"time": time, "workingSetBytes": usage.working_set_bytes});
            subject
        };
        let container =
            |it: &ContainerUsage| with(json!({"name": it.name, "startTime": to_api(it.started_at)}), it.usage);
        let pods = self.pods.iter().map(|(view, containers)| {
            let metadata = &view.metadata;
            let pod = json!({
                "podRef": {"name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid},
                "startTime": view.start_time,
                "containers": containers.iter().map(container).collect::<Vec<_>>(),
            });
            with(pod, Usage::sum(containers))
        });
        json!({"node": with(json!({"nodeName": self.name}), self.node), "pods": pods.collect::<Vec<_>>()})
    }

    /// The kubelet's `/metrics/resource`. Names are DNS labels, so they need no escaping.
    pub fn exposition(&self) -> String {
        let (mut pods, mut containers) = (Vec::new(), Vec::new());
        for (view, own) in &self.pods {
            let labels = format!("namespace=\"{}\",pod=\"{}\"", view.metadata.namespace, view.metadata.name);
            containers.extend(own.iter().map(|it| (format!("{{container=\"{}\",{labels}}}", it.name), it.usage)));
            pods.push((format!("{{{labels}}}"), Usage::sum(own)));
        }
        type Read = fn(&Usage) -> f64;
        let metrics: [(_, _, Read); 2] = [
            ("cpu_usage_seconds_total", "counter", |usage| usage.cpu_nanos as f64 / 1e9),
            ("memory_working_set_bytes", "gauge", |usage| usage.working_set_bytes as f64),
        ];
        let (mut text, millis) = (String::new(), between(UNIX_EPOCH, self.at).as_millis());
        for (level, samples) in [("container", containers), ("node", vec![(String::new(), self.node)]), ("pod", pods)] {
            for (name, kind, value) in metrics {
                // Writing to a String cannot fail.
                let _ = writeln!(text, "# TYPE {level}_{name} {kind}");
                for (labels, usage) in &samples {
                    let _ = writeln!(text, "{level}_{name}{labels} {} {millis}", value(usage));
                }
            }
        }
        text
    }
}
