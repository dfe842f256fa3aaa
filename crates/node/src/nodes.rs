//! Starts the local and simulated nodes, and hands each pod to the node that it is bound to.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Context as _, bail};
use coracle_client::{Cache, Caches, Client, Context, Recorder, keep_alive};
use coracle_model::resource::{NODES, PODS, SERVICES};
use coracle_model::{Str, User};
use coracle_network::{PodNetwork, Ranges, SimulatedNetwork};
use coracle_runtime::{Runtime, Simulated};
use foldhash::HashMap;
use ipnet::Ipv4Net;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::node::{Cluster, Host, Identity, Node, PodView, images, leftovers, registration};
use crate::sources::Sources;
use crate::{Flags, pressure, static_pods};

/// Simulated addresses come from a reserved block that no router forwards.
const SIMULATED_NODE_ADDRESSES: Ipv4Addr = Ipv4Addr::new(240, 0, 0, 0);
const SIMULATED_POD_ADDRESSES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(241, 0, 0, 0), 8);
/// Past this many simulated nodes, the Events of healthy pods would outweigh the pods.
const MOST_TALKATIVE_NODES: u16 = 100;
/// Reading this many takes about a tenth of a second.
const MANY_PODS: usize = 5000;
const COMPONENT: &str = "kubelet";

/// All of this process's nodes. It is the API's [`coracle_client::NodeGateway`], even before it has started.
#[derive(Default)]
pub struct Nodes {
    pub(crate) by_name: OnceLock<Arc<HashMap<Str, Arc<Node>>>>,
    /// The part of the start that a large cluster does not wait for.
    taking_up: Mutex<Option<JoinHandle<anyhow::Result<()>>>>,
}

pub struct Setup<'a> {
    pub flags: Flags,
    pub ranges: Ranges,
    /// Must be allowed to watch pods, nodes and Services, and for simulated nodes all that pods refer to.
    pub caches: Caches,
    pub client_for: &'a (dyn Fn(User) -> Client + Sync),
    /// `None` with `--no-local-node`.
    pub local: Option<Local>,
}

/// What runs real containers. The process must be in the cluster's mount namespace.
pub struct Local {
    pub name: String,
    pub runtime: Arc<dyn Runtime>,
    pub network: Arc<dyn PodNetwork>,
    /// The node keeps its files in `node` under it.
    pub data_dir: PathBuf,
}

impl Nodes {
    /// Returns once every Node is registered and Ready. The nodes then run in tasks of their own. They have also taken
    /// up their pods, unless the cluster has very many: [`finish_start`](Self::finish_start) waits for that.
    pub async fn start(&self, setup: Setup<'_>) -> anyhow::Result<()> {
        let Setup { flags, ranges, caches, client_for, local } = setup;
        let (pods, nodes, services) = (caches.get(PODS), caches.get(NODES), caches.get(SERVICES));
        let cluster = Arc::new(Cluster { flags, ranges, pods, nodes, services });
        let local = local.map(|local| local_node(&cluster, local, client_for)).transpose()?;
        let simulated = simulated_nodes(&cluster, &caches, local.is_some(), client_for);
        let mut by_name = HashMap::default();
        for node in local.iter().cloned().chain(simulated) {
            if let Some(twin) = by_name.insert(node.name().into(), node) {
                bail!("a simulated node is named {}; give the local one another --node-name", twin.name());
            }
        }
        let by_name = self.by_name.get_or_init(|| Arc::new(by_name)).clone();

        registration::start(&by_name, &cluster, Context::new(COMPONENT, caches.client().clone(), &caches)).await?;
        let is_large = proves_large(&cluster.pods);
        let mut taking_up = tokio::spawn(take_up_pods(cluster, local, by_name));
        tokio::select! {
            taken_up = &mut taking_up => return taken_up?,
            () = is_large => {}
        }
        *self.taking_up.lock() = Some(taking_up);
        Ok(())
    }

