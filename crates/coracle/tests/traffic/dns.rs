//! The cluster's DNS, asked with `dig` and by pods' own resolvers.

use std::io::Write;
use std::net::{TcpListener, UdpSocket};

use coracle_testkit::{Cluster, Registry, patience};
use serde_json::{Value, json};

use crate::objects::{apply, pod, service, slice, start};

const DIG: &str = "dig @10.96.0.10";

/// Answers the next questions on the host's loopback, as systemd-resolved would: every name is 192.0.2.53.
fn resolver() {
    fn answer(query: &[u8]) -> Vec<u8> {
        let end = 12 + query[12..].iter().position(|byte| *byte == 0).expect("a name") + 5;
        let record = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 192, 0, 2, 53];
        [&query[..2], &[0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0], &query[12..end], &record].concat()
    }
    let (udp, tcp) = (UdpSocket::bind("127.0.0.53:53").expect("UDP"), TcpListener::bind("127.0.0.53:53").expect("TCP"));
    std::thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((len, client)) = udp.recv_from(&mut query) {
            udp.send_to(&answer(&query[..len]), client).expect("answering");
        }
    });
    std::thread::spawn(move || {
        for mut stream in tcp.incoming().flatten() {
            let mut query = [0; 512];
            let len = std::io::Read::read(&mut stream, &mut query).expect("a question");
            let answer = answer(&query[2..len]);
            stream.write_all(&[&[0, answer.len() as u8], &answer[..]].concat()).expect("answering");
        }
    });
}

#[test]
fn it_answers_as_the_specification_says() {
    let cluster = Cluster::start(&[]);
    let alias = |name: &str, to: &str| service(name, "", json!({"type": "ExternalName", "externalName": to}));
    let members = json!([
        {"addresses": ["10.244.9.1"], "hostname": "db-0"},
        {"addresses": ["10.244.9.2"]},
        {"addresses": ["10.244.9.3"], "hostname": "db-2", "conditions": {"ready": false}},
    ]);
    let many: Value = (1..=200).map(|last| json!({"addresses": [format!("10.244.8.{last}")]})).collect();
    let headless = |name| service(name, "", json!({"clusterIP": "None", "selector": null}));
    apply(
        &cluster,
        &[
            service("web", "web", json!({"clusterIP": "10.96.0.20"})),
            headless("db"),
            slice("db", members),
            headless("many"),
            slice("many", many),
            headless("empty"),
            alias("far", "example.test"),
            alias("near", "web.default.svc.cluster.local."),
            alias("loop", "loop.default.svc.cluster.local"),
        ],
    );
    let [client] = start(&cluster, [pod("client", "client")]);
    let dig = format!("{} {DIG}", client.prefix());
    let status = |question: &str| format!("{dig} {question} | grep -oP 'status: \\K\\w+|ANSWER: \\K\\d+' | xargs");
    // Nothing listens where the host's resolv.conf points.
    cluster.wait_for(&status("example.test"), "SERVFAIL 0");
    resolver();
    cluster.sh("printf 'nameserver 127.0.0.1\\nnameserver 127.0.0.53\\n' >/etc/resolv.conf");

    for garbage in [&b""[..], b"\x01", &[0xff; 600], b"\0\0\0\0\0\x01\0\0\0\0\0\0\xc0\x0c\0\x01\0\x01"] {
        client.flow("10.96.0.10:53").0.send(garbage).expect("sending");
        client.connect("10.96.0.10:53", patience()).and_then(|mut stream| stream.write_all(garbage)).expect("sending");
    }
    let domain = "default.svc.cluster.local";
    for (question, answer) in [
        ("WEB.DOMAIN", "10.96.0.20"),
        ("kubernetes.DOMAIN", "10.96.0.1"),
        ("SRV _udp._udp.web.DOMAIN", "0 100 80 web.DOMAIN."),
        ("-x 10.96.0.20", "web.DOMAIN."),
        ("db.DOMAIN", "10.244.9.1 10.244.9.2"),
        ("db-0.db.DOMAIN", "10.244.9.1"),
        ("10-244-9-2.db.DOMAIN", "10.244.9.2"),
        ("SRV _tcp._tcp.db.DOMAIN", "0 50 7000 10-244-9-2.db.DOMAIN. 0 50 7000 db-0.db.DOMAIN."),
        ("-x 10.244.9.1", "db-0.db.DOMAIN."),
        ("10-244-0-4.default.pod.cluster.local", "10.244.0.4"),
        ("TXT dns-version.cluster.local", "1.1.0"),
        ("CNAME far.DOMAIN", "example.test."),
        ("far.DOMAIN", "192.0.2.53 example.test."),
        ("near.DOMAIN", "10.96.0.20 web.DOMAIN."),
        ("example.test", "192.0.2.53"),
    ] {
        let question = question.replace("DOMAIN", domain);
        for transport in ["+notcp", "+tcp"] {
            let found = cluster.sh(&format!("{dig} {transport} +short {question} | sort | xargs"));
            assert_eq!(found, answer.replace("DOMAIN", domain), "{question} {transport}");
        }
    }
    for (question, expected) in [
        ("AAAA web.DOMAIN", "NOERROR 0"),
        ("none.DOMAIN", "NXDOMAIN 0"),
        ("empty.DOMAIN", "NXDOMAIN 0"),
        ("db-2.db.DOMAIN", "NXDOMAIN 0"),
        ("web.svc.cluster.local", "NXDOMAIN 0"),
        ("-x 10.96.9.9", "NXDOMAIN 0"),
        ("loop.DOMAIN", "SERVFAIL 8"),
        // Too long for a datagram, so `dig` must be told to ask again over TCP.
        ("+noedns many.DOMAIN", "NOERROR 200"),
        ("+opcode=status web.DOMAIN", "NOTIMP 0"),
    ] {
        assert_eq!(cluster.sh(&status(&question.replace("DOMAIN", domain))), expected, "{question}");
    }
    let sections = cluster.sh(&format!("{dig} +tcp +noedns SRV _tcp._tcp.many.{domain} | grep ANSWER:"));
    assert!(sections.ends_with("ANSWER: 200, AUTHORITY: 0, ADDITIONAL: 64"), "{sections}");

    cluster.kubectl("delete service kube-dns -n kube-system");
    cluster.wait_for(&format!("{DIG} +time=1 +short web.{domain}"), "10.96.0.20");
}

