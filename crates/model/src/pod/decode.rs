//! A pod as JSON holds it, and its reduction to the view.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{
    Affinity, Claim, Container, ContainerStatus, Phase, Pod, PodCondition, Port, Role, Spec, Spread, Terminated,
};
use crate::node::Toleration;
use crate::resources::{ContainerResources, PodResources, Requirements, ResourceList};
use crate::{Labels, Meta, Str, Time, null_as_default};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WirePod {
    metadata: Meta,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireSpec {
    #[serde(deserialize_with = "null_as_default")]
    containers: Vec<WireContainer>,
    init_containers: Vec<WireContainer>,
    ephemeral_containers: Vec<WireContainer>,
    overhead: ResourceList,
    resources: Requirements,
    restart_policy: Str,
    active_deadline_seconds: Option<i64>,
    termination_grace_period_seconds: Option<i64>,
    hostname: Str,
    subdomain: Str,
    host_network: bool,
    node_name: Str,
    scheduler_name: Str,
    scheduling_gates: Vec<Named>,
    priority: i32,
    preemption_policy: Str,
    node_selector: Labels,
    affinity: Option<Box<Affinity>>,
    tolerations: Box<[Toleration]>,
    topology_spread_constraints: Box<[Spread]>,
    service_account_name: Str,
    image_pull_secrets: Vec<Named>,
    resource_claims: Vec<Named>,
    volumes: Vec<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireContainer {
    name: Str,
    image: Str,
    restart_policy: Str,
    resources: Requirements,
    ports: Box<[Port]>,
    env: Vec<Source>,
    env_from: Vec<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    #[serde(alias = "secretName", alias = "claimName")]
    name: Str,
}

/// A volume, a variable, or a part of one: all the places that name another object have this shape.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    name: Str,
    #[serde(alias = "secretRef", alias = "secretKeyRef", alias = "nodePublishSecretRef")]
    secret: Option<Named>,
    #[serde(alias = "configMapRef", alias = "configMapKeyRef")]
    config_map: Option<Named>,
    persistent_volume_claim: Option<Named>,
    ephemeral: Option<IgnoredAny>,
    value_from: Option<Box<Source>>,
    projected: Option<Box<Source>>,
    csi: Option<Box<Source>>,
    sources: Option<Vec<Source>>,
}

impl Source {
    fn collect(&self, secrets: &mut Vec<Str>, config_maps: &mut Vec<Str>) {
        secrets.extend(self.secret.iter().map(|named| named.name.clone()));
        config_maps.extend(self.config_map.iter().map(|named| named.name.clone()));
        let parts = [&self.value_from, &self.projected, &self.csi].into_iter().flat_map(Option::as_deref);
        parts.chain(self.sources.iter().flatten()).for_each(|part| part.collect(secrets, config_maps));
    }

    fn into_claim(self) -> Option<Claim> {
        let ephemeral = self.ephemeral.map(|_| Claim::Ephemeral(self.name));
        self.persistent_volume_claim.map(|named| Claim::Named(named.name)).or(ephemeral)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    phase: Phase,
    reason: Str,
    nominated_node_name: Str,
    start_time: Option<Time>,
    #[serde(rename = "podIP")]
    pod_ip: Str,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<WireAddress>,
    conditions: Box<[PodCondition]>,
    init_container_statuses: Vec<WireContainerStatus>,
    container_statuses: Vec<WireContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireAddress {
    ip: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireContainerStatus {
    name: Str,
    restart_count: i32,
    ready: bool,
    state: WireState,
    resources: Option<Requirements>,
    allocated_resources: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireState {
    running: Option<IgnoredAny>,
    terminated: Option<Box<Terminated>>,
}

impl WireSpec {
    fn reduce(self) -> (Spec, PodResources) {
        let (mut secrets, mut config_maps) = (names(self.image_pull_secrets).into_vec(), Vec::new());
        let all_containers = self.init_containers.iter().chain(&self.containers).chain(&self.ephemeral_containers);
        let sources = all_containers.flat_map(|container| container.env.iter().chain(&container.env_from));
        sources.chain(&self.volumes).for_each(|source| source.collect(&mut secrets, &mut config_maps));

        let mut containers = Vec::with_capacity(self.init_containers.len() + self.containers.len());
        let mut split = |wire: WireContainer, role| {
            let role = if role == Role::Init && wire.restart_policy == "Always" { Role::Sidecar } else { role };
            let requests = (&wire.resources.requests).into();
            containers.push(Container {
                name: wire.name.clone(),
                image: wire.image,
                role,
                requests,
                ports: wire.ports,
            });
            ContainerResources { name: wire.name, resources: wire.resources, restart_policy: wire.restart_policy }
        };
        let resources = PodResources {
            init_containers: self.init_containers.into_iter().map(|wire| split(wire, Role::Init)).collect(),
            containers: self.containers.into_iter().map(|wire| split(wire, Role::Main)).collect(),
            overhead: self.overhead,
            resources: self.resources,
        };
        let spec = Spec {
            containers: containers.into(),
            pod_requests: (&resources.resources.requests).into(),
            restart_policy: self.restart_policy,
            active_deadline_seconds: self.active_deadline_seconds,
            termination_grace_period_seconds: self.termination_grace_period_seconds,
            subdomain: self.subdomain,
            host_network: self.host_network,
            scheduler_name: self.scheduler_name,
            scheduling_gates: names(self.scheduling_gates),
            priority: self.priority,
            never_preempts: self.preemption_policy == "Never",
            node_selector: self.node_selector,
            affinity: self.affinity,
            tolerations: self.tolerations,
            spread: self.topology_spread_constraints,
            service_account: self.service_account_name,
            claims: self.volumes.into_iter().filter_map(Source::into_claim).collect(),
            resource_claims: names(self.resource_claims),
            secrets: sorted(secrets),
            config_maps: sorted(config_maps),
        };
        (spec, resources)
    }
}

impl From<WireSpec> for Spec {
    fn from(wire: WireSpec) -> Self {
        wire.reduce().0
    }
}

impl From<WirePod> for Pod {
    fn from(WirePod { metadata, mut spec, status }: WirePod) -> Self {
        let (node_name, hostname) = (std::mem::take(&mut spec.node_name), std::mem::take(&mut spec.hostname));
        let (spec, mut resources) = spec.reduce();
        count_what_is_allocated(&mut resources, &status);
        let others = status.pod_ips.iter().map(|address| &address.ip).filter(|ip| **ip != status.pod_ip);
        let statuses = status.init_container_statuses.into_iter().chain(status.container_statuses);
        let container_statuses = statuses.map(|wire| ContainerStatus {
            name: wire.name,
            restart_count: wire.restart_count,
            ready: wire.ready,
            running: wire.state.running.is_some(),
            terminated: wire.state.terminated,
        });
        Self {
            metadata,
            spec: share(spec),
            node_name,
            hostname,
            requests: resources.requests().into(),
            phase: status.phase,
            reason: status.reason,
            nominated_node_name: status.nominated_node_name,
            start_time: status.start_time,
            ips: [&status.pod_ip].into_iter().chain(others).filter_map(|ip| ip.parse().ok()).collect(),
            conditions: status.conditions,
            container_statuses: container_statuses.collect(),
        }
    }
}

/// A container that is shrinking still holds its old amount, and one whose resize cannot be done holds only that.
fn count_what_is_allocated(resources: &mut PodResources, status: &WireStatus) {
    let infeasible = status.conditions.iter().any(|c| c.kind == "PodResizePending" && c.reason() == "Infeasible");
    let inits = resources.init_containers.iter_mut().map(|each| (each, &status.init_container_statuses));
    for (container, statuses) in inits.chain(resources.containers.iter_mut().map(|c| (c, &status.container_statuses))) {
        let Some(reported) = statuses.iter().find(|reported| reported.name == container.name) else { continue };
        let Some(actual) = &reported.resources else { continue };
        let requests = &mut container.resources.requests;
        if infeasible {
            requests.0.clear();
        }
        requests.raise_to(&actual.requests);
        requests.raise_to(&reported.allocated_resources);
    }
}

fn names(list: Vec<Named>) -> Box<[Str]> {
    list.into_iter().map(|named| named.name).collect()
}

fn sorted(mut names: Vec<Str>) -> Box<[Str]> {
    names.sort();
    names.dedup();
    names.into()
}

/// The one copy of an equal spec. Those that no pod holds are dropped whenever the set would have to grow.
fn share(spec: Spec) -> Arc<Spec> {
    static SPECS: LazyLock<Mutex<HashSet<Arc<Spec>>>> = LazyLock::new(Mutex::default);
    let mut specs = SPECS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = specs.get(&spec) {
        return known.clone();
    }
    if specs.len() == specs.capacity() {
        specs.retain(|known| Arc::strong_count(known) > 1);
        let live = specs.len();
        specs.reserve(live);
    }
    let spec = Arc::new(spec);
    specs.insert(spec.clone());
    spec
}
