//! From creating a Deployment and its Service to ready pods and an answer.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use coracle_client::{Cache, MetaOnly, Scope};
use coracle_model::resource::{DEPLOYMENTS, PODS, SERVICES};
use coracle_model::{Meta, ObjectKey};
use serde::Deserialize;
use serde_json::{Value, json};

use super::report::Figures;
use super::target::{PATIENCE, Target, poll};

const REPEATS: usize = 3;

#[derive(Deserialize)]
pub struct Deployment {
    metadata: Meta,
    #[serde(default)]
    pub status: Value,
}

coracle_client::view!(Deployment);

pub fn deployment(name: &str, replicas: usize, pod_spec: Value) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod_spec},
        },
    })
}

pub fn three_pods(target: &Target, figures: &mut Figures) -> Result<()> {
    let namespace = warm_namespace(target)?;
    let probe = json!({"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 5});
    for (name, probe) in
        [("Apply to three ready pods and an answer", Value::Null), ("The same with a 5 s readiness period", probe)]
    {
        for _ in 0..REPEATS {
            figures.time(name, roll_out(target, &namespace, 3, &probe)?);
            remove(target, &namespace)?;
        }
    }
    Ok(())
}

pub fn hundred_pods(target: &Target, figures: &mut Figures) -> Result<()> {
    let namespace = warm_namespace(target)?;
    figures.time("100 pods ready", roll_out(target, &namespace, 100, &Value::Null)?);
    target.measure_memory(figures, "Memory with 100 pods");
    figures.time("100 pods deleted", remove(target, &namespace)?);
    Ok(())
}

/// A namespace in which one pod has run, so that the image is present.
fn warm_namespace(target: &Target) -> Result<String> {
    let namespace = target.namespace()?;
    roll_out(target, &namespace, 1, &Value::Null)?;
    remove(target, &namespace)?;
    Ok(namespace)
}

fn roll_out(target: &Target, namespace: &str, replicas: usize, probe: &Value) -> Result<Duration> {
    let deployments = target.block_on(async {
        let cache = Cache::<Deployment>::start(&target.client, DEPLOYMENTS, Scope::namespace(namespace));
        cache.try_synced().await.map(|()| cache)
    })?;
    let pod = json!({"containers": [{"name": "web", "image": target.image, "readinessProbe": probe}]});
    let service = json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 8080}]}});

    let began = Instant::now();
    target.create(DEPLOYMENTS, namespace, deployment("web", replicas, pod))?;
    let service = target.create(SERVICES, namespace, service)?;
    let is_ready =
        |cache: &Cache<Deployment>| cache.named(namespace, "web").filter(|web| web.status["readyReplicas"] == replicas);
    target.block_on(async { tokio::time::timeout(PATIENCE, deployments.wait_for(is_ready)).await })?;
    let address = SocketAddr::new(service["spec"]["clusterIP"].as_str().context("no ClusterIP")?.parse()?, 8080);
    poll("an answer", Duration::from_millis(1), || Ok(ask(address).is_ok()))?;
    Ok(began.elapsed())
}

/// Gives up on a connection quickly, since a packet sent before the rules exist is lost.
pub fn ask(address: SocketAddr) -> Result<String> {
    let mut connection = TcpStream::connect_timeout(&address, Duration::from_millis(10))?;
    connection.set_read_timeout(Some(Duration::from_secs(5)))?;
    connection.write_all(b"GET / HTTP/1.0\r\nHost: bench\r\n\r\n")?;
    let mut answer = String::new();
    connection.read_to_string(&mut answer)?;
    ensure!(answer.split(' ').nth(1) == Some("200"), "{address} answered {answer:?}");
    Ok(answer)
}

/// Returns how long the pods took to go, and then lets the cluster come to rest.
fn remove(target: &Target, namespace: &str) -> Result<Duration> {
    let began = Instant::now();
    for resource in [DEPLOYMENTS, SERVICES] {
        target.block_on(target.client.delete_with(resource, &ObjectKey::new(namespace, "web"), json!({})))?;
    }
    target.block_on(async {
        let pods = Cache::<MetaOnly>::start(&target.client, PODS, Scope::namespace(namespace));
        tokio::time::timeout(PATIENCE, pods.wait_for(|pods| pods.is_empty().then_some(()))).await
    })?;
    let took = began.elapsed();
    std::thread::sleep(Duration::from_secs(2));
    Ok(took)
}
