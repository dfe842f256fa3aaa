//! The node's flags of `coracle up`.

use std::path::PathBuf;
use std::time::Duration;

use coracle_model::resources::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS, ResourceList};
use coracle_model::{Quantity, names, positive_duration};

use crate::pressure::Thresholds;
use crate::retry::BackOff;

const MOST_SIMULATED_NODES: i64 = 10_000;
const LONGEST_PERIOD: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, clap::Parser)]
pub struct Flags {
    /// Labels for the local node, such as disk=ssd,zone=a
    #[arg(long, value_name = "LABELS", value_delimiter = ',', value_parser = label)]
    pub(crate) node_labels: Vec<(String, String)>,
    /// How many pods the local node takes
    #[arg(long, value_name = "N", default_value_t = 110)]
    pub(crate) max_pods: u16,
    /// Add nodes whose pods go through their states with no container
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=MOST_SIMULATED_NODES))]
    pub(crate) simulated_nodes: u16,
    /// The resources of each simulated node. Those left out keep their default
    #[arg(long, value_name = "RESOURCES", default_value = "cpu=8,memory=32Gi,pods=110", value_parser = node_size)]
    pub(crate) simulated_node_size: ResourceList,
    /// A folder of pod manifests for the local node to keep running
    #[arg(long, value_name = "DIR")]
    pub(crate) static_pods: Option<PathBuf>,
    /// The folder for CSI drivers and device plug-ins [default: the cluster's own, which pods see as /var/lib/kubelet]
    #[arg(long, value_name = "DIR")]
    pub(crate) root_dir: Option<PathBuf>,
    /// The first delay before a crashing container is restarted
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = period)]
    crash_backoff_first: Duration,
    /// The longest delay before a crashing container is restarted
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = period)]
    crash_backoff_longest: Duration,
    /// Evict pods below these amounts or percentages of memory.available, nodefs.available, nodefs.inodesFree and
    /// pid.available. With <500Mi<5%, both must hold
    #[arg(long, value_name = "THRESHOLDS", default_value = Thresholds::DEFAULT)]
    pub(crate) eviction_hard: Thresholds,
    /// How long a pressure condition outlasts the shortage
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = period)]
    pub(crate) eviction_pressure_transition_period: Duration,
    /// How often free memory, disk and process ids, and the disk use of pods with limits, are measured
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = period)]
    pub(crate) housekeeping_interval: Duration,
    /// Remove unused images while less than this much disk is free
    #[arg(long, value_name = "BYTES", default_value = "2Gi")]
    pub(crate) image_gc_below: Quantity,
    /// Sysctls that pods may set beyond the safe ones, such as kernel.msg*,net.core.somaxconn
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',')]
    pub(crate) allowed_unsafe_sysctls: Vec<String>,
}

impl Default for Flags {
    fn default() -> Self {
        clap::Parser::parse_from(["coracle"])
    }
}

impl Flags {
    pub fn simulates(&self) -> bool {
        self.simulated_nodes > 0
    }

    pub(crate) fn crash_back_off(&self) -> BackOff {
        BackOff { first: self.crash_backoff_first, longest: self.crash_backoff_longest }
    }
}

fn period(text: &str) -> Result<Duration, &'static str> {
    Some(positive_duration(text)?).filter(|period| *period <= LONGEST_PERIOD).ok_or("it must be at most 24h")
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let pair =
        text.split_once('=').filter(|(key, value)| names::is_qualified_name(key) && names::is_label_value(value));
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("give labels as KEY=VALUE")
}

fn node_size(text: &str) -> Result<ResourceList, String> {
    let gibibytes = |count: i64| Quantity::from_bytes(count << 30);
    let defaults = [
        (CPU, Quantity::from_count(8)),
        (MEMORY, gibibytes(32)),
        (EPHEMERAL_STORAGE, gibibytes(100)),
        (PODS, Quantity::from_count(110)),
    ];
    let mut size = ResourceList(defaults.into_iter().map(|(name, amount)| (name.into(), amount)).collect());
    for part in text.split(',') {
        let (name, amount) =
            part.trim().split_once('=').ok_or("give resources as NAME=AMOUNT, such as cpu=2,memory=4Gi")?;
        let is_extended = names::is_qualified_name(name) && (name.contains('/') || name.starts_with("hugepages-"));
        if size.get(name).is_none() && !is_extended {
            return Err(format!("{name:?} is not cpu, memory, ephemeral-storage, pods or a name like nvidia.com/gpu"));
        }
        match amount.parse::<Quantity>().map_err(|error| format!("{name}: {error}"))? {
            amount if amount.is_negative() => return Err(format!("{name} must not be negative")),
            amount => size.0.insert(name.into(), amount),
        };
    }
    Ok(size)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_size_keeps_the_defaults_that_it_leaves_out() {
        let size = json!({"cpu": "2", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110", "a.io/gpu": "1"});
        assert_eq!(json!(node_size("cpu=2, a.io/gpu=1").unwrap()), size);
        for wrong in ["cpus=2", "cpu", "cpu=-1", "memory=4GB", ""] {
            assert!(node_size(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn periods_need_a_unit_and_a_length() {
        assert_eq!(period("1m30s"), Ok(Duration::from_secs(90)));
        assert_eq!(Flags::default().crash_back_off().longest, Duration::from_secs(300));
        assert!(["10", "0s", "-1s", "999h"].iter().all(|wrong| period(wrong).is_err()));
    }
}
