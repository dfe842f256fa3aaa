//! Amounts of CPU, memory and other resources, and what a pod's containers add up to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Quantity, Str};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
pub const PODS: &str = "pods";

/// Exact quantities by resource name, in which zero differs from absent. Caches hold [`Resources`] instead.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceList(pub BTreeMap<Str, Quantity>);

impl ResourceList {
    /// Reads a JSON object of quantities. Anything else gives an empty list.
    pub fn from_value(value: &Value) -> Self {
        Self::deserialize(value).unwrap_or_default()
    }

    pub fn get(&self, name: &str) -> Option<Quantity> {
        self.0.get(name).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, other: &Self) {
        other.iter().for_each(|(name, amount)| *self.0.entry(name.into()).or_default() += amount);
    }

    /// Raises each amount to at least `other`'s.
    pub fn raise_to(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.0.entry(name.into()).and_modify(|own| *own = amount.max(*own)).or_insert(amount);
        }
    }
}

/// Whole amounts in 32 bytes: millicores for CPU, and bytes or a count for the rest. Absent is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "ResourceList")]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    /// Sorted by name, with no zeros.
    others: Box<[(Str, i64)]>,
}

impl Resources {
    pub fn get(&self, name: &str) -> i64 {
        match name {
            CPU => self.cpu,
            MEMORY => self.memory,
            _ => self.others.iter().find(|(other, _)| other == name).map_or(0, |(_, amount)| *amount),
        }
    }

    /// Every amount that is not zero, CPU and memory first.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        [(CPU, self.cpu), (MEMORY, self.memory)].into_iter().filter(|(_, amount)| *amount != 0).chain(self.others())
    }

    /// Every amount but CPU and memory.
    pub fn others(&self) -> impl Iterator<Item = (&str, i64)> {
        self.others.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    /// An amount of the resource `name`, as people write it.
    pub fn quantity(name: &str, amount: i64) -> Quantity {
        match name {
            CPU => Quantity::from_milli(amount),
            MEMORY | EPHEMERAL_STORAGE => Quantity::from_bytes(amount),
            _ if is_huge_pages(name) => Quantity::from_bytes(amount),
            _ => Quantity::from_count(amount),
        }
    }
}

impl From<ResourceList> for Resources {
    fn from(list: ResourceList) -> Self {
        Self::from(&list)
    }
}

impl From<&ResourceList> for Resources {
    fn from(list: &ResourceList) -> Self {
        let others = list.iter().filter(|(name, amount)| ![CPU, MEMORY].contains(name) && !amount.is_zero());
        Self {
            cpu: list.get(CPU).unwrap_or_default().milli(),
            memory: list.get(MEMORY).unwrap_or_default().value(),
            others: others.map(|(name, amount)| (name.into(), amount.value())).collect(),
        }
    }
}

pub fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

/// The `resources` of a container or of a whole pod.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: ResourceList,
    pub limits: ResourceList,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerResources {
    pub name: Str,
    pub resources: Requirements,
    /// `Always` makes an init container a sidecar.
    pub restart_policy: Str,
}

/// Ordered from the first to be evicted to the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Qos {
    BestEffort,
    Burstable,
    Guaranteed,
}

/// The parts of a pod's spec that ask for resources.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodResources {
    pub containers: Vec<ContainerResources>,
    pub init_containers: Vec<ContainerResources>,
    pub overhead: ResourceList,
    /// Set for the pod as a whole, these take the place of the containers' sum.
    pub resources: Requirements,
}

impl PodResources {
    /// Reads a pod's `spec`. One of the wrong shape asks for nothing.
    pub fn from_spec(spec: &Value) -> Self {
        Self::deserialize(spec).unwrap_or_default()
    }

    /// What the pod needs of a node, overhead included.
    pub fn requests(&self) -> ResourceList {
        let mut total = self.peak(|container| &container.requests);
        total.0.extend(self.resources.requests.0.clone());
        total.add(&self.overhead);
        total
    }

