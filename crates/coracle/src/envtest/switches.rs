//! `--feature-gates` and `--runtime-config`. Coracle has no such switches, so it takes only those that change nothing.

use anyhow::{Context, Result, ensure};

/// `AllBeta` is in neither list, since each of its values changes some gate.
const GATES: [(bool, &str); 2] = [(true, include_str!("gates_on.txt")), (false, include_str!("gates_off.txt"))];

/// Refuses a list of `NAME=VALUE` unless each value is the name's default in Kubernetes 1.34.
pub fn require_defaults(flag: &str, list: &str, default_of: fn(&str) -> Option<bool>) -> Result<()> {
    for switch in list.split(',').map(str::trim).filter(|switch| !switch.is_empty()) {
        let (name, value) = switch.split_once('=').unwrap_or((switch, "true"));
        let is_on = value.trim().to_lowercase().parse().with_context(|| format!("reading --{flag}={switch}"))?;
        ensure!(
            default_of(name.trim()) == Some(is_on),
            "--{flag}={switch} is not supported: Coracle serves what Kubernetes 1.34 serves by default"
        );
    }
    Ok(())
}

pub fn gate_default(name: &str) -> Option<bool> {
    let name = name.strip_prefix("kube:").unwrap_or(name);
    GATES.into_iter().find(|(_, gates)| gates.split_whitespace().any(|gate| gate == name)).map(|(is_on, _)| is_on)
}

/// Of `apps/v1`, `api/beta` and the like. Kubernetes 1.34 serves every stable version and no other.
pub fn api_default(name: &str) -> Option<bool> {
    (name != "api/all").then(|| !name.contains("alpha") && !name.contains("beta"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_may_only_be_set_to_its_default() {
        let takes = |list| require_defaults("feature-gates", list, gate_default).is_ok();
        assert!(takes("SidecarContainers=true, kube:WatchList=True,ImageVolume=false,"));
        for list in ["WatchList=false", "WatchList=true,ImageVolume=true", "Watch=true", "Watch=false", "WatchList=on"]
        {
            assert!(!takes(list), "{list}");
        }
    }

    #[test]
    fn only_stable_versions_may_be_on() {
        let takes = |list| require_defaults("runtime-config", list, api_default).is_ok();
        assert!(takes(
            "resource.k8s.io/v1=true,autoscaling/v2,api/ga=true,api/alpha=false,storage.k8s.io/v1beta1=false"
        ));
        for list in ["api/all=true", "api/all=false", "api/beta=true", "resource.k8s.io/v1alpha3", "batch/v1=false"] {
            assert!(!takes(list), "{list}");
        }
    }
}
