//! The clusters that are tested when no kubeconfig is given, on hosts with no way out. Each host has a registry at
//! `localhost:5000`, which `push` fills. `test` is given the kubeconfig, on the network where that works.

use std::path::Path;

use anyhow::Result;
use coracle_testkit::{Cluster, Host, Registry, Switch};
use serde_json::json;

use crate::run::Outcomes;

fn registry(host: &Host, push: &(impl Fn() -> Result<()> + Sync)) -> Result<Registry> {
    host.inside(|| {
        let registry = Registry::empty(host, 5000, json!({}));
        push().map(|()| registry)
    })
}

/// A plain `coracle up`.
pub fn one_node(
    push: impl Fn() -> Result<()> + Sync,
    test: impl FnOnce(&Path) -> Result<Outcomes>,
) -> Result<Outcomes> {
    let host = Host::sealed();
    let _registry = registry(&host, &push)?;
    let cluster = Cluster::start_on(host, &[]);
    test(&cluster.kubeconfig())
}

pub fn two_nodes(
    push: impl Fn() -> Result<()> + Sync,
    test: impl FnOnce(&Path) -> Result<Outcomes> + Send,
) -> Result<Outcomes> {
    let switch = Switch::sealed();
    let [first, second] = ["server", "worker"].map(|name| switch.host(name));
    let _registries = [registry(&first, &push)?, registry(&second, &push)?];
    let server = Cluster::start_on(first, &["--host-network"]);
    let _worker = Cluster::join(second, &server, &[]);
    server.wait_for_field(
        "nodes",
        "{.items[*].spec.taints}{.items[*].status.conditions[?(@.type==\"Ready\")].status}",
        "True True",
    );
    server.inside(|| test(&server.kubeconfig()))
}
