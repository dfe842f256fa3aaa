//! Takes a volume from attached to published.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow, ensure};
use coracle_model::ObjectKey;
use coracle_model::json::Read;
use coracle_model::resource::{CSI_DRIVERS, SECRETS, VOLUME_ATTACHMENTS};
use serde::Deserialize;
use serde_json::{Map as Object, Value, json};

use super::api::{self, Map};
use super::ledger::{self, Key, Progress, Record};
use super::source::Wishes;
use super::{Driver, PATIENCE, Source};
use crate::digest::sha256;
use crate::node::Host;
use crate::plugins::root::create_folder;
use crate::pod::Handle;
use crate::spec::Pod;
use crate::volume::{self, disk};

const REPUBLISHING: Duration = Duration::from_secs(60);

struct Job<'a> {
    handle: &'a Arc<Handle>,
    host: &'a Host,
    pod: &'a Pod,
    source: &'a Source,
    key: Key,
    is_first: bool,
    /// Whether a failure now would be one of the node's part, and not of the pod's.
    is_staging: bool,
}

/// Returns whether the volume is ready. A failure gets an Event, and waiting for the attachment gets none.
pub async fn set_up(handle: &Arc<Handle>, host: &Host, pod: &Pod, source: &Source, is_first: bool) -> bool {
    let key = (pod.metadata.uid.to_string(), source.name.clone());
    let mut job = Job { handle, host, pod, source, key, is_first, is_staging: !source.is_inline };
    job.run().await.unwrap_or_else(|error| {
        let (reason, operation) = match (source.is_block, job.is_staging) {
            (false, true) => ("FailedMount", "MountVolume.MountDevice"),
            (false, false) => ("FailedMount", "MountVolume.SetUp"),
            (true, true) => ("FailedMapVolume", "MapVolume.SetUpDevice"),
            (true, false) => ("FailedMapVolume", "MapVolume.MapPodDevice"),
        };
        handle.warn("", reason, format!("{operation} failed for volume {:?} : {error:#}", source.name));
        false
    })
}

