//! The second half of a start: the API, the loops and the nodes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use coracle_api::Api;
use coracle_auth::Auth;
use coracle_client::{Cache, Caches, Client, MetaOnly, Scope};
use coracle_history::Journal;
use coracle_model::resource::SERVICE_ACCOUNTS;
use coracle_model::{ObjectKey, Time, User};
use coracle_network::Ranges;
use coracle_node::Nodes;
use futures::future::join;

use super::loops::{Leadership, Loops};
use super::machine::Machine;
use super::prepared::Prepared;
use super::threads::Threads;
use super::welcome::welcome;
use super::{Options, endpoint, machines, sleep_until};
use crate::folder::{Folder, write_private};
use crate::kubeconfig::{self, Names};

/// How long a server that stops tries to tell the others.
const HAND_OVER: Duration = Duration::from_millis(400);

/// A ready cluster. Dropping it closes the API.
pub struct Cluster {
    /// In `system:masters`.
    pub admin: Client,
    pub nodes: Arc<Nodes>,
    api: Arc<Api>,
    /// Set if there may be other servers.
    leadership: Option<Leadership>,
    auth: Arc<Auth>,
    server: SocketAddr,
    requests: Threads,
}

impl Cluster {
    /// Returns once the API answers, the nodes are Ready and the default ServiceAccount exists.
    pub async fn start(prepared: Prepared, folder: &Folder, options: &Options) -> Result<Self> {
        let Prepared { settings, etcd, ranges, auth, listeners, server, machine } = prepared;
        let leadership = etcd.is_some().then(|| Leadership::new(&settings.node_name)).transpose()?;
        // The other servers' pods must not be sent to an address where nothing listens.
        let is_unreachable = etcd.is_some() && machine.is_none() && ranges.underlay().is_none();
        let api = Api::start(coracle_api::Config {
            store_dir: folder.store(),
            etcd,
            auth: auth.clone(),
            service_cidr: ranges.services().into(),
            advertise: if is_unreachable { server } else { (ranges.internal_ip(), settings.port).into() },
            options: options.api.clone(),
            give_back_memory: crate::memory::give_back,
        })
        .await?;
        let admin = api.client(User::new("kubernetes-admin", &[User::MASTERS]));
        let (nodes, requests) = (Arc::<Nodes>::default(), Threads::start("requests")?);
        let mut cluster =
            Self { admin: admin.clone(), nodes, api: api.clone(), leadership, auth: auth.clone(), server, requests };
        let loops = Loops { api: api.clone(), caches: Caches::new(admin.clone()) };
        let starting = api.check("start");

        let tls = auth.tls(&endpoint::certificate_names(options, &settings, &ranges))?;
        for listener in listeners {
            let _inside = cluster.requests.handle.enter();
            let listener = tokio::net::TcpListener::from_std(listener).context("setting up the listener")?;
            tokio::spawn(api.clone().serve(listener, tls.clone()));
        }
        let workloads = cluster.start_workloads(&loops, folder, options, &settings.node_name, ranges, machine);
        tokio::try_join!(auth.start(admin, &loops.caches), workloads)?;
        starting.pass();
        Ok(cluster)
    }

    /// All but the API: the loops, the history and the nodes.
    async fn start_workloads(
        &mut self,
        loops: &Loops,
        folder: &Folder,
        options: &Options,
        node_name: &str,
        ranges: Ranges,
        machine: Option<Machine>,
    ) -> Result<()> {
        if options.api_only {
            return Ok(());
        }
        let (api, admin, nodes, authority) = (&self.api, &self.admin, &self.nodes, self.auth.pki().ca_pem());
        let gateway = api.all_nodes(nodes.clone());
        let controllers = coracle_controllers::Settings {
            options: options.controllers.clone(),
            root_ca: authority.into(),
            auth: Some(self.auth.clone()),
            nodes: Some(gateway.clone()),
            local_node: machine.is_some().then(|| node_name.to_owned()),
        };
        loops.start_controllers(options, controllers, machines::jobs(options, ranges), self.leadership.as_mut());
        api.set_gateway(gateway.clone());
        if let Some(journal) = Journal::new(folder.path().join("history"), &options.history) {
            coracle_history::record(&journal, &loops.caches, gateway);
            api.set_history(journal);
        }
        welcome(admin, options, ranges).await?;
        let mut local = None;
        if let Some(machine) = machine {
            let (name, auth) = (node_name.to_owned(), self.auth.clone());
            machines::serve_node(nodes, node_name, ranges, authority, move || auth.own_node_credential(&name))?;
            loops.list_network(options);
            let context = |name| loops.context(name);
            local = Some(machine.start(folder, options, node_name, ranges, admin, context).await?);
        }
        let setup = coracle_node::Setup {
            flags: options.node.clone(),
            ranges,
            caches: loops.caches.clone(),
            client_for: &|user| api.client(coracle_auth::node_user(user.as_node().unwrap_or_default())),
            local,
        };
        nodes.start(setup).await?;
        if !options.disables("serviceaccount") {
            let account = Scope::object(&ObjectKey::new("default", "default"));
            let accounts = Cache::<MetaOnly>::start(admin, SERVICE_ACCOUNTS, account);
            accounts.wait_for(|accounts| (!accounts.is_empty()).then_some(())).await;
        }
        Ok(())
    }

    pub fn write_kubeconfig(&self, folder: &Folder) -> Result<()> {
        let admin = self.auth.pki().admin()?;
        let pems = [self.auth.pki().ca_pem(), &admin.certificate_pem, &admin.key_pem].map(str::as_bytes);
        let names = Names { cluster: "coracle", user: "kubernetes-admin", context: "coracle" };
        let document = kubeconfig::document(&names, &format!("https://{}", self.server), pems);
        write_private(&folder.kubeconfig(), &coracle_schema::yaml::encode(&document))
    }

    /// Renews the administrator's certificate before it expires. Returns only on failure.
    pub async fn keep_kubeconfig_fresh(&self, folder: &Folder) -> Result<()> {
        loop {
            sleep_until(Time::from(self.auth.pki().admin()?.renew_at).plus_seconds(1)).await;
            self.write_kubeconfig(folder)?;
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some(leadership) = &mut self.leadership {
            let hand_over = tokio::time::timeout(HAND_OVER, join(leadership.resign(), self.api.withdraw()));
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(hand_over)).ok();
        }
        self.api.close();
    }
}
