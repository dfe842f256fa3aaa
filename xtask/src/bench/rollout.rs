//! Real pods: from creating a Deployment to an answer, rolling updates and Jobs.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use coracle_client::{Cache, MetaOnly, PatchKind, Scope};
use coracle_model::resource::{DEPLOYMENTS, JOBS, PODS, SERVICES};
use coracle_model::{Meta, ObjectKey};
use serde::Deserialize;
use serde_json::{Value, json};

use super::report::{Figures, grouped};
use super::target::{PATIENCE, Target, poll};

const REPEATS: usize = 3;

#[derive(Deserialize)]
pub struct WithStatus {
    metadata: Meta,
    #[serde(default)]
    pub status: Value,
}

coracle_client::view!(WithStatus);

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

pub fn many_pods(target: &Target, figures: &mut Figures, pods: usize) -> Result<()> {
    let (namespace, count) = (warm_namespace(target)?, grouped(pods));
    figures.time(&format!("{count} pods ready"), roll_out(target, &namespace, pods, &Value::Null)?);
    target.measure_memory(figures, &format!("Memory with {count} pods"));
    figures.time(&format!("{count} pods deleted"), remove(target, &namespace)?);
    Ok(())
}

pub fn rolling_updates(target: &Target, figures: &mut Figures) -> Result<()> {
    let namespace = warm_namespace(target)?;
    for replicas in [3, 30] {
        roll_out(target, &namespace, replicas, &json!({"httpGet": {"path": "/ready", "port": 8080}}))?;
        let patch = json!({"spec": {"template": {"metadata": {"labels": {"release": "second"}}}}});
        let began = Instant::now();
        target.block_on(target.client.patch(
            DEPLOYMENTS,
            &ObjectKey::new(&namespace, "web"),
            PatchKind::Merge,
            patch,
        ))?;
        target.wait_for::<WithStatus>(DEPLOYMENTS, Scope::namespace(&namespace), |all| {
            let is_whole = |status: &Value| {
                ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == replicas)
            };
            all.all().iter().any(|web| web.status["observedGeneration"] == 2 && is_whole(&web.status))
        })?;
        figures.time(&format!("A rolling update of {replicas} pods"), began.elapsed());
        remove(target, &namespace)?;
    }
    Ok(())
}

pub fn jobs(target: &Target, figures: &mut Figures) -> Result<()> {
    let namespace = warm_namespace(target)?;
    let container = json!({"name": "work", "image": target.image, "command": ["true"]});
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
    for (name, completions) in [("A Job of one pod", 1), ("A Job of 40 pods, ten at a time", 40)] {
        let key = ObjectKey::new(&namespace, &format!("job-{completions}"));
        let spec = json!({"completions": completions, "parallelism": 10, "template": template});
        let began = Instant::now();
        target.create(JOBS, &namespace, json!({"metadata": {"name": key.name}, "spec": spec}))?;
        target.wait_for::<WithStatus>(JOBS, Scope::object(&key), |all| {
            all.get(&key)
                .is_some_and(|job| job.status["completionTime"].is_string() && job.status["succeeded"] == completions)
        })?;
        figures.time(name, began.elapsed());
    }
    Ok(())
}

/// A namespace in which one pod has run, so that the image is present.
pub fn warm_namespace(target: &Target) -> Result<String> {
    let namespace = target.namespace()?;
    roll_out(target, &namespace, 1, &Value::Null)?;
    remove(target, &namespace)?;
    Ok(namespace)
}

pub fn roll_out(target: &Target, namespace: &str, replicas: usize, probe: &Value) -> Result<Duration> {
    let deployments = target.block_on(async {
        let cache = Cache::<WithStatus>::start(&target.client, DEPLOYMENTS, Scope::namespace(namespace));
        cache.try_synced().await.map(|()| cache)
    })?;
    let pod = json!({"containers": [{"name": "web", "image": target.image, "readinessProbe": probe}]});
    let service = json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 8080}]}});

    let began = Instant::now();
    target.create(DEPLOYMENTS, namespace, deployment("web", replicas, pod))?;
    let service = target.create(SERVICES, namespace, service)?;
    let is_ready =
        |cache: &Cache<WithStatus>| cache.named(namespace, "web").filter(|web| web.status["readyReplicas"] == replicas);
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
    target.wait_for::<MetaOnly>(PODS, Scope::namespace(namespace), Cache::is_empty)?;
    let took = began.elapsed();
    std::thread::sleep(Duration::from_secs(2));
    Ok(took)
}
