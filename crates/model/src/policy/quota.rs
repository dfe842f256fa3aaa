//! What an object costs against a ResourceQuota, and whether it fits.

use std::collections::BTreeMap;
use std::fmt;

use compact_str::format_compact;
use serde_json::Value;

use crate::json::Read;
use crate::resource::{
    CONFIG_MAPS, PERSISTENT_VOLUME_CLAIMS, PODS, REPLICATION_CONTROLLERS, RESOURCE_CLAIMS, RESOURCE_QUOTAS, SECRETS,
    SERVICES,
};
use crate::resources::{PodResources, Qos, ResourceList, is_huge_pages};
use crate::storage::class_of;
use crate::{Quantity, Resource, Str, Time};

const OF_STORAGE_CLASS: &str = ".storageclass.storage.k8s.io/";
const OF_DEVICE_CLASS: &str = ".deviceclass.resource.k8s.io/devices";
/// The kinds that a quota can count by their plural alone.
const COUNTED: [&Resource; 7] =
    [PODS, SERVICES, PERSISTENT_VOLUME_CLAIMS, CONFIG_MAPS, SECRETS, REPLICATION_CONTROLLERS, RESOURCE_QUOTAS];

/// The plural and the group of the objects that use up the quota `name`.
pub fn consumer_of(name: &str) -> (&str, &str) {
    if let Some(counted) = name.strip_prefix("count/") {
        return counted.split_once('.').unwrap_or((counted, ""));
    }
    let resource = match name {
        "requests.storage" => PERSISTENT_VOLUME_CLAIMS,
        "services.nodeports" | "services.loadbalancers" => SERVICES,
        _ if name.contains(OF_STORAGE_CLASS) => PERSISTENT_VOLUME_CLAIMS,
        _ if name.ends_with(OF_DEVICE_CLASS) => RESOURCE_CLAIMS,
        _ => COUNTED.into_iter().find(|resource| resource.plural == name).unwrap_or(PODS),
    };
    (&resource.plural, &resource.group)
}

/// What one object uses, and the scopes that it is in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// By the names that a quota's `hard` has. The `count/…` of its own resource is not here.
    amounts: ResourceList,
    /// Each scope that holds the object, with the object's class if the scope is one of classes.
    scopes: Vec<(&'static str, Str)>,
    /// When a deleted pod that has not gone stops counting.
    pub expires: Option<Time>,
}

impl Usage {
    /// `object` has its `apiVersion` and `kind`.
    pub fn of(object: &Value) -> Self {
        let mut usage = Self::default();
        match (object["apiVersion"].text(), object["kind"].text()) {
            ("v1", "Pod") => usage.pod(object),
            ("v1", "Service") => usage.service(&object["spec"]),
            ("v1", "PersistentVolumeClaim") => usage.claim(object),
            ("v1", kind) => COUNTED
                .iter()
                .filter(|resource| resource.kind == kind)
                .for_each(|resource| usage.count(&resource.plural, 1)),
            ("resource.k8s.io/v1", "ResourceClaim") => usage.devices(object.at("spec.devices.requests")),
            _ => {}
        }
        usage
    }

    /// How much of the quota `name` the object uses, given that its resource is the [`consumer_of`] that.
    pub fn amount(&self, name: &str, now: Time) -> Quantity {
        if name.starts_with("count/") {
            return Quantity::from_count(1);
        }
        self.amounts.get(name).filter(|_| self.expires.is_none_or(|end| now <= end)).unwrap_or_default()
    }

    /// Whether the object is in all of the quota's scopes.
    pub fn is_in_scope(&self, quota: &Value) -> bool {
        let class = |scope: &str| self.scopes.iter().find(|(name, _)| *name == scope).map(|(_, class)| class.as_str());
        let accepts = |term: &Value| {
            let class = class(term["scopeName"].text());
            let listed = term["values"].texts().any(|value| Some(value) == class);
            match term["operator"].text() {
                "In" => listed,
                "NotIn" => !listed,
                "DoesNotExist" => class.is_none(),
                _ => class.is_some(),
            }
        };
        quota.at("spec.scopes").texts().all(|scope| class(scope).is_some())
            && quota.at("spec.scopeSelector.matchExpressions").items().iter().all(accepts)
    }

    fn add(&mut self, name: impl Into<Str>, amount: Quantity) {
        *self.amounts.0.entry(name.into()).or_default() += amount;
    }

    fn count(&mut self, name: &str, count: usize) {
        self.add(name, Quantity::from_count(count as i64));
    }

