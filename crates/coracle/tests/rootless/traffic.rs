//! Who reaches whom without root.

use std::net::TcpListener;

use coracle_testkit::Host;
use serde_json::json;

use crate::pods::{Pod, expect_logs};
use crate::{run_web, start, start_on};

const HOOK: &str = r#"daemon off; user root; pid /tmp/pid; events {}
http { server {
    listen 443 ssl; ssl_certificate /hook/tls.crt; ssl_certificate_key /hook/tls.key; default_type application/json;
    return 200 '{"response": {"allowed": false, "status": {"message": "said the pod"}}}';
} }"#;

#[test]
fn the_host_the_api_and_pods_reach_each_other() {
    let (cluster, _registry) = start();
    let node_port = run_web(&cluster);
    cluster.kubectl("create ingress web --rule=/*=web:80");
    for url in ["localhost:7000", "localhost:8080", "-k https://localhost:8443"] {
        cluster.wait_for(&format!("curl -sm5 {url}"), "served");
    }
    assert_eq!(
        cluster.sh(&format!("ss -Hltn sport = {node_port} | awk '{{print $4}}'")),
        format!("0.0.0.0%lo:{node_port}")
    );
    assert_eq!(cluster.kubectl("get --raw /api/v1/namespaces/default/services/web:80/proxy/"), "served");
    let forwarded = "kubectl port-forward web 7001:80 >/dev/null & trap 'kill $!' EXIT
        curl -s --retry 60 --retry-connrefused --retry-delay 1 localhost:7001";
    assert_eq!(cluster.sh(forwarded), "served");

    let get = |url: &str| format!("until wget -qO- {url} 2>/dev/null; do sleep 0.1; done");
    let on_node = Pod::busybox("on-node", &get("web")).spec("hostNetwork", json!(true));
    let api = "printf 'GET / HTTP/1.0\\r\\n\\r\\n' | nc kubernetes 443 >/dev/null && echo connected";
    expect_logs(
        &cluster,
        &[
            (Pod::busybox("by-name", &get("web")), "served"),
            (Pod::busybox("by-node", &get("10.244.0.1:7000")), "served"),
            (on_node.spec("dnsPolicy", json!("ClusterFirstWithHostNet")), "served"),
            (Pod::busybox("to-api", api), "connected"),
        ],
    );

    cluster.write("nginx.conf", HOOK);
    cluster.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt -subj /CN=hook \
            -addext subjectAltName=DNS:hook.default.svc -addext basicConstraints=critical,CA:FALSE
        kubectl create secret generic hook --from-file tls.key --from-file tls.crt --from-file nginx.conf");
    let authority = cluster.sh("base64 -w0 tls.crt");
    cluster.apply(&format!(
        "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: hook, labels: {{app: hook}}}}, spec: {{volumes: [{{name: hook, secret: {{secretName: hook}}}}],
  containers: [{{name: hook, image: 'localhost:5000/nginx:1.27', command: [nginx, -c, /hook/nginx.conf], volumeMounts: [{{name: hook, mountPath: /hook}}]}}]}}}}
---
{{apiVersion: v1, kind: Service, metadata: {{name: hook}}, spec: {{selector: {{app: hook}}, ports: [{{port: 443}}]}}}}
---
{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: hook}}, webhooks: [{{
  name: hook.example.com, sideEffects: None, admissionReviewVersions: [v1beta1],
  rules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}}],
  clientConfig: {{caBundle: {authority}, service: {{namespace: default, name: hook}}}}}}]}}"
    ));
    cluster.wait_until("kubectl create configmap asked --dry-run=server 2>&1 || true", |said| {
        said.ends_with("said the pod")
    });
}

#[test]
fn why_visits_an_ingress_on_the_ports_that_its_cluster_holds() {
    let host = Host::sealed().for_user();
    let other_program = host.inside(|| TcpListener::bind("0.0.0.0:8080")).unwrap();
    let (cluster, _registry) = start_on(host);
    run_web(&cluster);
    cluster.kubectl("create ingress web --rule=shop.test/*=web:80");
    let listed = "kubectl get ingress web -o jsonpath='{..ip} {..hostname} {.status..port}'";
    cluster.wait_for(listed, "10.244.0.3 localhost 8443");
    drop(other_program);
    cluster.wait_for(listed, "10.244.0.3 localhost 8080 8443");

    let answers = |scheme: &str, port: u16| {
        let note = format!("GET {scheme}://shop.test/ through Ingress web at 127.0.0.1:{port} answered 200");
        cluster.wait_until("coracle why pod/web --request / -o json || true", |report| report.contains(&note));
    };
    answers("http", 8080);
    cluster.kubectl(r#"patch ingress web -p '{"spec": {"tls": [{"hosts": ["shop.test"]}]}}'"#);
    answers("https", 8443);
}

#[test]
fn pods_reach_out_through_pasta_or_up_says_why_not() {
    let host = Host::sealed().for_user();
    let tun = host.run(&format!("setpriv --reuid={} --clear-groups --regid=65534 test -w /dev/net/tun", Host::USER_ID));
    let (mut cluster, _registry) = start_on(host);
    if tun.code != 0 {
        return assert!(cluster.log().contains("pasta cannot open /dev/net/tun"), "{}", cluster.log());
    }
    run_web(&cluster);
    let to_registry = format!("kubectl exec web -- timeout 20 wget -qO- {}:5000/v2/", Host::ADDRESS);
    cluster.wait_for(&to_registry, "{}");
    let pasta = r#"pgrep -f "netns $PWD/data/runtime/live/nod[e]""#;
    cluster.sh(&format!("kill -9 $({pasta})"));
    cluster.restart();
    cluster.wait_for(&to_registry, "{}");
    cluster.down();
    cluster.wait_for(&format!("{pasta} || true"), "");
}
