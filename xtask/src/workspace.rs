//! The checkout that the tasks work on, and the programs that they run in it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub fn top() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// `PATH`, after the folder into which `scripts/install-test-tools` puts kubectl and Helm.
pub fn path_with_tools() -> Result<OsString> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    Ok(std::env::join_paths([top().join("target/tools/bin")].into_iter().chain(std::env::split_paths(&path)))?)
}

/// The output of a command that must succeed.
pub fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let ran = command.stderr(Stdio::inherit()).output().with_context(|| format!("running {name}"))?;
    ensure!(ran.status.success(), "{name} ended with {}", ran.status);
    Ok(String::from_utf8_lossy(&ran.stdout).into())
}

pub fn cargo(arguments: &str) -> Result<String> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    output(cargo.args(arguments.split(' ')).arg("--locked").current_dir(top()))
}

/// Runs a build, and gives the programs of one kind that it made: `bin` or `test`.
pub fn build(arguments: &str, kind: &str) -> Result<Vec<PathBuf>> {
    let messages = cargo(&format!("{arguments} --message-format=json-render-diagnostics"))?;
    let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let built = messages.filter(|message| message["target"]["kind"][0] == kind);
    Ok(built.filter_map(|message| message["executable"].as_str().map(PathBuf::from)).collect())
}

/// The binary that a task runs.
#[derive(clap::Args)]
pub struct Binary {
    /// Use this binary, in place of making a release build
    #[arg(long, value_name = "FILE")]
    coracle: Option<PathBuf>,
}

impl Binary {
    pub fn find_or_build(&self) -> Result<PathBuf> {
        match &self.coracle {
            Some(path) => path.canonicalize().with_context(|| format!("finding {}", path.display())),
            None => build("build --release --package=coracle", "bin")?.pop().context("cargo built no program"),
        }
    }
}