    fn pod(&mut self, pod: &Value) {
        let spec = &pod["spec"];
        let resources = PodResources::from_spec(spec);
        let best_effort = resources.qos() == Qos::BestEffort;
        self.scopes.push((if best_effort { "BestEffort" } else { "NotBestEffort" }, Str::default()));
        self.scopes.push((
            if spec["activeDeadlineSeconds"].is_set() { "Terminating" } else { "NotTerminating" },
            Str::default(),
        ));
        self.scopes.extend(spec["priorityClassName"].as_str().map(|class| ("PriorityClass", class.into())));
        self.scopes.extend(
            looks_across_namespaces(&spec["affinity"]).then_some(("CrossNamespacePodAffinity", Str::default())),
        );
        if matches!(pod.at("status.phase").text(), "Succeeded" | "Failed") {
            return;
        }
        self.expires = pod
            .at("metadata.deletionTimestamp")
            .time()
            .map(|time| time.plus_seconds(pod.at("metadata.deletionGracePeriodSeconds").int()));
        self.count("pods", 1);
        for (name, request) in resources.requests().iter() {
            self.add(format_compact!("requests.{name}"), request);
            if !name.contains('/') {
                self.add(name, request);
            }
        }
        for (name, limit) in resources.limits().iter().filter(|(name, _)| !name.contains('/') && !is_huge_pages(name)) {
            self.add(format_compact!("limits.{name}"), limit);
        }
    }

    fn service(&mut self, spec: &Value) {
        self.count("services", 1);
        if matches!(spec["type"].text(), "NodePort" | "LoadBalancer") {
            let allocated = |port: &&Value| spec["allocateLoadBalancerNodePorts"] != false || port["nodePort"].is_set();
            self.count("services.nodeports", spec["ports"].items().iter().filter(allocated).count());
            self.count("services.loadbalancers", (spec["type"] == "LoadBalancer").into());
        }
    }

    fn claim(&mut self, claim: &Value) {
        let size = claim
            .at("spec.resources.requests.storage")
            .quantity()
            .max(claim.at("status.allocatedResources.storage").quantity());
        let class = class_of(claim);
        for prefix in [String::new(), format!("{class}{OF_STORAGE_CLASS}")] {
            self.count(&format!("{prefix}persistentvolumeclaims"), 1);
            self.add(format!("{prefix}requests.storage"), size.unwrap_or_default());
        }
        self.scopes.extend(
            claim.at("spec.volumeAttributesClassName").as_str().map(|class| ("VolumeAttributesClass", class.into())),
        );
    }

    /// A request for all devices costs the most that a claim can hold, and a choice the most of each class.
    fn devices(&mut self, requests: &Value) {
        for request in requests.items() {
            let mut most = ResourceList::default();
            for option in request["firstAvailable"].items().iter().chain(request.get("exactly")) {
                let name = format_compact!("{}{OF_DEVICE_CLASS}", option["deviceClassName"].text());
                most.raise_to(&ResourceList(
                    [(name, Quantity::from_count(option["count"].as_i64().unwrap_or(32)))].into(),
                ));
            }
            self.amounts.add(&most);
        }
    }
}

fn looks_across_namespaces(affinity: &Value) -> bool {
    let lists = ["podAffinity", "podAntiAffinity"].into_iter().flat_map(|kind| affinity[kind].entries());
    let mut terms = lists.flat_map(|(_, terms)| terms.items()).map(|term| term.get("podAffinityTerm").unwrap_or(term));
    terms.any(|term| term["namespaces"].is_set() || term["namespaceSelector"].is_set())
}

/// Why a quota refuses an object. It displays as upstream words it.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// The containers that do not state each amount that the quota limits.
    Unstated {
        quota: Str,
        containers: BTreeMap<Str, Vec<Str>>,
    },
    /// Its controller has not yet counted these.
    Uncounted {
        quota: Str,
        names: Vec<Str>,
    },
    Exceeded {
        quota: Str,
        requested: ResourceList,
        used: ResourceList,
        limited: ResourceList,
    },
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unstated { quota, containers } => {
                let lines: Vec<_> = containers
                    .iter()
                    .map(|(name, containers)| format!("{name} for: {}", containers.join(",")))
                    .collect();
                write!(f, "failed quota: {quota}: must specify {}", lines.join("; "))
            }
            Self::Uncounted { quota, names } => {
                write!(f, "status unknown for quota: {quota}, resources: {}", names.join(","))
            }
            Self::Exceeded { quota, requested, used, limited } => {
                let [requested, used, limited] = [requested, used, limited].map(|list| {
                    list.iter().map(|(name, amount)| format!("{name}={amount}")).collect::<Vec<_>>().join(",")
                });
                write!(f, "exceeded quota: {quota}, requested: {requested}, used: {used}, limited: {limited}")
            }
        }
    }
}

