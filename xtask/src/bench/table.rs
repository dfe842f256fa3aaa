//! The workloads.

use anyhow::Result;

use super::report::Figures;
use super::target::Shape::{self, ApiOnly, NoNode, Whole};
use super::target::Target;
use super::{
    api, churn, clients, deletion, endpoints, formats, growth, idle, ingress, pull, rollout, scheduling, streams,
    watchers, why, writes,
};

type Run = fn(&Target, &mut Figures) -> Result<()>;

pub struct Workload {
    pub name: &'static str,
    pub shape: Shape,
    pub run: Run,
    /// Those that take long run only when they are named.
    pub by_default: bool,
    pub on_upstream: bool,
    /// For `coracle up`.
    pub flags: &'static [&'static str],
}

const fn usual(name: &'static str, shape: Shape, run: Run) -> Workload {
    Workload { name, shape, run, by_default: true, on_upstream: true, flags: &[] }
}

const fn long(name: &'static str, shape: Shape, run: Run) -> Workload {
    Workload { by_default: false, ..usual(name, shape, run) }
}

/// A long one whose figures are held against Coracle's own, at another size or time.
const fn alone(name: &'static str, shape: Shape, run: Run, flags: &'static [&'static str]) -> Workload {
    Workload { on_upstream: false, flags, ..long(name, shape, run) }
}

pub const WORKLOADS: &[Workload] = &[
    usual("idle", Whole, idle::run),
    usual("rollout", Whole, rollout::three_pods),
    usual("hundred-pods", Whole, |target, figures| rollout::many_pods(target, figures, 100)),
    usual("api", ApiOnly, api::pods),
    usual("scheduling", NoNode, scheduling::ten_thousand),
    usual("custom-resources", ApiOnly, api::custom_resources),
    usual("formats", ApiOnly, formats::run),
    usual("writes", ApiOnly, writes::run),
    usual("watchers", ApiOnly, watchers::run),
    usual("clients", NoNode, clients::run),
    usual("rolling-update", Whole, rollout::rolling_updates),
    usual("jobs", Whole, rollout::jobs),
    usual("deletion", Whole, deletion::run),
    usual("pull", Whole, pull::run),
    usual("streams", Whole, streams::run),
    usual("why", NoNode, why::run),
    usual("endpoint-change", Whole, endpoints::one_change),
    usual("ingress", Whole, ingress::against_nginx),
    long("scheduling-spread", NoNode, scheduling::spread),
    long("scheduling-large", NoNode, scheduling::large),
    long("api-large", ApiOnly, api::ten_times_the_pods),
    alone("thousand-pods", Whole, |target, figures| rollout::many_pods(target, figures, 1000), &["--max-pods=1000"]),
    alone("restart", Whole, growth::restart, &[]),
    alone("write-latency", NoNode, growth::write_latency, &["--simulated-nodes=5000"]),
    alone("churn", Whole, churn::run, churn::FLAGS),
];
