//! From changing one endpoint to a connection that reaches the new one, among few Services and among many.

use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use coracle_client::{PatchKind, Scope};
use coracle_model::ObjectKey;
use coracle_model::resource::{ENDPOINT_SLICES, NODES, SERVICES};
use serde_json::{Value, json};

use super::report::Figures;
use super::rollout::ask;
use super::target::{Target, poll};

const CHANGES: usize = 10;
/// Longer than the second that kube-proxy leaves between two updates.
const REST: Duration = Duration::from_millis(1500);

pub fn one_change(target: &Target, figures: &mut Figures) -> Result<()> {
    let (namespace, node) = (target.namespace()?, node_address(target)?);
    let ports = [backend()?, backend()?];
    let (mut count, mut current) = (0, 0);
    for (services, label) in [(10, "10"), (5000, "5,000")] {
        let mut last = None;
        for number in count..services {
            last = Some(add_service(target, &namespace, number, node, ports[current])?);
        }
        count = services;
        let (key, address) = last.context("no Service was made")?;
        let is_served_by = |port: u16| Ok(ask(address).is_ok_and(|answer| answer.ends_with(&format!("\n{port}"))));
        poll("the last Service", Duration::from_millis(50), || is_served_by(ports[current]))?;
        for _ in 0..CHANGES {
            std::thread::sleep(REST);
            current = 1 - current;
            let patch = json!({"ports": [{"name": "", "port": ports[current]}]});
            let began = Instant::now();
            target.block_on(target.client.patch(ENDPOINT_SLICES, &key, PatchKind::Merge, patch))?;
            poll("the new endpoint", Duration::from_micros(200), || is_served_by(ports[current]))?;
            figures.time(&format!("One endpoint change among {label} Services"), began.elapsed());
        }
    }
    Ok(())
}

fn node_address(target: &Target) -> Result<IpAddr> {
    let nodes: Vec<Value> = target.block_on(target.client.list(NODES, &Scope::default()))?;
    let addresses = nodes.first().and_then(|node| node["status"]["addresses"].as_array());
    let internal = addresses.into_iter().flatten().find(|address| address["type"] == "InternalIP");
    Ok(internal.and_then(|address| address["address"].as_str()).context("no node has an address")?.parse()?)
}

/// A server on this machine that answers with its own port, which it returns.
fn backend() -> Result<u16> {
    let listener = TcpListener::bind("0.0.0.0:0")?;
    let port = listener.local_addr()?.port();
    let answer = format!("HTTP/1.0 200 OK\r\n\r\n{port}");
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let _ = connection.read(&mut [0; 64]).and_then(|_| connection.write_all(answer.as_bytes()));
        }
    });
    Ok(port)
}

fn add_service(
    target: &Target,
    namespace: &str,
    number: usize,
    node: IpAddr,
    port: u16,
) -> Result<(ObjectKey, SocketAddr)> {
    let name = format!("service-{number}");
    let service = json!({"metadata": {"name": name}, "spec": {"ports": [{"port": 80}]}});
    let service = target.create(SERVICES, namespace, service)?;
    let slice = json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [node]}],
        "ports": [{"name": "", "port": port}],
    });
    target.create(ENDPOINT_SLICES, namespace, slice)?;
    let cluster_ip = service["spec"]["clusterIP"].as_str().context("no ClusterIP")?.parse()?;
    Ok((ObjectKey::new(namespace, &name), SocketAddr::new(cluster_ip, 80)))
}
