//! The first half of a start: the settings, the listeners, the keys and this machine's namespaces.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use coracle_auth::{Auth, Pki};
use coracle_network::Ranges;
use coracle_store::Etcd;

use super::machine::Machine;
use super::settings::Settings;
use super::{Options, endpoint, machines};
use crate::folder::Folder;

/// All that is done before the process has threads, and all that can be refused without touching the store.
pub struct Prepared {
    pub settings: Settings,
    pub etcd: Option<Etcd>,
    pub ranges: Ranges,
    pub auth: Arc<Auth>,
    pub listeners: Vec<TcpListener>,
    pub server: SocketAddr,
    pub machine: Option<Machine>,
}

impl Prepared {
    pub fn new(folder: &Folder, options: &Options) -> Result<Self> {
        crate::join::refuse_worker(folder)?;
        crate::snapshot::refuse_half_restored(folder)?;
        let stored = Settings::stored(folder)?;
        let mut settings = Settings::choose(folder, options, stored.as_ref())?;
        let etcd = settings.share(folder, options)?;
        let ranges = machines::place(options, Ranges::new(settings.pod_cidr, settings.service_cidr)?, None)?;
        let mut listeners = vec![endpoint::listen((options.bind_address, settings.port).into())?];
        let listening = listeners[0].local_addr().context("reading the API's port")?;
        settings.port = listening.port();
        let auth = Auth::new(Arc::new(Pki::open(&folder.pki())?), &options.auth)?;

        let machine = options
            .has_local_node()
            .then(|| Machine::set_up(folder, options, &settings.node_name, ranges))
            .transpose()?;
        let for_pods = SocketAddr::from((ranges.internal_ip(), settings.port));
        if ranges.underlay().is_some() {
            let is_covered = listening.ip().is_unspecified() || listening == for_pods;
            listeners.extend((!is_covered).then(|| endpoint::listen(for_pods)).transpose()?);
        } else if let Some(machine) = &machine {
            listeners.extend(machine.listen_for_pods(listening, for_pods)?);
        }
        if stored.as_ref() != Some(&settings) {
            settings.store(folder)?;
        }
        Ok(Self { settings, etcd, ranges, auth, listeners, server: endpoint::local(listening), machine })
    }
}