impl Job<'_> {
    async fn run(&mut self) -> anyhow::Result<bool> {
        let (handle, source, plugins) = (self.handle, self.source, &self.host.plugins);
        let (node, ledger) = (&handle.node, &plugins.ledger);
        let reported = plugins.start(node).await?;
        let object: Option<Value> = node.client.get_if_exists(CSI_DRIVERS, &ObjectKey::cluster(&source.driver)).await?;
        let wishes = object.map(|object| Wishes::deserialize(&object["spec"])).transpose()?.unwrap_or_default();
        let is_done = ledger.progress(&self.key) == Progress::Done;
        if is_done && !wishes.requires_republish {
            return Ok(true);
        }
        let (name, mode) = (&source.driver, source.mode());
        ensure!(
            source.is_offered(&wishes),
            "volume mode {mode:?} not supported by driver {name}: its CSIDriver must list it in volumeLifecycleModes"
        );
        let attachment = format!("csi-{}", sha256(&format!("{}{name}{}", source.volume_handle, node.name())));
        let record = Record {
            name: source.name.clone(),
            driver_name: name.clone(),
            volume_handle: source.volume_handle.clone(),
            volume_lifecycle_mode: mode.into(),
            attachment: Some(attachment).filter(|_| !source.is_inline && wishes.attach_required != Some(false)),
        };

        // Before looking, so that no change is missed.
        if !is_done {
            plugins.wake_later(handle);
        }
        let turn = ledger.enter(&self.key, &record);
        plugins.report_is_due.notify_one();
        let driver = plugins.drivers.find(name).await?;
        let mut publish_context = Map::new();
        if let Some(attachment) = &record.attachment {
            if !reported.named("", node.name()).is_some_and(|node| node.lets_us_mount(&record.unique_name())) {
                return Ok(false);
            }
            let attachment: Value = node.client.get(VOLUME_ATTACHMENTS, &ObjectKey::cluster(attachment)).await?;
            ensure!(attachment.at("status.attached").flag(), "the volume is no longer attached");
            let entries = attachment.at("status.attachmentMetadata").entries();
            publish_context.extend(entries.map(|(key, value)| (key.into(), value.text().into())));
        }
        let _turn = turn.lock().await;
        self.mount(&driver, &wishes, record, publish_context).await?;
        ledger.advance(&self.key, Progress::Done);
        if wishes.requires_republish {
            handle.held.lock().republish_at = Some(SystemTime::now() + REPUBLISHING);
        }
        Ok(true)
    }

    async fn mount(
        &mut self,
        driver: &Driver,
        wishes: &Wishes,
        record: Record,
        publish_context: Map,
    ) -> anyhow::Result<()> {
        let (source, host, context) = (self.source, self.host, &self.pod.spec.security_context);
        let (root, ledger) = (&host.plugins.root, &host.plugins.ledger);
        let (target, progress) = (ledger::target(&self.key.0, &self.key.1), ledger.progress(&self.key));
        let staging = (driver.can(api::STAGES) && !source.is_inline).then(|| record.staging());
        let is_staged = progress.max(ledger.progress_of_others(&self.key, &record)) == Progress::Done;
        if progress == Progress::Wanted {
            let target = root.real(&target);
            host.quick.run(move || record.write(&target)).await?;
            ledger.advance(&self.key, Progress::Begun);
        }

        let (volume, capability) = (source.volume_handle.clone(), Some(source.capability(driver, context.fs_group)));
        let staging_path = staging.as_ref().map(|staging| root.shown(staging)).unwrap_or_default();
        if let Some(staging) = staging.filter(|_| !is_staged).map(|staging| root.real(staging)) {
            // A filesystem whose driver has died cannot be inspected, but the driver can mount it anew.
            host.quick
                .run(move || if staging.try_exists().unwrap_or(true) { Ok(()) } else { create_folder(&staging) })
                .await?;
            let stage = api::Stage {
                volume: volume.clone(),
                publish_context: publish_context.clone(),
                staging_path: staging_path.clone(),
                capability: capability.clone(),
                secrets: self.secrets(source.stage_secret()).await?,
                volume_context: source.volume_attributes.clone(),
            };
            driver.link.call::<()>(PATIENCE, "/csi.v1.Node/NodeStageVolume", stage).await?;
        }

        self.is_staging = false;
        let publish = api::Publish {
            volume,
            publish_context,
            staging_path,
            target_path: root.shown(&target),
            capability,
            read_only: source.read_only,
            secrets: self.secrets(source.publish_secret()).await?,
            volume_context: self.volume_context(wishes).await?,
        };
        driver.link.call::<()>(PATIENCE, "/csi.v1.Node/NodePublishVolume", publish).await?;

        let is_ours = self.is_first && !driver.can(api::SETS_GROUP) && source.takes_group(wishes);
        let (group, only_if_root_differs) = (context.fs_group.filter(|_| is_ours), context.spares_owned_volumes());
        let (target, lane) = (root.real(target), if group.is_some() { &host.slow } else { &host.quick });
        let finish = move || {
            // Or the pod would write to the node's own disk.
            let advice = "it must mount the kubelet's folder with mountPropagation: Bidirectional";
            target.symlink_metadata().map_err(|_| anyhow!("the driver put nothing at the target path: {advice}"))?;
            let given = group.map_or(Ok(()), |group| disk::give_to_group(&target, group, only_if_root_differs));
            given.context("applying fsGroup")
        };
        lane.run(finish).await
    }

    async fn secrets(&self, key: Option<ObjectKey>) -> anyhow::Result<Map> {
        let Some(key) = key else { return Ok(Map::new()) };
        let secret = self.handle.node.client.get::<crate::sources::Object>(SECRETS, &key).await;
        let secret = secret.with_context(|| format!("failed to find the secret {key}"))?;
        Ok(secret.texts(SECRETS).into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    async fn volume_context(&self, wishes: &Wishes) -> anyhow::Result<Map> {
        let (mut context, metadata) = (self.source.volume_attributes.clone(), &self.pod.metadata);
        let mut add = |key: &str, value: &str| drop(context.insert(format!("csi.storage.k8s.io/{key}"), value.into()));
        if wishes.pod_info_on_mount {
            add("pod.name", &metadata.name);
            add("pod.namespace", &metadata.namespace);
            add("pod.uid", &metadata.uid);
            add("serviceAccount.name", &self.pod.spec.service_account_name);
            add("ephemeral", &self.source.is_inline.to_string());
        }
        let mut tokens = Object::new();
        for request in &wishes.token_requests {
            let asked = (request.audience.clone(), request.expiration_seconds);
            let token = volume::token(self.handle, self.pod, asked).await.context("failed to fetch token")?;
            tokens.insert(request.audience.clone(), json!({"token": token.text, "expirationTimestamp": token.expires}));
        }
        if !tokens.is_empty() {
            add("serviceAccount.tokens", &Value::Object(tokens).to_string());
        }
        Ok(context)
    }
}
