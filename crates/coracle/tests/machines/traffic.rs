//! Pods, Services, DNS, policies, streams and volumes across nodes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use coracle_testkit::{Cluster, patience, until};
use serde_json::json;

use crate::{NGINX, Pair, fetch, fetch_in, pod, run};

#[test]
fn pods_and_services_reach_each_other_across_nodes() {
    let Pair { server, worker, switch, .. } = &Pair::start(&[]);
    let (near, far) = (run(server, &pod("near", "a")), run(server, &pod("far", "b")));
    assert_eq!(server.kubectl("get nodes -o jsonpath={..podCIDR}"), "10.244.0.0/24 10.244.1.0/24");
    server.wait_for(&fetch_in("near", &far), "far");
    server.wait_until("kubectl logs far", |log| log.contains(&format!("{near} - -")));
    server.wait_for(&fetch(&far), "far");
    worker.wait_for(&fetch(&near), "near");
    assert_eq!(server.kubectl("exec far -- cat /sys/class/net/eth0/mtu"), "1450");
    let large = format!("kubectl exec near -- timeout 2 ping -c1 -s 4000 {far} >/dev/null && echo passed");
    server.wait_for(&large, "passed");

    server.sh("for name in near far; do kubectl expose pod $name --type NodePort; done");
    server.wait_for(&fetch_in("far", "near"), "near");
    server.wait_for(&fetch_in("near", "far.default.svc.cluster.local"), "far");
    let port = server.kubectl("get service far -o jsonpath={..nodePort}");
    let [at_server, at_worker] = [server, worker].map(|node| fetch(&format!("{}:{port}", node.address())));
    switch.wait_for(&format!("{at_server}; {at_worker}"), "far\nfar");
    server.wait_for(&fetch(&format!("localhost:{port}")), "far");
    server.kubectl(
        r#"patch service far -p '{"spec": {"externalTrafficPolicy": "Local", "internalTrafficPolicy": "Local"}}'"#,
    );
    switch.wait_for(&format!("{at_server}; {at_worker}"), "nobody\nfar");
    server.wait_for(&fetch_in("near", "far"), "nobody");
    server.wait_until("kubectl logs far", |log| log.contains(&format!("{} - -", switch.address())));
    worker.wait_for("curl -skm2 https://10.96.0.1/readyz", "ok");

    server.kubectl("create ingress web --rule='/*=far:80'");
    switch.wait_for(&fetch(server.address()), "far");
    server.wait_for_field("ingress web", "{.status..ip}", server.address());
    server.wait_until("kubectl top pod far --no-headers", |line| line.starts_with("far"));
    let forward = "kubectl port-forward far 8123:80 >/dev/null & trap 'kill $!' EXIT; curl -s --retry 9 --retry-connrefused localhost:8123";
    assert_eq!(server.sh(forward), "far");
    let attach = format!(
        "echo word | kubectl run -qi --restart=Never --image {NGINX} --overrides '{{\"spec\": {{\"nodeName\": \"b\"}}}}' echo -- head -n1"
    );
    assert!(server.sh(&attach).contains("word"));
    assert!(server.run("kubectl logs far --previous").failed().contains("previous terminated container"));

    let peer = |app| json!([{"podSelector": {"matchLabels": {"app": app}}}]);
    let policy = |name: &str, rules| {
        let spec = json!({"podSelector": {"matchLabels": {"app": name}}, "policyTypes": ["Ingress", "Egress"]});
        let mut policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec});
        let (direction, rule) = rules;
        policy["spec"][direction] = json!([rule]);
        server.apply(&policy.to_string());
    };
    policy("far", ("ingress", json!({"from": peer("friend")})));
    server.wait_for(&fetch_in("near", &far), "nobody");
    server.kubectl("label pod near --overwrite app=friend");
    server.wait_for(&fetch_in("near", &far), "far");
    policy("friend", ("egress", json!({"to": peer("far"), "ports": [{"port": "http"}]})));
    server
        .wait_for(&format!("{}; {}", fetch_in("near", &format!("{far}:8080")), fetch_in("near", &far)), "nobody\nfar");
    assert!(!worker.log().contains("forbidden"), "{}", worker.log());
}

