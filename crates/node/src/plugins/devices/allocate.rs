//! Chooses a pod's devices, and gives each container what their plug-in asks for.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use coracle_model::Quantity;
use coracle_runtime::{ContainerSpec, Device, Mount};

use super::inventory::{Grant, State};
use super::{PATIENCE, Plugin, api};
use crate::life::Refusal;
use crate::plugins::Plugins;
use crate::spec::{Member, Pod, Role};

/// How long a pod waits for a plug-in to come back, or for the pod before it to let go.
const WAIT_FOR_DEVICES: Duration = Duration::from_secs(10);

/// Does nothing for a pod that has its devices or needs none.
pub async fn allocate(plugins: &Plugins, pod: &Pod) -> Result<(), Refusal> {
    let (inventory, uid) = (&plugins.devices, pod.metadata.uid.as_str());
    let resources: Vec<String> = {
        let state = inventory.state.borrow();
        let is_wanted = |name: &&String| !state.grants.contains_key(uid) && pod.members().any(|it| asked(it, name) > 0);
        state.offers.keys().filter(is_wanted).cloned().collect()
    };
    if resources.is_empty() {
        return Ok(());
    }
    let granted = async {
        let (_turn, mut grants) = (inventory.choosing.lock().await, Vec::new());
        for resource in &resources {
            grants.extend(grant_resource(plugins, pod, resource).await?);
        }
        inventory.change_and_keep(|state| drop(state.grants.insert(uid.into(), grants)))
    };
    Box::pin(granted).await.map_err(|error: anyhow::Error| {
        Refusal::new("UnexpectedAdmissionError", format!("Allocate failed due to {error:#}, which is unexpected"))
    })
}

fn count(amount: Option<Quantity>) -> usize {
    amount.and_then(|amount| amount.value().try_into().ok()).unwrap_or_default()
}

fn asked(member: Member, resource: &str) -> usize {
    count(member.spec.resources.limits.get(resource))
}

async fn grant_resource(plugins: &Plugins, pod: &Pod, resource: &str) -> anyhow::Result<Vec<Grant>> {
    let (mut state, needed) = (plugins.devices.state.subscribe(), count(pod.resources().limits().get(resource)));
    let has_enough = |state: &State| state.free(resource).len() >= needed;
    let _ = tokio::time::timeout(WAIT_FOR_DEVICES, state.wait_for(has_enough)).await;
    let (plugin, mut free) = {
        let state = state.borrow();
        let plugin = state.healthy(resource).next().and(state.offers.get(resource)).and_then(|it| it.plugin.clone());
        (plugin, state.free(resource))
    };
    let plugin =
        plugin.with_context(|| format!("no healthy devices present; cannot allocate unhealthy devices {resource}"))?;

    // An init container has ended before the next container starts, so its devices serve again.
    let (mut spare, mut grants) = (BTreeSet::new(), Vec::new());
    for member in pod.members() {
        let (count, available) = (asked(member, resource), spare.len() + free.len());
        if count == 0 {
            continue;
        }
        ensure!(
            count <= available,
            "requested number of devices unavailable for {resource}. Requested: {count}, Available: {available}"
        );
        let ids = choose(&plugin, &spare, &free, count).await?;
        for id in &ids {
            free.remove(id);
            if member.role == Role::Init {
                spare.insert(id.clone());
            } else {
                spare.remove(id);
            }
        }
        grants.push(grant(plugins, &plugin, &member.spec.name, resource, ids).await?);
    }
    Ok(grants)
}

async fn choose(
    plugin: &Plugin,
    spare: &BTreeSet<String>,
    free: &BTreeSet<String>,
    count: usize,
) -> anyhow::Result<Vec<String>> {
    let mut preferred = Vec::new();
    if plugin.options.has_preferences && spare.len() < count {
        let (available, must_include) = (spare.union(free).cloned().collect(), spare.iter().cloned().collect());
        let request =
            api::AskPreference { container: Some(api::Choice { available, must_include, count: count as u64 }) };
        let answer: api::Chosen =
            plugin.link.call(PATIENCE, "/v1beta1.DevicePlugin/GetPreferredAllocation", request).await?;
        preferred = answer.container.unwrap_or_default().ids;
    }
    let (preferred, mut seen) = (preferred.iter().filter(|id| free.contains(*id)), BTreeSet::new());
    Ok(spare.iter().chain(preferred).chain(free).filter(|id| seen.insert(*id)).take(count).cloned().collect())
}

async fn grant(
    plugins: &Plugins,
    plugin: &Plugin,
    container: &str,
    resource: &str,
    ids: Vec<String>,
) -> anyhow::Result<Grant> {
    let request = api::Chosen { container: Some(api::Ids { ids: ids.clone() }) };
    let answer: api::Allocated = plugin.link.call(PATIENCE, "/v1beta1.DevicePlugin/Allocate", request).await?;
    let api::Allocation { env, mounts, devices, annotations, cdi_devices } =
        answer.container.context("no containers return in allocation response")?;
    let by_annotation = annotations.iter().find(|(key, _)| key.starts_with("cdi.k8s.io/")).map(|(_, names)| names);
    if let Some(name) = cdi_devices.first().map(|device| &device.name).or(by_annotation) {
        bail!("the plug-in for {resource} named the CDI device {name}, and this node does not read CDI specifications");
    }
    let inside = |path: String| Path::new("/").join(path);
    let mount = |api::Mount { container_path, host_path, read_only }| Mount {
        source: plugins.root.translate(host_path),
        destination: inside(container_path),
        read_only,
        ..Mount::default()
    };
    let device = |api::DeviceFile { container_path, host_path, permissions }| Device {
        source: plugins.root.translate(host_path),
        destination: inside(container_path),
        permissions,
    };
    Ok(Grant {
        container: container.into(),
        resource: resource.into(),
        ids,
        needs_pre_start: plugin.options.needs_pre_start,
        env,
        mounts: mounts.into_iter().map(mount).collect(),
        devices: devices.into_iter().map(device).collect(),
        annotations,
    })
}

/// Adds a container's devices before each of its starts. Its own variables and mounts win.
pub async fn equip(plugins: &Plugins, uid: &str, spec: &mut ContainerSpec) -> anyhow::Result<()> {
    let state = &plugins.devices.state;
    let grants = state.borrow().grants.get(uid).cloned().unwrap_or_default();
    let name = spec.name.clone();
    for grant in grants.into_iter().filter(|grant| grant.container == name) {
        if grant.needs_pre_start {
            let plugin = state.borrow().offers.get(&grant.resource).and_then(|offer| offer.plugin.clone());
            let plugin =
                plugin.with_context(|| format!("the device plug-in for {} has not registered", grant.resource))?;
            let started = plugin.link.call::<()>(
                PATIENCE,
                "/v1beta1.DevicePlugin/PreStartContainer",
                api::Ids { ids: grant.ids },
            );
            started.await.context("device plugin PreStartContainer rpc failed with err")?;
        }
        spec.env.splice(..0, grant.env);
        spec.annotations.extend(grant.annotations);
        for mount in grant.mounts {
            if spec.mounts.iter().all(|own| own.destination != mount.destination) {
                spec.mounts.push(mount);
            }
        }
        for device in grant.devices {
            if spec.devices.iter().all(|own| own.destination != device.destination) {
                spec.devices.push(device);
            }
        }
    }
    Ok(())
}
