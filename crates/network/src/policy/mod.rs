//! Enforces NetworkPolicies in the router. With no policy there is no table, and no cache of pods.

mod directory;
mod filter;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};
use std::{io, mem};

use anyhow::Context as _;
use coracle_client::{Cache, Context, MetaOnly, Next, Queue, View};
use coracle_model::Str;
use coracle_model::network_policy::NetworkPolicy;
use coracle_model::pod::Pod;
use coracle_model::resource::{NAMESPACES, NETWORK_POLICIES, PODS};
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};

pub use filter::TABLE;

use self::directory::Directory;
use self::filter::{Filter, Membership};
use crate::error::Doing;
use crate::kernel::Blocking;
use crate::kernel::netlink::{Family, Socket};
use crate::kernel::nft::Transaction;
use crate::nodes::Roster;
use crate::ports::Ports;
use crate::{Error, Ranges};

pub struct Enforcer {
    ranges: Ranges,
    /// What is known of the other nodes' pods, if there are several nodes.
    rosters: OnceLock<Cache<Roster>>,
    socket: Blocking<Socket>,
    started: SetOnce<(Context, Cache<NetworkPolicy>)>,
    queue: Queue<()>,
    wanted: Arc<Mutex<Wanted>>,
    applied: tokio::sync::Mutex<Applied>,
    changed: Arc<Notify>,
}

#[derive(Default)]
struct Wanted {
    /// By uid. The network knows a pod's address before the API does.
    addresses: HashMap<Str, Ipv4Addr>,
    changed_pods: HashSet<Str>,
    changed_nodes: HashSet<Str>,
    all_changed: bool,
}

#[derive(Default)]
struct Applied {
    directory: Option<Directory>,
    filter: Option<Filter>,
    memberships: HashMap<Holder, BTreeSet<Membership>>,
    /// The last transaction is known to have committed.
    is_current: bool,
}

#[derive(PartialEq, Eq, Hash)]
enum Holder {
    /// By uid.
    Pod(Str),
    OtherNode(Str),
}

impl Enforcer {
    pub fn new(ports: &Ports) -> Result<Arc<Self>, Error> {
        let socket = ports.namespace.enter(|| Socket::open(Family::Netfilter)).doing("open netlink")?;
        Ok(Arc::new(Self {
            ranges: ports.ranges,
            rosters: OnceLock::new(),
            socket: Blocking::new(socket),
            started: SetOnce::new(),
            queue: Queue::default(),
            wanted: Arc::default(),
            applied: tokio::sync::Mutex::default(),
            changed: ports.policies_changed.clone(),
        }))
    }

    /// Records that a pod has an address, or has it no more.
    pub fn note(&self, uid: &str, address: Option<Ipv4Addr>) {
        let mut wanted = self.wanted.lock();
        wanted.addresses.remove(uid);
        wanted.addresses.extend(address.map(|address| (uid.into(), address)));
        wanted.changed_pods.insert(uid.into());
        self.queue.add(());
    }

    /// Call it before [`Self::run`].
    pub fn follow_nodes(&self, rosters: Cache<Roster>) {
        let wanted = self.wanted.clone();
        self.queue.follow(self.rosters.get_or_init(|| rosters), move |roster| {
            wanted.lock().changed_nodes.insert(roster.metadata.name.clone());
            Some(())
        });
    }

    pub async fn run(self: Arc<Self>, context: Context) {
        let policies = context.cache::<NetworkPolicy>(NETWORK_POLICIES);
        let wanted = self.wanted.clone();
        self.queue.follow(&policies, move |_| {
            wanted.lock().all_changed = true;
            Some(())
        });
        let _only_once = self.started.set((context.clone(), policies));
        self.queue.add(());
        let enforcer = self.clone();
        let apply = move |()| {
            let enforcer = enforcer.clone();
            async move { enforcer.apply().await.context("applying network policies").map(|()| Next::Idle) }
        };
        self.queue.run(&context, 1, apply).await;
    }

