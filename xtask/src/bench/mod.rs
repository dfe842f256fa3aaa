//! `cargo xtask bench`: runs each workload on Coracle and on upstream, and prints medians and ratios.

mod api;
mod churn;
mod clients;
mod deletion;
mod endpoints;
mod formats;
mod growth;
mod idle;
mod ingress;
mod processes;
mod pull;
mod report;
mod rollout;
mod scheduling;
pub mod seal;
mod streams;
mod table;
pub mod target;
pub mod upstream;
mod watchers;
mod why;
mod wire;
mod writes;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use report::{Figure, Figures};
use table::{WORKLOADS, Workload};
use target::{Shape, Target};

use crate::workspace::Binary;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Side {
    Coracle,
    Upstream,
}

#[derive(Args)]
pub struct Options {
    /// The workloads to run; with none, the usual ones
    #[arg(value_parser = WORKLOADS.iter().map(|workload| workload.name).collect::<Vec<_>>())]
    workloads: Vec<String>,
    #[command(flatten)]
    binary: Binary,
    /// Also measure upstream: a folder with etcd, kubelet and the kube-* programs of 1.34
    #[arg(long, value_name = "DIR")]
    upstream: Option<PathBuf>,
    /// Measure this running cluster and start none. Workloads leave their objects in it
    #[arg(long, conflicts_with = "upstream", requires = "workloads")]
    kubeconfig: Option<PathBuf>,
    /// The image for pods: a web server on port 8080 that answers `/` and `/ready`
    #[arg(long, default_value = "localhost:5000/nginx:1.27")]
    image: String,
    /// How many fresh clusters each workload runs on
    #[arg(long, default_value_t = 3)]
    trials: u32,
    /// Set on the sealed child that runs one trial
    #[arg(long, hide = true)]
    trial: Option<Side>,
}

pub fn run(mut options: Options) -> Result<()> {
    // Unoptimised, the load generator would be what is measured.
    if cfg!(debug_assertions) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["run", "--quiet", "--release", "--package", "xtask", "--"]).args(std::env::args_os().skip(1));
        return Err(cargo.exec()).context("running cargo");
    }
    let is_named = |workload: &&Workload| options.workloads.iter().any(|name| name == workload.name);
    let chosen =
        WORKLOADS.iter().filter(|workload| is_named(workload) || (options.workloads.is_empty() && workload.by_default));
    let chosen: Vec<_> = chosen.collect();
    let (mut ours, mut theirs) = (Figures::default(), Figures::default());
    let coracle = options.binary.find_or_build()?;

    if let Some(kubeconfig) = &options.kubeconfig {
        let target = Target { coracle, ..Target::running(kubeconfig, &options.image)? };
        chosen.iter().try_for_each(|workload| (workload.run)(&target, &mut ours))?;
        print!("{}", report::table(&ours, &theirs));
        return Ok(());
    }

    options.upstream =
        options.upstream.map(|folder| folder.canonicalize()).transpose().context("finding --upstream")?;
    if let Some(side) = options.trial {
        return run_trial(side, chosen[0], coracle, &options);
    }
    for workload in chosen {
        for trial in 1..=options.trials {
            eprintln!("{}: trial {trial} of {}", workload.name, options.trials);
            ours.extend(spawn_trial("coracle", workload, &coracle, &options)?);
            if options.upstream.is_some() && workload.on_upstream {
                theirs.extend(spawn_trial("upstream", workload, &coracle, &options)?);
            }
        }
    }
    print!("{}", report::table(&ours, &theirs));
    Ok(())
}

fn spawn_trial(side: &str, workload: &Workload, coracle: &Path, options: &Options) -> Result<Vec<Figure>> {
    let cgroups = seal::Cgroups::make()?;
    let mut child = cgroups.sealed(&std::env::current_exe()?);
    child.args(["bench", workload.name, "--trial", side, "--image", &options.image]).env("CORACLE", coracle);
    child.arg("--coracle").arg(coracle);
    if let Some(folder) = &options.upstream {
        child.arg("--upstream").arg(folder);
    }
    let output = child.stderr(std::process::Stdio::inherit()).output().context("starting a sealed trial")?;
    ensure!(output.status.success(), "{} failed on {side}", workload.name);
    serde_json::from_slice(&output.stdout).context("reading a trial's figures")
}

fn run_trial(side: Side, workload: &Workload, coracle: PathBuf, options: &Options) -> Result<()> {
    let host = seal::enter();
    let _registry = (workload.shape == Shape::Whole).then(|| upstream::registry(&host));
    let target = match side {
        Side::Coracle => Target::coracle(&host, workload, &options.image)?,
        Side::Upstream => upstream::start(
            &host,
            options.upstream.as_deref().context("no --upstream")?,
            workload.shape,
            &options.image,
        )?,
    };
    let target = Target { host: Some(host), coracle, ..target };
    let mut figures = Figures::default();
    let outcome = (workload.run)(&target, &mut figures);
    seal::end_all_processes();
    outcome?;
    println!("{}", serde_json::to_string(&figures)?);
    Ok(())
}
