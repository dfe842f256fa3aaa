//! Who owns whom, from a cache of each resource. It names the owners that need a look.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use coracle_client::discovery::{Served, group_of};
use coracle_client::{Cache, Context, Index, Queue, Scope, View};
use coracle_model::node::Node;
use coracle_model::pod::Pod;
use coracle_model::resource::{API_SERVICES, CUSTOM_RESOURCE_DEFINITIONS, EVENTS, NODES, PODS, REPLICA_SETS};
use coracle_model::{Meta, OwnerReference, Resource, Str};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::RwLock;

use super::plan::{Dependent, waits_for_collector};
use super::{Definition, Owner};
use crate::replica_set::ReplicaSet;
use crate::views::Identity;

/// A cache, whatever its view.
trait Tracked: Send + Sync {
    fn resource(&self) -> &Resource;
    /// Whether the object with this name and uid is there, and if so whether it waits for the collector.
    fn is_waiting(&self, namespace: &str, owner: &OwnerReference) -> Option<bool>;
    fn each_owned_by(&self, uid: &str, visit: &mut dyn FnMut(&Meta));
    fn each(&self, visit: &mut dyn FnMut(&Meta));
    /// Waits for the first listing, or for its failure.
    fn settled(&self) -> BoxFuture<'_, ()>;
}

struct Watched<V> {
    cache: Cache<V>,
    /// The cache already has an index of controllers.
    by_other_owners: Index<V>,
}

impl<V: View> Tracked for Watched<V> {
    fn resource(&self) -> &Resource {
        self.cache.resource()
    }

    fn is_waiting(&self, namespace: &str, owner: &OwnerReference) -> Option<bool> {
        let found = self.cache.named(if self.resource().namespaced { namespace } else { "" }, &owner.name)?;
        (found.meta().uid == owner.uid).then(|| waits_for_collector(found.meta()))
    }

    fn each_owned_by(&self, uid: &str, visit: &mut dyn FnMut(&Meta)) {
        self.cache.owned_by(uid).iter().chain(&self.by_other_owners.get(uid)).for_each(|each| visit(each.meta()));
    }

    fn each(&self, visit: &mut dyn FnMut(&Meta)) {
        self.cache.all().iter().for_each(|each| visit(each.meta()));
    }

    fn settled(&self) -> BoxFuture<'_, ()> {
        self.cache.try_synced().map(drop).boxed()
    }
}

/// By group and kind.
type Kinds = BTreeMap<(Str, Str), Arc<dyn Tracked>>;

pub struct Graph {
    pub context: Context,
    kinds: RwLock<Arc<Kinds>>,
    owners: Queue<Owner>,
    kinds_changed: Queue<()>,
}

impl Graph {
    pub fn new(context: &Context, owners: Queue<Owner>, kinds_changed: Queue<()>) -> Self {
        Self { context: context.clone(), kinds: RwLock::default(), owners, kinds_changed }
    }

    fn kinds(&self) -> Arc<Kinds> {
        self.kinds.read().clone()
    }

    /// Watches the resources that are new, and drops those that have gone.
    pub fn track(self: &Arc<Self>, served: &Served) {
        let before = self.kinds();
        let did_not_answer = |group: &Str| served.failures.iter().any(|(failed, _)| failed == group);
        let mut kinds = (*before).clone();
        kinds.retain(|(group, _), _| did_not_answer(group));
        let mut subscriptions = Vec::new();
        // Events are the most numerous objects, and they expire.
        for resource in served.with_verbs(&["list", "watch", "delete"]).filter(|resource| !resource.is(EVENTS)) {
            let key = (resource.group.clone(), resource.kind.clone());
            let known = before.get(&key).filter(|known| known.resource() == resource).cloned();
            let tracked = known.unwrap_or_else(|| match resource {
                pods if pods == PODS => self.watch(self.context.cache::<Pod>(PODS), &mut subscriptions),
                nodes if nodes == NODES => self.watch(self.context.cache::<Node>(NODES), &mut subscriptions),
                sets if sets == REPLICA_SETS => self.watch(self.context.cache::<ReplicaSet>(sets), &mut subscriptions),
                kinds if kinds == CUSTOM_RESOURCE_DEFINITIONS => {
                    self.watch(self.context.cache::<Definition>(kinds), &mut subscriptions)
                }
                _ => self.watch(
                    Cache::<Identity>::start(&self.context.client, resource, Scope::default()),
                    &mut subscriptions,
                ),
            });
            kinds.insert(key, tracked);
        }
        let is_new = |owner: &OwnerReference| {
            let key = (group_of(&owner.api_version).into(), owner.kind.clone());
            kinds.contains_key(&key) && !before.contains_key(&key)
        };
        *self.kinds.write() = Arc::new(kinds.clone());
        if !subscriptions.is_empty() {
            for tracked in before.values() {
                tracked.each(&mut |meta| self.check_owners(meta, true, &is_new));
            }
        }
        subscriptions.into_iter().for_each(|subscribe| subscribe());
    }

