//! Pods through each format and protocol, and through selectors.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use coracle_model::resource::PODS;
use coracle_schema::protobuf;
use serde_json::json;

use super::api::{pod_spec, rate, token_for};
use super::report::{Figures, Unit, grouped};
use super::target::Target;
use super::wire::{JSON, PROTOBUF, Wire, count};

const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
const METADATA: &str = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io";
const MARKER: &str = "counted-once";
const MANY: usize = 5000;
const REQUESTS: usize = 3000;

pub fn run(target: &Target, figures: &mut Figures) -> Result<()> {
    for (pods, repeats) in [(10, 51), (MANY, 3)] {
        let namespace = target.namespace()?;
        let pod = |number: usize| {
            let labels = json!({"app": format!("app-{}", number % 100), "marker": MARKER});
            let mut pod =
                json!({"metadata": {"name": format!("web-{number}"), "labels": labels}, "spec": pod_spec(target)});
            pod["spec"]["nodeName"] = json!(format!("node-{}", number % 100));
            pod
        };
        target.create_all(PODS, &namespace, (0..pods).map(pod))?;
        let (all, some) = (grouped(pods), pods.div_ceil(100));
        for (name, accept, query, expected) in [
            (format!("List {all} pods as JSON"), JSON, "", pods),
            (format!("List {all} pods as protobuf"), PROTOBUF, "", pods),
            (format!("List {all} pods as a Table"), TABLE, "", pods),
            (format!("List {all} pods as metadata"), METADATA, "", pods),
            (format!("The first page of {all} pods"), JSON, "limit=500", pods.min(500)),
            (format!("Select {some} of {all} pods by label"), JSON, "labelSelector=app%3Dapp-7", some),
            (format!("Select {some} of {all} pods by field"), JSON, "fieldSelector=spec.nodeName%3Dnode-7", some),
        ] {
            let (wire, path) = (Wire::new(target, accept)?, format!("/api/v1/namespaces/{namespace}/pods?{query}"));
            for _ in 0..repeats {
                let began = Instant::now();
                let listed = target.block_on(async { count(wire.get(&path).await?, MARKER, usize::MAX).await })?;
                figures.time(&name, began.elapsed());
                ensure!(listed == expected, "{name}: got {listed}");
            }
        }
    }
    single_objects(target, figures)
}

fn single_objects(target: &Target, figures: &mut Figures) -> Result<()> {
    let namespace = target.namespace()?;
    let token = token_for(target, PODS, &namespace)?;
    target.create(PODS, &namespace, json!({"metadata": {"name": "web"}, "spec": pod_spec(target)}))?;
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "web-"}, "spec": pod_spec(target)});
    let url = format!("{}/api/v1/namespaces/{namespace}/pods", target.access.server);
    for (name, format, body, protocol) in [
        ("as protobuf", PROTOBUF, protobuf::encode(&pod)?, ["-c4", "-m8"]),
        ("over HTTP/1.1", JSON, pod.to_string().into_bytes(), ["-c32", "--h1"]),
    ] {
        let file = target.folder.path().join("body");
        std::fs::write(&file, body)?;
        let h2load = |requests: usize| {
            let mut command = Command::new("h2load");
            command.args(protocol).arg(format!("-n{requests}"));
            for (header, value) in
                [("authorization", &*format!("Bearer {token}")), ("accept", format), ("content-type", format)]
            {
                command.arg("-H").arg(format!("{header}: {value}"));
            }
            command
        };
        figures.add(
            &format!("Pod creates {name}"),
            Unit::PerSecond,
            rate(h2load(REQUESTS).arg("-d").arg(&file).arg(&url))?,
        );
        figures.add(
            &format!("Pod gets {name}"),
            Unit::PerSecond,
            rate(h2load(3 * REQUESTS).arg(format!("{url}/web")))?,
        );
    }
    Ok(())
}
