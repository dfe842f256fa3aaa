//! The defaults and bounds of a LimitRange.

use std::fmt;

use serde_json::Value;

use crate::json::{Edit, Read};
use crate::resources::{PodResources, Requirements, ResourceList};
use crate::{Quantity, Str};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Minimum,
    Maximum,
    /// Of the limit to the request.
    Ratio,
}

/// One bound that one container, pod or claim breaks. It displays as upstream words it.
#[derive(Clone, Debug, PartialEq)]
pub struct Breach {
    /// `Container`, `Pod` or `PersistentVolumeClaim`.
    pub per: Str,
    pub resource: Str,
    pub bound: Bound,
    pub allowed: Quantity,
    pub request: Option<Quantity>,
    pub limit: Option<Quantity>,
}

impl Breach {
    /// The end of the message, unless the bound holds.
    fn fault(&self) -> Option<String> {
        let beyond = |amount: &Quantity| {
            if self.bound == Bound::Minimum { *amount < self.allowed } else { *amount > self.allowed }
        };
        let request = self.request.filter(beyond).map(|request| format!(", but request is {request}"));
        let limit = self.limit.filter(beyond).map(|limit| format!(", but limit is {limit}"));
        let is_claim = self.per == "PersistentVolumeClaim";
        match self.bound {
            Bound::Minimum | Bound::Maximum if self.request.is_none() && (is_claim || self.bound == Bound::Minimum) => {
                Some(".  No request is specified".into())
            }
            Bound::Maximum if is_claim => request,
            Bound::Minimum => request.or(limit),
            Bound::Maximum if self.limit.is_none() => Some(".  No limit is specified".into()),
            Bound::Maximum => limit.or(request),
            Bound::Ratio => match [self.request, self.limit].map(|amount| amount.unwrap_or_default().as_f64()) {
                [0.0, _] => Some(", but no request is specified or request is 0".into()),
                [_, 0.0] => Some(", but no limit is specified or limit is 0".into()),
                [request, limit] => (limit / request > self.allowed.as_f64())
                    .then(|| format!(", but provided ratio is {:.6}", limit / request)),
            },
        }
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { per, resource, allowed, .. } = self;
        match self.bound {
            Bound::Minimum => write!(f, "minimum {resource} usage")?,
            Bound::Maximum => write!(f, "maximum {resource} usage")?,
            Bound::Ratio => write!(f, "{resource} max limit to request ratio")?,
        }
        write!(f, " per {per} is {allowed}{}", self.fault().unwrap_or_default())
    }
}

/// Gives containers the requests and limits that they lack, and says what it set, as upstream's annotation does.
pub fn set_defaults(range: &Value, pod_spec: &mut Value) -> Vec<String> {
    let mut changes = Vec::new();
    for (list, noun) in [("containers", "container"), ("initContainers", "init container")] {
        for container in pod_spec.items_mut(list) {
            for (defaults, side, word) in
                [("defaultRequest", "resources.requests", "request"), ("default", "resources.limits", "limit")]
            {
                let defaults = &range.at("spec.limits").find("type", "Container")[defaults];
                let lacking: Vec<_> = defaults
                    .entries()
                    .map(|(name, _)| name)
                    .filter(|name| container.at(side)[name].is_null())
                    .collect();
                if !lacking.is_empty() {
                    changes.push(format!("{} {word} for {noun} {}", lacking.join(", "), container["name"].text()));
                    container
                        .place(side)
                        .map_mut()
                        .extend(lacking.into_iter().map(|name| (name.into(), defaults[name].clone())));
                }
            }
        }
    }
    changes
}

pub fn judge_pod(range: &Value, pod_spec: &Value) -> Vec<Breach> {
    let mut pod = PodResources::from_spec(pod_spec);
    pod.overhead = ResourceList::default();
    let whole = Requirements { requests: pod.requests(), limits: pod.limits() };
    let mut breaches = Vec::new();
    for limit in range.at("spec.limits").items() {
        match limit["type"].text() {
            "Container" => breaches.extend(
                pod.containers.iter().chain(&pod.init_containers).flat_map(|each| judge(limit, &each.resources)),
            ),
            "Pod" => breaches.extend(judge(limit, &whole)),
            _ => {}
        }
    }
    breaches
}

pub fn judge_claim(range: &Value, claim_spec: &Value) -> Vec<Breach> {
    let asked = Requirements {
        requests: ResourceList::from_value(claim_spec.at("resources.requests")),
        ..Requirements::default()
    };
    let limit = range.at("spec.limits").find("type", "PersistentVolumeClaim");
    judge(limit, &asked).filter(|breach| breach.bound != Bound::Ratio).collect()
}

fn judge(limit: &Value, asked: &Requirements) -> impl Iterator<Item = Breach> {
    let bounds = [("min", Bound::Minimum), ("max", Bound::Maximum), ("maxLimitRequestRatio", Bound::Ratio)];
    let candidates = bounds.into_iter().flat_map(move |(field, bound)| {
        limit[field].entries().map(move |(name, allowed)| Breach {
            per: limit["type"].text().into(),
            resource: name.into(),
            bound,
            allowed: allowed.quantity().unwrap_or_default(),
            request: asked.requests.get(name),
            limit: asked.limits.get(name),
        })
    });
    candidates.filter(|breach| breach.fault().is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_fill_only_what_is_absent_and_are_then_judged() {
        let limit = json!({"type": "Container", "max": {"cpu": "200m"}, "default": {"cpu": "200m", "memory": "1Gi"}});
        let range = json!({"spec": {"limits": [limit]}});
        let mut spec = json!({"containers": [{"name": "web", "resources": {"limits": {"cpu": "1"}}}]});
        assert_eq!(set_defaults(&range, &mut spec), ["memory limit for container web"]);
        let breaches: Vec<_> = judge_pod(&range, &spec).iter().map(Breach::to_string).collect();
        assert_eq!(breaches, ["maximum cpu usage per Container is 200m, but limit is 1"]);
    }
}
