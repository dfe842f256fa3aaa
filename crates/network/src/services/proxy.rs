//! The loop that carries out the plans of the Services that changed, all in one transaction.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context as _;
use coracle_client::{Cache, Context, Next, Queue, Recorder, View};
use coracle_model::ObjectKey;
use coracle_model::resource::SERVICES;
use coracle_model::service::Service;
use parking_lot::Mutex;

use super::flows::{Flows, Moved};
use super::plan::{Behind, Plan, Target, plan};
use super::table::Table;
use super::{Slices, health};
use crate::frontend::Frontend;
use crate::host::{External, Host};
use crate::kernel::Blocking;
use crate::kernel::netlink::{Family, Socket};
use crate::ports::{Listening, Ports};
use crate::problems::{PORT_IN_USE, Problem, port_retry_delay, report};
use crate::{Config, Error, Protocol};

type Changed = Arc<Mutex<BTreeSet<ObjectKey>>>;

/// What a Service holds. Whoever has a frontend or a host port first keeps it.
#[derive(Default)]
struct Held {
    frontends: Vec<Frontend>,
    host_ports: HashMap<Frontend, (Behind, Option<Listening>)>,
    /// Host ports that stay its own while closed, until a commit has worked and they are opened anew.
    reopening: HashSet<Frontend>,
    problems: Vec<Problem>,
}

impl Held {
    /// Returns the listeners to close, and the ports that are no longer its own.
    fn release_host_ports(&mut self, plan: &Plan) -> (Vec<Listening>, Vec<Frontend>) {
        let mut to_close = Vec::new();
        let changed = self.host_ports.extract_if(|port, (behind, _)| plan.host_ports.get(port) != Some(behind));
        for (port, (_, listening)) in changed {
            to_close.extend(listening);
            self.reopening.insert(port);
        }
        (to_close, self.reopening.extract_if(|port| !plan.host_ports.contains_key(port)).collect())
    }
}

struct Proxy {
    config: Config,
    host: Arc<Host>,
    ports: Arc<Ports>,
    recorder: Recorder,
    services: Cache<Service>,
    slices: Slices,
    changed: Changed,
    socket: Blocking<Socket>,
    flows: Flows,
    /// Kept until a commit has worked, since the table no longer shows where they went before.
    moved_flows: Moved,
    table: Table,
    external_on_host: Option<External>,
    held: HashMap<ObjectKey, Held>,
    owners: HashMap<Frontend, ObjectKey>,
    /// The Services that lack something which another holds, and since when.
    waiting: HashMap<ObjectKey, Instant>,
    /// When they try again. Others' changes leave them out, or each would cost as much as there are of them.
    retry_at: Option<Instant>,
    gives_way_to_ingress: bool,
}

pub async fn proxy(context: Context, config: Config, host: Arc<Host>, ports: Arc<Ports>) {
    let open = || Socket::open(Family::Netfilter).map(Blocking::new);
    let (socket, conntrack) = match ports.namespace.enter(|| Ok((open()?, open()?))) {
        Ok(sockets) => sockets,
        Err(error) => return tracing::error!("Services will not answer: cannot open netlink: {error}"),
    };
    let (queue, changed, flows) = (Queue::default(), Changed::default(), Flows::default());
    let (services, slices) = (context.cache::<Service>(SERVICES), Slices::new(&context));
    follow(&services, &queue, &changed, |service| Some(service.metadata.key()));
    follow(&slices.cache, &queue, &changed, |slice| slice.service());
    let follow_ingress = ports.right_of_way.on_change(|| queue.add(()));
    queue.add(());
    let proxy = Arc::new(tokio::sync::Mutex::new(Proxy {
        config,
        host,
        ports,
        recorder: context.recorder.clone(),
        services,
        slices,
        changed,
        socket,
        flows: flows.clone(),
        moved_flows: Moved::new(),
        table: Table::default(),
        external_on_host: None,
        held: HashMap::new(),
        owners: HashMap::new(),
        waiting: HashMap::new(),
        retry_at: None,
        gives_way_to_ingress: false,
    }));
    let sync = move |()| {
        let proxy = proxy.clone();
        async move { proxy.lock().await.sync().await }
    };
    tokio::join!(queue.run(&context, 1, sync), flows.run(&context, conntrack), follow_ingress);
}

