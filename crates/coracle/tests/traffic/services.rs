//! Services of every type.

use std::io::ErrorKind;
use std::net::TcpListener;

use coracle_testkit::{Cluster, Host, Signal, until};
use serde_json::json;

use crate::objects::{NODE, apply, balancer_address, pod, router, service, slice, start, warns};
use crate::place::Place;

#[test]
fn a_cluster_ip_spreads_sticks_and_refuses() {
    let (cluster, host) = (Cluster::start(&[]), Place::host());
    let brief = json!({"clientIP": {"timeoutSeconds": 1}});
    apply(
        &cluster,
        &[
            service("web", "web", json!({"clusterIP": "10.96.0.20"})),
            service("sticky", "web", json!({"clusterIP": "10.96.0.21", "sessionAffinity": "ClientIP"})),
            service("empty", "none", json!({"clusterIP": "10.96.0.22"})),
            service(
                "brief",
                "web",
                json!({"clusterIP": "10.96.0.23", "sessionAffinity": "ClientIP", "sessionAffinityConfig": brief}),
            ),
        ],
    );
    let [a, _b, client] = start(&cluster, [pod("a", "web"), pod("b", "web"), pod("client", "client")]);
    // From `a`, half of the connections come back to it.
    for place in [&host, &client, &a] {
        place.is_served_by("10.96.0.20:80", &["a", "b"]);
    }
    assert_eq!(client.ask("10.96.0.20:80").saw, client.ip);
    assert_eq!(host.ask("10.96.0.20:80").saw, NODE);
    until("an answer over UDP", || client.flow("10.96.0.20:80").try_ask().is_ok());

    for nothing in ["10.96.0.22:80", "10.96.0.20:81", "10.96.9.9:80", "10.244.9.9:80"] {
        host.is_refused(nothing);
        client.is_refused(nothing);
    }
    let flow = client.flow("10.96.0.22:80");
    until("a refusal over UDP", || flow.try_ask().is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused));

    let first = client.reaches("10.96.0.21:80").by;
    (0..40).for_each(|_| assert_eq!(client.ask("10.96.0.21:80").by, first));
    client.reaches("10.96.0.23:80");
    let router = router(&cluster);
    cluster.wait_until(&format!("{router} nft list map coracle-services affinity"), |map| !map.contains("10.96.0.23"));

    cluster.kubectl(&format!("label pod {first} app=gone --overwrite"));
    let second = if first == "a" { "b" } else { "a" };
    client.is_served_by("10.96.0.21:80", &[second]);
    cluster.kubectl(&format!("label pod {first} app=web --overwrite"));
    client.is_served_by("10.96.0.20:80", &["a", "b"]);
    (0..40).for_each(|_| assert_eq!(client.ask("10.96.0.21:80").by, second));

    cluster.kubectl("delete service web");
    client.is_refused("10.96.0.20:80");
}

#[test]
fn endpoints_count_by_their_conditions_and_their_node() {
    let (cluster, host) = (Cluster::start(&[]), Place::host());
    let [a, b] = start(&cluster, [pod("a", "a"), pod("b", "b")]);
    let ports = json!([
        {"name": "tcp", "port": 80, "nodePort": 30080},
        {"name": "udp", "port": 80, "nodePort": 30080, "protocol": "UDP"},
    ]);
    let spec = json!({
        "selector": null, "clusterIP": "10.96.0.20", "type": "LoadBalancer", "ports": ports,
        "externalTrafficPolicy": "Local", "healthCheckNodePort": 30081,
    });
    let local = json!({"selector": null, "clusterIP": "10.96.0.21", "internalTrafficPolicy": "Local"});
    apply(&cluster, &[service("web", "", spec), service("local", "", local)]);
    let set = |of_a, of_b| {
        let endpoints = json!([
            {"addresses": [a.ip], "nodeName": Host::NAME, "conditions": of_a},
            {"addresses": [b.ip], "nodeName": "elsewhere", "conditions": of_b},
        ]);
        apply(&cluster, &[slice("web", endpoints.clone()), slice("local", endpoints)]);
    };
    let (ready, unready) = (json!({"ready": true}), json!({"ready": false}));
    let draining = json!({"ready": false, "serving": true, "terminating": true});
    let health =
        "curl -s -w ' %{http_code}' localhost:30081/healthz | grep -oE 'localEndpoints.:[0-9]|[0-9]+$' | xargs -0";

    set(&ready, &ready);
    host.is_served_by("10.96.0.20:80", &["a", "b"]);
    host.is_served_by("10.96.0.21:80", &["a"]);
    host.is_served_by("127.0.0.1:30080", &["a"]);
    cluster.wait_for(health, "localEndpoints\":1\n200");

    set(&draining, &ready);
    host.is_served_by("10.96.0.20:80", &["b"]);
    host.is_served_by("127.0.0.1:30080", &["a"]);
    cluster.wait_for(health, "localEndpoints\":0\n503");

    set(&draining, &unready);
    host.is_served_by("10.96.0.20:80", &["a"]);
    let flow = host.flow("10.96.0.20:80");
    flow.reaches("a");

    // `a` still answers, so only a flush can move the flow.
    set(&unready, &ready);
    flow.reaches("b");
    host.is_refused("127.0.0.1:30080");
    host.is_refused("10.96.0.21:80");
}

