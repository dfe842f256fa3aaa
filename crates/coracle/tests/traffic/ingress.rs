//! The built-in Ingress controller, asked with curl and with raw bytes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use coracle_testkit::{Cluster, patience};
use serde_json::{Value, json};

use crate::objects::{apply, balancer_address, deployment, pod, service, start, warns};
use crate::place::Place;
use crate::policies::policy;

fn http_service(name: &str, app: &str, target: u16) -> Value {
    service(name, app, json!({"ports": [{"name": "http", "port": 80, "targetPort": target}]}))
}

/// What the backend saw of a request.
fn seen(cluster: &Cluster, curl_arguments: &str) -> Value {
    let answer = cluster.sh(&format!("curl -sS {curl_arguments}"));
    serde_json::from_str(&answer).expect(&answer)
}

fn status(host: &str) -> String {
    format!("curl -s -o /dev/null -w '%{{http_code}}' -H 'Host: {host}' localhost")
}

fn status_of_raw(request: &str) -> String {
    let mut stream = Place::host().connect("127.0.0.1:80", patience()).expect("connecting");
    stream.write_all(request.as_bytes()).expect("sending");
    let mut line = [0; 12];
    stream.read_exact(&mut line).expect(request);
    String::from_utf8_lossy(&line[9..]).into()
}

