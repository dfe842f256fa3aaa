//! Debian's `containernetworking-plugins` in place of the built-in network.

use coracle_testkit::{Cluster, Host, Registry, Signal};
use serde_json::json;

use crate::{fetch, fetch_in, pod, run};

fn configure(host: &Host, program: &str) {
    let ipam = json!({
        "type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}], "dataDir": host.folder().join("leases"),
    });
    let plugins = json!([
        {"type": program, "bridge": "cni0", "isGateway": true, "ipam": ipam},
        {"type": "portmap", "capabilities": {"portMappings": true}},
    ]);
    host.write(
        "net.d/10-test.conflist",
        json!({"cniVersion": "1.0.0", "name": "test", "plugins": plugins}).to_string(),
    );
}

#[test]
fn standard_plug_ins_link_the_pods_and_their_failures_are_explained() {
    let host = Host::sealed();
    host.sh("mkdir net.d");
    let _registry = Registry::start(&host);
    let mut cluster = Cluster::start_on(host, &["--cni-conf-dir=net.d", "--cni-bin-dir=/usr/lib/cni"]);
    let explained = |cluster: &Cluster, name: &str, reason: &str, words: &str| {
        let mut early = pod(name, Host::NAME);
        early["spec"]["nodeName"] = Host::NAME.into();
        cluster.apply(&early.to_string());
        let events = format!("kubectl get events --field-selector reason={reason},involvedObject.name={name}");
        cluster.wait_until(&events, |events| events.contains(words));
        let why = format!("(coracle why pod/{name} -o json || true) | jq -c .");
        cluster.wait_until(&why, |report| report.contains(words));
        cluster.kubectl(&format!("delete pod {name}"));
    };
    assert!(cluster.kubectl("get nodes").contains("NotReady"));
    explained(&cluster, "unconfigured", "NetworkNotReady", "no network config found");
    configure(&cluster, "missing");
    // The folder remembers the flags.
    cluster.restart_with(&[]);
    explained(&cluster, "misconfigured", "FailedCreatePodSandBox", "failed to find plugin");

    configure(&cluster, "bridge");
    let mut web = pod("web", Host::NAME);
    web["spec"]["containers"][0]["ports"][0]["hostPort"] = 8111.into();
    let address = run(&cluster, &web);
    run(&cluster, &pod("client", Host::NAME));
    let leases = "ls leases/test | grep -c ^10 || true";
    assert_eq!((address.as_str(), cluster.sh(leases).as_str()), ("10.244.0.2", "2"));
    cluster.kubectl("expose pod web --type NodePort");
    let node_port = cluster.kubectl("get service web -o jsonpath={..nodePort}");
    for from in ["client", "web"] {
        cluster.wait_for(&fetch_in(from, "web"), "web");
    }
    for port in ["8111", &node_port] {
        cluster.wait_for(&fetch(&format!("{}:{port}", Host::ADDRESS)), "web");
    }

    cluster.stop(Signal::KILL);
    configure(&cluster, "missing");
    cluster.up();
    cluster.wait_for(&fetch_in("client", "web"), "web");
    cluster.kubectl("delete pod client");
    cluster.wait_for(leases, "1");
    cluster.down();
    assert_eq!(cluster.sh(leases), "0");
    assert!(!cluster.sh("iptables -t nat -S").contains("8111"));
}
