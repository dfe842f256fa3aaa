//! Clusters that an ordinary user runs, and `coracle doctor`.

mod containers;
mod doctor;
mod lifecycle;
#[path = "../runtime/pods.rs"]
mod pods;
mod traffic;

use coracle_testkit::{Cluster, EntryType, Host, Image, Registry, Tar};

/// As the official image does, it starts as root and serves as another user, from files that only that one can read.
const NGINX_CONF: &str = "user nginx; daemon off; pid /tmp/pid; error_log stderr; events {}
    http { access_log /dev/stdout; server { listen 80; root /www; } }";

fn nginx() -> Image {
    let own = |mode| {
        move |header: &mut coracle_testkit::Header| {
            header.set_uid(101);
            header.set_gid(101);
            header.set_mode(mode);
        }
    };
    let files = Tar::default()
        .file("etc/nginx/nginx.conf", NGINX_CONF)
        .file("etc/passwd", "root:x:0:0::/root:/bin/sh\nnginx:x:101:101::/:/bin/false\n")
        .file("etc/group", "root:x:0:\nwheel:x:10:root\nnginx:x:101:\n")
        .entry(EntryType::Directory, "www", b"", own(0o700))
        .entry(EntryType::Regular, "www/index.html", b"served", own(0o600));
    Image::nginx().with_layer(files)
}

/// Its registry has that image as `web:1`.
fn start_on(host: Host) -> (Cluster, Registry) {
    let registry = Registry::start(&host);
    registry.push("web:1", &nginx());
    (Cluster::start_on(host, &["--crash-backoff-first=10ms"]), registry)
}

fn start() -> (Cluster, Registry) {
    start_on(Host::sealed().for_user())
}

/// Gives the Service's node port.
fn run_web(cluster: &Cluster) -> String {
    cluster.apply(
        "---\n{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}, spec: {shareProcessNamespace: true, containers: [
            {name: web, image: 'localhost:5000/web:1', ports: [{containerPort: 80, hostPort: 7000}], readinessProbe: {httpGet: {port: 80}, timeoutSeconds: 60}}]}}",
    );
    let port = cluster.kubectl("expose pod web --port 80 --type NodePort -o jsonpath={..nodePort}");
    cluster.wait_for(&format!("curl -sm5 localhost:{port}"), "served");
    port
}
