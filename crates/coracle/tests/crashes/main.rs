//! What a cluster on one machine survives: kills, panics, upgrades and reboots.

mod kills;
mod load;
mod panics;
mod stops;

use coracle_testkit::{Cluster, Host, Registry};

const SUPERVISOR: &str = r#"$(pgrep -fx "coracle-supervisor $(realpath data)")"#;
const IDENTITY: &str = "get pod web -o jsonpath='{.status.podIP} {..containerID} {..restartCount} {..ready}'";

/// A cluster whose pod `web` answers on a Service, at the address given, and on the host's port 8000.
fn with_web(host: Host, flags: &[&str]) -> (Cluster, Registry, String) {
    let registry = Registry::start(&host);
    let cluster = Cluster::start_on(host, flags);
    cluster.apply(
        "---\n{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}, spec: {containers: [
            {name: web, image: 'localhost:5000/nginx:1.27', ports: [{containerPort: 80, hostPort: 8000}]}]}}",
    );
    let address = cluster.kubectl("expose pod web --port 80 -o jsonpath={.spec.clusterIP}");
    cluster.wait("--for=condition=Ready pod/web");
    cluster.wait_for("kubectl exec web -- wget -qO- web.default", "web");
    (cluster, registry, address)
}
