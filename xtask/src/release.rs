//! `cargo xtask release`: packs the binary with its manual, completions and licences, and tries the archive.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::workspace::{self, Binary, cargo};

/// The archive depends on nothing but the files: not on their order, owner or time.
const PACK: &str = r#"
cp -r LICENSE README.md CHANGELOG.md docs examples "$stage/$name"
cd "$stage/$name"
ln -s coracle kubectl-why
mkdir completions
for shell in bash zsh fish; do ./coracle completions $shell >completions/coracle.$shell; done
cd "$out"
tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX --mtime=@1 -c "$name" | gzip -9n >"$name.tar.gz"
sha256sum "$name.tar.gz" >"$name.tar.gz.sha256""#;
const TRY: &str = r#"
mkdir "$stage/elsewhere"
cd "$stage/elsewhere"
tar -xzf "$out/$name.tar.gz"
env -i "$name/coracle" demo"#;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    binary: Binary,
    /// Where the archive goes
    #[arg(long, value_name = "DIR", default_value = "target/dist")]
    out: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let binary = args.binary.find_or_build()?;
    let name = format!("coracle-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let stage = tempfile::tempdir().context("making a scratch folder")?;
    let (top, out) = (stage.path().join(&name), std::path::absolute(&args.out)?);
    fs::create_dir(&top).and_then(|()| fs::create_dir_all(&out)).context("making the folders")?;
    fs::copy(&binary, top.join("coracle")).with_context(|| format!("copying {}", binary.display()))?;
    fs::write(top.join("THIRD-PARTY-LICENSES"), licences()?)?;
    for (what, script) in [("packing", PACK), ("running the demo from", TRY)] {
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", script]).env("stage", stage.path()).env("name", &name).env("out", &out);
        let status = bash.current_dir(workspace::top()).status().context("running bash")?;
        ensure!(status.success(), "{what} the archive failed");
    }
    println!("{}/{name}.tar.gz", out.display());
    Ok(())
}

/// The notices of every crate that goes into the binary. Build dependencies count, since one gives the API's descriptions.
fn licences() -> Result<String> {
    let tree = cargo("tree --package coracle --edges no-dev --prefix none")?;
    let used: BTreeSet<_> = tree.lines().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect();
    let metadata: Value = serde_json::from_str(&cargo("metadata --format-version 1 --filter-platform host-tuple")?)?;
    let mut notices = String::new();
    for package in metadata["packages"].as_array().into_iter().flatten().filter(|package| package["source"].is_string())
    {
        let text = |field: &str| package[field].as_str().unwrap_or_default();
        let title = format!("{} v{}", text("name"), text("version"));
        if used.contains(&title) {
            notices += &format!("===== {title}, under {}: {}\n\n", text("license"), text("repository"));
            for file in notice_files(Path::new(text("manifest_path")).parent().context("a crate has no folder")?)? {
                notices += &format!("{}\n", String::from_utf8_lossy(&fs::read(file)?));
            }
        }
    }
    Ok(notices)
}

fn notice_files(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let is_notice = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
        path.is_file() && ["LICEN", "COPYING", "COPYRIGHT", "NOTICE"].iter().any(|start| name.starts_with(start))
    };
    Ok(fs::read_dir(folder)?.flatten().map(|entry| entry.path()).filter(is_notice).collect())
}
