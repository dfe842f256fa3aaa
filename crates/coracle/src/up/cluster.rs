//! A cluster's parts, from the listener to the kubeconfig.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use coracle_api::Api;
use coracle_auth::{Auth, Pki};
use coracle_client::{Cache, Caches, Client, MetaOnly, Scope};
use coracle_history::Journal;
use coracle_model::resource::SERVICE_ACCOUNTS;
use coracle_model::{ObjectKey, Time, User};
use coracle_network::Ranges;
use coracle_node::Nodes;

use super::loops::Loops;
use super::machine::Machine;
use super::settings::Settings;
use super::{Options, endpoint};
use crate::folder::{Folder, write_private};

/// All that is done before the process has threads, and all that can be refused without touching the store.
pub struct Prepared {
    settings: Settings,
    ranges: Ranges,
    auth: Arc<Auth>,
    listeners: Vec<TcpListener>,
    server: SocketAddr,
    machine: Option<Machine>,
}

/// A ready cluster. Dropping it closes the API.
pub struct Cluster {
    /// In `system:masters`.
    pub admin: Client,
    api: Arc<Api>,
    pki: Arc<Pki>,
    server: SocketAddr,
}

impl Prepared {
    pub fn new(folder: &Folder, options: &Options) -> Result<Self> {
        let stored = Settings::stored(folder)?;
        let mut settings = Settings::choose(folder, options, stored.as_ref())?;
        let ranges = Ranges::new(settings.pod_cidr, settings.service_cidr)?;
        let mut listeners = vec![endpoint::listen((options.bind_address, settings.port).into())?];
        let listening = listeners[0].local_addr().context("reading the API's port")?;
        settings.port = listening.port();
        let auth = Auth::new(Arc::new(Pki::open(&folder.path().join("pki"))?), &options.auth)?;

        let machine =
            options.has_local_node().then(|| Machine::set_up(folder, options, &settings, ranges)).transpose()?;
        if machine.is_some() && !listening.ip().is_unspecified() {
            listeners.push(endpoint::listen((ranges.node(), settings.port).into())?);
        }
        if stored.as_ref() != Some(&settings) {
            settings.store(folder)?;
        }
        Ok(Self { settings, ranges, auth, listeners, server: endpoint::local(listening), machine })
    }

    /// Returns once the API answers, the nodes are Ready and the default ServiceAccount exists.
    pub async fn start(self, folder: &Folder, options: &Options) -> Result<Cluster> {
        let Self { settings, ranges, auth, listeners, server, machine } = self;
        let api = Api::start(coracle_api::Config {
            store_dir: folder.path().join("store"),
            etcd: None,
            auth: auth.clone(),
            service_cidr: ranges.services().into(),
            advertise: (ranges.node(), settings.port).into(),
            options: options.api.clone(),
        })
        .await?;
        let admin = api.client(User::new("kubernetes-admin", &[User::MASTERS]));
        let cluster = Cluster { admin: admin.clone(), api: api.clone(), pki: auth.pki().clone(), server };
        let loops = Loops { api: api.clone(), caches: Caches::new(admin.clone()) };
        let starting = api.check("start");

        let tls = auth.tls(&endpoint::certificate_names(options, &settings, &ranges))?;
        for listener in listeners {
            let listener = tokio::net::TcpListener::from_std(listener).context("setting up the listener")?;
            tokio::spawn(api.clone().serve(listener, tls.clone()));
        }
        let workloads = async {
            if options.api_only {
                return Ok(());
            }
            let controllers = coracle_controllers::Settings {
                options: options.controllers.clone(),
                root_ca: cluster.pki.ca_pem().into(),
                auth: Some(auth.clone()),
                volumes_dir: folder.path().join("volumes"),
                local_node: machine.is_some().then(|| settings.node_name.clone()),
            };
            loops.start_controllers(options, controllers);
            let nodes = Arc::<Nodes>::default();
            api.set_gateway(nodes.clone());
            if let Some(journal) = Journal::new(folder.path().join("history"), &options.history) {
                coracle_history::record(&journal, &loops.caches, nodes.clone());
                api.set_history(journal);
            }
            let setup = coracle_node::Setup {
                flags: options.node.clone(),
                ranges,
                caches: loops.caches.clone(),
                client_for: &|user| api.client(coracle_auth::node_user(user.as_node().unwrap_or_default())),
                local: machine
                    .map(|machine| machine.start(folder, &settings.node_name, &loops, options))
                    .transpose()?,
            };
            nodes.start(setup).await?;
            if !options.disables("serviceaccount") {
                let account = Scope::object(&ObjectKey::new("default", "default"));
                let accounts = Cache::<MetaOnly>::start(&admin, SERVICE_ACCOUNTS, account);
                accounts.wait_for(|accounts| (!accounts.is_empty()).then_some(())).await;
            }
            Ok(())
        };
        tokio::try_join!(auth.start(admin.clone(), &loops.caches), workloads)?;
        starting.pass();
        Ok(cluster)
    }
}

impl Cluster {
    pub fn write_kubeconfig(&self, folder: &Folder) -> Result<()> {
        write_private(&folder.kubeconfig(), endpoint::kubeconfig(self.server, &self.pki, &self.pki.admin()?).as_bytes())
    }

    /// Renews the administrator's certificate before it expires. Returns only on failure.
    pub async fn keep_kubeconfig_fresh(&self, folder: &Folder) -> Result<()> {
        loop {
            tokio::time::sleep(Time::from(self.pki.admin()?.renew_at).plus_seconds(1).from_now()).await;
            self.write_kubeconfig(folder)?;
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.api.close();
    }
}