fn follow<V: View>(cache: &Cache<V>, queue: &Queue<()>, changed: &Changed, service_of: fn(&V) -> Option<ObjectKey>) {
    let changed = changed.clone();
    queue.follow(cache, move |object| service_of(object).map(|service| _ = changed.lock().insert(service)));
}

impl Proxy {
    async fn sync(&mut self) -> anyhow::Result<Next> {
        let mut plans = Vec::new();
        for key in self.take_due() {
            let service = self.services.get(&key);
            let plan = service.as_ref().map(|service| plan(service, &self.slices.of(&key), &self.config));
            let mut plan = plan.unwrap_or_default();
            if self.gives_way_to_ingress {
                plan.give_way_to_ingress();
            }
            plans.push((key, service, plan));
        }
        plans.sort_by_key(|(_, service, _)| service.as_ref().map(|service| service.metadata.creation_timestamp));

        // All let go before any takes, since an address may pass from one Service to another.
        let owned = self.owners.len();
        for (key, _, plan) in &plans {
            self.release(key, plan).await;
        }
        if self.owners.len() < owned && !self.waiting.is_empty() {
            self.retry_at = Some(Instant::now());
        }
        if self.gives_way_to_ingress {
            self.ports.right_of_way.grant();
        }
        for (key, _, plan) in &mut plans {
            self.claim_frontends(key, plan);
        }
        if let Err(error) = self.commit().await {
            self.changed.lock().extend(plans.into_iter().map(|(key, ..)| key));
            return Err(error);
        }
        self.flows.forget_others(mem::take(&mut self.moved_flows));

        for (key, service, mut plan) in plans {
            self.open_host_ports(&key, &mut plan);
            let Some(service) = service else {
                self.held.remove(&key);
                self.waiting.remove(&key);
                continue;
            };
            let held = self.held.entry(key.clone()).or_default();
            held.reopening.clear();
            report(&self.recorder, &service.metadata.object_ref(SERVICES), &held.problems, &plan.problems);
            if plan.problems.iter().any(|problem| problem.reason == PORT_IN_USE) {
                self.waiting.entry(key).or_insert_with(Instant::now);
            } else {
                self.waiting.remove(&key);
            }
            held.problems = plan.problems;
        }
        let next_try = self.waiting.values().max().map(|since| Instant::now() + port_retry_delay(*since));
        self.retry_at = self.retry_at.into_iter().chain(next_try).min();
        Ok(self.retry_at.map(|due| due.saturating_duration_since(Instant::now())).into())
    }

    fn take_due(&mut self) -> BTreeSet<ObjectKey> {
        let mut keys = mem::take(&mut *self.changed.lock());
        if self.retry_at.take_if(|due| *due <= Instant::now()).is_some() {
            keys.extend(self.waiting.keys().cloned());
        }
        let is_claimed = self.ports.right_of_way.is_claimed();
        if mem::replace(&mut self.gives_way_to_ingress, is_claimed) != is_claimed {
            keys.extend(self.held.keys().cloned());
        }
        keys
    }

    async fn release(&mut self, key: &ObjectKey, plan: &Plan) {
        let Some(held) = self.held.get_mut(key) else { return };
        let unwanted: Vec<_> = held.frontends.extract_if(.., |own| !plan.frontends.contains_key(own)).collect();
        let (to_close, freed) = held.release_host_ports(plan);
        for listening in to_close {
            listening.close().await;
        }
        for port in freed {
            self.owners.remove(&port);
        }
        for frontend in unwanted {
            self.owners.remove(&frontend);
            self.set(frontend, None);
        }
    }

