//! `coracle list` and `coracle status`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use coracle_client::{Https, Scope};
use coracle_model::node::Node;
use coracle_model::pod::{Phase, Pod};
use coracle_model::resource::{NODES, PODS};

use crate::folder::{Folder, Location, named_clusters};
use crate::output::{say, table, tell};
use crate::up::Settings;

const RUNNING: &str = "running";
const WORKER: &str = "running a worker";
const PATIENCE: Duration = Duration::from_secs(10);

fn state(folder: &Folder) -> Result<&'static str> {
    Ok(match folder.holder()? {
        Some(_) if folder.kubeconfig().exists() => RUNNING,
        Some(_) if crate::join::is_workers(folder)? => WORKER,
        Some(_) => "starting",
        // After SIGTERM or a crash, the pods may still run.
        None if folder.has_run_pods() => "interrupted",
        None => "stopped",
    })
}

pub fn list() -> Result<()> {
    let mut rows = Vec::new();
    for path in named_clusters() {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let row = || {
            let folder = Folder::find(&path)?.context("its files are missing")?;
            let Settings { port, pod_cidr, service_cidr, .. } = Settings::stored(&folder)?.context("it has gone")?;
            anyhow::Ok([
                name.clone(),
                state(&folder)?.into(),
                port.to_string(),
                pod_cidr.to_string(),
                service_cidr.to_string(),
            ])
        };
        match row() {
            Ok(row) => rows.push(row),
            Err(error) => tell(format!("coracle: {name}: {error:#}")),
        }
    }
    if rows.is_empty() {
        tell("There are no clusters. `coracle up --detach` starts one.");
    } else {
        table(["NAME", "STATE", "PORT", "PODS", "SERVICES"], rows);
    }
    Ok(())
}

/// Succeeds only if the cluster is ready, or the folder's worker runs.
#[tokio::main(flavor = "current_thread")]
pub async fn show(location: &Location) -> Result<ExitCode> {
    let folder = location.existing()?;
    let state = state(&folder)?;
    line("State", folder.holder()?.map_or(state.into(), |pid| format!("{state}, as process {}", pid.as_raw_nonzero())));
    line("Folder", folder.path().display());
    if folder.log().exists() {
        line("Log", folder.log().display());
    }
    if state != RUNNING {
        return Ok(if state == WORKER { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    line("Kubeconfig", folder.kubeconfig().display());
    tokio::time::timeout(PATIENCE, ask(&folder)).await.context("waiting for the API")?.map(|()| ExitCode::SUCCESS)
}

async fn ask(folder: &Folder) -> Result<()> {
    let access = folder.access()?;
    line("API", &access.server);
    let (client, all) = (Https::new(&access)?.client(), Scope::default());
    client.transport().get_path("/readyz").await.context("the cluster is not ready")?;
    let (nodes, mut pods) = tokio::try_join!(client.list::<Node>(NODES, &all), client.list::<Pod>(PODS, &all))?;
    pods.retain(|pod| pod.phase != Phase::Succeeded);
    line("Nodes", format!("{} of {} ready", nodes.iter().filter(|node| node.is_ready()).count(), nodes.len()));
    let ready = pods.iter().filter(|pod| pod.is_ready()).count();
    let hint = if ready < pods.len() { "; ask `coracle why --all-namespaces`" } else { "" };
    line("Pods", format!("{ready} of {} ready{hint}", pods.len()));
    Ok(())
}

fn line(label: &str, value: impl std::fmt::Display) {
    say(format!("{label:<12}{value}"));
}
