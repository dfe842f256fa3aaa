//! Which Services and Ingresses may concern which workloads, so that judging all of them does not try every pair.
//!
//! This only narrows the candidates. The rules decide, as they do without it.

use coracle_model::json::Read;
use coracle_model::resource::*;
use coracle_model::{Labels, Selector};
use foldhash::HashMap;
use serde_json::Value;

use super::{ingress, selector};
use crate::facts::Facts;
use crate::object::{is_active, name, namespace, pod_labels};

type Filed<'a, Key> = HashMap<Key, Vec<&'a Value>>;

/// Each key begins with the namespace.
#[derive(Default)]
pub(crate) struct Fronts<'a> {
    /// Services, under the rarest label of their selector.
    by_label: Filed<'a, (&'a str, &'a str, &'a str)>,
    /// Workloads, under each Service that selects their template.
    behind: Filed<'a, (&'a str, &'a str)>,
    /// Services that select nothing.
    idle: Filed<'a, &'a str>,
    /// Ingresses, under each Service that they name.
    by_backend: Filed<'a, (&'a str, &'a str)>,
    /// Ingresses that name a Service which does not exist.
    dangling: Filed<'a, &'a str>,
}

fn labels_wanted(service: &Value) -> impl Iterator<Item = (&str, &str, &str)> {
    service.at("spec.selector").entries().map(|(key, value)| (namespace(service), key, value.text()))
}

fn by_name<'a, 'f>(lists: impl Iterator<Item = &'f Vec<&'a Value>>) -> Vec<&'a Value>
where
    'a: 'f,
{
    let mut objects: Vec<_> = lists.flatten().copied().collect();
    objects.sort_by_key(|object| name(object));
    objects.dedup_by_key(|object| name(object));
    objects
}

impl<'a> Fronts<'a> {
    /// `None` until all of its lists have been read.
    pub fn of(facts: &'a Facts, scope: &str) -> Option<Self> {
        let [services, ingresses, pods] = [SERVICES, INGRESSES, PODS].map(|resource| facts.listed(resource, scope));
        let (services, ingresses, pods, mut fronts) = (services?, ingresses?, pods?, Self::default());
        let mut uses: HashMap<_, usize> = HashMap::default();
        services
            .within(scope)
            .into_iter()
            .flat_map(labels_wanted)
            .for_each(|label| *uses.entry(label).or_default() += 1);
        for service in services.within(scope) {
            if let Some(rarest) = labels_wanted(service).min_by_key(|label| uses[label]) {
                fronts.by_label.entry(rarest).or_default().push(service);
            }
        }
        for resource in [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS] {
            for workload in facts.listed(resource, scope)?.within(scope) {
                let labels = pod_labels(workload);
                for service in fronts.services_near(workload) {
                    if selector::matches(service.at("spec.selector"), labels) {
                        fronts.behind.entry((namespace(service), name(service))).or_default().push(workload);
                    }
                }
            }
        }
        for service in services.within(scope) {
            let (here, selector) =
                (namespace(service), Selector::from(&Labels::from_value(service.at("spec.selector"))));
            let has_pods = || pods.selected(here, &selector).into_iter().any(is_active);
            if !selector.is_empty() && fronts.behind(service).is_empty() && !has_pods() {
                fronts.idle.entry(here).or_default().push(service);
            }
        }
        for ingress in ingresses.within(scope) {
            let here = namespace(ingress);
            for backend in ingress::backends(ingress) {
                match services.named(here, backend) {
                    Some(_) => fronts.by_backend.entry((here, backend)).or_default().push(ingress),
                    None => fronts.dangling.entry(here).or_default().push(ingress),
                }
            }
        }
        Some(fronts)
    }

    /// Those that may select the workload, or may have been meant to.
    pub fn services_near(&self, workload: &'a Value) -> Vec<&'a Value> {
        let (here, labels) = (namespace(workload), pod_labels(workload));
        let sharing = labels.entries().filter_map(|(key, value)| self.by_label.get(&(here, key, value.text())));
        by_name(sharing.chain(self.idle.get(here)))
    }

    pub fn behind(&self, service: &'a Value) -> &[&'a Value] {
        self.behind.get(&(namespace(service), name(service))).map_or(&[], Vec::as_slice)
    }

    /// Those that lead to these Services of a namespace, or may have been meant to.
    pub fn ingresses_near(&self, here: &'a str, services: &[&'a Value]) -> Vec<&'a Value> {
        let naming = services.iter().filter_map(|service| self.by_backend.get(&(here, name(service))));
        by_name(naming.chain(self.dangling.get(here)))
    }
}
