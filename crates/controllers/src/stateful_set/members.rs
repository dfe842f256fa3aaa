//! The pod and the claims of one ordinal.

use std::sync::Arc;

use coracle_model::json::{Edit, Read};
use coracle_model::pod::Pod;
use coracle_model::resource::{PERSISTENT_VOLUME_CLAIMS, PODS, STATEFUL_SETS};
use coracle_model::storage::VolumeClaim;
use coracle_model::{Labels, OwnerReference};
use serde_json::{Value, json};

use super::StatefulSet;
use crate::plan::Write;
use crate::workload::history::REVISION_LABEL;
use crate::workload::template::Template;

pub type ClaimNamed<'a> = &'a dyn Fn(&str) -> Option<Arc<VolumeClaim>>;

pub struct Member<'a> {
    set: &'a StatefulSet,
    ordinal: i64,
    name: String,
    /// The template and the name of each claim, and the claim if it exists.
    claims: Vec<(&'a Template, String, Option<Arc<VolumeClaim>>)>,
}

impl<'a> Member<'a> {
    pub fn new(set: &'a StatefulSet, ordinal: i64, claim_named: ClaimNamed) -> Self {
        let name = format!("{}-{ordinal}", set.metadata.name);
        let claims = set.spec.volume_claim_templates.iter().map(|template| {
            let claim = format!("{}-{name}", template.metadata.name);
            let present = claim_named(&claim);
            (template, claim, present)
        });
        Self { set, ordinal, claims: claims.collect(), name }
    }

    fn reported(&self, write: Write, verb: &str, reasons: [&str; 2]) -> Write {
        let action = format!("{verb} Pod {} in StatefulSet {}", self.name, self.set.metadata.name);
        let ending = if write.request.resource.is(PODS) { "successful" } else { "success" };
        write
            .if_done(reasons[0], format!("{action} {ending}"))
            .if_refused(reasons[1], format!("{action} failed error: "))
    }

    fn identity(&self) -> Labels {
        let index = self.ordinal.to_string();
        [("statefulset.kubernetes.io/pod-name", &*self.name), ("apps.kubernetes.io/pod-index", &index)]
            .into_iter()
            .collect()
    }

    pub fn create_pod(&self, template: &Template, revision: &str) -> Write {
        let StatefulSet { metadata, spec, .. } = self.set;
        let mut pod = template.instance(metadata, STATEFUL_SETS);
        let identity = self.identity();
        let labels: Labels =
            template.metadata.labels.iter().chain(identity.iter()).chain([(REVISION_LABEL, revision)]).collect();
        let claimed = self.claims.iter().map(|(template, claim, _)| {
            json!({"name": template.metadata.name, "persistentVolumeClaim": {"claimName": claim}})
        });
        let is_replaced =
            |volume: &Value| self.claims.iter().any(|claim| claim.0.metadata.name == volume["name"].text());
        let others = pod.at("spec.volumes").items().iter().filter(|volume| !is_replaced(volume));
        let volumes: Vec<Value> = claimed.chain(others.cloned()).collect();
        pod.put("spec.volumes", volumes);
        pod.put("spec.hostname", &*self.name);
        pod.put("spec.subdomain", &*spec.service_name);
        pod.put("metadata.name", &*self.name);
        pod.put("metadata.generateName", format!("{}-", metadata.name));
        pod.put("metadata.labels", json!(labels));
        self.reported(Write::create(PODS, &metadata.namespace, pod), "create", ["SuccessfulCreate", "FailedCreate"])
    }

    pub fn delete_pod(&self, pod: &Pod) -> Write {
        self.reported(Write::delete(PODS, &pod.metadata), "delete", ["SuccessfulDelete", "FailedDelete"])
    }

    pub fn mend_labels(&self, pod: &Pod) -> Option<Write> {
        let identity = self.identity();
        (pod.is_active() && !pod.metadata.labels.contains_all(&identity)).then(|| {
            let write = Write::patch(PODS, &pod.metadata, json!({"metadata": {"labels": identity}}));
            self.reported(write, "update", ["SuccessfulUpdate", "FailedUpdate"])
        })
    }

    pub fn create_claims(&self) -> impl Iterator<Item = Write> {
        let StatefulSet { metadata, spec, .. } = self.set;
        self.claims.iter().filter(|(.., present)| present.is_none()).map(|(template, name, _)| {
            let labels: Labels =
                template.metadata.labels.iter().chain(spec.selector.written.match_labels.iter()).collect();
            let create = Write::create(
                PERSISTENT_VOLUME_CLAIMS,
                &metadata.namespace,
                template.instance(metadata, STATEFUL_SETS),
            )
            .with("metadata.name", &**name)
            .with("metadata.labels", json!(labels))
            .with("metadata.ownerReferences", json!(self.claim_owner(None).as_slice()));
            self.reported(create, &format!("create Claim {name}"), ["SuccessfulCreate", "FailedCreate"])
        })
    }

    /// A claim that is on its way out, which a new pod must not take.
    pub fn doomed_claim(&self) -> Option<&str> {
        let is_doomed = |claim: &VolumeClaim| {
            claim.metadata.is_deleting() || claim.metadata.owner_references.iter().any(|owner| self.is_own_pod(owner))
        };
        self.claims
            .iter()
            .find(|(.., present)| present.as_deref().is_some_and(is_doomed))
            .map(|(_, name, _)| name.as_str())
    }

    fn is_own_pod(&self, owner: &OwnerReference) -> bool {
        owner.kind == PODS.kind && owner.name == self.name
    }

    /// The object that the claims are to go with, by the retention policy.
    fn claim_owner(&self, surplus_pod: Option<&Pod>) -> Option<OwnerReference> {
        let policy = &self.set.spec.persistent_volume_claim_retention_policy;
        match surplus_pod {
            Some(pod) if policy.when_scaled == "Delete" => Some(pod.metadata.as_controller(PODS)),
            _ => (policy.when_deleted == "Delete").then(|| self.set.metadata.as_controller(STATEFUL_SETS)),
        }
    }

    pub fn mend_claim_owners(&self, pod: &Pod) -> impl Iterator<Item = Write> {
        let is_surplus = !self.set.ordinals().contains(&self.ordinal);
        self.claims.iter().filter_map(move |(.., present)| {
            let meta = &present.as_ref()?.metadata;
            let mut owners = meta.owner_references.to_vec();
            owners.retain(|owner| owner.uid != self.set.metadata.uid && !self.is_own_pod(owner));
            if !owners.iter().any(|owner| owner.controller) {
                owners.extend(self.claim_owner(is_surplus.then_some(pod)));
            }
            let is_same = owners.len() == meta.owner_references.len()
                && owners.iter().all(|owner| meta.owner_references.contains(owner));
            (!is_same)
                .then(|| Write::patch(PERSISTENT_VOLUME_CLAIMS, meta, json!({"metadata": {"ownerReferences": owners}})))
        })
    }
}
