//! Which objects belong to a workload. It adopts and releases them by its selector.

use std::sync::Arc;

use coracle_client::{Cache, Context, Index, Queue, View};
use coracle_model::{Meta, ObjectKey, Resource, Selector};
use serde_json::json;

use super::Workload;
use crate::lookup::Selecting;
use crate::plan::{Plan, Write};

pub struct Family<M> {
    pub members: Cache<M>,
    owner_resource: Resource,
    orphans_by_namespace: Index<M>,
}

/// The key of the object's controller, if that is a `resource`.
pub fn controller_key(meta: &Meta, resource: &Resource) -> Option<ObjectKey> {
    let controller = meta.controller().filter(|owner| owner.kind == resource.kind)?;
    (controller.api_version == resource.api_version()).then(|| ObjectKey::new(&meta.namespace, &controller.name))
}

fn is_adoptable(meta: &Meta) -> bool {
    meta.controller().is_none() && !meta.is_deleting()
}

impl<M: View> Family<M> {
    /// Adds an owner to `queue` when a member comes or goes or changes in a way that `matters`.
    pub fn new<W: Workload>(
        context: &Context,
        resource: &Resource,
        owners: &Cache<W>,
        queue: &Queue<ObjectKey>,
        matters: fn(&M, &M) -> bool,
    ) -> Self {
        let members = context.cache::<M>(resource);
        let orphans_by_namespace = members
            .index(|member| is_adoptable(member.meta()).then(|| member.meta().namespace.clone()).into_iter().collect());
        let selecting = Selecting::new(owners, |owner| Some(owner.selector().clone()));
        let (queue, owner_resource) = (queue.clone(), owners.resource().clone());
        members.subscribe(move |old, new| {
            if let (Some(old), Some(new)) = (old, new)
                && (&old.meta().labels, &old.meta().owner_references)
                    == (&new.meta().labels, &new.meta().owner_references)
                && !matters(old, new)
            {
                return;
            }
            let controllers =
                old.into_iter().chain(new).filter_map(|each| controller_key(each.meta(), &owner_resource));
            controllers.for_each(|key| queue.add(key));
            if let Some(orphan) = new.filter(|new| is_adoptable(new.meta())) {
                let adopters = selecting.keys(&**orphan, |owner| owner.selector().matches(&orphan.meta().labels));
                adopters.into_iter().for_each(|key| queue.add(key));
            }
        });
        Self { members, owner_resource: owners.resource().clone(), orphans_by_namespace }
    }

    /// Plans the adoptions and releases that are due, or with none gives the members to `plan`.
    pub fn plan<W: Workload>(&self, owner: &W, plan: impl FnOnce(Vec<Arc<M>>) -> Plan) -> Plan {
        self.plan_among(owner, |_| true, plan)
    }

    /// As [`Self::plan`], for a workload whose members must also pass `fits`.
    pub fn plan_among<W: Workload>(
        &self,
        owner: &W,
        fits: impl Fn(&Meta) -> bool,
        plan: impl FnOnce(Vec<Arc<M>>) -> Plan,
    ) -> Plan {
        let (meta, selector) = (owner.meta(), owner.selector());
        let mut members = self.members.owned_by(&meta.uid);
        members.retain(|member| member.meta().namespace == meta.namespace);
        let has_orphans = self.orphans_by_namespace.count(&meta.namespace) > 0;
        let selected = if has_orphans { self.members.selected(&meta.namespace, selector) } else { Vec::new() };
        let claim = Claim { owner: meta, owner_resource: &self.owner_resource, resource: self.members.resource() };
        let orphans = selected.iter().map(|each| each.meta()).filter(|each| is_adoptable(each));
        let claims = claim.plan(selector, &fits, &mut members.iter().map(|each| each.meta()).chain(orphans));
        if claims.has_writes() { claims } else { plan(members) }
    }
}

struct Claim<'a> {
    owner: &'a Meta,
    owner_resource: &'a Resource,
    resource: &'a Resource,
}

impl Claim<'_> {
    /// Each of the `candidates` is the owner's or has no controller.
    fn plan(
        &self,
        selector: &Selector,
        fits: &dyn Fn(&Meta) -> bool,
        candidates: &mut dyn Iterator<Item = &Meta>,
    ) -> Plan {
        let writes: Vec<Write> = candidates
            .filter_map(|meta| match (meta.controller().is_some(), selector.matches(&meta.labels) && fits(meta)) {
                (true, false) => Some(Write::remove_owner(self.resource, meta, &self.owner.uid)),
                (false, true) => Some(self.adopt(meta)),
                _ => None,
            })
            .collect();
        if writes.is_empty() || self.owner.is_deleting() {
            return Plan::default();
        }
        // An owner that was just deleted would take back what it was told to leave, which would then go with it.
        Plan { stages: vec![vec![Write::confirm(self.owner_resource, self.owner)], writes], ..Plan::default() }
    }

    fn adopt(&self, meta: &Meta) -> Write {
        let mut owners = meta.owner_references.to_vec();
        owners.retain(|other| other.uid != self.owner.uid);
        owners.push(self.owner.as_controller(self.owner_resource));
        Write::patch(self.resource, meta, json!({"metadata": {"ownerReferences": owners}}))
    }
}

#[cfg(test)]
mod tests {
    use coracle_model::resource::{PODS, REPLICA_SETS};

    use super::*;
    use crate::testing::{NOW, parse, pod};

    #[test]
    fn adopts_and_releases_by_the_selector_unless_it_is_being_deleted() {
        let owned = json!([{"uid": "web", "controller": true}]);
        let pods = [
            pod("kept").labelled("app", "web").with("metadata.ownerReferences", owned.clone()).build(),
            pod("relabelled").with("metadata.ownerReferences", owned).build(),
            pod("orphan").labelled("app", "web").build(),
        ];
        let plan = |owner: Meta| {
            let claim = Claim { owner: &owner, owner_resource: REPLICA_SETS, resource: PODS };
            claim.plan(&"app=web".parse().unwrap(), &|_| true, &mut pods.iter().map(|pod| &pod.metadata))
        };
        let live = plan(parse(json!({"name": "web", "uid": "web"})));
        assert_eq!(live.summary(), ["patch replicasets web", "then", "patch pods relabelled", "patch pods orphan"]);
        assert_eq!(live.body(1)["metadata"]["ownerReferences"], json!([]));
        assert_eq!(live.body(2)["metadata"]["ownerReferences"][0]["uid"], "web");
        assert!(!plan(parse(json!({"uid": "web", "deletionTimestamp": *NOW}))).has_writes());
    }
}
