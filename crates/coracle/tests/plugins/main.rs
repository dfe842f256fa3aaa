//! The standard plug-in points: Debian's containerd over CRI, and a CSI driver and a device plug-in of our own.

mod containerd;
mod cri;
mod csi;
mod devices;
#[path = "../node/pods.rs"]
pub mod pods;
mod provided;

use coracle_testkit::{Cluster, Host, eventually};
use pods::Pods;
use serde_json::Value;

/// A cluster whose `loops` panic at each [`drill`].
fn start_for_drill(loops: &[&str], flags: &[&str]) -> Pods {
    Pods::start_on(Host::sealed().with_env("CORACLE_PANIC_DRILL", &loops.join(",")), flags)
}

/// Makes `loops` panic, and takes that out of the log, where it would fail the test.
#[track_caller]
fn drill(cluster: &Cluster, loops: &[&str]) {
    cluster.sh(&format!("kill -USR1 {}", cluster.pid()));
    for name in loops {
        cluster.wait_for(&format!("grep -m1 -c 'the loop {name} panicked' coracle.log"), "1");
    }
    cluster.sh("rm coracle.log");
}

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