    /// Returns once the nodes have taken up their pods. After a failure they would stay Ready and run none.
    pub async fn finish_start(&self) -> anyhow::Result<()> {
        let Some(taking_up) = self.taking_up.lock().take() else { return Ok(()) };
        taking_up.await?
    }
}

/// Ends once the cache has taken in so many pods that the start should not wait for the rest.
fn proves_large(pods: &Cache<PodView>) -> impl Future<Output = ()> + use<> {
    let (mut count, large) = (0_usize, Arc::new(Notify::new()));
    let told = large.clone();
    pods.subscribe(move |_, _| {
        count = count.saturating_add(1);
        if count == MANY_PODS {
            told.notify_one();
        }
    });
    async move { large.notified().await }
}

async fn take_up_pods(
    cluster: Arc<Cluster>,
    local: Option<Arc<Node>>,
    by_name: Arc<HashMap<Str, Arc<Node>>>,
) -> anyhow::Result<()> {
    cluster.pods.synced().await;
    if let Some(local) = &local {
        leftovers::adopt(local).await.context("looking for the pods of an earlier run")?;
    }
    dispatch(&cluster.pods, by_name);
    if let Some(local) = local {
        leftovers::remove_unclaimed(&local).context("looking for the files of an earlier run")?;
        static_pods::start(&local)?;
        let reporter = local.clone();
        tokio::spawn(keep_alive("node-images", move || images::report(reporter.clone())));
        tokio::spawn(keep_alive("node-pressure", move || pressure::watch(local.clone())));
    }
    Ok(())
}

fn dispatch(pods: &Cache<PodView>, nodes: Arc<HashMap<Str, Arc<Node>>>) {
    pods.subscribe(move |old, new| {
        let Some(node) = new.or(old).and_then(|pod| nodes.get(&pod.node_name)) else { return };
        match (old, new) {
            (_, Some(pod)) => node.offer(pod),
            (Some(pod), None) => node.withdraw(&pod.local_uid()),
            (None, None) => {}
        }
    });
}

fn local_node(cluster: &Arc<Cluster>, local: Local, client_for: &dyn Fn(User) -> Client) -> anyhow::Result<Arc<Node>> {
    let host = Host::open(&local.data_dir, cluster.flags.root_dir.as_deref())?;
    let identity = Identity::local(&cluster.flags, &local.name, cluster.ranges.internal_ip(), &host)?;
    let client = client_for(User::node(&identity.name));
    Ok(Arc::new(Node {
        recorder: Recorder::new(&client, COMPONENT, &identity.name),
        identity,
        sources: Arc::new(Sources::new(client.clone())),
        client,
        tells_routine: true,
        cluster: cluster.clone(),
        runtime: local.runtime,
        network: local.network,
        host: Some(Box::new(host)),
        pods: Default::default(),
        lease: Default::default(),
    }))
}

fn simulated_nodes(
    cluster: &Arc<Cluster>,
    caches: &Caches,
    beside_real_node: bool,
    client_for: &dyn Fn(User) -> Client,
) -> Vec<Arc<Node>> {
    let count = cluster.flags.simulated_nodes;
    let runtime = Arc::new(Simulated::default());
    let network = Arc::new(SimulatedNetwork::new(SIMULATED_POD_ADDRESSES));
    let sources = Arc::new(Sources::new(caches.client().clone()));
    let node = |number: u16| {
        let address = Ipv4Addr::from_bits(SIMULATED_NODE_ADDRESSES.to_bits() + u32::from(number));
        let identity = Identity::simulated(&cluster.flags, number, address, beside_real_node);
        let client = client_for(User::node(&identity.name));
        Arc::new(Node {
            recorder: Recorder::new(&client, COMPONENT, &identity.name),
            identity,
            sources: sources.clone(),
            client,
            tells_routine: count <= MOST_TALKATIVE_NODES,
            cluster: cluster.clone(),
            runtime: runtime.clone(),
            network: network.clone(),
            host: None,
            pods: Default::default(),
            lease: Default::default(),
        })
    };
    (1..=count).map(node).collect()
}
