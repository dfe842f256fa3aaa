//! The shares and limits that the runtime is given.

use anyhow::bail;
use coracle_model::Quantity;
use coracle_model::resources::Qos;
use coracle_runtime::Resources;

use crate::node::Node;
use crate::spec::{CPU, MEMORY, Pod, Requirements};

const PAGE_BYTES: i64 = 4096;
const PROTECTED: i32 = -997;
const FIRST_TO_GO: i32 = 1000;

pub fn of_container(resources: &Requirements) -> Resources {
    let positive = |amount: i64| u64::try_from(amount).ok().filter(|amount| *amount > 0);
    Resources {
        cpu_request_millis: resources.requests.get(CPU).map(Quantity::milli).and_then(positive).unwrap_or_default(),
        cpu_limit_millis: resources.limits.get(CPU).map(Quantity::milli).and_then(positive),
        memory_limit_bytes: resources.limits.get(MEMORY).map(Quantity::value).and_then(positive),
        pids_limit: None,
    }
}

/// Containers are held to their own limits, so the pod has only those that are set for it as a whole.
pub fn of_pod(pod: &Pod) -> Resources {
    let cpu_request_millis = pod.resources().requests().get(CPU).unwrap_or_default().milli().unsigned_abs();
    Resources { cpu_request_millis, ..of_container(&pod.spec.resources) }
}

/// Refuses a limit that can only be a slip of the unit.
pub fn check(resources: &Requirements) -> anyhow::Result<()> {
    let Some(limit) = resources.limits.get(MEMORY).filter(|limit| (1..PAGE_BYTES).contains(&limit.value())) else {
        return Ok(());
    };
    let meant = if limit.is_whole() { limit.value() } else { limit.milli() };
    bail!(
        "the memory limit {limit} is {} bytes, too small to start a container; did you mean {meant}Mi?",
        limit.as_f64()
    )
}

/// When the machine runs out of memory, the kernel kills first what asked for least.
pub fn oom_score_adj(pod: &Pod, resources: &Requirements, node: &Node) -> i32 {
    match pod.resources().qos() {
        _ if pod.is_critical() => PROTECTED,
        Qos::Guaranteed => PROTECTED,
        Qos::BestEffort => FIRST_TO_GO,
        Qos::Burstable => {
            let capacity = node.identity.capacity.get(MEMORY).unwrap_or_default().as_f64().max(1.0);
            let thousandths = resources.requests.get(MEMORY).unwrap_or_default().as_f64() / capacity * 1000.0;
            FIRST_TO_GO.saturating_sub(thousandths as i32).clamp(FIRST_TO_GO + PROTECTED, FIRST_TO_GO - 1)
        }
    }
}
