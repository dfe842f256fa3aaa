//! The cluster that a workload runs on.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use coracle_client::{Access, Client, Https, Kubeconfig};
use coracle_model::Resource;
use coracle_model::resource::{NAMESPACES, SERVICE_ACCOUNTS};
use coracle_testkit::Host;
use serde_json::{Value, json};

use super::processes;
use super::report::{Figures, Unit};

pub const PATIENCE: Duration = Duration::from_secs(3600);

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
    runtime: tokio::runtime::Runtime,
}

impl Target {
    pub fn running(kubeconfig: &Path, image: &str) -> Result<Self> {
        let access = Kubeconfig::load(Some(kubeconfig))?.access(None, None, None)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = Https::new(&access)?.client();
        Ok(Self { access, client, image: image.into(), start: None, runtime })
    }

    pub fn coracle(host: &Host, shape: Shape, image: &str) -> Result<Self> {
        let mut up = host.command(coracle_testkit::binary());
        up.arg("up").arg("--data-dir").arg(host.data_dir()).args(match shape {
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

    pub fn create(&self, resource: &Resource, namespace: &str, mut object: Value) -> Result<Value> {
        (object["apiVersion"], object["kind"]) = (json!(resource.api_version()), json!(resource.kind));
        let reply = self.block_on(self.client.create(resource, namespace, object));
        Ok(reply.with_context(|| format!("creating one of {resource}"))?.decode()?)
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
