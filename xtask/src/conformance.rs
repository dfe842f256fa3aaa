//! `cargo xtask conformance`: builds Coracle and the suite in `crates/conformance`, and runs the suite.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// The suite's own arguments, which `--help` lists
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let built = workspace::build("build --package=coracle --package=coracle-conformance", "bin")?;
    let program = |name: &str| built.iter().find(|path| path.ends_with(name)).context("cargo built no program");
    let mut suite = Command::new(program("coracle-conformance")?);
    suite.env("PATH", workspace::path_with_tools()?);
    suite.env("CORACLE", std::env::var_os("CORACLE").unwrap_or(program("coracle")?.into()));
    Err(suite.args(&args.arguments).exec()).context("starting the suite")
}
