//! The devices that plug-ins offer and those that pods hold. What a restart must not forget is kept in a file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use coracle_runtime::{Device, Mount};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};

use super::Plugin;
use super::api::Map;

pub struct Inventory {
    pub(super) state: watch::Sender<State>,
    /// Held while one pod's devices are chosen.
    pub(super) choosing: Mutex<()>,
    file: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    /// By resource. Only the names are kept, which tell a plug-in's resource from one that was added by hand.
    pub offers: BTreeMap<String, Offer>,
    /// By the pod's uid.
    pub grants: BTreeMap<String, Vec<Grant>>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Offer {
    #[serde(skip)]
    pub plugin: Option<Arc<Plugin>>,
    /// Whether each is healthy, by id.
    #[serde(skip)]
    pub devices: BTreeMap<String, bool>,
}

/// What one container has of one resource.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    pub container: String,
    pub resource: String,
    pub ids: Vec<String>,
    pub needs_pre_start: bool,
    pub env: Map,
    pub mounts: Vec<Mount>,
    pub devices: Vec<Device>,
    pub annotations: Map,
}

impl State {
    pub fn healthy(&self, resource: &str) -> impl Iterator<Item = &String> {
        let devices = self.offers.get(resource).into_iter().flat_map(|offer| &offer.devices);
        devices.filter(|(_, is_healthy)| **is_healthy).map(|(id, _)| id)
    }

    pub fn free(&self, resource: &str) -> BTreeSet<String> {
        let grants = self.grants.values().flatten().filter(|grant| grant.resource == resource);
        let held: BTreeSet<_> = grants.flat_map(|grant| &grant.ids).collect();
        self.healthy(resource).filter(|id| !held.contains(id)).cloned().collect()
    }
}

impl Inventory {
    /// The file is whole unless the machine lost power, and then no container holds a device.
    pub fn read(folder: &Path) -> Self {
        let file = folder.join("devices.json");
        let state = std::fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self { state: watch::Sender::new(state.unwrap_or_default()), choosing: Mutex::default(), file }
    }

    pub fn holders(&self) -> Vec<String> {
        self.state.borrow().grants.keys().cloned().collect()
    }

    /// Each resource, with the number of all its devices and of the healthy ones.
    pub fn counts(&self) -> Vec<(String, usize, usize)> {
        let state = self.state.borrow();
        state
            .offers
            .iter()
            .map(|(name, offer)| (name.clone(), offer.devices.len(), state.healthy(name).count()))
            .collect()
    }

    pub fn release(&self, uid: &str) {
        if self.state.borrow().grants.contains_key(uid) {
            self.change(|state| drop(state.grants.remove(uid)));
        }
    }

    /// For a change that the next start can do without.
    pub(super) fn change(&self, change: impl FnOnce(&mut State)) {
        self.change_and_keep(change).unwrap_or_else(|error| tracing::warn!("{error:#}"));
    }

    pub(super) fn change_and_keep(&self, change: impl FnOnce(&mut State)) -> anyhow::Result<()> {
        let (draft, mut kept) = (self.file.with_extension("draft"), Ok(()));
        self.state.send_modify(|state| {
            change(state);
            let write = || std::fs::write(&draft, serde_json::to_vec(state)?);
            kept = write().and_then(|()| std::fs::rename(&draft, &self.file));
        });
        kept.with_context(|| format!("writing {}", self.file.display()))
    }

    /// Does nothing if another plug-in has taken the resource.
    pub(super) fn update(&self, resource: &str, plugin: &Arc<Plugin>, change: &dyn Fn(&mut Offer)) {
        let is_own = |offer: &&mut Offer| offer.plugin.as_ref().is_some_and(|known| Arc::ptr_eq(known, plugin));
        self.state.send_if_modified(|state| state.offers.get_mut(resource).filter(is_own).map(change).is_some());
    }
}
