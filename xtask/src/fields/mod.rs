//! `cargo xtask fields`: regenerates the field table from an upstream API server.
//!
//! OpenAPI gives list types, enums and defaults. The Go types in the server's binary give what it lacks: protobuf
//! numbers, inlined messages, pointers and `omitempty`.

mod go_types;
mod table;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::workspace::output;

#[derive(clap::Args)]
pub struct Args {
    /// Names a running upstream server; `kubectl` must be on the path
    #[arg(long, env = "KUBECONFIG")]
    kubeconfig: PathBuf,
    /// That server's `kube-apiserver` binary
    #[arg(long)]
    binary: PathBuf,
    /// Where to write the table
    #[arg(long, default_value = "crates/schema/src/fields.txt")]
    out: PathBuf,
}

impl Args {
    fn get(&self, path: &str) -> Result<Value> {
        let mut kubectl = Command::new("kubectl");
        kubectl.arg("--kubeconfig").arg(&self.kubeconfig).args(["get", "--raw", path]);
        let answer = output(&mut kubectl).with_context(|| format!("getting {path}"))?;
        serde_json::from_str(&answer).with_context(|| format!("reading {path}"))
    }
}

pub fn run(args: &Args) -> Result<()> {
    let mut definitions = Map::new();
    let index = args.get("/openapi/v3")?;
    let paths = index["paths"].as_object().context("/openapi/v3 lists no paths")?;
    for path in paths.keys().filter(|path| path.starts_with("api")) {
        let document = args.get(&format!("/openapi/v3/{path}"))?;
        definitions.extend(document["components"]["schemas"].as_object().cloned().unwrap_or_default());
    }
    let bytes = fs::read(&args.binary).with_context(|| format!("reading {}", args.binary.display()))?;
    let table = table::build(&go_types::Binary::new(bytes)?, &definitions)?;
    fs::write(&args.out, table).with_context(|| format!("writing {}", args.out.display()))
}
