//! How many pods one metric calls for.

use std::collections::HashMap;
use std::sync::Arc;

use coracle_model::pod::{Phase, Pod, Role};
use coracle_model::resources::{CPU, ResourceList};
use coracle_model::{Meta, Quantity, Str, Time};
use serde::Deserialize;
use serde_json::{Value, json};

/// A ratio of use to target this near to one changes nothing.
const TOLERANCE: f64 = 0.1;
/// For this long after its start, a pod's CPU use counts only if it was measured while the pod was ready.
const WARM_UP_SECONDS: i64 = 300;
/// A pod that has been unready since this soon after its start has never been ready.
const FIRST_READINESS_SECONDS: i64 = 30;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metric {
    #[serde(rename = "type")]
    pub kind: Str,
    resource: Option<Source>,
    container_resource: Option<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    name: Str,
    container: Option<Str>,
    target: Goal,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Goal {
    average_utilization: Option<i32>,
    average_value: Option<Quantity>,
}

/// A PodMetrics.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    metadata: Meta,
    timestamp: Time,
    window: Str,
    containers: Vec<ContainerUsage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerUsage {
    name: Str,
    usage: ResourceList,
}

pub struct Demand {
    pub replicas: i32,
    /// The metric, in words.
    pub name: String,
    /// Its entry in `currentMetrics`.
    pub status: Value,
}

/// Sums over some pods, in thousandths.
#[derive(Clone, Copy, Default)]
struct Load {
    pods: f64,
    used: f64,
    requested: f64,
    target: f64,
}

impl Metric {
    pub fn demand(
        &self,
        current: i32,
        pods: &[Arc<Pod>],
        usage: &Result<Vec<Usage>, String>,
        now: Time,
    ) -> Result<Demand, String> {
        let Some(source) = self.resource.as_ref().or(self.container_resource.as_ref()) else {
            return Err(format!("{} metrics are not supported: use a Resource or ContainerResource metric", self.kind));
        };
        let by_request = source.target.average_value.is_none();
        let failed = |cause: &str| {
            format!("failed to get {} {}: {cause}", source.name, if by_request { "utilization" } else { "usage" })
        };
        let unavailable = |cause: &str| failed(&format!("unable to get metrics for resource {}: {cause}", source.name));
        let usage = usage.as_ref().map_err(|cause| unavailable(cause))?;
        if usage.is_empty() {
            return Err(unavailable("no metrics returned from resource metrics API"));
        }
        let [measured, unmeasured, starting] = source.loads(pods, usage, now).map_err(|cause| failed(&cause))?;
        if measured.pods == 0.0 || measured.target <= 0.0 {
            return Err(failed("did not receive metrics for targeted pods (pods might be unready)"));
        }

        let average = Quantity::from_milli((measured.used / measured.pods) as i64);
        let utilization = by_request.then(|| (measured.used * 100.0 / measured.requested) as i32);
        let reading = json!({"averageValue": average, "averageUtilization": utilization});
        let (field, noun) = if source.container.is_some() {
            ("containerResource", "container resource")
        } else {
            ("resource", "resource")
        };
        let entry = json!({"name": source.name, "container": source.container, "current": reading});
        Ok(Demand {
            replicas: replicas_for(current, measured, unmeasured, starting),
            name: format!(
                "{} {noun}{}",
                source.name,
                if by_request { " utilization (percentage of request)" } else { "" }
            ),
            status: json!({"type": self.kind, field: entry}),
        })
    }
}

/// Pods with no reading are taken to argue against the change that the others call for.
fn replicas_for(current: i32, measured: Load, unmeasured: Load, starting: Load) -> i32 {
    let grows = measured.used > measured.target;
    let (used, target, pods) = if grows {
        (
            measured.used,
            measured.target + unmeasured.target + starting.target,
            measured.pods + unmeasured.pods + starting.pods,
        )
    } else {
        let assumed = unmeasured.target.max(unmeasured.requested);
        (measured.used + assumed, measured.target + unmeasured.target, measured.pods + unmeasured.pods)
    };
    let replicas = (used * pods / target).ceil() as i32;
    match (used / target - 1.0, grows) {
        (excess, true) if excess > TOLERANCE => replicas.max(current),
        (excess, false) if excess < -TOLERANCE => replicas.min(current),
        _ => current,
    }
}

impl Source {
    fn covers(&self, container: &str) -> bool {
        self.container.as_ref().is_none_or(|only| only == container)
    }

    /// The load of the pods that have a reading, of those that lack one, and of those that are still starting.
    fn loads(&self, pods: &[Arc<Pod>], usage: &[Usage], now: Time) -> Result<[Load; 3], String> {
        let by_pod: HashMap<&Str, &Usage> = usage.iter().map(|usage| (&usage.metadata.name, usage)).collect();
        let [mut measured, mut unmeasured, mut starting] = [Load::default(); 3];
        for pod in pods.iter().filter(|pod| pod.is_active()) {
            let reading = by_pod.get(&pod.metadata.name).and_then(|usage| Some((self.used(usage)?, *usage)));
            let load = match reading {
                _ if pod.phase == Phase::Pending => &mut starting,
                None => &mut unmeasured,
                Some((_, usage)) if self.name == CPU && is_warming_up(pod, usage, now) => &mut starting,
                Some(_) => &mut measured,
            };
            let requested = if self.target.average_value.is_some() { 0.0 } else { self.requested(pod)? };
            let share = requested * f64::from(self.target.average_utilization.unwrap_or(100)) / 100.0;
            load.pods += 1.0;
            load.used += reading.map_or(0.0, |(used, _)| used);
            load.requested += requested;
            load.target += self.target.average_value.map_or(share, |value| value.milli() as f64);
        }
        Ok([measured, unmeasured, starting])
    }

    fn used(&self, usage: &Usage) -> Option<f64> {
        let covered = usage.containers.iter().filter(|container| self.covers(&container.name));
        covered
            .map(|container| Some(container.usage.get(&self.name)?.milli() as f64))
            .reduce(|sum, next| Some(sum? + next?))?
    }

    fn requested(&self, pod: &Pod) -> Result<f64, String> {
        let thousandths = |amount: i64| amount as f64 * if self.name == CPU { 1.0 } else { 1000.0 };
        let whole = pod.spec.pod_requests.get(&self.name);
        if whole > 0 && self.container.is_none() {
            return Ok(thousandths(whole));
        }
        let covered =
            pod.spec.containers.iter().filter(|container| container.role != Role::Init && self.covers(&container.name));
        covered
            .map(|container| match container.requests.get(&self.name) {
                0 => Err(format!(
                    "missing request for {} in container {} of Pod {}",
                    self.name, container.name, pod.metadata.name
                )),
                amount => Ok(thousandths(amount)),
            })
            .sum()
    }
}

fn is_warming_up(pod: &Pod, usage: &Usage, now: Time) -> bool {
    let Some((ready, started)) = pod.condition("Ready").zip(pod.start_time) else { return true };
    if started.plus_seconds(WARM_UP_SECONDS) > now {
        let window = coracle_model::positive_duration(&usage.window).unwrap_or_default();
        !ready.is_true() || usage.timestamp < ready.since + window
    } else {
        !ready.is_true() && ready.since < started.plus_seconds(FIRST_READINESS_SECONDS)
    }
}
