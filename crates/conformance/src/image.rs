//! The tests' image: busybox, with this program as `agent`.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use coracle_testkit::{Image, Tar, digest};
use serde_json::json;

/// Pushes two versions, which differ in `/etc/version`, and gives their names. The tags follow the content, so that no
/// node runs an older agent.
pub fn push(repository: &str) -> Result<[String; 2]> {
    let agent = Tar::default().program(&std::env::current_exe()?.to_string_lossy(), "bin/agent");
    let base = Image::busybox().with_layer(agent).with("Entrypoint", json!(["agent"])).with("Cmd", json!(["serve"]));
    let version = |number: &str| copy(&base.clone().with_layer(Tar::default().file("etc/version", number)), repository);
    Ok([version("1")?, version("2")?])
}

fn copy(image: &Image, repository: &str) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let manifest = image.manifest(|media_type, blob| {
        let digest = digest(blob);
        fs::write(folder.path().join(&digest[7..]), blob).expect("writing a scratch file");
        json!({"mediaType": media_type, "digest": digest, "size": blob.len()})
    });
    fs::write(folder.path().join("manifest.json"), manifest.to_string())?;
    let name = format!("{repository}:{}", &digest(&image.configuration())[7..19]);
    let mut skopeo = Command::new("skopeo");
    skopeo.args(["copy", "--quiet"]).args(repository.starts_with("localhost:").then_some("--dest-tls-verify=false"));
    skopeo.arg(format!("dir:{}", folder.path().display())).arg(format!("docker://{name}"));
    ensure!(skopeo.status().context("running skopeo")?.success(), "skopeo could not push {name}");
    Ok(name)
}
