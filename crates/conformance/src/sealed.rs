//! The cluster that is tested when no kubeconfig is given.

use std::path::PathBuf;

use coracle_testkit::{Cluster, Host, Registry};
use serde_json::json;

pub struct Sealed {
    _registry: Registry,
    cluster: Cluster,
}

impl Sealed {
    /// Moves this thread, and all that it starts afterwards, to a host with no way out.
    pub fn start() -> Self {
        let host = Host::sealed();
        Self { _registry: Registry::empty(&host, 5000, json!({})), cluster: Cluster::start_on(host, &[]) }
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.cluster.kubeconfig()
    }
}
