//! The cluster that a workload runs on.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use coracle_client::{Access, Cache, Client, Https, Kubeconfig, Scope, View};
use coracle_model::Resource;
use coracle_model::resource::{NAMESPACES, SERVICE_ACCOUNTS};
use coracle_testkit::Host;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::processes;
use super::report::{Figures, Unit};
use super::table::Workload;

pub const PATIENCE: Duration = Duration::from_secs(1800);
/// As many requests as are sent at once.
pub const AT_ONCE: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Whole,
    NoNode,
    ApiOnly,
}

pub struct Target {
    pub access: Access,
    pub client: Client,
    pub image: String,
    /// When the cluster began to start and how long that took, if the benchmark started it.
    pub start: Option<(Instant, Duration)>,
    /// The trial's sealed host, if the benchmark started the cluster.
    pub host: Option<Host>,
    pub coracle: PathBuf,
    pub kubeconfig: PathBuf,
    /// The home and working folder of scripts.
    pub folder: TempDir,
    pub runtime: tokio::runtime::Runtime,
}

impl Target {
    pub fn running(kubeconfig: &Path, image: &str) -> Result<Self> {
        let access = Kubeconfig::load(Some(kubeconfig))?.access(None, None, None)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = Https::new(&access)?.client();
        let (kubeconfig, folder) = (std::path::absolute(kubeconfig)?, tempfile::tempdir()?);
        let (image, coracle) = (image.into(), PathBuf::new());
        Ok(Self { access, client, image, start: None, host: None, coracle, kubeconfig, folder, runtime })
    }

    pub fn coracle(host: &Host, workload: &Workload, image: &str) -> Result<Self> {
        let mut up = host.command(coracle_testkit::binary());
        up.arg("up").arg("--data-dir").arg(host.data_dir()).args(workload.flags).args(match workload.shape {
            Shape::Whole => &[][..],
            Shape::NoNode => &["--no-local-node", "--node-monitor-grace-period=1h"],
            Shape::ApiOnly => &["--api-only"],
        });
        let began = Instant::now();
        launch(host, up)?;
        poll("the kubeconfig", Duration::from_micros(500), || Ok(host.kubeconfig().exists()))?;
        let start = Some((began, began.elapsed()));
        Ok(Self { start, ..Self::running(&host.kubeconfig(), image)? })
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    pub fn create(&self, resource: &Resource, namespace: &str, object: Value) -> Result<Value> {
        let reply = self.block_on(self.client.create(resource, namespace, of_kind(resource, object)));
        Ok(reply.with_context(|| format!("creating one of {resource}"))?.decode()?)
    }

    pub fn create_all(&self, resource: &Resource, namespace: &str, objects: impl Iterator<Item = Value>) -> Result<()> {
        let creates = futures::stream::iter(objects)
            .map(|object| self.client.create(resource, namespace, of_kind(resource, object)));
        let created = self.block_on(creates.buffer_unordered(AT_ONCE).map_ok(drop).try_collect());
        created.with_context(|| format!("creating {resource}"))
    }

    /// Waits on a watch until `holds` is true of the objects in `scope`.
    pub fn wait_for<V: View>(
        &self,
        resource: &Resource,
        scope: Scope,
        holds: impl Fn(&Cache<V>) -> bool,
    ) -> Result<()> {
        let waited = self.block_on(async {
            let cache = Cache::start(&self.client, resource, scope);
            tokio::time::timeout(PATIENCE, cache.wait_for(|cache| holds(cache).then_some(()))).await
        });
        waited.with_context(|| format!("waiting on {resource}"))
    }

    /// Runs a bash script that must succeed, and returns its output. In it, `$CORACLE` is the binary.
    pub fn sh(&self, script: &str) -> Result<String> {
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", script]).current_dir(&self.folder).env("HOME", self.folder.path());
        bash.env("KUBECONFIG", &self.kubeconfig).env("CORACLE", std::path::absolute(&self.coracle)?);
        let output = bash.env("IMAGE", &self.image).output().context("running bash")?;
        ensure!(output.status.success(), "`{script}` failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }

    /// Times a script whose output must end in `expected`.
    pub fn time_script(&self, figures: &mut Figures, name: &str, script: &str, expected: &str) -> Result<()> {
        let began = Instant::now();
        let output = self.sh(script)?;
        figures.time(name, began.elapsed());
        ensure!(output.ends_with(expected), "`{script}` printed {output:?}, not {expected:?}");
        Ok(())
    }

    pub fn host(&self) -> Result<&Host> {
        self.host.as_ref().context("this workload needs a cluster that the benchmark starts")
    }

    /// A new namespace that can hold pods.
    pub fn namespace(&self) -> Result<String> {
        let namespace = self.create(NAMESPACES, "", json!({"metadata": {"generateName": "bench-"}}))?;
        let name = namespace["metadata"]["name"].as_str().context("the namespace has no name")?;
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
        match self.block_on(self.client.create(SERVICE_ACCOUNTS, name, account)) {
            Err(status) if !status.is_already_exists() => Err(status).context("creating the default ServiceAccount"),
            _ => Ok(name.into()),
        }
    }

    /// Adds the memory of the cluster's processes, if the benchmark started them.
    pub fn measure_memory(&self, figures: &mut Figures, name: &str) {
        if self.start.is_some() {
            figures.add(name, Unit::Mebibytes, processes::mebibytes());
        }
    }
}

pub fn of_kind(resource: &Resource, mut object: Value) -> Value {
    (object["apiVersion"], object["kind"]) = (json!(resource.api_version()), json!(resource.kind));
    object
}

/// Starts a program that runs until the trial ends, with its output in the scratch folder.
pub fn launch(host: &Host, mut command: Command) -> Result<()> {
    let program = PathBuf::from(command.get_program());
    let log = File::create(host.folder().join(program.file_name().unwrap_or_default()).with_extension("log"))?;
    command
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()
        .map(drop)
        .with_context(|| format!("starting {}", program.display()))
}

pub fn poll(what: &str, every: Duration, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds().with_context(|| format!("waiting for {what}"))? {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(every);
    }
    Ok(())
}
