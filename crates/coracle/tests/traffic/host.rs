//! What a cluster does to its host, and what other machines see of it.

use coracle_testkit::{Cluster, Host, until};
use serde_json::json;

use crate::echo;
use crate::objects::{NODE, Pod, apply, balancer_address, pod, service, start};
use crate::place::{OUTSIDE, Place};

const STATE: &str = "ip -o link | cut -d: -f2; ip route | sed 's/ linkdown//'; nft list ruleset; grep . /proc/sys/net/ipv4/conf/*/forwarding";

/// A host that does not forward, whatever the machine does, with another machine that routes everything to it.
fn host_with_neighbour() -> (Host, Place) {
    let host = Host::sealed();
    let outside = Place::outside(&host);
    host.sh(&format!("echo 0 >/proc/sys/net/ipv4/ip_forward; ip -n outside route add default via {}", Host::ADDRESS));
    (host, outside)
}

/// A pod behind node port 30080, host port 9000, a load balancer and an Ingress. Returns the load balancer too.
fn publish(cluster: &Cluster) -> (Pod, String) {
    let mut with_port = pod("a", "web");
    with_port["spec"]["containers"][0]["ports"][0]["hostPort"] = json!(9000);
    let [a] = start(cluster, [with_port]);
    let ports = json!([
        {"name": "tcp", "port": 81, "targetPort": 7000, "nodePort": 30080},
        {"name": "udp", "port": 81, "targetPort": 7000, "nodePort": 30080, "protocol": "UDP"},
    ]);
    let spec = json!({"type": "LoadBalancer", "clusterIP": "10.96.0.20", "externalIPs": ["192.0.2.7"], "ports": ports});
    apply(cluster, &[service("web", "web", spec)]);
    cluster.kubectl("create ingress web --rule='web.test/*=web:81'");
    let (host, balancer) = (Place::host(), balancer_address(cluster, "service/web") + ":81");
    for address in ["127.0.0.1:30080", "127.0.0.1:81", &balancer] {
        host.reaches(address);
    }
    cluster.wait_for("curl -s localhost", "404 Not Found");
    (a, balancer)
}