/// What writing `object` over `old` adds to the quota's `status.used`.
pub fn demand(
    quota: &Value,
    resource: &Resource,
    object: &Value,
    old: Option<&Value>,
    now: Time,
) -> Result<ResourceList, Refusal> {
    let consumed = |name: &&str| consumer_of(name) == (&resource.plural, &resource.group);
    let names: Vec<_> = quota.at("status.hard").entries().map(|(name, _)| name).filter(consumed).collect();
    let Some(usage) = (!names.is_empty()).then(|| Usage::of(object)).filter(|usage| usage.is_in_scope(quota)) else {
        return Ok(ResourceList::default());
    };
    if old.is_none() && resource.is(PODS) {
        require_amounts(quota, &names, &object["spec"])?;
    }
    let held = old.map(Usage::of).filter(|held| held.is_in_scope(quota));
    let more =
        |name: &str| usage.amount(name, now) - held.as_ref().map(|held| held.amount(name, now)).unwrap_or_default();
    Ok(ResourceList(
        names.into_iter().map(|name| (name.into(), more(name))).filter(|(_, more)| *more > Quantity::ZERO).collect(),
    ))
}

/// The quota's `status.used` once it has granted `demand`.
pub fn grant(quota: &Value, demand: &ResourceList) -> Result<ResourceList, Refusal> {
    let [mut used, hard] = ["status.used", "status.hard"].map(|path| ResourceList::from_value(quota.at(path)));
    let quota = quota.at("metadata.name").text().into();
    let names: Vec<_> = demand.0.keys().filter(|name| used.get(name).is_none()).cloned().collect();
    if !names.is_empty() {
        return Err(Refusal::Uncounted { quota, names });
    }
    let exceeds = |name: &str| {
        demand.get(name).zip(used.get(name)).is_some_and(|(more, used)| Some(used + more) > hard.get(name))
    };
    let exceeded = |list: &ResourceList| {
        ResourceList(
            list.iter().filter(|(name, _)| exceeds(name)).map(|(name, amount)| (name.into(), amount)).collect(),
        )
    };
    if !exceeded(demand).is_empty() {
        return Err(Refusal::Exceeded {
            quota,
            requested: exceeded(demand),
            used: exceeded(&used),
            limited: exceeded(&hard),
        });
    }
    used.add(demand);
    Ok(used)
}

/// Under a quota of CPU or memory, a container may not leave it unstated.
fn require_amounts(quota: &Value, names: &[&str], spec: &Value) -> Result<(), Refusal> {
    let mut containers = BTreeMap::new();
    for name in names.iter().filter(|_| spec["resources"].is_blank()) {
        let (side, resource @ ("cpu" | "memory")) = name.split_once('.').unwrap_or(("requests", name)) else {
            continue;
        };
        let all = spec["containers"].items().iter().chain(spec["initContainers"].items());
        let mut lacking: Vec<Str> = all
            .filter(|each| each["resources"][side][resource].is_null())
            .map(|each| each["name"].text().into())
            .collect();
        lacking.sort();
        containers.extend((!lacking.is_empty()).then(|| (Str::from(*name), lacking)));
    }
    if containers.is_empty() {
        Ok(())
    } else {
        Err(Refusal::Unstated { quota: quota.at("metadata.name").text().into(), containers })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(resources: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "web", "resources": resources}]}})
    }

    fn verdict(spec: Value, pod: &Value, old: Option<&Value>) -> Result<Value, String> {
        let status = json!({"hard": {"pods": "9", "requests.cpu": "1"}, "used": {"pods": "1", "requests.cpu": "600m"}});
        let quota = json!({"metadata": {"name": "q"}, "spec": spec, "status": status});
        let used = demand(&quota, PODS, pod, old, Time::default()).and_then(|demand| grant(&quota, &demand));
        used.map(|used| json!(used)).map_err(|refusal| refusal.to_string())
    }

    #[test]
    fn a_pod_must_state_its_requests_and_fit() {
        let [small, large] = ["400m", "500m"].map(|cpu| pod(json!({"requests": {"cpu": cpu}})));
        assert_eq!(verdict(json!({}), &small, None), Ok(json!({"pods": "2", "requests.cpu": "1"})));
        assert_eq!(verdict(json!({}), &large, Some(&small)), Ok(json!({"pods": "1", "requests.cpu": "700m"})));
        let exceeded =
            "exceeded quota: q, requested: requests.cpu=500m, used: requests.cpu=600m, limited: requests.cpu=1";
        assert_eq!(verdict(json!({}), &large, None).unwrap_err(), exceeded);
        assert_eq!(
            verdict(json!({}), &pod(json!({})), None).unwrap_err(),
            "failed quota: q: must specify requests.cpu for: web"
        );
        assert!(verdict(json!({"scopes": ["Terminating"]}), &large, None).is_ok());
    }
}
