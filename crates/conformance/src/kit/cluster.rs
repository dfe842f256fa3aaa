//! The connection to the cluster under test, and what all tests need to know of it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use coracle_client::{Access, Https, Kubeconfig};
use http::{HeaderMap, Method};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{JSON, Read, pattern};

#[derive(Clone)]
pub struct Resource {
    pub api_version: String,
    pub plural: String,
    pub kind: String,
    pub namespaced: bool,
}

pub struct Cluster {
    pub kubeconfig: PathBuf,
    pub access: Access,
    pub https: Https,
    /// Those that are ready and have no taint.
    pub nodes: Vec<Value>,
    pub(super) images: [String; 2],
    pub(super) runtime: Runtime,
    /// By plural. Where two groups have one, the later is `plural.group`.
    pub(super) resources: HashMap<String, Resource>,
}

#[derive(Debug)]
pub struct Reply {
    /// 599 if there was no answer.
    pub code: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    pub fn result(&self) -> Result<Value, String> {
        if self.code < 300 { Ok(self.json()) } else { Err(format!("{}: {}", self.code, self.text)) }
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.code < 300, "{}: {}", self.code, self.text);
        self.json()
    }

    pub fn is_refusal(&self, code: u16, saying: &str) -> Result<(), String> {
        let message = self.json()["message"].as_str().map_or(self.text.clone(), str::to_owned);
        let is_it = self.code == code && message.contains(saying);
        if is_it { Ok(()) } else { Err(format!("wanted {code} with {saying:?}, got {}: {message}", self.code)) }
    }

    #[track_caller]
    pub fn refused(&self, code: u16, saying: &str) {
        assert_eq!(self.is_refusal(code, saying), Ok(()));
    }
}

impl Cluster {
    pub fn connect(kubeconfig: &Path, images: [String; 2]) -> Result<Self> {
        let access = Kubeconfig::load(Some(kubeconfig))?.access(None, None, None)?;
        let mut cluster = Self {
            kubeconfig: kubeconfig.into(),
            https: Https::new(&access)?,
            access,
            nodes: Vec::new(),
            images,
            runtime: Runtime::new()?,
            resources: HashMap::new(),
        };
        let ready =
            serde_saphyr::from_str("{spec: {taints: []}, status: {conditions: [{type: Ready, status: 'True'}]}}")?;
        cluster.nodes = cluster.read("/api/v1/nodes")?["items"].items().to_vec();
        cluster.nodes.retain(|node| pattern::check(node, &ready).is_ok());
        ensure!(!cluster.nodes.is_empty(), "the cluster has no node that is ready and has no taint");

        cluster.discover("/api/v1")?;
        for group in cluster.read("/apis")?["groups"].items() {
            // Add-ons' groups may be down, and no test uses them.
            let name = group["name"].text();
            if !name.contains("metrics") && (name.ends_with(".k8s.io") || !name.contains('.')) {
                cluster.discover(&format!("/apis/{}", group["preferredVersion"]["groupVersion"].text()))?;
            }
        }
        Ok(cluster)
    }

    fn read(&self, path: &str) -> Result<Value> {
        let reply = self.send(&self.https, "GET", path, JSON, "");
        reply.result().map_err(anyhow::Error::msg).with_context(|| format!("reading {path}"))
    }

    fn discover(&mut self, path: &str) -> Result<()> {
        let list = self.read(path)?;
        let api_version = list["groupVersion"].text();
        for entry in list["resources"].items() {
            let plural = entry["name"].text().to_owned();
            let name = match api_version.split_once('/') {
                Some((group, _)) if self.resources.contains_key(&plural) => format!("{plural}.{group}"),
                _ => plural.clone(),
            };
            let (kind, namespaced) = (entry["kind"].text().into(), entry["namespaced"] == true);
            self.resources.insert(name, Resource { api_version: api_version.into(), plural, kind, namespaced });
        }
        Ok(())
    }

    pub fn send(&self, https: &Https, method: &str, path: &str, content_type: &str, body: &str) -> Reply {
        let exchange = async {
            let method = Method::from_bytes(method.as_bytes())?;
            let (head, body) = https.send(method, path, content_type, body.into()).await?.into_parts();
            let text = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
            anyhow::Ok(Reply { code: head.status.as_u16(), headers: head.headers, text })
        };
        let answer =
            self.runtime.block_on(async { tokio::time::timeout(coracle_testkit::patience(), exchange).await? });
        answer.unwrap_or_else(|error| Reply { code: 599, headers: HeaderMap::new(), text: format!("{error:#}") })
    }
}