    /// Subscribing is left for later, since a subscriber needs to find its own kind.
    fn watch<V: View>(self: &Arc<Self>, cache: Cache<V>, later: &mut Vec<Box<dyn FnOnce()>>) -> Arc<dyn Tracked> {
        let by_other_owners = cache.index(|object| {
            let others = object.meta().owner_references.iter().filter(|owner| !owner.controller);
            others.map(|owner| owner.uid.clone()).collect()
        });
        let (graph, subscribed, resource) = (Arc::downgrade(self), cache.clone(), cache.resource().clone());
        later.push(Box::new(move || {
            subscribed.subscribe(move |old, new| {
                if let Some(graph) = Weak::upgrade(&graph) {
                    graph.changed(&resource, old.map(|old| old.meta()), new.map(|new| new.meta()));
                }
            });
        }));
        Arc::new(Watched { cache, by_other_owners })
    }

    fn changed(&self, resource: &Resource, old: Option<&Meta>, new: Option<&Meta>) {
        if resource.is(CUSTOM_RESOURCE_DEFINITIONS) || resource.is(API_SERVICES) {
            self.kinds_changed.add(());
        }
        if old.map(|old| &old.owner_references) != new.map(|new| &new.owner_references) {
            old.into_iter().for_each(|old| self.check_owners(old, false, &|_| true));
            new.into_iter().for_each(|new| self.check_owners(new, true, &|_| true));
        }
        let needs_a_look = match (old, new) {
            (_, Some(new)) => waits_for_collector(new).then_some(new),
            (old, None) => old.filter(|old| self.has_dependents(&old.uid)),
        };
        if let Some(Meta { namespace, name, uid, .. }) = needs_a_look.cloned() {
            let (group, kind) = (resource.group.clone(), resource.kind.clone());
            self.owners.add(Owner { group, kind, namespace, name, uid, was_deleted: new.is_none() });
        }
    }

    /// Queues those owners of `dependent` that wait for the collector, and with `also_missing` those that are not seen.
    fn check_owners(&self, dependent: &Meta, also_missing: bool, among: &dyn Fn(&OwnerReference) -> bool) {
        for owner in dependent.owner_references.iter().filter(|owner| among(owner)) {
            let key = (group_of(&owner.api_version).into(), owner.kind.clone());
            let Some(tracked) = self.kinds.read().get(&key).cloned() else { continue };
            if tracked.is_waiting(&dependent.namespace, owner).unwrap_or(also_missing) {
                let namespace = if tracked.resource().namespaced { &dependent.namespace } else { "" };
                self.owners.add(Owner::named_by(owner, namespace));
            }
        }
    }

    /// The objects of a kind go with its definition, whose end may cut off the watch that would have shown them go.
    pub fn kind_deleted(&self, definition: &Definition) {
        let is_of_kind = |owner: &&OwnerReference| {
            owner.kind == definition.spec.names.kind && group_of(&owner.api_version) == definition.spec.group
        };
        for tracked in self.kinds().values() {
            tracked.each(&mut |dependent| {
                for owner in dependent.owner_references.iter().filter(is_of_kind) {
                    self.owners.add(Owner { was_deleted: true, ..Owner::named_by(owner, &dependent.namespace) });
                }
            });
        }
    }

    fn has_dependents(&self, uid: &str) -> bool {
        let mut found = false;
        self.kinds().values().for_each(|tracked| tracked.each_owned_by(uid, &mut |_| found = true));
        found
    }

    pub async fn filled(&self) {
        for tracked in self.kinds().values() {
            tracked.settled().await;
        }
    }

    pub fn resource_of(&self, group: &Str, kind: &Str) -> Option<Resource> {
        Some(self.kinds.read().get(&(group.clone(), kind.clone()))?.resource().clone())
    }

    pub fn owned_by(&self, uid: &str) -> Vec<Dependent> {
        let mut found = Vec::new();
        for tracked in self.kinds().values() {
            let resource = tracked.resource();
            tracked.each_owned_by(uid, &mut |meta| {
                found.push(Dependent { resource: resource.clone(), meta: meta.clone() })
            });
        }
        found
    }

    /// Only those that name `owner` in full: a reference with its uid and another name or namespace is to no object.
    pub fn dependents(&self, owner: &Owner, in_its_namespace: bool) -> Vec<Dependent> {
        let names_it =
            |named: &OwnerReference| (&named.uid, &named.kind, &named.name) == (&owner.uid, &owner.kind, &owner.name);
        let mut found = self.owned_by(&owner.uid);
        found.retain(|Dependent { meta, .. }| {
            meta.owner_references.iter().any(names_it)
                && (meta.namespace == owner.namespace
                    || !in_its_namespace
                    || (owner.was_deleted && owner.namespace.is_empty()))
        });
        found
    }
}
