//! Tests of the behaviours that Kubernetes requires, against any cluster. Under the name `agent`, this program is also
//! what runs in the tests' pods.

mod agent;
mod image;
mod kit;
mod map;
mod run;
mod sealed;
mod suite;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Parser;

use crate::suite::Pace;

/// Test the behaviours that Kubernetes 1.34 requires
#[derive(Parser)]
#[command(bin_name = "cargo xtask conformance")]
struct Options {
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
    /// Test this running cluster, as its administrator, instead of a sealed Coracle
    #[arg(long)]
    kubeconfig: Option<PathBuf>,
    /// Where to push the tests' image with skopeo. The nodes pull it by the same name
    #[arg(long, default_value = "localhost:5000/conformance", requires = "kubeconfig")]
    repository: String,
    /// Leave out the tests that wait for a minute or more, or judge by the clock
    #[arg(long)]
    quick: bool,
    /// Run every test on a sealed server and worker, and not only those that are about several nodes
    #[arg(long, conflicts_with = "kubeconfig")]
    two_nodes: bool,
    /// How many tests run at once
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: u8,
    /// Run nothing, and check the map against this list of upstream's test names, one on each line
    #[arg(long, value_name = "FILE")]
    names: Option<PathBuf>,
}

fn main() -> Result<()> {
    if std::env::args_os().next().is_some_and(|name| PathBuf::from(name).ends_with("agent")) {
        return agent::Command::parse().run();
    }
    let options = Options::parse();
    if let Some(names) = &options.names {
        return map::compare(names);
    }
    let mut cases = suite::all();
    cases.retain(|case| options.filters.is_empty() || options.filters.iter().any(|part| case.name.contains(part)));
    cases.retain(|case| !(options.quick && case.pace == Pace::Slow));
    ensure!(!cases.is_empty(), "no test's name contains any of {:?}", options.filters);

    let images = image::Images::build()?;
    let run = |kubeconfig: &Path, cases| {
        let cluster = kit::Cluster::connect(kubeconfig, images.names(&options.repository))?;
        anyhow::Ok(run::all(&cluster, cases, options.jobs))
    };
    if let Some(kubeconfig) = &options.kubeconfig {
        images.push(&options.repository)?;
        return run::report(&run(kubeconfig, cases)?, false);
    }
    let push = || images.push(&options.repository);
    let (on_two, on_one): (Vec<_>, _) =
        cases.into_iter().partition(|case| options.two_nodes || case.pace == Pace::AcrossNodes);
    let mut outcomes = run::Outcomes::new();
    if !on_one.is_empty() {
        outcomes.extend(sealed::one_node(push, |kubeconfig| run(kubeconfig, on_one))?);
    }
    if !on_two.is_empty() {
        outcomes.extend(sealed::two_nodes(push, |kubeconfig| run(kubeconfig, on_two))?);
    }
    // Coracle has every feature that a test can ask for.
    run::report(&outcomes, true)
}
