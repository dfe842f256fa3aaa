//! Runs one CNI plug-in, as version 1.0 of the specification says.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::config::{List, Plugin, program};

const PATIENCE: Duration = Duration::from_secs(120);
const LARGEST_OUTPUT: u64 = 1 << 20;
const LONGEST_MESSAGE: usize = 1000;

/// What all plug-ins are told of one pod.
#[derive(Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub namespace: PathBuf,
    pub arguments: String,
    pub bin_dirs: Vec<PathBuf>,
    pub port_mappings: Vec<Value>,
}

impl Call {
    /// Returns the plug-in's result, which is null for `DEL`.
    pub async fn run(&self, verb: &str, list: &List, plugin: &Plugin, before: Option<&Value>) -> Result<Value> {
        let name = program(plugin);
        let ran = tokio::time::timeout(PATIENCE, self.execute(verb, name, self.input(list, plugin, before))).await;
        let ran = ran.unwrap_or_else(|_| bail!("it gave no answer in {} seconds", PATIENCE.as_secs()));
        ran.with_context(|| format!("plugin type={name:?} failed ({})", verb.to_lowercase()))
    }

    fn input(&self, list: &List, plugin: &Plugin, before: Option<&Value>) -> String {
        let mut input = plugin.clone();
        input.extend([("name".into(), json!(list.name)), ("cniVersion".into(), json!(list.cni_version))]);
        input.extend(before.map(|result| ("prevResult".into(), result.clone())));
        if plugin.get("capabilities").is_some_and(|has| has["portMappings"] == true) && !self.port_mappings.is_empty() {
            input.insert("runtimeConfig".into(), json!({"portMappings": self.port_mappings}));
        }
        Value::from(input).to_string()
    }

    async fn execute(&self, verb: &str, name: &str, input: String) -> Result<Value> {
        let path = self.bin_dirs.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        let path = path.with_context(|| format!("failed to find plugin {name:?} in path {:?}", self.bin_dirs))?;
        let namespace = if self.namespace.exists() { &self.namespace } else { Path::new("") };
        let mut command = Command::new(&path);
        command.env("CNI_COMMAND", verb).env("CNI_CONTAINERID", &self.id).env("CNI_NETNS", namespace);
        command.env("CNI_IFNAME", "eth0").env("CNI_ARGS", &self.arguments);
        command.env("CNI_PATH", std::env::join_paths(&self.bin_dirs)?);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().with_context(|| format!("running {}", path.display()))?;
        let stdin = child.stdin.take();
        // One that does not read its input says why in its output.
        let write = async move { stdin?.write_all(input.as_bytes()).await.ok() };
        let (_, stdout, stderr) = tokio::join!(write, read(child.stdout.take()), read(child.stderr.take()));
        let status = child.wait().await?;
        let answer = serde_json::from_slice::<Value>(&stdout);
        if status.success() {
            return if verb == "ADD" { answer.context("reading its result") } else { Ok(Value::Null) };
        }
        let answer = answer.unwrap_or_default();
        let said: Vec<_> = ["msg", "details"].iter().filter_map(|field| answer[field].as_str()).collect();
        let said =
            if said.is_empty() { format!("{status}: {}", String::from_utf8_lossy(&stderr)) } else { said.join("; ") };
        bail!("{}", said[..said.floor_char_boundary(LONGEST_MESSAGE)].trim())
    }
}

async fn read(stream: Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        // What was read before a failure still tells the most.
        let _ = stream.take(LARGEST_OUTPUT).read_to_end(&mut bytes).await;
    }
    bytes
}
