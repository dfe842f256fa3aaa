//! Debian's `etcd-server` on test hosts.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::{Host, until};

const READY: &str = "ready to serve client requests";

/// One member. It stops when it is dropped.
pub struct Etcd {
    pub url: String,
    command: Command,
    process: Option<Child>,
    log: PathBuf,
}

impl Etcd {
    pub fn start(host: &Host, flags: &[&str]) -> Self {
        Self::cluster(&[host], flags).remove(0)
    }

    /// A member on each host. A host may be named more than once. With `--cert-file`, clients need TLS.
    pub fn cluster(hosts: &[&Host], flags: &[&str]) -> Vec<Self> {
        let scheme = if flags.contains(&"--cert-file") { "https" } else { "http" };
        let peer = |index: usize| format!("http://{}:{}80", hosts[index].address(), 23 + index);
        let peers: Vec<_> = (0..hosts.len()).map(|index| format!("etcd{index}={}", peer(index))).collect();
        let launch = |(index, host): (usize, &&Host)| {
            let (name, url) = (format!("etcd{index}"), format!("{scheme}://{}:{}79", host.address(), 23 + index));
            let mut command = host.command("etcd");
            command.args(["--name", &name, "--initial-cluster", &peers.join(","), "--pre-vote"]).args(flags);
            command.args(["--listen-peer-urls", &peer(index), "--initial-advertise-peer-urls", &peer(index)]);
            command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
            if hosts.len() == 1 {
                // It waits for an election before it serves, and has no one to lose it to.
                command.args(["--heartbeat-interval", "20", "--election-timeout", "100"]);
            }
            let mut member = Self { url, command, process: None, log: host.folder().join(format!("{name}.log")) };
            member.launch();
            member
        };
        let mut members: Vec<_> = hosts.iter().enumerate().map(launch).collect();
        members.iter_mut().for_each(Self::wait_until_ready);
        members
    }

    fn launch(&mut self) {
        let log = File::create(&self.log).expect("etcd's log");
        self.command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        self.process = Some(self.command.spawn().expect("starting etcd"));
    }

    fn wait_until_ready(&mut self) {
        until("etcd", || {
            let ended = self.process.as_mut().expect("a running member").try_wait().expect("checking on etcd");
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            assert_eq!(ended, None, "etcd ended:\n{log}");
            log.contains(READY)
        });
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Killing fails only if it has already ended.
            let _ = process.kill();
            process.wait().expect("reaping etcd");
        }
    }

    /// With the data that it had. The others must make a quorum with it.
    pub fn restart(&mut self) {
        self.kill();
        self.launch();
        self.wait_until_ready();
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.kill();
    }
}
