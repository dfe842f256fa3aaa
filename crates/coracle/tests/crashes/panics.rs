//! A panic in one loop.

use coracle_testkit::Host;

use crate::{IDENTITY, with_web};

const LOOPS: &str = "deployment,scheduler,seeds,aggregation,custom-resources,\
    service-proxy,load-balancer,dns,ingress,network-policy,host-network,node-status,node-images,node-pressure,static-pods,pod";

const LATER: &str = "---
{apiVersion: v1, kind: Service, metadata: {name: later}, spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 81, targetPort: 80}]}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: mute}, spec: {podSelector: {matchLabels: {run: mute}}, policyTypes: [Egress]}}";

#[test]
fn each_loop_starts_again_and_disturbs_no_pod() {
    let host = Host::sealed().with_env("CORACLE_PANIC_DRILL", LOOPS);
    host.sh("mkdir manifests");
    let (mut cluster, _registry, service) = with_web(host, &["--static-pods=manifests"]);
    cluster.kubectl("create ingress web --rule=/*=web:80");
    cluster.wait_for("curl -sm5 localhost", "web");
    let web = cluster.kubectl(IDENTITY);

    cluster.sh(&format!("kill -USR1 {}", cluster.pid()));
    for name in LOOPS.split(',') {
        cluster.wait_for(&format!("grep -c 'the loop {name} panicked' coracle.log"), "1");
    }
    cluster.apply(LATER);
    cluster.wait_for("kubectl exec web -- wget -qO- later.default:81", "web");
    cluster.wait_for("curl -sm5 $(kubectl get service later -o jsonpath={..loadBalancer..ip}):81", "web");
    for address in [&service, "localhost", "localhost:8000"] {
        cluster.wait_for(&format!("curl -sm5 {address}"), "web");
    }
    cluster.sh("kubectl run mute --image=localhost:5000/nginx:1.27 --dry-run=client -o yaml >manifests/mute.yaml");
    let is_muted = format!("kubectl exec mute-testhost -- sh -c 'timeout 1 wget -qO- {service} || echo muted'");
    cluster.wait_for(&is_muted, "muted");
    cluster.kubectl("delete networkpolicy mute");
    cluster.wait_for(&is_muted, "web");
    cluster.kubectl(r#"patch node testhost --subresource status -p '{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}'"#);
    cluster.wait("--for=condition=Ready node/testhost");

    cluster.kubectl("create deployment later --image=localhost:5000/nginx:1.27");
    cluster.rolled_out("deployment/later");
    cluster.kubectl("delete service kubernetes");
    cluster.wait_for("kubectl get service kubernetes -o name", "service/kubernetes");
    cluster.apply(include_str!("../custom_resources/widgets.yaml"));
    cluster.wait("--for=condition=Established crd --all");

    cluster.wait_for(&format!("kubectl {IDENTITY}"), &web);
    cluster.kubectl("delete pod web");
    cluster.down();
    assert_eq!(cluster.sh("grep -c 'panicked at' coracle.log; rm coracle.log"), LOOPS.split(',').count().to_string());
}