    /// Whether the frontend or host port is, or now becomes, this Service's.
    fn claim(&mut self, key: &ObjectKey, frontend: Frontend, problems: &mut Vec<Problem>) -> bool {
        let owner = self.owners.entry(frontend).or_insert_with(|| key.clone());
        if owner != key {
            problems.push(Problem::new(PORT_IN_USE, format!("Service {owner} already has {frontend}")));
        }
        owner == key
    }

    fn claim_frontends(&mut self, key: &ObjectKey, plan: &mut Plan) {
        let mut claimed = Vec::with_capacity(plan.frontends.len());
        for (frontend, target) in mem::take(&mut plan.frontends) {
            if self.claim(key, frontend, &mut plan.problems) {
                claimed.push(frontend);
                self.set(frontend, Some(target));
            }
        }
        self.held.entry(key.clone()).or_default().frontends = claimed;
    }

    fn set(&mut self, frontend: Frontend, target: Option<Target>) {
        if frontend.protocol == Protocol::Udp {
            let new: HashSet<_> = target.iter().flat_map(|target| target.backends.iter().copied()).collect();
            let may_be_stale = match self.table.backends(&frontend) {
                Some(old) => old.iter().any(|backend| !new.contains(backend)),
                // Until now its packets were refused if it is a ClusterIP, and otherwise went elsewhere.
                None => !self.config.ranges.services().contains(frontend.address.ip()),
            };
            if may_be_stale {
                self.moved_flows.insert(frontend.address, new);
            }
        }
        self.table.set(frontend, target);
    }

    async fn commit(&mut self) -> anyhow::Result<()> {
        let changes = self.table.take_changes();
        let committed = self.socket.call(|socket| changes.commit(socket)).await;
        self.table.is_stale = committed.is_err();
        committed.context("changing the Service rules")?;
        if self.external_on_host.as_ref() != Some(&self.table.external) {
            self.host.set_external(self.table.external.clone()).await.context("routing external IPs on the host")?;
            self.external_on_host = Some(self.table.external.clone());
        }
        Ok(())
    }

    fn open_host_ports(&mut self, key: &ObjectKey, plan: &mut Plan) {
        for (port, behind) in mem::take(&mut plan.host_ports) {
            let is_open = self.held.get(key).is_some_and(|held| held.host_ports.contains_key(&port));
            if is_open || !self.claim(key, port, &mut plan.problems) {
                continue;
            }
            match self.open(key, port, &behind) {
                Ok(listening) => {
                    _ = self.held.entry(key.clone()).or_default().host_ports.insert(port, (behind, listening))
                }
                Err(error) => {
                    self.owners.remove(&port);
                    let reason = if port.protocol == Protocol::Sctp { "UnsupportedProtocol" } else { PORT_IN_USE };
                    plan.problems.push(Problem::new(reason, error));
                }
            }
        }
    }

    fn open(&self, key: &ObjectKey, port: Frontend, behind: &Behind) -> Result<Option<Listening>, Error> {
        match behind {
            Behind::Relay(relay) => self.ports.relay(port, relay.clone()).map(Some),
            Behind::HealthCheck => {
                let serve = |socket| health::serve(socket, key.clone(), self.slices.clone(), &self.config.node_name);
                self.ports.on_host(port, serve).map(Some)
            }
            Behind::Nothing => self.ports.bind_on_host(port).map(|_only_to_see_that_it_is_free| None),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn a_port_that_a_failed_commit_left_closed_goes_with_its_service() {
        let port = Frontend::new(Ipv4Addr::UNSPECIFIED, 30080, Protocol::Tcp);
        let mut held = Held { host_ports: HashMap::from([(port, (Behind::Nothing, None))]), ..Held::default() };
        let changed = Plan { host_ports: [(port, Behind::HealthCheck)].into(), ..Plan::default() };
        assert!(held.release_host_ports(&changed).1.is_empty());
        assert_eq!(held.release_host_ports(&Plan::default()).1, [port]);
    }
}