    /// Returns once the kernel enforces every policy in the cache on every pod noted.
    pub async fn apply(&self) -> io::Result<()> {
        let (context, policies) = self.started.wait().await;
        let applied = &mut *self.applied.lock().await;
        context.caught_up().await;
        futures::future::OptionFuture::from(self.rosters.get().map(Cache::synced)).await;
        // Taken before the policies are read, so that a change in between is not lost.
        applied.is_current &= !mem::take(&mut self.wanted.lock().all_changed);
        let mut transaction = Transaction::new(TABLE);
        let rewrite = !mem::take(&mut applied.is_current);
        if rewrite {
            let policies = policies.all();
            if !policies.is_empty() && applied.directory.is_none() {
                applied.directory = Some(self.open_directory(context));
                context.caught_up().await;
            }
            transaction.delete_table();
            applied.filter = (!policies.is_empty()).then(|| Filter::new(&policies, &self.ranges, &mut transaction));
            applied.memberships.clear();
        }
        let (changed_pods, changed_nodes) = (self.take_changed(rewrite), self.take_changed_nodes(rewrite));
        if let Applied { directory: Some(directory), filter: Some(filter), memberships, .. } = applied {
            if rewrite {
                directory.built_in(filter, &self.ranges, true).for_each(|membership| membership.add(&mut transaction));
            }
            // All leave before any joins, since an address may pass from one pod to another.
            let mut joined = Vec::new();
            let pods = changed_pods.into_iter().map(|(uid, address)| {
                (address.map(|address| directory.memberships(filter, &uid, address)), Holder::Pod(uid))
            });
            let nodes = changed_nodes.into_iter().map(|(name, roster)| {
                (roster.map(|roster| directory.of_node(filter, &self.ranges, &roster)), Holder::OtherNode(name))
            });
            for (new, holder) in pods.chain(nodes) {
                let (old, new) = (memberships.remove(&holder).unwrap_or_default(), new.unwrap_or_default());
                old.difference(&new).for_each(|membership| membership.remove(&mut transaction));
                joined.extend(new.difference(&old).cloned());
                memberships.extend((!new.is_empty()).then_some((holder, new)));
            }
            joined.iter().for_each(|membership| membership.add(&mut transaction));
        }
        if !transaction.is_empty() {
            self.socket.call(|socket| transaction.commit(socket)).await?;
            self.changed.notify_one();
        }
        applied.is_current = true;
        Ok(())
    }

    fn take_changed(&self, all: bool) -> Vec<(Str, Option<Ipv4Addr>)> {
        let Wanted { addresses, changed_pods, .. } = &mut *self.wanted.lock();
        let changed = mem::take(changed_pods);
        let uids = if all { addresses.keys().cloned().collect() } else { changed };
        uids.into_iter().map(|uid| (uid.clone(), addresses.get(&uid).copied())).collect()
    }

    fn take_changed_nodes(&self, all: bool) -> Vec<(Str, Option<Arc<Roster>>)> {
        let changed = mem::take(&mut self.wanted.lock().changed_nodes);
        let Some(rosters) = self.rosters.get() else { return Vec::new() };
        let names =
            if all { rosters.all().iter().map(|roster| roster.metadata.name.clone()).collect() } else { changed };
        let is_other = |roster: &Arc<Roster>| self.ranges.is_another_nodes(roster.data.range);
        names
            .into_iter()
            .map(|name| (name.clone(), rosters.named(crate::ROSTER_NAMESPACE, &name).filter(is_other)))
            .collect()
    }

    fn open_directory(&self, context: &Context) -> Directory {
        let (pods, namespaces) = (context.cache::<Pod>(PODS), context.cache::<MetaOnly>(NAMESPACES));
        let by_uid = pods.index(|pod| vec![pod.local_uid()]);
        self.on_relabel(&pods, |wanted, pod| _ = wanted.changed_pods.insert(pod.local_uid()));
        self.on_relabel(&namespaces, |wanted, _| wanted.all_changed = true);
        Directory { pods: by_uid, namespaces }
    }

    fn on_relabel<V: View>(&self, cache: &Cache<V>, mark: fn(&mut Wanted, &V)) {
        let (wanted, queue) = (self.wanted.clone(), self.queue.clone());
        cache.subscribe(move |old, new| {
            if let Some(object) = new.filter(|new| old.is_none_or(|old| old.meta().labels != new.meta().labels)) {
                mark(&mut wanted.lock(), object);
                queue.add(());
            }
        });
    }
}