#[test]
fn helm_test_passes_on_a_new_chart() {
    let host = coracle_testkit::Host::sealed();
    let _registry = Registry::start(&host);
    let cluster = Cluster::start_on(host, &[]);
    let timeout = format!("--timeout {}s", patience().as_secs());
    cluster.sh(&format!(
        "helm create demo
        sed -i 's|image: busybox|image: localhost:5000/busybox:1|' demo/templates/tests/test-connection.yaml
        helm install demo ./demo --set image.repository=localhost:5000/nginx,image.tag=1.27 --wait {timeout}"
    ));
    assert!(cluster.sh(&format!("helm test demo {timeout}")).contains("Succeeded"));
}

#[test]
fn a_stateful_sets_pods_find_each_other_by_name() {
    let host = coracle_testkit::Host::sealed();
    let _registry = Registry::start(&host);
    let cluster = Cluster::start_on(host, &[]);
    let ask = "until wget -qO- db-0.db:8080 && wget -qO- db-1.db:8080; do sleep 0.1; done; exec sleep 600";
    let containers = json!([
        {"name": "server", "image": crate::objects::IMAGE},
        {"name": "client", "image": "localhost:5000/busybox:1", "command": ["sh", "-c", ask]},
    ]);
    let template = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"containers": containers}});
    let set = json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"},
        "spec": {"replicas": 2, "serviceName": "db", "selector": {"matchLabels": {"app": "db"}}, "template": template},
    });
    apply(&cluster, &[service("db", "db", json!({"clusterIP": "None", "ports": [{"port": 8080}]})), set]);
    for pod in ["db-0", "db-1"] {
        cluster.wait_for(&format!("kubectl logs {pod} -c client --tail=2"), "Hello from db-0\nHello from db-1");
    }
}
