//! The cluster's DNS, asked from a pod.

use crate::kit::{Read, Test};

cases![the_api, services, partial_names, pods, external_name, own_name_server];

fn start(t: &Test, spec: &str) {
    t.needs(t.try_get("/api/v1/namespaces/kube-system/services/kube-dns").code == 200, "the Service kube-dns");
    t.set("zone", "<ns>.svc.cluster.local");
    t.set("pod", t.running("web", spec).at("status.podIP").text());
}

fn the_api(t: &Test) {
    start(t, "{}");
    let api = t.get("/api/v1/namespaces/default/services/kubernetes");
    t.prints("web", "agent dig A kubernetes.default.svc.cluster.local.", api.at("spec.clusterIP").text());
}

fn services(t: &Test) {
    start(t, "{hostname: one, subdomain: headless}");
    let service = t.service("web", "{}");
    let address = service.at("spec.clusterIP").text();
    t.service("headless", "{clusterIP: None, selector: {app: web}}");
    t.prints("web", "agent dig A web.<zone>.", address);
    t.prints("web", "agent dig SRV _http._tcp.web.<zone>.", "web.<zone>.:80");
    t.prints("web", "agent dig A headless.<zone>.", "<pod>");
    t.prints("web", "agent dig SRV _http._tcp.headless.<zone>.", "one.headless.<zone>.:8080");
    let reversed = address.rsplit('.').collect::<Vec<_>>().join(".");
    t.prints("web", &format!("agent dig PTR {reversed}.in-addr.arpa."), "web.<zone>.");
}

fn partial_names(t: &Test) {
    start(t, "{}");
    let service = t.service("db", "{}");
    t.service("headless", "{clusterIP: None, selector: {app: web}}");
    for suffix in ["", ".<ns>", ".<ns>.svc"] {
        t.prints("web", &format!("agent resolve db{suffix}"), service.at("spec.clusterIP").text());
        t.prints("web", &format!("agent resolve headless{suffix}"), "<pod>");
    }
}

fn pods(t: &Test) {
    start(t, "{hostname: one, subdomain: web}");
    t.service("web", "{clusterIP: None}");
    t.prints("web", "agent dig A one.web.<zone>.; hostname; hostname -f", "<pod> one one.web.<zone>");
    t.prints("web", "agent dig A $(echo <pod> | tr . -).<ns>.pod.cluster.local.", "<pod>");
}

fn external_name(t: &Test) {
    start(t, "{}");
    t.create("services", "alias", "{spec: {type: ExternalName, externalName: first.<zone>}}");
    t.prints("web", "agent dig CNAME alias.<zone>.", "first.<zone>.");
    t.update("services/alias", "{spec: {externalName: second.<zone>}}");
    t.prints("web", "agent dig CNAME alias.<zone>.", "second.<zone>.");
    let changed = t.update("services/alias", "{spec: {type: ClusterIP, externalName: null, ports: [{port: 80}]}}");
    t.prints("web", "agent dig A alias.<zone>.", changed.at("spec.clusterIP").text());
}

fn own_name_server(t: &Test) {
    t.set("server", t.running("server", "{containers: [{args: [serve, '53']}]}").at("status.podIP").text());
    t.set("settings", "{nameservers: [<server>], searches: [own.test], options: [{name: ndots, value: '2'}]}");
    t.running("client", "{dnsPolicy: None, dnsConfig: <settings>}");
    t.prints("client", "sort /etc/resolv.conf", "nameserver <server> options ndots:2 search own.test");
    t.prints("client", "agent resolve anything", "192.0.2.7");
}
