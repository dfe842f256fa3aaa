//! Durability, snapshots and several servers, on the real binary and Debian's etcd.

mod format;
mod linearizable;
mod outages;
mod sharing;
mod snapshots;

use coracle_testkit::{Cluster, Host};

const WIDGETS: &str = include_str!("../custom_resources/widgets.yaml");

/// The flags by which another server on `host` joins the cluster of `first`.
fn key_flag(first: &Cluster, host: &Host) -> String {
    let key = std::fs::read(first.data_dir().join("pki/cluster.key")).expect("the cluster key");
    format!("--cluster-key-file={}", host.write("cluster.key", key).display())
}

/// The host name of the server that holds a Lease, or nothing.
fn leader(server: &Cluster, lease: &str) -> String {
    let holder = server.run(&format!("kubectl -n kube-system get lease {lease} -o jsonpath={{.spec.holderIdentity}}"));
    holder.stdout.split('_').next().unwrap_or_default().into()
}

fn revision(cluster: &Cluster) -> u64 {
    cluster.sh("kubectl get --raw /api/v1/namespaces | jq -r .metadata.resourceVersion").parse().expect("a revision")
}
