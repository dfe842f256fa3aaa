//! `logs`, `exec`, `cp` and `port-forward` through kubectl.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use coracle_model::resource::PODS;
use serde_json::json;

use super::report::Figures;
use super::target::{Target, poll};

const REPEATS: usize = 3;
const FORWARDED: &str = "127.0.0.1:18080";
const CONNECTIONS: usize = 50;
/// The log stays below the size at which a kubelet rotates it.
const TALK: &str = "seq 80000 | sed 's/.*/request & was answered in good time, with status 200/'
    exec httpd -f -p 8080 -h /tmp";

pub fn run(target: &Target, figures: &mut Figures) -> Result<()> {
    let namespace = target.namespace()?;
    let probe = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    let container =
        json!({"name": "web", "image": target.image, "command": ["sh", "-c", TALK], "readinessProbe": probe});
    target.create(PODS, &namespace, json!({"metadata": {"name": "web"}, "spec": {"containers": [container]}}))?;
    let kubectl = format!("kubectl -n {namespace}");
    target.sh(&format!("{kubectl} wait --for=condition=Ready pod/web --timeout=5m"))?;
    target.sh("echo hello >index.html; head -c 200000000 /dev/urandom >large")?;

    for (name, script, expected) in [
        ("kubectl logs, the last 10 lines", "logs web --tail=10 | wc -l", "10"),
        ("kubectl logs, 80,000 lines", "logs web | wc -l", "80000"),
        ("kubectl exec, a short command", "exec web -- echo done", "done"),
        ("kubectl cp, a small file into a pod", "cp index.html web:/tmp/index.html", ""),
        ("kubectl cp, 200 MB into a pod", "cp large web:/tmp/large", ""),
        ("kubectl cp, 200 MB out of a pod", "cp web:/tmp/large copy >/dev/null; stat -c %s copy", "200000000"),
        ("kubectl exec, 200 MB of output", "exec web -- cat /tmp/large | wc -c", "200000000"),
    ] {
        for _ in 0..REPEATS {
            target.time_script(figures, name, &format!("{kubectl} {script}"), expected)?;
        }
    }
    target.sh("cmp large copy")?;

    let began = Instant::now();
    let mut forward = Command::new("kubectl");
    forward.arg("--kubeconfig").arg(&target.kubeconfig).args(["-n", &namespace, "port-forward", "web", "18080:8080"]);
    let mut forward =
        forward.env("HOME", target.folder.path()).stdout(Stdio::null()).spawn().context("running kubectl")?;
    let measured = through_the_port(target, figures, began);
    forward.kill().and_then(|()| forward.wait()).context("stopping kubectl")?;
    measured
}

fn through_the_port(target: &Target, figures: &mut Figures, began: Instant) -> Result<()> {
    poll("the forwarded port", Duration::from_millis(1), || Ok(ask().is_ok()))?;
    figures.time("kubectl port-forward, to the first answer", began.elapsed());
    for _ in 0..CONNECTIONS {
        let began = Instant::now();
        ask()?;
        figures.time("kubectl port-forward, one more connection", began.elapsed());
    }
    let download = format!("curl -sf --noproxy '*' http://{FORWARDED}/large | wc -c");
    (0..REPEATS).try_for_each(|_| target.time_script(figures, "kubectl port-forward, 200 MB", &download, "200000000"))
}

/// It stops at the answer's last line, as clients do: containerd holds a connection open for a second after that.
fn ask() -> Result<()> {
    let mut connection = TcpStream::connect(FORWARDED)?;
    connection.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    ensure!(BufReader::new(connection).lines().map_while(Result::ok).any(|line| line == "hello"), "no answer came");
    Ok(())
}
