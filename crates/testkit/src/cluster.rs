//! `coracle up` on a sealed host, driven with real kubectl.

use std::fs::{self, File};
use std::ops::Deref;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::{Host, Ran, binary, patience, until};

/// Dropping it runs `coracle down --purge`, after printing the daemon's log if the test failed.
pub struct Cluster {
    host: Host,
    flags: Vec<String>,
    daemon: Option<Child>,
    is_worker: bool,
}

impl Deref for Cluster {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl Cluster {
    /// A cluster with these flags of `coracle up`, on a new sealed host.
    pub fn start(flags: &[&str]) -> Self {
        Self::start_on(Host::sealed(), flags)
    }

    /// For a test that prepares the host first.
    pub fn start_on(host: Host, flags: &[&str]) -> Self {
        let mut cluster = Self::stopped(host, flags, false);
        cluster.up();
        cluster
    }

    /// A worker of `server`, which has `--host-network`. Later starts get neither the URL nor the token. It has no
    /// kubeconfig, so run kubectl on a server.
    pub fn join(host: Host, server: &Self, flags: &[&str]) -> Self {
        let token = server.sh("coracle token create --data-dir data");
        let mut worker = Self::stopped(host, flags, true);
        worker.up_with(&[&server.url(), "--token", &token]);
        worker
    }

    fn stopped(host: Host, flags: &[&str], is_worker: bool) -> Self {
        Self { host, flags: flags.iter().map(ToString::to_string).collect(), daemon: None, is_worker }
    }

    /// Where other hosts reach the API, with `--host-network`.
    pub fn url(&self) -> String {
        let kubeconfig = fs::read_to_string(self.kubeconfig()).expect("reading the kubeconfig");
        let server = kubeconfig.lines().find(|line| line.contains("server: ")).expect("a server");
        format!("https://{}:{}", self.address(), server.trim_end_matches('"').rsplit(':').next().expect("a port"))
    }

    /// Starts the daemon, for the first time or after it has stopped, and waits for a new kubeconfig.
    pub fn up(&mut self) {
        self.up_with(&[]);
    }

    fn up_with(&mut self, more: &[&str]) {
        assert!(self.daemon.is_none(), "the daemon is already running");
        let kubeconfig = self.kubeconfig();
        if kubeconfig.exists() {
            fs::remove_file(&kubeconfig).expect("removing the old kubeconfig");
        }
        let log_path = self.folder().join("coracle.log");
        let log = || File::options().create(true).append(true).open(&log_path).expect("opening the log");
        let mut command = self.command(binary());
        let (is_worker, joins) = (self.is_worker, || read_log(&log_path).matches("Joined as node").count());
        let joins_before = joins();
        command.arg(if is_worker { "join" } else { "up" });
        command.arg("--data-dir").arg(self.data_dir()).args(&self.flags).args(more);
        let daemon =
            self.daemon.insert(command.stdin(Stdio::null()).stdout(log()).stderr(log()).spawn().expect("starting"));
        until("the daemon to be ready", || {
            assert_eq!(daemon.try_wait().expect("checking on the daemon"), None, "the daemon ended");
            if is_worker { joins() > joins_before } else { kubeconfig.exists() }
        });
        self.find_node_network(self.pid());
    }

    pub fn pid(&self) -> u32 {
        self.daemon.as_ref().expect("a running daemon").id()
    }

    /// Signals the daemon and waits for it to end. `TERM` and `KILL` leave pods running; `INT` stops them.
    pub fn stop(&mut self, signal: Signal) {
        let mut daemon = self.daemon.take().expect("a running daemon");
        kill_process(Pid::from_child(&daemon), signal).expect("signalling the daemon");
        until("the daemon to end", || daemon.try_wait().expect("checking on the daemon").is_some());
    }

    /// Restarts the daemon alone, as an upgrade does.
    pub fn restart(&mut self) {
        self.stop(Signal::TERM);
        self.up();
    }

    /// Restarts the daemon with other flags.
    pub fn restart_with(&mut self, flags: &[&str]) {
        self.flags = flags.iter().map(ToString::to_string).collect();
        self.restart();
    }

    /// Runs `coracle down`, which stops the pods too and keeps the data.
    pub fn down(&mut self) {
        self.down_with("--grace=1s").succeeded();
    }

    fn down_with(&mut self, flags: &str) -> Ran {
        let ran = self.run(&format!("coracle down --data-dir data {flags}"));
        if let Some(mut daemon) = self.daemon.take() {
            // Killing fails only if it has already ended.
            let _ = daemon.kill();
            daemon.wait().expect("reaping the daemon");
        }
        ran
    }

    pub fn log(&self) -> String {
        read_log(&self.folder().join("coracle.log"))
    }

    /// The output of `kubectl ARGUMENTS`, read by bash, which must succeed.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.sh(&format!("kubectl {arguments}"))
    }

    pub fn try_apply(&self, manifest: &str) -> Ran {
        self.run_with_input("kubectl apply -f -", manifest)
    }

    #[track_caller]
    pub fn apply(&self, manifest: &str) {
        self.try_apply(manifest).succeeded();
    }

    /// `kubectl get WHAT -o json`.
    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json"))).expect("JSON from kubectl")
    }

    /// Waits until a JSONPath template, such as `{.status.phase}`, gives `expected` for `kubectl get WHAT`.
    #[track_caller]
    pub fn wait_for_field(&self, what: &str, template: &str, expected: &str) {
        self.wait_for(&format!("kubectl get {what} -o jsonpath='{template}'"), expected);
    }

    /// `kubectl wait ARGUMENTS`, with the tests' patience.
    #[track_caller]
    pub fn wait(&self, arguments: &str) {
        self.kubectl(&format!("wait --timeout={}s {arguments}", patience().as_secs()));
    }

    #[track_caller]
    pub fn rolled_out(&self, workload: &str) {
        self.kubectl(&format!("rollout status --timeout={}s {workload}", patience().as_secs()));
    }
}

fn read_log(path: &std::path::Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = self.run("kubectl --request-timeout=5s get pods,events -A | tail -n 60");
            eprintln!("--- the cluster\n{}\n--- its log\n{}", state.stdout, self.log());
            self.down_with("--purge --grace=0s");
        } else {
            self.down_with("--purge --grace=0s").succeeded();
            assert!(!self.log().contains("panicked at"), "the daemon panicked:\n{}", self.log());
        }
    }
}
