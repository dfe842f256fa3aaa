//! `cargo xtask fixtures`: checks the codecs against upstream's pairs of `.json` and `.pb` files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use coracle_schema::{Format, Schema, decode, json, protobuf, yaml};

#[derive(clap::Args)]
pub struct Args {
    /// A folder such as `testdata/HEAD` in the repository kubernetes/api
    folder: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let (mut pairs, mut faults) = (0, 0);
    for entry in fs::read_dir(&args.folder).with_context(|| format!("reading {}", args.folder.display()))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "json") {
            pairs += 1;
            if let Err(fault) = check(&path) {
                faults += 1;
                println!("{}: {fault:#}", path.display());
            }
        }
    }
    println!("{} of {pairs} pairs decode to the same object and encode back", pairs - faults);
    ensure!(faults == 0 && pairs > 0, "the codecs disagree with the fixtures");
    Ok(())
}

fn check(path: &Path) -> Result<()> {
    let (text, binary) = (fs::read(path)?, fs::read(path.with_extension("pb"))?);
    let expected = json::parse(&text)?;
    // A watch event does not name its kind, but each file's name does.
    let kind = path.file_stem().and_then(|stem| stem.to_str()?.rsplit('.').next()).unwrap_or_default();
    let schema = Schema::builtin(expected["apiVersion"].as_str().unwrap_or_default(), kind).context("unknown kind")?;
    for (format, body) in [(Format::Json, &text), (Format::Protobuf, &binary), (Format::Yaml, &yaml::encode(&expected))]
    {
        let decoded = decode(format, body, &schema).with_context(|| format!("decoding {format:?}"))?;
        ensure!(decoded.findings.is_empty(), "{format:?} has {:?}", decoded.findings);
        ensure!(decoded.value == expected, "{format:?} decodes to {}", decoded.value);
    }
    ensure!(
        protobuf::from_json(&coracle_schema::json::encode(&expected), Some(&schema))? == binary,
        "it encodes to other protobuf bytes"
    );
    Ok(())
}
