//! Finds the groups that a pod, another node's pods and the built-in servers belong to.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use coracle_client::{Cache, Index, MetaOnly};
use coracle_model::network_policy::PodFacts;
use coracle_model::pod::{Pod, Spec};
use coracle_model::{Labels, Meta};

use super::filter::{Filter, Membership};
use crate::Ranges;
use crate::nodes::Roster;

/// Policies can name the built-in DNS and Ingress as if they were pods in this namespace.
const SYSTEM_NAMESPACE: &str = "kube-system";

pub struct Directory {
    /// By uid.
    pub pods: Index<Pod>,
    pub namespaces: Cache<MetaOnly>,
}

impl Directory {
    pub fn memberships(&self, filter: &Filter, uid: &str, address: Ipv4Addr) -> BTreeSet<Membership> {
        let pod = self.pods.get(uid).pop();
        let namespace = pod.as_ref().and_then(|pod| self.namespaces.named("", &pod.metadata.namespace));
        let Some((pod, namespace)) = pod.zip(namespace) else { return Membership::isolated(address) };
        let facts = PodFacts { meta: &pod.metadata, spec: &pod.spec, namespace_labels: &namespace.metadata.labels };
        filter.as_peer(address, facts).chain(filter.as_subject(address, facts.meta)).collect()
    }

    pub fn of_node(&self, filter: &Filter, ranges: &Ranges, roster: &Roster) -> BTreeSet<Membership> {
        let pods = roster.data.pods.iter();
        let pods =
            pods.flat_map(|pod| self.as_peer(filter, pod.address, &pod.namespace, pod.labels.clone(), &pod.spec));
        pods.chain(self.built_in(filter, &ranges.with_own(roster.data.range), false)).collect()
    }

    /// Another node's gateway is not its DNS server to us, but the source of what enters the cluster there.
    pub fn built_in(&self, filter: &Filter, ranges: &Ranges, is_own: bool) -> impl Iterator<Item = Membership> {
        let as_pod = |address, app, spec| {
            self.as_peer(filter, address, SYSTEM_NAMESPACE, Labels::from_iter([("k8s-app", app)]), &spec)
        };
        let dns = is_own.then(|| as_pod(ranges.gateway(), "kube-dns", crate::dns::as_pod()));
        as_pod(ranges.ingress(), "coracle-ingress", Spec::default()).into_iter().chain(dns.unwrap_or_default())
    }

    fn as_peer(
        &self,
        filter: &Filter,
        address: Ipv4Addr,
        namespace: &str,
        labels: Labels,
        spec: &Spec,
    ) -> Vec<Membership> {
        let Some(found) = self.namespaces.named("", namespace) else { return Vec::new() };
        let meta = Meta { namespace: namespace.into(), labels, ..Meta::default() };
        filter.as_peer(address, PodFacts { meta: &meta, spec, namespace_labels: &found.metadata.labels }).collect()
    }
}
