//! A sandbox on this machine: namespaces held by bind mounts, shared memory and a cgroup, with no process.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::SystemTime;

use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpSocket, TcpStream};

use super::{Host, SMALLEST_MEMORY, sysctl};
use crate::cgroup::Cgroup;
use crate::error::Context;
use crate::files::{blocking, create_private, remove_file, remove_tree, write_json};
use crate::kernel::{self, INERT, on_own_thread};
use crate::{Error, Mount, PidNamespace, PodIdentity, Resources, Result, Sandbox, SandboxId, SandboxSpec, is_rootless};

#[derive(Serialize, Deserialize)]
pub(super) struct Pod {
    pub id: SandboxId,
    identity: PodIdentity,
    created_at: SystemTime,
    pub hostname: String,
    host_network: bool,
    host_ipc: bool,
    pub pid_namespace: PidNamespace,
    /// Held while a container starts or the sandbox stops.
    #[serde(skip)]
    pub turn: tokio::sync::Mutex<()>,
}

/// A limit that leaves no room for the containers' own cgroups is raised, so that each can tell why it fails.
pub(super) fn workable(resources: Resources) -> Resources {
    Resources { memory_limit_bytes: resources.memory_limit_bytes.map(|bytes| bytes.max(SMALLEST_MEMORY)), ..resources }
}

pub(super) fn cgroup(host: &Host, sandbox: &str) -> Cgroup {
    host.cgroup.child(&format!("pod-{sandbox}"))
}

impl Pod {
    pub fn create(host: &Host, id: SandboxId, spec: SandboxSpec) -> Result<Self> {
        let SandboxSpec { pod: identity, host_network, host_ipc, pid_namespace, .. } = spec;
        if is_rootless() && (host_ipc || pid_namespace == PidNamespace::Host) {
            return Err(Error::Refused("hostPID and hostIPC need a Coracle that runs as root".into()));
        }
        let sysctls = sysctl::resolve(&spec.sysctls, host_network, host_ipc)?;
        let hostname =
            if host_network { rustix::system::uname().nodename().to_string_lossy().into() } else { spec.hostname };
        let (created_at, turn) = (SystemTime::now(), Default::default());
        let pod = Self { id, identity, created_at, hostname, host_network, host_ipc, pid_namespace, turn };
        let build = || {
            // The record comes first and the host name last, so that half a sandbox is found, and is not ready.
            write_json(&pod.record(host), &pod)?;
            create_private(&pod.folder(host))?;
            pod.cgroup(host).create_branch(&workable(spec.resources))?;
            on_own_thread(|| pod.create_namespaces(host, &sysctls))?;
            pod.create_files(host).context("make the pod's shared memory and host name")
        };
        if let Err(error) = build() {
            return pod.remove(host).and(Err(error));
        }
        Ok(pod)
    }

    fn record(&self, host: &Host) -> PathBuf {
        host.layout.sandboxes().join(&*self.id)
    }

    fn folder(&self, host: &Host) -> PathBuf {
        host.layout.live().join(&*self.id)
    }

    pub fn cgroup(&self, host: &Host) -> Cgroup {
        cgroup(host, &self.id)
    }

    fn own_namespaces(&self) -> impl Iterator<Item = (&'static str, UnshareFlags)> {
        let network = [("net", UnshareFlags::NEWNET), ("uts", UnshareFlags::NEWUTS)];
        let ipc = (!self.host_ipc).then_some(("ipc", UnshareFlags::NEWIPC));
        (!self.host_network).then_some(network).into_iter().flatten().chain(ipc)
    }

    /// Those that its containers join.
    pub fn namespaces(&self, host: &Host) -> Vec<PathBuf> {
        self.held_namespaces(host).into_iter().chain(host.stand_in().filter(|_| self.host_network)).collect()
    }

    fn held_namespaces(&self, host: &Host) -> Vec<PathBuf> {
        self.own_namespaces().map(|(kind, _)| self.folder(host).join(kind)).collect()
    }

    fn create_namespaces(&self, host: &Host, sysctls: &[sysctl::Setting]) -> Result<()> {
        kernel::unshare(self.own_namespaces().map(|(_, flag)| flag).collect()).context("make the pod's namespaces")?;
        for (kind, _) in self.own_namespaces() {
            kernel::hold_namespace(kind, &self.folder(host).join(kind)).context("hold the pod's namespaces")?;
        }
        if !self.host_network {
            rustix::system::sethostname(self.hostname.as_bytes()).context("set the host name")?;
            kernel::raise_loopback().context("raise the loopback link")?;
        }
        sysctls.iter().try_for_each(sysctl::Setting::apply)
    }

    fn create_files(&self, host: &Host) -> io::Result<()> {
        let (shm, hostname) = (self.folder(host).join("shm"), self.folder(host).join("hostname"));
        if !self.host_ipc {
            fs::create_dir(&shm)?;
            kernel::attach(kernel::new_mount("tmpfs", &["mode=1777", "size=64m"], INERT)?, shm)?;
        }
        fs::write(&hostname, format!("{}\n", self.hostname))?;
        fs::set_permissions(hostname, fs::Permissions::from_mode(0o644))
    }

    /// What every container of the pod has mounted.
    pub fn mounts(&self, host: &Host) -> [Mount; 2] {
        let shm = if self.host_ipc { "/dev/shm".into() } else { self.folder(host).join("shm") };
        // Read-only, or a container could fill the memory that all pods' records share.
        let (source, destination) = (self.folder(host).join("hostname"), "/etc/hostname".into());
        let hostname = Mount { source, destination, read_only: true, ..Mount::default() };
        [Mount { source: shm, destination: "/dev/shm".into(), ..Mount::default() }, hostname]
    }

    pub fn is_ready(&self, host: &Host) -> bool {
        self.folder(host).join("hostname").exists()
    }

    pub fn describe(&self, host: &Host) -> Sandbox {
        let ready = self.is_ready(host);
        Sandbox {
            id: self.id.clone(),
            pod: self.identity.clone(),
            created_at: self.created_at,
            network_namespace: (ready && !self.host_network).then(|| self.folder(host).join("net")),
            addresses: Vec::new(),
            ready,
        }
    }

    pub fn stop(&self, host: &Host) -> Result<()> {
        let folder = self.folder(host);
        remove_file(&folder.join("hostname"))?;
        self.cgroup(host).remove()?;
        self.held_namespaces(host).iter().chain([&folder.join("shm")]).try_for_each(|mount| kernel::detach(mount))?;
        remove_tree(&folder)
    }

    pub fn remove(&self, host: &Host) -> Result<()> {
        self.stop(host)?;
        remove_file(&self.record(host))
    }

    pub async fn connect(&self, host: &Host, port: u16) -> Result<TcpStream> {
        let namespace = if self.host_network { host.stand_in() } else { Some(self.folder(host).join("net")) };
        let open = move || {
            namespace
                .map_or(Ok(()), |path| File::open(path).and_then(kernel::enter))
                .context("enter the pod's network")?;
            Ok((TcpSocket::new_v4().context("open a socket")?, TcpSocket::new_v6()))
        };
        let (v4, v6) = blocking(|| on_own_thread(open)).await?;
        let connected = match (v4.connect(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).await, v6) {
            (Err(error), Ok(v6)) => v6.connect(SocketAddr::from((Ipv6Addr::LOCALHOST, port))).await.map_err(|_| error),
            (connected, _) => connected,
        };
        let failed = |cause| Error::System { operation: format!("connect to localhost:{port} inside the pod"), cause };
        connected.and_then(|stream| stream.set_nodelay(true).map(|()| stream)).map_err(failed)
    }
}
