//! Three servers on a three-member etcd and two workers, through the loss of each and through a partition.

use coracle_client::{Access, Kubeconfig};
use coracle_testkit::{Cluster, Etcd, Registry, Signal, Switch, eventually, until};

use crate::linearizable::{REGISTERS, Recording};
use crate::{key_flag, leader};

const SERVERS: [&str; 3] = ["s0", "s1", "s2"];
const IMAGE: &str = "localhost:5000/nginx:1.27";
const CONTROLLERS: &str = "kube-controller-manager";

fn access(server: &Cluster) -> Access {
    let access = Kubeconfig::load(Some(&server.kubeconfig())).and_then(|config| config.access(None, None, None));
    Access { server: server.url(), ..access.expect("a kubeconfig") }
}

fn others(index: usize) -> [usize; 2] {
    [(index + 1) % 3, (index + 2) % 3]
}

fn leading(server: &Cluster) -> usize {
    eventually("a leader", || {
        let name = leader(server, CONTROLLERS);
        SERVERS.iter().position(|server| *server == name).ok_or(name)
    })
}

fn wait_until_listed(servers: &[Cluster], alive: &[usize]) {
    let mut addresses: Vec<_> = alive.iter().map(|index| servers[*index].address()).collect();
    addresses.sort();
    servers[alive[0]].wait_for_field("endpointslice kubernetes", "{.endpoints[*].addresses[0]}", &addresses.join(" "));
}

/// A new pod needs the controllers, the scheduler and its node, and an answer from it needs the node's Service rules.
fn serves_a_new_pod(server: &Cluster, name: &str, on: &str, asked_from: &Cluster) {
    let template = serde_json::json!({
        "metadata": {"labels": {"app": name}},
        "spec": {"nodeSelector": {"kubernetes.io/hostname": on}, "containers": [{"name": "web", "image": IMAGE}]},
    });
    let deployment = serde_json::json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    });
    eventually("the Deployment to be stored", || server.try_apply(&deployment.to_string()).result());
    answers(server, name, asked_from);
    server.wait_until(&format!("kubectl exec deploy/{name} -- hostname"), |host| host.starts_with(name));
}

fn answers(server: &Cluster, name: &str, asked_from: &Cluster) {
    let expose =
        format!("kubectl create service clusterip {name} --tcp 80 --dry-run=client -o yaml | kubectl apply -f -");
    let address = server.wait_until(&format!("{expose} -o jsonpath={{.spec.clusterIP}}"), |it| !it.is_empty());
    asked_from.wait_until(&format!("curl -sfm1 http://{address}"), |host| host.starts_with(name));
}

#[test]
fn the_cluster_serves_through_any_one_loss_and_a_partition_and_stays_linearizable() {
    let switch = Switch::sealed();
    let hosts = SERVERS.map(|name| switch.host(name));
    let mut members = Etcd::cluster(&hosts.each_ref(), &[]);
    let mut servers: Vec<Cluster> = Vec::new();
    for (index, host) in hosts.into_iter().enumerate() {
        // Each server starts on the member beside it.
        let urls: Vec<_> = [index].into_iter().chain(others(index)).map(|at| members[at].url.as_str()).collect();
        let (urls, key) = (urls.join(","), servers.first().map(|first| key_flag(first, &host)));
        let mut flags = vec!["--host-network", "--etcd", &urls, "--node-monitor-grace-period=15s"];
        flags.extend(key.as_deref().into_iter().chain(["--default-unreachable-toleration-seconds=0"]));
        servers.push(Cluster::start_on(host, &flags));
    }
    let [w0, mut w1] = [("w0", 0), ("w1", 1)].map(|(name, at)| Cluster::join(switch.host(name), &servers[at], &[]));
    let _registries = [&servers[2], &w0, &w1].map(|node| Registry::start(node));
    wait_until_listed(&servers, &[0, 1, 2]);
    for register in 0..REGISTERS {
        servers[0].kubectl(&format!("create configmap register-{register} --from-literal value=0"));
    }
    let recording = Recording::start(servers.iter().map(access).collect());
    serves_a_new_pod(&servers[1], "on-a-server", "s2", &w0);

    // The first server leads, and `w0` joined through it.
    servers[0].stop(Signal::KILL);
    recording.is_served_by(&[1, 2]);
    serves_a_new_pod(&servers[1], "server-lost", "w0", &w1);
    wait_until_listed(&servers, &[1, 2]);
    servers[0].up();

    members[1].kill();
    recording.is_served_by(&[0, 1, 2]);
    serves_a_new_pod(&servers[1], "member-lost", "w1", &w0);
    members[1].restart();

    let cut_off = leading(&servers[0]);
    let (majority, stops) = (others(cut_off), |server: &Cluster| server.log().matches("stopped leading").count());
    let stops_before = stops(&servers[cut_off]);
    switch.cut(&servers[cut_off]);
    recording.is_served_by(&majority);
    serves_a_new_pod(&servers[majority[0]], "partitioned", "w1", &w0);
    until("another leader", || leading(&servers[majority[0]]) != cut_off);
    until("the old leader to stop", || stops(&servers[cut_off]) > stops_before);
    servers[cut_off].wait_until("kubectl get --raw /readyz 2>&1 || true", |answer| answer.contains("store failed"));
    // A reader that accepts old data is still answered there.
    servers[cut_off].kubectl("get --raw '/api/v1/nodes?resourceVersion=0'");
    switch.heal();
    recording.is_served_by(&[0, 1, 2]);
    wait_until_listed(&servers, &[0, 1, 2]);

    let server = &servers[cut_off];
    server
        .wait_until(&format!("kubectl cordon s0 s1 s2 w0; kubectl create deployment moved --image {IMAGE}"), |_| true);
    server.wait_for_field("pods -l app=moved", "{.items[*].spec.nodeName} {.items[*].status.phase}", "w1 Running");
    server.kubectl("uncordon w0");
    switch.cut(&w1);
    w1.stop(Signal::KILL);
    server.wait_for_field("pods -l app=moved --field-selector spec.nodeName=w0", "{..phase}", "Running");
    answers(server, "moved", &w0);
    recording.is_served_by(&[0, 1, 2]);
    recording.check();
}
