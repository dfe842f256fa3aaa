//! Deployments of 200 pods, created and bound on Node objects that no kubelet stands behind.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use coracle_client::{Scope, Verb};
use coracle_model::Time;
use coracle_model::node::Node;
use coracle_model::pod::Pod;
use coracle_model::resource::{DEPLOYMENTS, NODES, PODS};
use serde_json::{Value, json};

use super::report::Figures;
use super::rollout::{WithStatus, deployment};
use super::target::{Target, poll};

const REPLICAS: usize = 200;
const HOSTNAME: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
/// As many of these pods' requests as fit a node.
const PODS_PER_NODE: usize = 40;

pub fn ten_thousand(target: &Target, figures: &mut Figures) -> Result<()> {
    bind(target, figures, "10,000 pods on 1,000 nodes", 50, 1000, false)
}

pub fn spread(target: &Target, figures: &mut Figures) -> Result<()> {
    bind(target, figures, "10,000 pods with spread and anti-affinity", 50, 1000, true)
}

pub fn large(target: &Target, figures: &mut Figures) -> Result<()> {
    bind(target, figures, "150,000 pods on 5,000 nodes", 750, 5000, false)
}

fn bind(
    target: &Target,
    figures: &mut Figures,
    name: &str,
    deployments: usize,
    nodes: usize,
    apart: bool,
) -> Result<()> {
    add_nodes(target, nodes)?;
    let namespace = target.namespace()?;
    let scope = Scope::namespace(&namespace);

    let began = Instant::now();
    for app in (0..deployments).map(|number| format!("app-{number}")) {
        target.create(DEPLOYMENTS, &namespace, deployment(&app, REPLICAS, pod_spec(target, &app, apart)))?;
    }
    let pause = Duration::from_millis(deployments as u64);
    poll("every pod to exist", pause, || {
        let all = target.block_on(target.client.list::<WithStatus>(DEPLOYMENTS, &scope))?;
        Ok(all.iter().all(|deployment| deployment.status["replicas"] == REPLICAS))
    })?;
    poll("every pod to be bound", pause, || {
        let unbound = scope.clone().fields("spec.nodeName=").request(Verb::List, PODS).param("limit", "1");
        let list: Value = target.block_on(target.client.call(unbound))?.decode()?;
        Ok(list["items"][0].is_null() && list["metadata"]["continue"].is_null())
    })?;
    figures.rate(&format!("{name}, created and bound"), deployments * REPLICAS, began.elapsed());
    target.measure_memory(figures, &format!("Memory with {name}"));

    let pods = target.block_on(target.client.list::<Pod>(PODS, &scope))?;
    ensure!(pods.len() == deployments * REPLICAS, "found {} pods", pods.len());
    let mut neighbours: HashMap<_, usize> = HashMap::new();
    for pod in &pods {
        *neighbours.entry((&pod.node_name, pod.metadata.labels.get("app").filter(|_| apart))).or_default() += 1;
    }
    let crowded = neighbours.iter().find(|(_, count)| **count > if apart { 1 } else { PODS_PER_NODE });
    ensure!(crowded.is_none(), "a node holds too many pods: {crowded:?}");
    Ok(())
}

fn pod_spec(target: &Target, app: &str, apart: bool) -> Value {
    let requests = json!({"cpu": "100m", "memory": "64Mi"});
    let mut spec = json!({"containers": [{"name": "web", "image": target.image, "resources": {"requests": requests}}]});
    if apart {
        let selector = json!({"matchLabels": {"app": app}});
        spec["topologySpreadConstraints"] = json!([{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]);
        let terms = json!([{"topologyKey": HOSTNAME, "labelSelector": selector}]);
        spec["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    }
    spec
}

pub fn add_nodes(target: &Target, count: usize) -> Result<()> {
    let node = |number: usize| {
        let (name, size) = (format!("node-{number}"), json!({"cpu": "4", "memory": "16Gi", "pods": "110"}));
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": Time::now(), "lastTransitionTime": Time::now()});
        json!({
            "metadata": {"name": name, "labels": {HOSTNAME: name, ZONE: format!("zone-{}", number % 3)}},
            "status": {"capacity": size, "allocatable": size, "conditions": [ready]},
        })
    };
    target.create_all(NODES, "", (0..count).map(node))?;
    poll("the nodes to lose their not-ready taint", Duration::from_millis(500), || {
        let nodes = target.block_on(target.client.list::<Node>(NODES, &Scope::default()))?;
        Ok(nodes.iter().all(|node| node.spec.taints.is_empty()))
    })
}
