//! `cargo xtask conformance`: builds Coracle and the suite in `crates/conformance`, and runs the suite.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

#[derive(clap::Args)]
pub struct Args {
    /// The suite's own arguments, which `--help` lists
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--package=coracle", "--package=coracle-conformance"]);
    ensure!(cargo.status().context("running cargo")?.success(), "the build failed");

    let beside = std::env::current_exe()?;
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/tools/bin");
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut suite = Command::new(beside.with_file_name("coracle-conformance"));
    suite.env("PATH", std::env::join_paths([tools].into_iter().chain(std::env::split_paths(&path)))?);
    suite.env("CORACLE", std::env::var_os("CORACLE").unwrap_or(beside.with_file_name("coracle").into()));
    Err(suite.args(&args.arguments).exec()).context("starting the suite")
}