#[test]
fn requests_are_routed_in_every_protocol() {
    let (cluster, host) = (Cluster::start(&[]), Place::host());
    let [a, _b] = start(&cluster, [pod("a", "a"), pod("b", "b")]);
    let h2c = json!({"ports": [{"port": 80, "targetPort": 7080, "appProtocol": "kubernetes.io/h2c"}]});
    apply(&cluster, &[http_service("a", "a", 7080), http_service("b", "b", 7080), service("h2c", "b", h2c)]);
    host.is_refused("127.0.0.1:80");
    cluster.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop \\
          -addext subjectAltName=DNS:shop.test -keyout tls.key -out tls.crt
        kubectl create secret tls shop --cert tls.crt --key tls.key
        kubectl create ingress shop --rule='shop.test/*=a:80,tls=shop' --rule='shop.test/api*=b:http' \\
          --rule='shop.test/api/exact=a:80' --rule='*.wild.test/*=b:80' --rule='h2c.test/*=h2c:80'
        kubectl create ingress foreign --class=other --rule='foreign.test/*=a:80'");
    let address = balancer_address(&cluster, "ingress/shop");
    for name in ["shop.test", "x.wild.test", "h2c.test"] {
        cluster.wait_for(&status(name), "200");
    }
    for (name, path, by) in [
        ("shop.test", "/", "a"),
        ("SHOP.test:80", "/api", "b"),
        ("shop.test", "/api/x?y=1", "b"),
        ("shop.test", "/apis", "a"),
        ("shop.test", "/api/exact", "a"),
        ("shop.test", "/api/exact/", "b"),
        ("x.wild.test", "/", "b"),
    ] {
        let request = seen(&cluster, &format!("-H 'Host: {name}' '{address}{path}'"));
        assert_eq!((&request["by"], &request["uri"]), (&json!(by), &json!(path)), "{name}");
    }
    for name in ["wild.test", "x.y.wild.test", "foreign.test"] {
        assert_eq!(cluster.sh(&status(name)), "404", "{name}");
    }
    cluster.sh(&format!("{} curl -f -H 'Host: shop.test' {address}", a.prefix()));

    let forged = "-H 'X-Forwarded-For: 192.0.2.1' -H 'Forwarded: for=192.0.2.1' -H 'Connection: secret' -H 'Secret: 1'";
    let expected = json!({
        "host": "shop.test", "x-forwarded-host": "shop.test", "x-forwarded-for": "127.0.0.1", "x-real-ip": "127.0.0.1",
        "x-forwarded-proto": "http", "x-forwarded-port": "80",
    });
    assert_eq!(
        seen(&cluster, &format!("{forged} -H Accept: -A '' -H 'Host: shop.test' 127.0.0.1"))["headers"],
        expected
    );
    cluster.write("large", vec![b'x'; 3_000_000]);
    let secure = "--cacert tls.crt --resolve shop.test:443:127.0.0.1 https://shop.test";
    for version in ["--http1.1", "--http2"] {
        let request = seen(&cluster, &format!("{version} --data-binary @large {secure}"));
        assert_eq!(
            (&request["length"], &request["headers"]["x-forwarded-proto"]),
            (&json!(3_000_000), &json!("https"))
        );
    }
    assert_eq!(cluster.sh(&format!("curl -s -o /dev/null -w '%{{http_version}}' {secure}")), "2");
    assert_eq!(seen(&cluster, "-H 'Host: h2c.test' localhost")["version"], "HTTP/2.0");
    for to in [secure, "--http2-prior-knowledge -H 'Host: shop.test' localhost"] {
        let call =
            cluster.sh(&format!("curl -sS -D - -H 'Content-Type: application/grpc' -H 'TE: trailers' -d x {to}"));
        assert!(call.contains(r#""version":"HTTP/2.0""#) && call.contains("grpc-status: 0"), "{call}");
    }

    let mut socket = BufReader::new(host.connect("127.0.0.1:80", patience()).expect("connecting"));
    let upgrade = "GET / HTTP/1.1\r\nHost: shop.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    socket.get_mut().write_all(upgrade.as_bytes()).expect("sending");
    let head: Vec<_> = socket.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    assert!(head[0].contains("101") && head.contains(&"upgrade: websocket".into()), "{head:?}");
    socket.get_mut().write_all(b"frame\n").expect("sending");
    assert_eq!(socket.lines().next().and_then(Result::ok).as_deref(), Some("frame"));

    for (request, expected) in [
        ("junk\r\n\r\n", "400"),
        ("GET / HTTP/1.1\r\n\r\n", "400"),
        ("GET / HTTP/1.1\r\nHost: shop.test\r\nHost: other\r\n\r\n", "400"),
        ("GET /api/%2e%2e/x HTTP/1.1\r\nHost: shop.test\r\n\r\n", "400"),
        ("POST / HTTP/1.1\r\nHost: shop.test\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nxx", "400"),
        ("CONNECT shop.test:80 HTTP/1.1\r\nHost: shop.test\r\n\r\n", "405"),
        ("GET / HTTP/1.0\r\nHost: shop.test\r\n\r\n", "200"),
    ] {
        assert_eq!(status_of_raw(request), expected, "{request}");
    }

    cluster.kubectl("create ingress rest --default-backend=b:80");
    cluster.wait_for("curl -s -H 'Host: any.test' localhost | jq -r .by", "b");
    cluster.kubectl("delete ingress shop rest");
    host.is_refused("127.0.0.1:80");
    host.is_refused("127.0.0.1:443");
}

#[test]
fn each_fault_is_an_event_on_its_own_ingress() {
    let cluster = Cluster::start(&[]);
    let [_a] = start(&cluster, [pod("a", "a")]);
    apply(&cluster, &[http_service("a", "a", 7080), http_service("deaf", "a", 7999)]);
    let taken = TcpListener::bind("0.0.0.0:443").expect("a free port");
    cluster.sh("kubectl create secret generic junk --from-literal=tls.crt=x --from-literal=tls.key=y
        kubectl create ingress good --rule='good.test/*=a:80'
        kubectl create ingress lost --rule='lost.test/*=late:80,tls=missing'
        kubectl create ingress deaf --rule='deaf.test/*=deaf:80,tls=junk'
        kubectl create ingress stray --rule='stray.test/*=a:80' --class=nginx
        kubectl create ingress later --rule='good.test/*=a:81' --annotation=nginx.ingress.kubernetes.io/auth-url=x");
    warns(&cluster, "lost", "BackendNotFound", r#"Service "late" not found"#);
    warns(&cluster, "lost", "SecretNotFound", r#"TLS secret "missing" not found"#);
    warns(&cluster, "deaf", "InvalidCertificate", "tls.crt holds no PEM certificate");
    warns(&cluster, "later", "BackendNotFound", "has no TCP port 81");
    warns(&cluster, "later", "PathConflict", "default/good");
    warns(&cluster, "later", "AnnotationIgnored", "auth-url");
    warns(&cluster, "stray", "ClassNotFound", r#"IngressClass "nginx" not found"#);
    warns(&cluster, "good", "PortInUse", "TCP port 443");
    cluster.wait_for(&status("good.test"), "200");
    cluster.wait_for(&status("lost.test"), "503");
    cluster.wait_for(&status("deaf.test"), "502");
    warns(&cluster, "deaf", "NoHealthyBackend", "refused");

    drop(taken);
    apply(&cluster, &[http_service("late", "a", 7080)]);
    // Up to OpenSSL 3.1, this way of signing makes a version 1 certificate.
    cluster.sh("openssl req -newkey rsa:2048 -nodes -subj /CN=lost.test -keyout tls.key -out tls.csr
        openssl x509 -req -in tls.csr -signkey tls.key -out tls.crt
        openssl genpkey -algorithm ed25519 -out other.key
        kubectl create secret generic odd --from-file=tls.crt --from-file=tls.key=other.key
        kubectl create ingress odd --rule='odd.test/*=a:80,tls=odd'
        sed -i '1s/^/\\xef\\xbb\\xbf/; s/$/\\r/' tls.key
        kubectl create secret generic missing --from-file=tls.crt --from-file=tls.key");
    cluster.wait_for("curl -s --cacert tls.crt --resolve lost.test:443:127.0.0.1 https://lost.test | jq -r .by", "a");
    warns(&cluster, "odd", "InvalidCertificate", "tls.key does not fit tls.crt");

    // The Ingress is held to policies as a pod in kube-system is, though it has a connection open already.
    let from = |peers| policy("guard", "a", json!({"ingress": [{"from": peers}]}));
    let briefly = format!("{} -m 1 || true", status("good.test"));
    apply(&cluster, &[from(json!([{"podSelector": {}}]))]);
    cluster.wait_for(&briefly, "000");
    let ingress = json!({"namespaceSelector": {}, "podSelector": {"matchLabels": {"k8s-app": "coracle-ingress"}}});
    apply(&cluster, &[from(json!([ingress]))]);
    cluster.wait_for(&briefly, "200");

    cluster.kubectl("delete pod a");
    cluster.wait_for(&status("good.test"), "503");
    warns(&cluster, "good", "NoHealthyBackend", r#"Service "a" port 80"#);
}

#[test]
fn a_load_balancer_gives_port_80_to_the_ingress_and_gets_it_back() {
    let cluster = Cluster::start(&[]);
    let _pods = start(&cluster, [pod("a", "a"), pod("b", "b")]);
    let balancer = json!({"type": "LoadBalancer", "ports": [{"port": 80, "targetPort": 7080}]});
    apply(&cluster, &[service("a", "a", balancer), http_service("b", "b", 7080)]);
    let who = |address: &str| format!("curl -s {address} | jq -r .by");
    cluster.wait_for(&who("localhost"), "a");
    cluster.kubectl("create ingress b --default-backend=b:80");
    cluster.wait_for(&who("localhost"), "b");
    warns(&cluster, "a", "PortInUse", "the Ingress has the host's TCP port 80");
    assert_eq!(cluster.sh(&who(&balancer_address(&cluster, "service/a"))), "a");
    cluster.kubectl("delete ingress b");
    cluster.wait_for(&who("localhost"), "a");
}

#[test]
fn a_rolling_update_loses_no_request() {
    let cluster = Cluster::start(&[]);
    let ports = json!([{"port": 80, "targetPort": 8080, "nodePort": 30080}]);
    apply(
        &cluster,
        &[deployment(), service("web", "web", json!({"type": "NodePort", "clusterIP": "10.96.0.20", "ports": ports}))],
    );
    cluster.kubectl("create ingress web --default-backend=web:80");
    cluster.rolled_out("deployment/web");
    // The Ingress twice: once with a request that it may not repeat.
    let ask = "curl --fail-early -sSf localhost 10.96.0.20 localhost:30080 --next -sSf -d x localhost";
    cluster.wait_until(ask, |_| true);
    let answers = cluster.sh(&format!(
        "(kubectl rollout restart deployment/web; kubectl rollout status deployment/web
          until [ $(kubectl get pods -o name | wc -l) = 2 ]; do sleep 0.1; done) >/dev/null &
        while kill -0 $! 2>/dev/null; do {ask}; done | sort -u; wait $!"
    ));
    assert!(answers.lines().count() >= 3, "{answers}");
}
