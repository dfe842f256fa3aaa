//! A cluster's network: its set-up and its loops.

use std::sync::Arc;

use coracle_client::{Context, keep_alive};
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};

use crate::error::Doing;
use crate::host::Host;
use crate::kernel::netlink::Sockets;
use crate::kernel::nft::Transaction;
use crate::kernel::{Namespace, as_unsupported};
use crate::nodes::{Tunnel, rosters};
use crate::pods::{LinkedPods, Links};
use crate::policy::Enforcer;
use crate::ports::Ports;
use crate::stand_in::{StandIn, on_node};
use crate::{Config, Error, Feature, PodNetwork, dns, ingress, policy, router, services};

pub struct Network {
    config: Config,
    host: Arc<Host>,
    ports: Arc<Ports>,
    pods: Arc<LinkedPods>,
    enforcer: Option<Arc<Enforcer>>,
    tunnel: Option<Arc<Tunnel>>,
}

impl Network {
    /// Makes the cluster's network, or adopts the one that an earlier run left in the namespace. It blocks for a few
    /// milliseconds and needs no async runtime. Afterwards [`crate::Ranges::node`] is an address of the host.
    pub fn set_up(config: Config) -> Result<Self, Error> {
        let namespace = Namespace::open(&config.namespace).doing("open the cluster's network namespace")?;
        let mut inside = namespace
            .enter(|| Sockets::open().map_err(as_unsupported))
            .doing("open netlink in the cluster's network namespace")?;
        namespace.enter(router::tune).doing("tune the cluster's network namespace")?;
        let stand_in = StandIn::open(&config)?;
        let host = on_node(stand_in.as_ref(), || Host::connect(&config, &namespace, &mut inside.route))??;
        router::set_up(&config, &mut inside)?;
        for (feature, table) in [(Feature::ServiceProxy, services::TABLE), (Feature::NetworkPolicy, policy::TABLE)] {
            if !config.has(feature) {
                let mut leftovers = Transaction::new(table);
                leftovers.delete_table();
                leftovers.commit(&mut inside.filter).doing(format!("remove the rules of {}", feature.name()))?;
            }
        }

        let underlay = config.ranges.underlay().filter(|_| config.ranges.is_tunnelled());
        let tunnel =
            underlay.map(|underlay| Tunnel::open(config.ranges, underlay, &namespace).map(Arc::new)).transpose()?;
        let ports = Arc::new(Ports::new(&config, namespace, stand_in, host.link));
        let enforcer = config.has(Feature::NetworkPolicy).then(|| Enforcer::new(&ports)).transpose()?;
        let pods = LinkedPods::adopt(Links::new(config.ranges, inside), &ports, enforcer.clone(), tunnel.clone())?;
        Ok(Self { config, host: Arc::new(host), ports, pods: Arc::new(pods), enforcer, tunnel })
    }

    /// Runs `call` on the network that has [`crate::Ranges::node`], which without root is not the host's.
    pub fn on_node<T: Send>(&self, call: impl FnOnce() -> T + Send) -> Result<T, Error> {
        on_node(self.ports.stand_in.as_ref(), call)
    }

    /// The node's side. `attach` waits until the loops run, since policies come before packets.
    pub fn pods(&self) -> Arc<dyn PodNetwork> {
        self.pods.clone()
    }

    /// Runs every enabled loop, until it is dropped. `context` is asked once for each, with its [`Feature::name`].
    pub fn run(self, context: &dyn Fn(&'static str) -> Context) -> impl Future<Output = ()> + Send + use<> {
        let Self { config, host, ports, enforcer, tunnel, .. } = self;
        let mut loops = Vec::new();
        // Nobody else changes a stand-in.
        if ports.stand_in.is_none() {
            let host = host.clone();
            loops.push(keep_alive("host-network", move || host.clone().keep()).boxed());
        }
        if let Some(tunnel) = tunnel {
            let (context, host, node) = (context("tunnel"), host.clone(), config.node_name.clone());
            let rosters = rosters(&context);
            enforcer.iter().for_each(|enforcer| enforcer.follow_nodes(rosters.clone()));
            let follow =
                move || tunnel.clone().follow_nodes(rosters.clone(), node.clone(), context.clone(), host.clone());
            loops.push(keep_alive("tunnel", follow).boxed());
        }
        // Among several machines, the leading server gives load balancers their addresses.
        let is_elsewhere = |feature| feature == Feature::LoadBalancer && config.ranges.underlay().is_some();
        for feature in Feature::ALL.into_iter().filter(|feature| config.has(*feature) && !is_elsewhere(*feature)) {
            let context = context(feature.name());
            let (config, host, ports, enforcer) = (config.clone(), host.clone(), ports.clone(), enforcer.clone());
            let run = move || -> BoxFuture<'static, ()> {
                let (context, ports) = (context.clone(), ports.clone());
                match feature {
                    Feature::ServiceProxy => services::proxy(context, config.clone(), host.clone(), ports).boxed(),
                    Feature::LoadBalancer => services::assign_addresses(context, config.ranges).boxed(),
                    Feature::Dns => dns::serve(context, ports).boxed(),
                    Feature::Ingress => ingress::serve(context, ports).boxed(),
                    Feature::NetworkPolicy => {
                        OptionFuture::from(enforcer.clone().map(|enforcer| enforcer.run(context))).map(drop).boxed()
                    }
                }
            };
            loops.push(keep_alive(feature.name(), run).boxed());
        }
        async move {
            tokio::task::JoinSet::from_iter(loops).join_all().await;
        }
    }
}
