//! Requests a second through the Ingress, and through nginx as a proxy for the same pods. It needs nginx and wrk.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use coracle_client::Scope;
use coracle_model::pod::Pod;
use coracle_model::resource::{DEPLOYMENTS, INGRESS_CLASSES, INGRESSES, PODS, SERVICES};
use serde_json::{Value, json};

use super::report::{Figures, Unit};
use super::rollout::{ask, deployment};
use super::target::{Target, poll};
use crate::workspace::output;

const REPLICAS: usize = 2;
const ROUNDS: usize = 3;
const POLL: Duration = Duration::from_millis(50);
const INGRESS: &str = "Requests through the Ingress (upstream has none: nginx)";
const NGINX: &str = "Requests through nginx as a proxy";
const NGINX_ADDRESS: &str = "127.0.0.1:8088";

/// At its best, and doing the same work: it keeps its connections and sets the same headers.
const NGINX_CONF: &str = r#"worker_processes auto; pid nginx.pid; error_log stderr; daemon off;
events { worker_connections 4096; }
http {
  access_log off; keepalive_requests 100000000;
  upstream pods { SERVERS keepalive 512; keepalive_requests 100000000; }
  server {
    listen ADDRESS reuseport;
    location / {
      proxy_pass http://pods; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Host $http_host;
      proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Real-IP $remote_addr;
      proxy_set_header X-Forwarded-Proto $scheme; proxy_set_header X-Forwarded-Port $server_port;
    }
  }
}"#;

pub fn against_nginx(target: &Target, figures: &mut Figures) -> Result<()> {
    let namespace = target.namespace()?;
    let container = json!({"name": "web", "image": target.image, "readinessProbe": {"tcpSocket": {"port": 8080}}});
    target.create(DEPLOYMENTS, &namespace, deployment("web", REPLICAS, json!({"containers": [container]})))?;
    let service = json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 8080}]}});
    target.create(SERVICES, &namespace, service)?;
    let backend = json!({"service": {"name": "web", "port": {"number": 8080}}});
    target.create(INGRESSES, &namespace, json!({"metadata": {"name": "web"}, "spec": {"defaultBackend": backend}}))?;
    let classes: Vec<Value> = target.block_on(target.client.list(INGRESS_CLASSES, &Scope::default()))?;

    let mut servers = Vec::new();
    poll("the pods", POLL, || {
        let pods: Vec<Pod> = target.block_on(target.client.list(PODS, &Scope::namespace(&namespace)))?;
        servers = pods
            .iter()
            .filter(|pod| pod.is_ready())
            .filter_map(Pod::ip)
            .map(|ip| format!("server {ip}:8080;"))
            .collect();
        Ok(servers.len() == REPLICAS)
    })?;
    let folder = tempfile::tempdir()?;
    let conf = NGINX_CONF.replace("SERVERS", &servers.concat()).replace("ADDRESS", NGINX_ADDRESS);
    std::fs::write(folder.path().join("nginx.conf"), conf)?;
    let nginx = || {
        let mut command = Command::new("nginx");
        command.args(["-c", "nginx.conf", "-p"]).arg(folder.path());
        command
    };
    let mut running = nginx().spawn().context("starting nginx")?;
    let ingress = if classes.is_empty() { NGINX_ADDRESS } else { "127.0.0.1:80" };
    let measured =
        (0..ROUNDS).flat_map(|_| [(INGRESS, ingress), (NGINX, NGINX_ADDRESS)]).try_for_each(|(name, address)| {
            requests_a_second(address.parse()?).map(|rate| figures.add(name, Unit::PerSecond, rate))
        });
    nginx().args(["-s", "stop"]).status().and_then(|_| running.wait()).context("stopping nginx")?;
    measured
}

fn requests_a_second(address: SocketAddr) -> Result<f64> {
    poll("an answer", POLL, || Ok(ask(address).is_ok()))?;
    let report = output(Command::new("wrk").args(["-t1", "-c64", "-d4s", &format!("http://{address}/")]))?;
    ensure!(
        !report.contains("Non-2xx") && !report.contains("Socket errors"),
        "requests to {address} failed:\n{report}"
    );
    let rate = report.lines().find_map(|line| line.strip_prefix("Requests/sec:")).context("wrk gave no rate")?;
    Ok(rate.trim().parse()?)
}
