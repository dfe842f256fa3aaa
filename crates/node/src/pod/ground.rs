//! Makes and frees what a pod's containers stand on: the sandbox, its link and the volumes.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use anyhow::{Context, ensure};
use coracle_model::ObjectKey;
use coracle_model::resource::RUNTIME_CLASSES;
use coracle_network::{Attachment, HostPort, Protocol};
use coracle_runtime::{PidNamespace, PodIdentity, SandboxId, SandboxSpec};
use serde_json::Value;

use super::{Handle, etc};
use crate::container::resources;
use crate::life::{Outcome, SandboxRef};
use crate::node::Node;
use crate::plugins::devices;
use crate::retry::persist;
use crate::spec::{Pod, Port};
use crate::volume;

/// `ip` is given once the sandbox is linked. `is_first` says that no container uses the volumes yet.
pub async fn prepare(
    handle: Arc<Handle>,
    pod: Arc<Pod>,
    mut sandbox: Option<SandboxRef>,
    ip: Option<IpAddr>,
    is_first: bool,
) -> Outcome {
    if let Some(host) = handle.node.host.as_ref().filter(|_| is_first)
        && let Err(refusal) = devices::allocate(&host.plugins, &pod).await
    {
        handle.send(Outcome::Rejected(refusal));
        return Outcome::Prepared { sandbox, ip, ready: false, renew_at: None };
    }
    let linked = async {
        match ip {
            Some(ip) => Ok(ip),
            None => link(&handle, &pod, &mut sandbox).await,
        }
    };
    let (linked, mounted) = tokio::join!(linked, volume::set_up(&handle, &pod, is_first));
    if let Err(error) = &linked {
        match handle.node.network_fault().filter(|_| !pod.spec.host_network) {
            Some(fault) => handle.warn("", "NetworkNotReady", format!("network is not ready: {fault}")),
            None => handle.warn("", "FailedCreatePodSandBox", format!("Failed to create pod sandbox: {error:#}")),
        }
    }
    let ready = linked.is_ok() && mounted.is_complete;
    Outcome::Prepared { sandbox, ip: linked.ok(), ready, renew_at: mounted.renew_at }
}

async fn link(handle: &Handle, pod: &Pod, sandbox: &mut Option<SandboxRef>) -> anyhow::Result<IpAddr> {
    let node = &handle.node;
    let sandbox = match sandbox {
        Some(sandbox) => sandbox,
        None => {
            handle.note_unenforced("", &resources::of_pod(pod));
            sandbox.insert(create_sandbox(node, pod).await?)
        }
    };
    let ip = if pod.spec.host_network {
        node.identity.address
    } else {
        let network_namespace = sandbox.network_namespace.clone().map(Into::into).unwrap_or_default();
        let attachment = Attachment {
            uid: pod.metadata.uid.to_string(),
            key: handle.view().metadata.key(),
            address: sandbox.address,
            network_namespace,
            host_ports: host_ports(pod)?,
        };
        node.network.attach(&attachment).await?.into()
    };
    etc::write(node, pod, ip).await?;
    Ok(ip)
}

async fn create_sandbox(node: &Node, pod: &Pod) -> anyhow::Result<SandboxRef> {
    let mut handler = String::new();
    if let Some(class) = pod.spec.runtime_class_name.as_ref().filter(|_| node.host.is_some()) {
        let class: Value = node.client.get(RUNTIME_CLASSES, &ObjectKey::cluster(class)).await?;
        handler = class["handler"].as_str().unwrap_or_default().into();
        ensure!(node.runtime.has_handler(&handler), "no runtime for {handler:?} is configured");
    }
    let (metadata, spec) = (&pod.metadata, &pod.spec);
    let sysctls = spec.security_context.sysctls.iter();
    let port = |port: &Port| coracle_runtime::HostPort {
        protocol: port.protocol.to_string(),
        host_address: port.host_ip.to_string(),
        host_port: port.host_port,
        container_port: port.container_port,
    };
    let sandbox = SandboxSpec {
        pod: PodIdentity {
            uid: metadata.uid.to_string(),
            namespace: metadata.namespace.to_string(),
            name: metadata.name.to_string(),
        },
        hostname: etc::kernel_hostname(pod)?,
        host_network: spec.host_network,
        host_ipc: spec.host_ipc,
        pid_namespace: match (spec.host_pid, spec.share_process_namespace) {
            (true, _) => PidNamespace::Host,
            (false, true) => PidNamespace::Pod,
            (false, false) => PidNamespace::Container,
        },
        sysctls: sysctls.map(|sysctl| (sysctl.name.clone(), sysctl.value.clone().unwrap_or_default())).collect(),
        resources: resources::of_pod(pod),
        annotations: metadata.annotations.clone(),
        handler,
        privileged: pod.members().any(|member| member.spec.security_context.privileged),
        host_ports: pod.host_ports().map(port).collect(),
    };
    Ok(node.runtime.create_sandbox(sandbox).await?.into())
}

fn host_ports(pod: &Pod) -> anyhow::Result<Vec<HostPort>> {
    let ports = pod.host_ports().map(|port| {
        let host_address = match port.host_ip.as_str() {
            "" => Ipv4Addr::UNSPECIFIED,
            text => text.parse().with_context(|| format!("hostIP {text:?}"))?,
        };
        let (host_port, container_port) = (port.host_port, port.container_port);
        Ok(HostPort { protocol: Protocol::from_name(&port.protocol), host_address, host_port, container_port })
    });
    ports.collect()
}

pub async fn release(handle: Arc<Handle>, sandbox: Option<SandboxId>) {
    let (node, uid) = (&handle.node, handle.view().local_uid());
    handle.let_go();
    persist("unlinking a pod", || node.network.detach(&uid)).await;
    if let Some(sandbox) = sandbox {
        persist("stopping a sandbox", || node.runtime.stop_sandbox(&sandbox)).await;
    }
    remove_files(node, &uid).await;
}

pub async fn remove_files(node: &Node, uid: &str) {
    let Some(host) = &node.host else { return };
    Box::pin(host.plugins.release(node, uid)).await;
    let remove = || {
        let folders = host.folders(uid);
        host.slow.run(move || folders.remove())
    };
    persist("removing a pod's files", remove).await;
}
