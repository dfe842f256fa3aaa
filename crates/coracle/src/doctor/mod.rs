//! `coracle doctor`: checks what a cluster needs of this machine, and gives the fix for what is missing.

mod addresses;
mod machine;

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use coracle_runtime::Lack;
use ipnet::Ipv4Net;

use crate::folder::Location;
use crate::output::say;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    location: Location,
    /// The API's port to check [default: the cluster's, or 6443]
    #[arg(long)]
    port: Option<u16>,
    /// The pods' addresses to check [default: the cluster's, or 10.244.0.0/16]
    #[arg(long, value_name = "RANGE")]
    pod_cidr: Option<Ipv4Net>,
    /// The Services' addresses to check [default: the cluster's, or 10.96.0.0/16]
    #[arg(long, value_name = "RANGE")]
    service_cidr: Option<Ipv4Net>,
}

enum Finding {
    Fine(String),
    /// A cluster starts, but without something.
    Limited(Lack),
    Broken(Lack),
}

impl Finding {
    fn fine(detail: impl Into<String>) -> Self {
        Self::Fine(detail.into())
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let data_dir = options.location.path()?;
    // These come first, since the machine's checks leave its network.
    let addresses = addresses::check(options, &data_dir)?;
    let findings: Vec<_> = machine::check(&data_dir).into_iter().chain(addresses).collect();
    for (subject, finding) in &findings {
        let (mark, lack) = match finding {
            Finding::Fine(detail) => {
                say(format!("ok    {subject:<12}{detail}"));
                continue;
            }
            Finding::Limited(lack) => ("warn", lack),
            Finding::Broken(lack) => ("FAIL", lack),
        };
        say(format!("{mark}  {subject:<12}{}\n{:18}Fix: {}", lack.problem, "", lack.fix));
    }
    let is_broken = findings.iter().any(|(_, finding)| matches!(finding, Finding::Broken(_)));
    say(if is_broken {
        "\n`coracle up` will not run pods here until that is fixed."
    } else {
        "\n`coracle up` can run here."
    });
    Ok(if is_broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