#[test]
fn node_ports_load_balancers_and_external_ips_answer_this_machine() {
    let (cluster, host) = (Cluster::start(&[]), Place::host());
    let [a, _b, client] = start(&cluster, [pod("a", "a"), pod("b", "b"), pod("client", "client")]);
    let node_port = |number: u16| {
        let port = |protocol: &str| {
            let name = protocol.to_lowercase();
            json!({"name": name, "protocol": protocol, "port": 80, "targetPort": 7000, "nodePort": number})
        };
        json!({"type": "NodePort", "ports": [port("TCP"), port("UDP")]})
    };
    let taken = TcpListener::bind("0.0.0.0:30090").expect("a free port");
    apply(
        &cluster,
        &[
            service("blocked", "a", node_port(30090)),
            service("open", "a", node_port(30080)),
            service("first", "a", json!({"type": "LoadBalancer"})),
            service("external", "b", json!({"externalIPs": ["192.0.2.7", "10.96.0.1"]})),
        ],
    );
    for address in ["127.0.0.1", Host::ADDRESS, NODE] {
        assert_eq!(host.reaches(&format!("{address}:30080")).by, "a");
        host.flow(&format!("{address}:30080")).reaches("a");
    }
    for address in [Host::ADDRESS, NODE] {
        assert_eq!(client.reaches(&format!("{address}:30080")).saw, client.ip);
        assert_eq!(client.flow(&format!("{address}:30080")).reaches("a").saw, client.ip);
        assert_eq!(a.reaches(&format!("{address}:30080")).by, "a");
    }

    warns(&cluster, "blocked", "PortInUse", "TCP port 30090");
    drop(taken);
    assert_eq!(host.reaches("127.0.0.1:30090").by, "a");

    assert_eq!(host.reaches("192.0.2.7:80").by, "b");
    assert_eq!(client.reaches("192.0.2.7:80").by, "b");
    warns(&cluster, "external", "InvalidExternalIP", "10.96.0.1");

    assert_eq!(host.reaches("127.0.0.1:80").by, "a");
    apply(&cluster, &[service("second", "b", json!({"type": "LoadBalancer"}))]);
    let [first, second] =
        ["first", "second"].map(|name| balancer_address(&cluster, &format!("service/{name}")) + ":80");
    assert_eq!([host.reaches(&first).by, host.reaches(&second).by], ["a", "b"]);
    warns(&cluster, "second", "PortInUse", "default/first");
    cluster.kubectl("delete service first open");
    host.is_served_by("127.0.0.1:80", &["b"]);
    host.is_refused("127.0.0.1:30080");

    let fenced = json!({"type": "LoadBalancer", "loadBalancerSourceRanges": [format!("{}/32", client.ip)]});
    apply(&cluster, &[service("second", "b", fenced)]);
    host.is_dropped(&second);
    host.fails_with("127.0.0.1:80", ErrorKind::ConnectionReset);
    assert_eq!(client.reaches(&second).by, "b");
}

#[test]
fn host_ports_and_services_outlast_the_daemon() {
    let (mut cluster, host) = (Cluster::start(&[]), Place::host());
    let mut with_ports = pod("a", "web");
    with_ports["spec"]["containers"][0]["ports"][0]["hostPort"] = json!(9000);
    with_ports["spec"]["containers"][0]["ports"][1]["hostPort"] = json!(9000);
    let [a, client] = start(&cluster, [with_ports, pod("client", "client")]);
    apply(&cluster, &[service("web", "web", json!({"clusterIP": "10.96.0.20"}))]);
    apply(&cluster, &[service("gone", "web", json!({"clusterIP": "10.96.0.21"}))]);
    assert_eq!(host.ask("127.0.0.1:9000").by, "a");
    assert_eq!(client.ask(&format!("{NODE}:9000")).saw, client.ip);
    host.flow("127.0.0.1:9000").reaches("a");
    client.reaches("10.96.0.20:80");
    client.reaches("10.96.0.21:80");

    cluster.stop(Signal::KILL);
    assert_eq!([client.ask("10.96.0.20:80").by, host.ask("10.96.0.20:80").by], ["a", "a"]);
    cluster.up();
    (0..40).for_each(|_| assert_eq!(client.ask("10.96.0.20:80").by, "a"));
    assert_eq!(host.reaches("127.0.0.1:9000").by, "a");
    cluster.kubectl("delete service gone");
    client.is_refused("10.96.0.21:80");
    let [new] = start(&cluster, [pod("new", "new")]);
    assert!(new.ip != a.ip && new.ip != client.ip);

    cluster.kubectl("delete pods --all");
    host.is_refused("127.0.0.1:9000");
    let router = router(&cluster);
    cluster.wait_until(&format!("{router} ip link; {router} nft list ruleset"), |left| {
        !left.contains(": pod") && !left.contains(&format!("{} ", a.ip))
    });
}

#[test]
fn a_pod_waits_for_a_host_port_that_is_taken() {
    let cluster = Cluster::start(&[]);
    let taken = TcpListener::bind("127.0.0.1:9000").expect("a free port");
    let mut waiting = pod("a", "web");
    waiting["spec"]["containers"][0]["ports"] =
        json!([{"containerPort": 8080, "hostPort": 9000, "hostIP": "127.0.0.1"}]);
    apply(&cluster, &[waiting]);
    warns(&cluster, "a", "FailedCreatePodSandBox", "TCP port 9000 of 127.0.0.1: Address already in use");
    drop(taken);
    cluster.wait_for("curl -s 127.0.0.1:9000", "Hello from a");
    Place::host().is_refused(&format!("{}:9000", Host::ADDRESS));
}
