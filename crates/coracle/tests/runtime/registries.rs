//! Reaching registries: TLS, logins, mirrors and proxies, and how each failure reads.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Child;
use std::sync::mpsc;

use coracle_testkit::{Cluster, Host, Image, Registry, until};
use serde_json::json;

use crate::pods::{Pod, expect_logs, expect_warnings};

/// The user `ann`, with the password `open sesame`.
const HTPASSWD: &str = "ann:$2y$04$abcdefghijklmnopqrstuu/LVz6MZlItEy42I2juLihZ66HnQx/cy\n";
const CERTIFICATES: &str = "
new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes'
$new -subj /CN=ca -keyout ca.key -out plain-ca.pem
$new -subj /CN=testhost -keyout server.key -out server.pem -CA plain-ca.pem -CAkey ca.key \
  -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:testhost,DNS:localhost
{ printf '\\xef\\xbb\\xbf'; sed 's/$/\\r/' plain-ca.pem; } >ca.pem";

fn says_hello(name: &str, image: &str) -> Pod {
    Pod::of(name, image).script("echo hello").container("imagePullPolicy", json!("Always"))
}

fn log_in(cluster: &Cluster, server: &str) {
    for (name, password) in [("right", "open sesame"), ("wrong", "guess")] {
        let login = format!("--docker-server={server} --docker-username=ann --docker-password='{password}'");
        cluster.kubectl(&format!("create secret docker-registry {name} {login}"));
    }
}

fn with_secrets(pod: Pod, names: &[&str]) -> Pod {
    pod.spec("imagePullSecrets", names.iter().map(|name| json!({"name": name})).collect())
}

#[test]
fn a_private_registry_takes_a_ca_and_a_basic_login_through_a_proxy() {
    let host = Host::sealed().with_env("HTTPS_PROXY", "http://bob:secret@127.0.0.1:3128");
    host.sh(CERTIFICATES);
    host.write("htpasswd", HTPASSWD);
    let tls = json!({"tls": {"certificate": "server.pem", "key": "server.key"}});
    let registry =
        Registry::empty(&host, 5443, json!({"http": tls, "auth": {"htpasswd": {"realm": "r", "path": "htpasswd"}}}));
    registry.push("team/app:1", &Image::busybox());
    let tunnels = proxy(3128, 5443);
    let cluster = Cluster::start_on(host, &["--registry-ca", "ca.pem"]);
    log_in(&cluster, "testhost:5443");

    let image = "testhost:5443/team/app:1";
    expect_logs(&cluster, &[(with_secrets(says_hello("known", image), &["wrong", "right"]), "hello")]);
    let asked = tunnels.try_recv().expect("a tunnel");
    assert!(asked.starts_with("CONNECT testhost:5443 ") && asked.contains("Basic Ym9iOnNlY3JldA=="), "{asked}");
    expect_warnings(
        &cluster,
        &[
            (says_hello("anonymous", image), "401 Unauthorized"),
            (with_secrets(says_hello("mistaken", image), &["wrong"]), "401 Unauthorized"),
            (
                says_hello("tls-on-localhost", "localhost:5443/team/app:1"),
                "https://localhost:5443/v2/team/app/manifests/1: authentication required",
            ),
            (says_hello("other-name", "127.0.0.1:5443/team/app:1"), "invalid peer certificate"),
        ],
    );
    assert!(!cluster.log().contains("sesame"));
}

#[test]
fn a_registry_may_show_the_very_certificate_that_is_trusted() {
    let host = Host::sealed();
    host.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=testhost \
               -keyout own.key -out own.pem -addext basicConstraints=CA:TRUE -addext subjectAltName=DNS:localhost");
    let registry = Registry::empty(&host, 5443, json!({"http": {"tls": {"certificate": "own.pem", "key": "own.key"}}}));
    registry.push("app:1", &Image::busybox());
    let cluster = Cluster::start_on(host, &["--registry-ca", "own.pem"]);
    expect_logs(&cluster, &[(says_hello("own", "localhost:5443/app:1"), "hello")]);
}

/// A proxy whose every tunnel leads to one local port. It tells the head of each request.
fn proxy(port: u16, to: u16) -> mpsc::Receiver<String> {
    let (listener, (tell, told)) = (TcpListener::bind(("127.0.0.1", port)).expect("a free port"), mpsc::channel());
    let tunnel = move |mut client: TcpStream| {
        let head = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let _ = tell.send(head.collect::<Vec<_>>().join("\n"));
        let server = TcpStream::connect(("127.0.0.1", to))?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
            std::thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(std::net::Shutdown::Both)));
        }
        io::Result::Ok(())
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(tunnel(client))));
    told
}

struct Gateway(Child);

impl Gateway {
    fn start(host: &Host) -> Self {
        let settings = host.write("gateway.conf", include_str!("gateway.conf"));
        let mut nginx = host.command("/usr/sbin/nginx");
        nginx.args(["-e", "stderr", "-p"]).arg(host.folder()).arg("-c").arg(settings);
        let gateway = Self(nginx.spawn().expect("starting nginx"));
        until("the gateway", || TcpStream::connect("127.0.0.1:6003").is_ok());
        gateway
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).expect("stopping nginx");
    }
}

#[test]
fn tokens_and_mirrors_work_and_failures_are_told_apart() {
    let host = Host::sealed();
    host.sh(CERTIFICATES);
    let (registry, _gateway) = (Registry::start(&host), Gateway::start(&host));
    registry.push("cache/library/alpine:latest", &Image::busybox());
    let mirrors = ["docker.io=http://localhost:5000/cache", "localhost:5000=http://localhost:5001"];
    let flags = ["--registry-ca", "ca.pem", "--registry-mirror", mirrors[0], "--registry-mirror", mirrors[1]];
    let cluster = Cluster::start_on(host, &flags);
    log_in(&cluster, "testhost:6001");

    // Alone, so that its layer has to follow the redirect.
    expect_logs(&cluster, &[(with_secrets(says_hello("token", "testhost:6001/busybox:1"), &["right"]), "hello")]);
    let pods = [says_hello("short-name", "alpine"), says_hello("dead-mirror", "localhost:5000/nginx:1.27")];
    expect_logs(&cluster, &pods.map(|pod| (pod, "hello")));
    expect_warnings(
        &cluster,
        &[
            (with_secrets(says_hello("no-token", "testhost:6001/busybox:1"), &["wrong"]), "/token: 401 Unauthorized"),
            (says_hello("no-tag", "localhost:5000/nginx:9"), "manifest unknown: not found"),
            (says_hello("no-repository", "testhost:6003/absent"), "repository name not known: not found"),
            (says_hello("no-host", "registry.invalid/app"), "no such host"),
            (says_hello("down", "localhost:5001/app"), "connect: connection refused"),
            (says_hello("slow", "testhost:6003/slow"), "504 Gateway Timeout"),
            (says_hello("popular", "testhost:6003/popular"), "429 Too Many Requests"),
            (says_hello("plain", "testhost:5000/busybox:1"), "GET https://testhost:5000/"),
            (says_hello("sent-to-plain", "testhost:6003/plain"), "an address without HTTPS"),
        ],
    );
}