    /// The sum of the limits that are set. Overhead is added only to those.
    pub fn limits(&self) -> ResourceList {
        let mut total = self.peak(|container| &container.limits);
        total.0.extend(self.resources.limits.0.clone());
        for (name, limit) in &mut total.0 {
            *limit += self.overhead.get(name).unwrap_or_default();
        }
        total
    }

    /// The most that the containers need at one time. An init container runs beside the sidecars before it.
    pub fn peak(&self, side: fn(&Requirements) -> &ResourceList) -> ResourceList {
        let (mut running, mut peak) = (ResourceList::default(), ResourceList::default());
        for container in &self.init_containers {
            if container.restart_policy == "Always" {
                running.add(side(&container.resources));
            } else {
                let mut during = running.clone();
                during.add(side(&container.resources));
                peak.raise_to(&during);
            }
        }
        self.containers.iter().for_each(|container| running.add(side(&container.resources)));
        running.raise_to(&peak);
        running
    }

    pub fn qos(&self) -> Qos {
        let amounts = |part: &Requirements| {
            [CPU, MEMORY].map(|name| [&part.requests, &part.limits].map(|list| list.get(name).unwrap_or_default()))
        };
        let judged: Vec<[Quantity; 2]> = if self.resources == Requirements::default() {
            self.containers.iter().chain(&self.init_containers).flat_map(|each| amounts(&each.resources)).collect()
        } else {
            amounts(&self.resources).into()
        };
        if judged.iter().flatten().all(|amount| amount.is_zero()) {
            Qos::BestEffort
        } else if judged.iter().all(|[request, limit]| request == limit && !limit.is_zero()) {
            Qos::Guaranteed
        } else {
            Qos::Burstable
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cpu(request: &str) -> Value {
        json!({"resources": {"requests": {"cpu": request}}})
    }

    fn sidecar(request: &str) -> Value {
        json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": request}}})
    }

    #[test]
    fn requests_are_the_peak_over_a_pods_life() {
        let millicores = |spec: Value| Resources::from(PodResources::from_spec(&spec).requests()).cpu;
        assert_eq!(millicores(json!({"containers": [cpu("100m"), cpu("200m")]})), 300);
        assert_eq!(millicores(json!({"containers": [cpu("100m")], "initContainers": [cpu("1"), cpu("2")]})), 2000);
        assert_eq!(millicores(json!({"containers": [cpu("1")], "initContainers": [sidecar("1"), cpu("2")]})), 3000);
        assert_eq!(millicores(json!({"containers": [cpu("500m")], "initContainers": [cpu("2"), sidecar("1")]})), 2000);
        assert_eq!(millicores(json!({"containers": [cpu("1")], "overhead": {"cpu": "250m"}})), 1250);
        assert_eq!(millicores(json!({"containers": [cpu("1")], "resources": {"requests": {"cpu": "4"}}})), 4000);
    }

    #[test]
    fn overhead_raises_only_limits_that_are_set() {
        let spec =
            json!({"containers": [{"resources": {"limits": {"cpu": "1"}}}], "overhead": {"cpu": "1", "memory": "1Mi"}});
        assert_eq!(json!(PodResources::from_spec(&spec).limits()), json!({"cpu": "2"}));
    }

    #[test]
    fn qos_looks_at_every_container_unless_the_pod_has_resources() {
        let both = json!({"cpu": "1", "memory": "1Gi"});
        let fixed = json!({"resources": {"requests": both, "limits": both}});
        let qos = |spec: Value| PodResources::from_spec(&spec).qos();
        assert_eq!(qos(json!({"containers": [{}, cpu("0")]})), Qos::BestEffort);
        assert_eq!(qos(json!({"containers": [fixed]})), Qos::Guaranteed);
        assert_eq!(qos(json!({"containers": [fixed], "initContainers": [{}]})), Qos::Burstable);
        assert_eq!(qos(json!({"containers": [{}], "resources": fixed["resources"]})), Qos::Guaranteed);
    }
}
