//! A worker that has joined: its node, and what keeps it in touch with the servers.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use coracle_auth::nodes::new_key;
use coracle_client::{Caches, Client, Context, Scope, Servers};
use coracle_model::resource::{ENDPOINT_SLICES, NODES, PODS};
use coracle_model::service::EndpointSlice;
use coracle_model::{FieldSelector, ObjectKey, Time};
use coracle_network::{Feature, Ranges};
use coracle_node::{Nodes, Setup};
use parking_lot::Mutex;

use super::membership::Membership;
use super::{api_slice, enrol, servers_in};
use crate::folder::Folder;
use crate::output::say;
use crate::token::NEEDS_HOST_NETWORK;
use crate::up::welcome::Description;
use crate::up::{Machine, Options, machines, sleep_until};

const EXPIRED: &str = "the node's certificate has expired: delete the Node, and pass a server's URL and a new --token";
/// How long `--detach` keeps its caller waiting for a server.
const DETACHED_PATIENCE: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
const RENEWAL_RETRY: Duration = Duration::from_secs(30);

struct Worker<'a> {
    folder: &'a Folder,
    membership: Arc<Mutex<Membership>>,
    servers: Arc<Servers>,
}

/// Returns only on failure.
pub async fn run(folder: &Folder, mut options: Options, machine: Machine, membership: Membership) -> Result<()> {
    let Membership { node_name: name, authority, servers: urls, .. } = membership.clone();
    let servers = Servers::new(membership.access(), urls.clone())?;
    let worker = Worker { folder, membership: Arc::new(Mutex::new(membership)), servers };
    let patience = if options.start.detach { DETACHED_PATIENCE } else { Duration::MAX };
    let description = worker.description(patience).await?;
    // The Ingress would need the Secrets of every namespace.
    options.disable = description.disabled.split(',').chain([Feature::Ingress.name()]).map(Into::into).collect();
    let addresses = enrol::addresses_of(urls.first().map_or("", String::as_str)).await.unwrap_or_default();
    let peer = addresses.iter().find_map(|address| if let IpAddr::V4(ip) = address.ip() { Some(ip) } else { None });
    let ranges = machines::place(&options, Ranges::new(description.pod_cidr, description.service_cidr)?, peer)?;

    let own_pods = Scope::default().fields(FieldSelector::equals("spec.nodeName", &name));
    let scopes = vec![(PODS.clone(), own_pods), (NODES.clone(), Scope::object(&ObjectKey::cluster(&name)))];
    let caches = Caches::within(worker.client(), scopes);
    let (nodes, membership) = (Arc::<Nodes>::default(), worker.membership.clone());
    machines::serve_node(&nodes, &name, ranges, &authority, move || membership.lock().credential())?;
    let context = |component| Context::new(component, worker.client(), &caches);
    let local = machine.start(folder, &options, &name, ranges, &worker.client(), context).await?;
    let (flags, client_for) = (options.node.clone(), |_| worker.client());
    nodes.start(Setup { flags, ranges, caches: caches.clone(), client_for: &client_for, local: Some(local) }).await?;
    nodes.finish_start().await?;
    options.machines.remember(folder)?;
    say(format!("Joined as node {name}, at {}.", ranges.internal_ip()));
    tokio::select! {
        () = worker.follow_servers(&caches) => Ok(()),
        failure = worker.rotate() => failure,
    }
}

impl Worker<'_> {
    /// Each has its own record of what it wrote.
    fn client(&self) -> Client {
        Client::new(self.servers.clone())
    }

    /// Waits for a server, since the worker may be the first to come back after a loss of power.
    async fn description(&self, patience: Duration) -> Result<Description> {
        let (mut pause, mut cause) = (FIRST_RETRY, String::from("it is silent"));
        let ask = async {
            loop {
                match Description::read(&self.client()).await {
                    Ok(found) => return found.context(NEEDS_HOST_NETWORK),
                    Err(refusal) if refusal.code == 401 => return Err(anyhow!("{refusal}: {EXPIRED}")),
                    Err(failure) => cause = failure.to_string(),
                }
                if pause == FIRST_RETRY {
                    tracing::warn!("waiting for a server: {cause}");
                }
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(LONGEST_RETRY);
            }
        };
        let asked = tokio::time::timeout(patience, ask).await;
        asked.map_err(|_| anyhow!("found no server in {patience:?}: {cause}; without --detach, this waits for one"))?
    }

    async fn follow_servers(&self, caches: &Caches) {
        let (slices, mut live) = (caches.get::<EndpointSlice>(ENDPOINT_SLICES), Vec::new());
        loop {
            let changed =
                slices.wait_for(|slices| Some(servers_in(&*slices.get(&api_slice())?)).filter(|now| *now != live));
            live = changed.await;
            let mut membership = self.membership.lock();
            membership.prefer(live.iter().map(|server| format!("https://{server}")).collect());
            self.servers.set_urls(membership.servers.clone());
            membership.store(self.folder).unwrap_or_else(|error| tracing::warn!("remembering the servers: {error:#}"));
        }
    }

    async fn rotate(&self) -> Result<()> {
        loop {
            let due = Time::from(self.membership.lock().credential()?.renew_at);
            sleep_until(due.plus_seconds(1)).await;
            if let Err(error) = self.renew().await {
                tracing::warn!("renewing the node's certificate: {error:#}");
                tokio::time::sleep(RENEWAL_RETRY).await;
            }
        }
    }

    async fn renew(&self) -> Result<()> {
        let (name, key) = (self.membership.lock().node_name.clone(), new_key()?);
        let certificate = enrol::certify(&self.client(), &name, &key).await?;
        let mut membership = self.membership.lock();
        let renewed = Membership { key, certificate: Some(certificate.clone()), ..membership.clone() };
        renewed.store(self.folder)?;
        *membership = renewed;
        self.servers.set_certificate(&certificate, &membership.key)
    }
}
