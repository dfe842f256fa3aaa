//! The standard plug-in points: Debian's containerd over CRI, and a CSI driver and a device plug-in of our own.

mod containerd;
mod cri;
mod csi;
mod devices;
#[path = "../node/pods.rs"]
pub mod pods;
mod provided;

use coracle_testkit::{Cluster, eventually};
use serde_json::Value;

/// Waits until `coracle why TARGET` finds `cause`, with `says` in its summary or its fix.
#[track_caller]
fn expect_finding(cluster: &Cluster, target: &str, cause: &str, says: &str) {
    eventually(cause, || {
        let ran = cluster.run(&format!("coracle why -o json {target}"));
        let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_default();
        let finding = &report["findings"][0];
        let is_it = finding["cause"] == cause && format!("{} {}", finding["summary"], finding["fix"]).contains(says);
        is_it.then_some(()).ok_or_else(|| format!("{}{}", ran.stdout, ran.stderr))
    });
}
