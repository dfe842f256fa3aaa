//! Holds pods to their `ephemeral-storage` limits and the `sizeLimit` of their `emptyDir` volumes.

use std::path::PathBuf;
use std::sync::Arc;

use coracle_model::Quantity;
use coracle_runtime::DiskUsage;

use crate::life::Outcome;
use crate::node::Host;
use crate::pod::Handle;
use crate::spec::{EPHEMERAL_STORAGE, Pod};
use crate::volume::disk;

/// Measures only the pods that have a limit, since that walks their files. Returns whether it evicted any.
pub async fn enforce_limits(host: &Host, residents: &[Arc<Handle>]) -> bool {
    let mut has_evicted = false;
    for handle in residents {
        if handle.life.lock().as_ref().is_some_and(|life| life.limits_storage && !life.is_ending())
            && let Ok(pod) = handle.read().await
            && !pod.is_critical()
            && let Some(message) = excess(host, handle, &pod).await
        {
            handle.send(Outcome::Evicted { message, pressure: false });
            has_evicted = true;
        }
    }
    has_evicted
}

async fn excess(host: &Host, handle: &Handle, pod: &Pod) -> Option<String> {
    let folders = host.folders(&pod.metadata.uid);
    let exceeded =
        |limit: Option<Quantity>, used: u64| limit.filter(|limit| (1..used).contains(&limit.value().unsigned_abs()));
    for (name, limit) in pod.disk_volume_limits() {
        if let Some(limit) = exceeded(Some(limit), usage(host, folders.empty_dirs().join(name)).await) {
            return Some(format!("Usage of EmptyDir volume {name:?} exceeds the limit \"{limit}\". "));
        }
    }
    let pod_limit = pod.resources().limits().get(EPHEMERAL_STORAGE)?;
    let (mut total, mut first_over) = (usage(host, folders.disk).await, None);
    for (member, launch) in handle.running(pod) {
        let used = handle.node.runtime.container_disk_usage(&launch.id).await.map_or(0, bytes_of);
        let over = exceeded(member.spec.resources.limits.get(EPHEMERAL_STORAGE), used);
        (total, first_over) = (total.saturating_add(used), first_over.or(over.map(|limit| (&member.spec.name, limit))));
    }
    match (exceeded(Some(pod_limit), total), first_over) {
        (Some(limit), _) => {
            Some(format!("Pod ephemeral local storage usage exceeds the total limit of containers {limit}. "))
        }
        (_, Some((name, limit))) => {
            Some(format!("Container {name} exceeded its local ephemeral storage limit \"{limit}\". "))
        }
        _ => None,
    }
}

pub fn bytes_of(usage: DiskUsage) -> u64 {
    usage.writable_bytes.saturating_add(usage.log_bytes)
}

/// A tree too deep to measure counts as over any limit, or hiding files would be a way round it.
pub async fn usage(host: &Host, folder: PathBuf) -> u64 {
    host.slow.run(move || Ok(disk::usage(&folder)?)).await.unwrap_or_else(|error| {
        tracing::warn!("measuring a pod's files: {error:#}");
        let is_too_deep = error.downcast_ref::<std::io::Error>().is_some_and(|error| error.raw_os_error().is_none());
        if is_too_deep { u64::MAX } else { 0 }
    })
}
