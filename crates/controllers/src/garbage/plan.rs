//! What becomes of the dependents of one owner.

use coracle_model::{Meta, Resource};

use super::Owner;
use crate::plan::{Event, Plan, Write};

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";

pub struct Dependent {
    pub resource: Resource,
    pub meta: Meta,
}

pub fn waits_for_collector(meta: &Meta) -> bool {
    meta.is_deleting() && (meta.has_finalizer(ORPHAN) || meta.has_finalizer(FOREGROUND))
}

type OwnedBy<'a> = &'a dyn Fn(&str) -> Vec<Dependent>;

/// `owner` is `None` if the object with this `uid` is gone.
pub fn plan(uid: &str, owner: Option<(&Meta, &Resource)>, dependents: &[Dependent], owned_by: OwnedBy) -> Plan {
    let release = |each: &Dependent| Write::remove_owner(&each.resource, &each.meta, uid);
    let collect = |each: &Dependent| match each.meta.owner_references.iter().any(|other| other.uid != uid) {
        // It goes with the last of its owners.
        true => Some(release(each)),
        false => (!each.meta.is_deleting()).then(|| delete(each, owner.is_some(), owned_by)),
    };
    let Some((owner, resource)) = owner else { return Plan::of(dependents.iter().filter_map(collect)) };
    if !waits_for_collector(owner) {
        return Plan::default();
    }
    let others = dependents.iter().filter(|each| each.meta.uid != uid);
    let blocks = |each: &Dependent| {
        each.meta.owner_references.iter().any(|named| named.uid == uid && named.block_owner_deletion)
    };
    let (mut plan, finalizer, is_held) = match owner.has_finalizer(ORPHAN) {
        true => (Plan::of(others.clone().map(release)), ORPHAN, others.count() > 0),
        false => (Plan::of(others.clone().filter_map(collect)), FOREGROUND, others.clone().any(blocks)),
    };
    if !is_held {
        plan.then();
        plan.write(Write::remove_finalizer(resource, owner, finalizer));
    }
    plan
}

fn delete(dependent: &Dependent, owner_waits: bool, owned_by: OwnedBy) -> Write {
    let Dependent { resource, meta } = dependent;
    let own = if owner_waits { owned_by(&meta.uid) } else { Vec::new() };
    // In a ring of owners, each would wait for the next for ever.
    let may_be_ring = own.iter().any(|each| waits_for_collector(&each.meta));
    let policy = if meta.has_finalizer(ORPHAN) {
        "Orphan"
    } else if !may_be_ring && (meta.has_finalizer(FOREGROUND) || !own.is_empty()) {
        "Foreground"
    } else {
        "Background"
    };
    Write::delete_if_unchanged(resource, meta).with("propagationPolicy", policy)
}

/// An object with no namespace cannot name an owner that has one. It is never collected.
pub fn misplaced(owner: &Owner, dependents: &[Dependent]) -> Plan {
    let message = format!("its owner, {} {}, has a namespace and it has none", owner.kind, owner.name);
    let warn = |each: &Dependent| {
        Event::warning("OwnerRefInvalidNamespace", &message).about(each.meta.object_ref(&each.resource))
    };
    Plan { events: dependents.iter().map(warn).collect(), ..Plan::default() }
}

#[cfg(test)]
mod tests {
    use coracle_model::resource::{CONFIG_MAPS, SECRETS};
    use serde_json::json;

    use super::*;
    use crate::testing::{Object, object, parse};

    fn meta(object: Object) -> Meta {
        parse(object.0["metadata"].clone())
    }

    fn owned(object: Object, owners: &[&str], blocks: bool) -> Dependent {
        let owners: Vec<_> = owners.iter().map(|uid| json!({"uid": uid, "blockOwnerDeletion": blocks})).collect();
        Dependent { resource: SECRETS.clone(), meta: meta(object.with("metadata.ownerReferences", owners)) }
    }

    fn waiting(name: &str, finalizer: &str) -> Object {
        object(name).deleting().with("metadata.finalizers", json!([finalizer]))
    }

    fn planned(owner: Object, dependents: &[Dependent], owned_by: OwnedBy) -> Plan {
        plan("owner", Some((&meta(owner), CONFIG_MAPS)), dependents, owned_by)
    }

    #[test]
    fn a_dependent_goes_with_its_last_owner() {
        let dependents = [owned(object("a"), &["owner"], true), owned(object("b"), &["owner", "other"], true)];
        assert_eq!(
            plan("owner", None, &dependents, &|_| Vec::new()).summary(),
            ["delete secrets a", "patch secrets b"]
        );
        assert!(!planned(object("owner"), &dependents, &|_| Vec::new()).has_writes());
    }

    #[test]
    fn an_owner_that_orphans_stays_until_no_dependent_names_it() {
        let with = |dependents: &[Dependent]| planned(waiting("owner", ORPHAN), dependents, &|_| Vec::new()).summary();
        assert_eq!(with(&[owned(object("a"), &["owner"], false)]), ["patch secrets a"]);
        assert_eq!(with(&[]), ["patch configmaps owner"]);
    }

    #[test]
    fn only_blocking_dependents_hold_a_foreground_deletion() {
        let with = |blocks| {
            planned(waiting("owner", FOREGROUND), &[owned(object("a"), &["owner"], blocks)], &|_| Vec::new()).summary()
        };
        assert_eq!(with(true), ["delete secrets a"]);
        assert_eq!(with(false), ["delete secrets a", "then", "patch configmaps owner"]);
    }

    #[test]
    fn foreground_deletion_passes_down_but_not_round_a_ring() {
        let policy = |below: Object| {
            let dependents = [owned(object("a"), &["owner"], true)];
            let plan =
                planned(waiting("owner", FOREGROUND), &dependents, &|_| vec![owned(below.clone(), &["a"], true)]);
            plan.body(0)["propagationPolicy"].clone()
        };
        assert_eq!(policy(object("b")), "Foreground");
        assert_eq!(policy(waiting("owner", FOREGROUND)), "Background");
    }
}
