//! Pods that standard CNI plug-ins link to the host, in place of the built-in network.

mod config;
mod plugin;

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use async_trait::async_trait;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::config::List;
use self::plugin::Call;
use crate::{Attachment, Error, PodNetwork};

#[derive(Clone, Debug)]
pub struct Cni {
    pub conf_dir: PathBuf,
    pub bin_dirs: Vec<PathBuf>,
    /// Holds a [`Record`] for each pod.
    pub cache_dir: PathBuf,
}

/// All that it takes to unlink a pod, whatever has since become of the configuration.
#[derive(Serialize, Deserialize)]
struct Record {
    list: List,
    call: Call,
    /// `None` until the last plug-in has answered.
    result: Option<Value>,
}

impl Record {
    fn read(path: &Path) -> Result<Option<Self>> {
        match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(Some(serde_json::from_slice(&read?)?)),
        }
    }

    fn write(&self, path: &Path) -> Result<()> {
        let write = || -> io::Result<()> {
            std::fs::create_dir_all(path.parent().unwrap_or(path))?;
            std::fs::write(path.with_extension("draft"), serde_json::to_vec(self)?)?;
            std::fs::rename(path.with_extension("draft"), path)
        };
        write().with_context(|| format!("writing {}", path.display()))
    }

    async fn add(&mut self, path: &Path) -> Result<Ipv4Addr> {
        self.write(path)?;
        let mut result = None;
        for plugin in &self.list.plugins {
            result = Some(self.call.run("ADD", &self.list, plugin, result.as_ref()).await?);
        }
        self.result = result;
        self.write(path)?;
        self.address().context("the CNI plug-ins gave the pod no IPv4 address")
    }

    /// Asks every plug-in, also after one has failed, and returns the first failure.
    async fn delete(&self) -> Result<()> {
        let mut outcome = Ok(());
        for plugin in self.list.plugins.iter().rev() {
            outcome = outcome.and(self.call.run("DEL", &self.list, plugin, self.result.as_ref()).await.map(drop));
        }
        outcome
    }

    fn address(&self) -> Option<Ipv4Addr> {
        let result = self.result.as_ref()?;
        let listed = result["ips"].as_array().into_iter().flatten().map(|ip| &ip["address"]);
        // Versions before 0.3 have `ip4`.
        listed.chain([&result["ip4"]["ip"]]).find_map(|address| match address.as_str()?.parse().ok()? {
            IpNet::V4(address) if !address.addr().is_loopback() => Some(address.addr()),
            _ => None,
        })
    }
}

impl Cni {
    /// Unlinks every pod that is recorded in `cache_dir`, so that the plug-ins free their addresses and rules.
    pub async fn detach_all(cache_dir: PathBuf) {
        let cni = Self { conf_dir: PathBuf::new(), bin_dirs: Vec::new(), cache_dir };
        for uid in cni.attached() {
            cni.detach(&uid).await.unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }

    fn path(&self, uid: &str) -> PathBuf {
        self.cache_dir.join(format!("{uid}.json"))
    }

    async fn add(&self, pod: &Attachment) -> Result<Ipv4Addr> {
        let path = self.path(&pod.uid);
        let earlier =
            Record::read(&path).ok().flatten().filter(|earlier| earlier.call.namespace == pod.network_namespace);
        if let Some(address) = earlier.and_then(|earlier| earlier.address()) {
            return Ok(address);
        }
        self.delete(&pod.uid).await?;
        let mut record = Record { list: List::first_in(&self.conf_dir)?, call: self.call_for(pod), result: None };
        let added = record.add(&path).await;
        if added.is_err() {
            // What made adding fail, such as a missing program, would otherwise keep the pod from ever leaving.
            record.delete().await.unwrap_or_else(|error| tracing::debug!("undoing a failed link: {error:#}"));
            forget(&path)?;
        }
        added
    }

    async fn delete(&self, uid: &str) -> Result<()> {
        let path = self.path(uid);
        match Record::read(&path) {
            Ok(None) => return Ok(()),
            Ok(Some(record)) => record.delete().await?,
            Err(error) => tracing::warn!("dropping the damaged record {}: {error:#}", path.display()),
        }
        forget(&path)
    }

    fn call_for(&self, pod: &Attachment) -> Call {
        let mappings = pod.host_ports.iter().map(|port| {
            let host = Some(port.host_address).filter(|address| !address.is_unspecified());
            json!({
                "hostPort": port.host_port,
                "containerPort": port.container_port,
                "protocol": format!("{:?}", port.protocol).to_lowercase(),
                "hostIP": host.map(|address| address.to_string()).unwrap_or_default(),
            })
        });
        let (uid, name, namespace) = (&pod.uid, &pod.key.name, &pod.key.namespace);
        Call {
            id: uid.clone(),
            namespace: pod.network_namespace.clone(),
            arguments: format!(
                "IgnoreUnknown=1;K8S_POD_NAMESPACE={namespace};K8S_POD_NAME={name};K8S_POD_UID={uid};\
                 K8S_POD_INFRA_CONTAINER_ID={uid}"
            ),
            bin_dirs: self.bin_dirs.clone(),
            port_mappings: mappings.collect(),
        }
    }
}

fn forget(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("removing {}", path.display())),
    }
}

#[async_trait]
impl PodNetwork for Cni {
    async fn attach(&self, pod: &Attachment) -> Result<Ipv4Addr, Error> {
        self.add(pod).await.map_err(|error| Error::Plugin(format!("failed to setup network for sandbox: {error:#}")))
    }

    async fn detach(&self, uid: &str) -> Result<(), Error> {
        self.delete(uid)
            .await
            .map_err(|error| Error::Plugin(format!("failed to destroy network for sandbox: {error:#}")))
    }

    fn attached(&self) -> Vec<String> {
        let names = std::fs::read_dir(&self.cache_dir).into_iter().flatten().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| Some(name.to_str()?.strip_suffix(".json")?.to_owned())).collect()
    }

    fn fault(&self) -> Option<String> {
        List::first_in(&self.conf_dir).err().map(|error| format!("cni plugin not initialized: {error:#}"))
    }
}

/// For a container runtime that calls the plug-ins itself.
pub struct LinkedByRuntime;

#[async_trait]
impl PodNetwork for LinkedByRuntime {
    async fn attach(&self, pod: &Attachment) -> Result<Ipv4Addr, Error> {
        pod.address.ok_or_else(|| Error::Plugin("the container runtime gave the pod no IPv4 address".into()))
    }

    async fn detach(&self, _: &str) -> Result<(), Error> {
        Ok(())
    }

    fn attached(&self) -> Vec<String> {
        Vec::new()
    }
}
