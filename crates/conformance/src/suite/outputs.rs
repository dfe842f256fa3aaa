//! The pods of `outputs.yaml`, each judged by what it prints.

use serde_json::Value;

use super::Case;
use crate::kit::{Read, Test};

pub fn cases() -> Vec<Case> {
    Case::table("outputs", include_str!("outputs.yaml"), prints)
}

fn prints(t: &Test, _: &str, row: &Value) {
    t.create("configmaps", "source", "{data: {a: one, b: two}, binaryData: {raw: 3q2+7wD/}}");
    t.create("secrets", "source", "{stringData: {a: uno, b: dos}}");
    let (pod, output) = t.output("subject", &row["pod"]);
    for field in ["metadata.uid", "status.podIP", "status.hostIP"] {
        t.set(field, pod.at(field).text());
    }
    let addresses: Vec<_> = pod.at("status.hostIPs").items().iter().map(|entry| entry["ip"].text()).collect();
    t.set("status.hostIPs", addresses.join(","));
    let node = t.get(&format!("nodes/{}", pod.at("spec.nodeName").text()));
    for resource in ["cpu", "memory"] {
        t.set(
            &format!("allocatable.{resource}"),
            node["status"]["allocatable"][resource].quantity().expect("an amount").value(),
        );
    }
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(words(&output), words(&t.fill(row["prints"].text())));
}
