//! The tests' image: busybox, with this program as `agent`.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use coracle_testkit::{Image, Tar, digest};
use serde_json::json;

/// Two versions, which differ in `/etc/version`.
pub struct Images([Image; 2]);

impl Images {
    pub fn build() -> Result<Self> {
        let agent = Tar::default().program(&std::env::current_exe()?.to_string_lossy(), "bin/agent");
        let base =
            Image::busybox().with_layer(agent).with("Entrypoint", json!(["agent"])).with("Cmd", json!(["serve"]));
        Ok(Self(["1", "2"].map(|number| base.clone().with_layer(Tar::default().file("etc/version", number)))))
    }

    /// The tags follow the content, so that no node runs an older agent.
    pub fn names(&self, repository: &str) -> [String; 2] {
        self.0.each_ref().map(|image| format!("{repository}:{}", &digest(&image.configuration())[7..19]))
    }

    pub fn push(&self, repository: &str) -> Result<()> {
        self.0.iter().zip(self.names(repository)).try_for_each(|(image, name)| push(image, &name))
    }
}

fn push(image: &Image, name: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let manifest = image.manifest(|media_type, blob| {
        let digest = digest(blob);
        fs::write(folder.path().join(&digest[7..]), blob).expect("writing a scratch file");
        json!({"mediaType": media_type, "digest": digest, "size": blob.len()})
    });
    fs::write(folder.path().join("manifest.json"), manifest.to_string())?;
    let mut skopeo = Command::new("skopeo");
    skopeo.args(["copy", "--quiet"]).args(name.starts_with("localhost:").then_some("--dest-tls-verify=false"));
    skopeo.arg(format!("dir:{}", folder.path().display())).arg(format!("docker://{name}"));
    ensure!(skopeo.status().context("running skopeo")?.success(), "skopeo could not push {name}");
    Ok(())
}
