//! Debian's containerd on a test host, with a root, state and socket of its own, and a cluster on it.

use std::fs::{self, File};
use std::ops::{Deref, DerefMut};
use std::process::{Child, Stdio};

use coracle_testkit::{Host, Image, Registry, until};
use serde_json::json;
use tempfile::TempDir;

use crate::pods::Pods;

const SOCKET: &str = "/run/containerd/containerd.sock";
pub const NETWORK: &str = "/run/cni/10-pods.conflist";

pub struct OnContainerd {
    /// First, so that `coracle down` runs while containerd does.
    pods: Pods,
    pub containerd: Containerd,
    _pause_images: Registry,
}

pub struct Containerd {
    daemon: Option<Child>,
    root: TempDir,
}

impl Deref for OnContainerd {
    type Target = Pods;

    fn deref(&self) -> &Pods {
        &self.pods
    }
}

impl DerefMut for OnContainerd {
    fn deref_mut(&mut self) -> &mut Pods {
        &mut self.pods
    }
}

impl OnContainerd {
    pub fn start() -> Self {
        let host = Host::sealed();
        // The CNI plug-ins keep their state under /var/lib.
        host.sh("mount -t tmpfs tmpfs /var/lib; mkdir /run/cni");
        let pause_images = Registry::empty(&host, 5001, json!({}));
        pause_images.push("pause:1", &Image::busybox().with("Cmd", json!(["sleep", "9999"])));
        let ipam = json!({"type": "host-local", "subnet": "10.88.0.0/24"});
        let bridge = json!({"type": "bridge", "isDefaultGateway": true, "hairpinMode": true, "ipam": ipam});
        let plugins = json!([bridge, {"type": "portmap", "capabilities": {"portMappings": true}}]);
        fs::write(NETWORK, json!({"cniVersion": "1.0.0", "name": "pods", "plugins": plugins}).to_string())
            .expect("writing");

        let mut containerd = Containerd { daemon: None, root: tempfile::tempdir_in("/var/tmp").expect("a folder") };
        containerd.start();
        let pods = Pods::start_on(host, &["--container-runtime-endpoint", &format!("unix://{SOCKET}")]);
        Self { pods, containerd, _pause_images: pause_images }
    }

    /// The output of containerd's own client.
    pub fn ctr(&self, arguments: &str) -> String {
        self.sh(&format!("ctr -n k8s.io {arguments}"))
    }
}

impl Drop for OnContainerd {
    fn drop(&mut self) {
        self.containerd.start();
    }
}

impl Containerd {
    pub fn start(&mut self) {
        if self.daemon.is_some() {
            return;
        }
        let root = self.root.path().display();
        let settings = format!(
            r#"version = 2
            root = "{root}/root"
            [plugins."io.containerd.internal.v1.opt"]
            path = "{root}/opt"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "localhost:5001/pause:1"
            restrict_oom_score_adj = true
            cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "/run/cni" }}"#
        );
        fs::write("/run/containerd.toml", settings).expect("writing the settings");
        let log = || File::options().create(true).append(true).open(self.root.path().join("log")).expect("the log");
        let mut command = std::process::Command::new("containerd");
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").args(["--config", "/run/containerd.toml"]);
        let daemon = command.stdin(Stdio::null()).stdout(log()).stderr(log()).spawn();
        self.daemon = Some(daemon.expect("starting containerd; run scripts/install-test-tools"));
        until("containerd", || std::os::unix::net::UnixStream::connect(SOCKET).is_ok());
    }

    /// Its containers run on.
    pub fn kill(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            daemon.kill().and_then(|()| daemon.wait()).expect("killing containerd");
        }
    }
}

impl Drop for Containerd {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = fs::read_to_string(self.root.path().join("log")).unwrap_or_default();
            eprintln!("--- containerd");
            log.lines().filter(|line| !line.contains("level=info")).for_each(|line| eprintln!("{line}"));
        }
    }
}
