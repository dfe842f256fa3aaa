//! What a node says about itself.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::Context;
use coracle_model::node::{ARCHITECTURE, Effect, HOSTNAME_LABEL, SIMULATED, Taint};
use coracle_model::resources::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS, ResourceList};
use coracle_model::{Labels, Quantity, Str};
use coracle_runtime::Runtime;
use serde_json::{Value, json};

use super::{Host, machine};
use crate::Flags;
use crate::pressure::Signal;

const KUBELET_VERSION: &str = "v1.34.3";

pub struct Identity {
    pub name: Str,
    pub address: IpAddr,
    pub labels: Labels,
    pub taint: Option<Taint>,
    pub capacity: ResourceList,
    pub allocatable: ResourceList,
}

impl Identity {
    pub fn local(flags: &Flags, name: &str, address: Ipv4Addr, host: &Host) -> anyhow::Result<Self> {
        let cpus = std::thread::available_parallelism().context("counting CPUs")?.get();
        let (memory, (disk, _)) = (machine::memory()?, machine::disk(&host.data_dir)?);
        let sizes = |keeps_reserve: bool| {
            let bytes = |signal, capacity: u64| {
                let reserve = if keeps_reserve { flags.eviction_hard.of(signal, capacity) } else { None };
                let kibibytes = capacity.saturating_sub(reserve.unwrap_or_default()) / 1024;
                Quantity::from_bytes(i64::try_from(kibibytes * 1024).unwrap_or(i64::MAX))
            };
            let sizes = [
                (CPU, Quantity::from_count(cpus as i64)),
                (MEMORY, bytes(Signal::Memory, memory.capacity)),
                (EPHEMERAL_STORAGE, bytes(Signal::Disk, disk.capacity)),
                (PODS, Quantity::from_count(flags.max_pods.into())),
            ];
            ResourceList(sizes.into_iter().map(|(name, amount)| (name.into(), amount)).collect())
        };
        let labels = flags.node_labels.iter().fold(labels(name), |labels, (key, value)| labels.with(key, value));
        let (capacity, allocatable) = (sizes(false), sizes(true));
        Ok(Self { name: name.into(), address: address.into(), labels, taint: None, capacity, allocatable })
    }

    pub fn simulated(flags: &Flags, number: u16, address: Ipv4Addr, beside_real_node: bool) -> Self {
        let name = format!("sim-{number}");
        Self {
            labels: labels(&name).with(SIMULATED, "true"),
            name: name.into(),
            address: address.into(),
            taint: beside_real_node.then(|| Taint::new(SIMULATED, Effect::NoSchedule)),
            capacity: flags.simulated_node_size.clone(),
            allocatable: flags.simulated_node_size.clone(),
        }
    }

    /// All of a Node's status but its conditions.
    pub fn status(&self, runtime: &dyn Runtime, is_real: bool) -> Value {
        let fact = |path| if is_real { machine::fact(path) } else { String::new() };
        let release = fact("/etc/os-release");
        let system = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
        json!({
            "capacity": self.capacity,
            "allocatable": self.allocatable,
            "addresses": [{"type": "InternalIP", "address": self.address}, {"type": "Hostname", "address": self.name}],
            "nodeInfo": {
                "architecture": ARCHITECTURE,
                "operatingSystem": "linux",
                "osImage": system.unwrap_or_default().trim_matches('"'),
                "kernelVersion": fact("/proc/sys/kernel/osrelease"),
                "bootID": fact("/proc/sys/kernel/random/boot_id"),
                "machineID": fact("/etc/machine-id"),
                "systemUUID": fact("/sys/class/dmi/id/product_uuid"),
                "containerRuntimeVersion": format!("{}://{}", runtime.name(), runtime.version()),
                "kubeletVersion": KUBELET_VERSION,
                "kubeProxyVersion": "",
            },
        })
    }
}

fn labels(name: &str) -> Labels {
    let labels = [
        (HOSTNAME_LABEL, name),
        ("kubernetes.io/os", "linux"),
        ("kubernetes.io/arch", ARCHITECTURE),
        ("beta.kubernetes.io/os", "linux"),
        ("beta.kubernetes.io/arch", ARCHITECTURE),
    ];
    labels.into_iter().collect()
}