#[test]
fn only_nodes_reach_the_tunnels_port() {
    let Pair { server, worker, switch, .. } = &Pair::start(&[]);
    run(server, &pod("near", "a"));
    // It comes after the cluster's rules, so it counts what they let in. The next port shows that the way is open.
    let count = |from: &str| [4789, 4790].map(|port| format!("ip saddr {from} udp dport {port} counter;")).concat();
    let arrived = "nft list table ip seen | grep -o 'packets [0-9]*' | sed 's/.* 0/none/; s/packets.*/some/' | xargs";
    let send = |to: &str| format!("for port in 4789 4790; do busybox timeout 1 tftp -g -r x {to} $port || true; done");
    let counters = |from| {
        format!("nft 'table ip seen {{ chain late {{ type filter hook input priority 100; {} }}; }}'", count(from))
    };

    worker.sh(&counters(switch.address()));
    switch.sh(&format!("for port in 4789 4790; do echo >/dev/udp/{}/$port; done", worker.address()));
    worker.wait_for(arrived, "none some");

    switch.sh(&counters(server.address()));
    let from_pod = format!("kubectl exec near -- sh -c '{}' >/dev/null 2>&1", send(switch.address()));
    until("the pod's datagram", || {
        server.sh(&from_pod);
        switch.sh(arrived).ends_with("some")
    });
    assert_eq!(switch.sh(arrived), "none some");
}

#[test]
fn a_volume_lives_on_its_pods_node_and_why_reads_a_remote_log() {
    let Pair { server, worker, .. } = &Pair::start(&[]);
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    let mut writer = pod("writer", "b");
    writer["spec"]["volumes"] = json!([{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]);
    writer["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    run(server, &writer);
    server.kubectl("exec writer -- sh -c 'echo kept >/data/file'");
    assert_eq!(worker.sh("cat data/volumes/*/file"), "kept");
    assert_eq!(server.sh("ls data/volumes"), "");
    server.kubectl("delete pod writer");
    worker.wait_for("ls data/volumes", "");
    server.wait_for("kubectl get pv -o name", "");

    let mut failing = pod("failing", "b");
    failing["spec"]["containers"][0]["command"] = json!(["sh", "-c", "echo error: no database; exit 3"]);
    server.apply(&failing.to_string());
    server.wait_until("coracle why pod/failing || true", |report| report.contains("error: no database"));
}

fn pods_by_node(server: &Cluster) -> String {
    server.kubectl(
        "get pods -o jsonpath='{range .items[*]}{.spec.nodeName}:{.spec.containers[0].image}{\"\\n\"}{end}' | sort",
    )
}

#[test]
fn a_rolling_update_across_the_nodes_loses_no_request() {
    let Pair { server, worker, switch, .. } = &Pair::start(&[]);
    // As upstream asks: a pod serves on until every node has heard that it is leaving. Here, until nobody asks.
    let drain = "until [ \"$seen\" = \"$(cat /sys/class/net/eth0/statistics/rx_packets)\" ]; do \
                 seen=$(cat /sys/class/net/eth0/statistics/rx_packets); sleep 2; done";
    let container = json!({
        "name": "web", "image": NGINX, "readinessProbe": {"httpGet": {"path": "/ready", "port": 80}, "periodSeconds": 60},
        "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", drain]}}},
    });
    let labels = json!({"app": "web"});
    let spread = json!({
        "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": labels}, "matchLabelKeys": ["pod-template-hash"],
    });
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container], "topologySpreadConstraints": [spread]}});
    let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let spec = json!({"replicas": 4, "selector": {"matchLabels": labels}, "template": template, "strategy": strategy});
    server.apply(
        &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}).to_string(),
    );
    server.kubectl("expose deployment web --port 80 --type NodePort");
    server.rolled_out("deployment/web");
    let port = server.kubectl("get service web -o jsonpath={..nodePort}");
    let entrances = [server, worker].map(|node| format!("{}:{port}", node.address()));
    for entrance in &entrances {
        switch.wait_for(
            &format!("for _ in $(seq 40); do {}; done | sort -u | sed s/-.*// | xargs", fetch(entrance)),
            "web web web web",
        );
    }

    let (done, deadline) = (AtomicBool::new(false), Instant::now() + patience());
    let outcomes = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let running =
                entrances.iter().cycle().take_while(|_| !done.load(Ordering::Relaxed) && Instant::now() < deadline);
            running.map(|entrance| ask(entrance)).collect::<Vec<_>>()
        });
        server.kubectl("set image deployment/web web=localhost:5000/nginx:1.28");
        let expected = ["a", "a", "b", "b"].map(|node| format!("{node}:localhost:5000/nginx:1.28")).join("\n");
        until("only new pods, on both nodes", || pods_by_node(server) == expected);
        done.store(true, Ordering::Relaxed);
        load.join().expect("the load's thread")
    });
    let lost: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    assert!(outcomes.len() > 1 && lost.is_empty(), "of {} requests, these were lost: {lost:?}", outcomes.len());
}

fn ask(address: &str) -> std::io::Result<()> {
    use std::io::{Read, Write};

    std::thread::sleep(Duration::from_millis(5));
    let mut connection = std::net::TcpStream::connect_timeout(&address.parse().expect("an address"), patience())?;
    connection.set_read_timeout(Some(patience()))?;
    connection.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let mut response = String::new();
    connection.read_to_string(&mut response)?;
    if response.starts_with("HTTP/1.1 200") { Ok(()) } else { Err(std::io::Error::other(response)) }
}