#[test]
fn other_machines_are_kept_out_and_pods_get_out() {
    let (host, outside) = host_with_neighbour();
    // A second network, to which the host must not become a router.
    host.sh("ip netns add lan; ip link add eth1 up type veth peer name eth0 netns lan; ip addr add 10.201.0.2/24 dev eth1
        ip -n lan addr add 10.201.0.1/24 dev eth0; ip -n lan link set eth0 up; ip -n lan route add default via 10.201.0.2");
    let _servers = [echo::serve(&outside, "outside"), echo::serve(&Place::at("/run/netns/lan"), "lan")];
    let before = host.sh(STATE);
    let mut cluster = Cluster::start_on(host, &[]);
    let (a, balancer) = publish(&cluster);

    assert_eq!(a.reaches(&format!("{OUTSIDE}:7000")).saw, Host::ADDRESS);
    assert_eq!(a.reaches("10.201.0.1:7000").saw, "10.201.0.2");
    let on_host = [30080, 9000, 81, 80].map(|port| format!("{}:{port}", Host::ADDRESS));
    let routed = [&a.port(7000), &balancer, "10.96.0.20:81", "10.96.0.10:53", "192.0.2.7:81", "10.201.0.1:7000"];
    for address in on_host.iter().map(String::as_str).chain(routed).chain([&*format!("{NODE}:6443")]) {
        outside.is_dropped(address);
    }
    assert!(outside.flow(&on_host[0]).try_ask().is_err());

    cluster.sh("nft flush ruleset");
    outside.is_dropped("10.201.0.1:7000");

    // Even with its route gone, the Service range stays on the machine.
    cluster.sh("ip -n outside addr add 10.96.0.99/32 dev lo; ip route del 10.96.0.0/16");
    Place::host().is_dropped("10.96.0.99:7000");

    cluster.down();
    assert_eq!(cluster.sh(STATE), before);
}

#[test]
fn expose_lets_other_machines_in_under_their_own_address() {
    let (host, outside) = host_with_neighbour();
    let cluster = Cluster::start_on(host, &["--expose"]);
    let (a, balancer) = publish(&cluster);
    let on_host = [30080, 9000, 81].map(|port| format!("{}:{port}", Host::ADDRESS));
    for address in on_host.iter().map(String::as_str).chain([&balancer, "192.0.2.7:81"]) {
        assert_eq!(outside.reaches(address).saw, OUTSIDE, "{address}");
    }
    assert_eq!(outside.flow(&on_host[0]).reaches("a").saw, OUTSIDE);
    assert_eq!(cluster.sh(&format!("{} curl -s {}", outside.prefix(), Host::ADDRESS)), "404 Not Found");
    for address in [&a.port(7000), "10.96.0.20:81", "10.96.0.10:53"] {
        outside.is_dropped(address);
    }

    // A relay does not lend its clients the node's right to pass every policy.
    cluster.apply(&crate::policies::policy("closed", "web", json!({"policyTypes": ["Ingress"]})).to_string());
    until("the policy", || outside.flow(&on_host[0]).try_ask().is_err());
    assert_eq!(Place::host().ask("127.0.0.1:30080").by, "a");
}

#[test]
fn pods_get_out_past_dockers_forward_policy_and_a_firewall_reload() {
    let (host, outside) = host_with_neighbour();
    let _servers = echo::serve(&outside, "outside");
    let docker = "echo 1 >/proc/sys/net/ipv4/ip_forward; printf '%s\\n' '*filter' ':FORWARD DROP' ':DOCKER-USER -' \\
        '-A FORWARD -j DOCKER-USER' '-A DOCKER-USER -j RETURN' COMMIT | iptables-nft-restore";
    host.sh(docker);
    let before = host.sh("iptables-nft -S");
    let mut cluster = Cluster::start_on(host, &[]);
    let [a] = start(&cluster, [pod("a", "a")]);
    let target = format!("{OUTSIDE}:7000");
    assert_eq!(a.reaches(&target).saw, Host::ADDRESS);
    outside.is_dropped(&a.port(7000));

    cluster.sh(&format!("nft flush ruleset; {docker}"));
    until("masquerading", || a.reaches(&target).saw == Host::ADDRESS);
    cluster.sh("iptables-nft-save >saved; iptables-nft-restore <saved");
    cluster.down();
    assert_eq!(cluster.sh("iptables-nft -S"), before);
}

#[test]
fn a_range_that_collides_with_a_route_is_refused() {
    let host = Host::sealed();
    host.sh("ip route add 10.96.128.0/20 via 10.200.0.1");
    let before = host.sh(STATE);
    let error = host.run("coracle up --data-dir data --service-cidr=10.96.0.0/16").failed();
    let expected = "the Service range 10.96.0.0/16 collides with the host's route to 10.96.128.0/20 on eth0: \
                    choose another with --service-cidr";
    assert!(error.ends_with(expected) && error.lines().count() == 1, "{error}");
    assert_eq!(host.sh(STATE), before);

    let cluster = Cluster::start_on(host, &["--service-cidr=10.97.0.0/24", "--pod-cidr=10.245.0.0/26"]);
    apply(&cluster, &[service("web", "web", json!({"clusterIP": "10.97.0.20"}))]);
    let [a] = start(&cluster, [pod("a", "web")]);
    assert_eq!(a.ip, "10.245.0.4");
    assert_eq!(Place::host().reaches("10.97.0.20:80").saw, "10.245.0.1");
}

#[test]
fn each_part_can_be_turned_off() {
    let cluster = Cluster::start(&["--disable=dns,ingress,load-balancer,network-policy"]);
    apply(
        &cluster,
        &[
            service("web", "web", json!({"type": "LoadBalancer", "clusterIP": "10.96.0.20"})),
            crate::policies::policy("closed", "web", json!({"policyTypes": ["Ingress"]})),
        ],
    );
    cluster.kubectl("create ingress web --rule='/*=web:80'");
    let [_a, client] = start(&cluster, [pod("a", "web"), pod("client", "client")]);
    assert_eq!(client.reaches("10.96.0.20:80").by, "a");
    assert_eq!(cluster.get("service web")["status"]["loadBalancer"], json!({}));
    assert_eq!(cluster.kubectl("get ingressclasses,services -n kube-system -o name"), "");
    client.is_refused("10.96.0.10:53");
    Place::host().is_refused("127.0.0.1:80");
}
