//! Sandboxes on a CRI runtime. Each has a folder of ours, with its configuration and its containers' logs.

use std::path::PathBuf;

use futures::future::{join_all, try_join_all};
use prost::Message;

use super::api::{self, Map, Text};
use super::endpoint::{PATIENCE, if_found};
use super::{Cri, config};
use crate::error::Context;
use crate::files::{blocking, create_private, remove_tree};
use crate::{Error, PodIdentity, Result, Sandbox, SandboxSpec};

const CONFIG: &str = "sandbox";

impl Cri {
    fn folder_of(&self, uid: &str) -> PathBuf {
        self.endpoint.folder.join("pods").join(uid)
    }

    async fn list_sandboxes(&self, labels: Map) -> Result<Vec<Text>> {
        let request = api::ListSandboxes { filter: Some(api::SandboxFilter { labels }) };
        Ok(self.call::<api::Sandboxes>("/runtime.v1.RuntimeService/ListPodSandbox", request).await?.items)
    }

    async fn sandbox_status(&self, id: &str) -> Result<Option<api::SandboxStatus>> {
        let about = self.call::<api::AboutSandbox>("/runtime.v1.RuntimeService/PodSandboxStatus", Text::of(id));
        Ok(if_found(about.await)?.and_then(|about| about.status))
    }

    pub(super) async fn all_sandboxes(&self) -> Result<Vec<Sandbox>> {
        let listed = self.list_sandboxes(self.endpoint.labels()).await?;
        let statuses = try_join_all(listed.iter().map(|sandbox| self.sandbox_status(&sandbox.text))).await?;
        Ok(statuses.into_iter().flatten().map(describe).collect())
    }

    pub(super) async fn run_sandbox(&self, spec: SandboxSpec) -> Result<Sandbox> {
        config::refuse_pod_limits(spec.resources)?;
        let mut labels = self.endpoint.labels();
        labels.insert(config::POD_UID_LABEL.into(), spec.pod.uid.clone());
        // One that was lost, or that a failed call left behind, would hold the name.
        self.remove_sandboxes(labels.clone()).await?;

        let (folder, handler) = (self.folder_of(&spec.pod.uid), spec.handler.clone());
        let config = config::sandbox(spec, &folder, labels.clone());
        create_private(&folder)?;
        std::fs::write(folder.join(CONFIG), config.encode_to_vec()).context("keep the sandbox's configuration")?;
        let request = api::RunSandbox { config: Some(config), handler };
        match self.call_within::<Text>(2 * PATIENCE, "/runtime.v1.RuntimeService/RunPodSandbox", request).await {
            Ok(id) => self.sandbox_status(&id.text).await?.map(describe).ok_or(Error::SandboxLost),
            Err(failure) => {
                // The next attempt tries again, and so does the next start of the daemon.
                let _ = self.remove_sandboxes(labels).await.and(remove_tree(&folder));
                Err(failure.into())
            }
        }
    }

    /// What a sandbox that is still ready was made from.
    pub(super) async fn sandbox_config(&self, id: &str) -> Result<api::SandboxConfig> {
        let status = self.sandbox_status(id).await?.filter(|status| status.state == api::SANDBOX_READY);
        let uid = status.ok_or(Error::SandboxLost)?.metadata.unwrap_or_default().uid;
        let kept = std::fs::read(self.folder_of(&uid).join(CONFIG)).context("read the sandbox's configuration")?;
        api::SandboxConfig::decode(&kept[..]).context("read the sandbox's configuration")
    }

    pub(super) async fn halt_sandbox(&self, id: &str) -> Result<()> {
        if_found(self.call::<()>("/runtime.v1.RuntimeService/StopPodSandbox", Text::of(id)).await)?;
        Ok(())
    }

    pub(super) async fn discard_sandbox(&self, id: &str) -> Result<()> {
        let Some(status) = self.sandbox_status(id).await? else { return Ok(()) };
        self.halt_sandbox(id).await?;
        // First, since nothing leads to the folder afterwards.
        let folder = self.folder_of(&status.metadata.unwrap_or_default().uid);
        blocking(move || remove_tree(&folder)).await?;
        if_found(self.call::<()>("/runtime.v1.RuntimeService/RemovePodSandbox", Text::of(id)).await)?;
        Ok(())
    }

    pub(super) async fn remove_sandboxes(&self, labels: Map) -> Result<()> {
        let listed = self.list_sandboxes(labels).await?;
        join_all(listed.iter().map(|sandbox| self.discard_sandbox(&sandbox.text))).await.into_iter().collect()
    }
}

fn describe(status: api::SandboxStatus) -> Sandbox {
    let api::SandboxMetadata { name, uid, namespace } = status.metadata.unwrap_or_default();
    Sandbox {
        id: status.id.into(),
        pod: PodIdentity { uid, namespace, name },
        created_at: api::moment(status.created_at),
        network_namespace: None,
        addresses: status.address.and_then(|address| address.text.parse().ok()).into_iter().collect(),
        ready: status.state == api::SANDBOX_READY,
    }
}
