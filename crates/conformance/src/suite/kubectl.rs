//! Everyday kubectl commands.

use std::io::{self, BufRead, BufReader, Read as _, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use crate::kit::{Read, Test, eventually, name_of, until};

cases![about_the_cluster, application, replication_controller, one_pod, diff, logs, proxy];

fn about_the_cluster(t: &Test) {
    assert!(t.kubectl("api-versions").lines().any(|line| line == "v1"));
    t.kubectl_says("cluster-info", &["Kubernetes control plane", "is running at"]);
    t.kubectl_says("version", &["Client Version: v1.", "Server Version: v1.34."]);
}

fn manifest(t: &Test, resource: &str, name: &str, selector: &str, container: &str) -> String {
    let spec = format!(
        "{{spec: {{replicas: 2, selector: {selector}, template: {{metadata: {{labels: {{app: {name}}}}},
        spec: {{containers: [{container}]}}}}}}}}"
    );
    t.object(resource, name, &spec).to_string()
}

/// A front end that keeps what it fetches from a back end.
fn application(t: &Test) {
    let front = "{sh: 'until timeout 3 wget -qO /tmp/index.html $BACK_SERVICE_HOST/echo?entry; do sleep 0.2; done;
        exec httpd -f -p 8080 -h /tmp'}";
    let mut all = String::new();
    for (name, container) in [("back", "{}"), ("front", front)] {
        let service = format!("{{spec: {{selector: {{app: {name}}}, ports: [{{port: 80, targetPort: 8080}}]}}}}");
        let tier = t.object("services", name, &service).to_string()
            + &manifest(t, "deployments", name, &format!("{{matchLabels: {{app: {name}}}}}"), container);
        t.try_kubectl("create -f -", &tier).expect("creating");
        t.ready(name, 2);
        all += &tier;
    }
    t.answers("services/front:80/proxy/", "GET 8080 entry");
    t.try_kubectl("delete -f -", &all).expect("deleting");
    t.count("pods", 0, "{}");
    assert_eq!(t.names("services"), "");
}

fn replication_controller(t: &Test) {
    let manifest = manifest(t, "replicationcontrollers", "web", "{app: web}", "{}");
    t.try_kubectl("create -f -", &manifest).expect("creating");
    t.ready("web", 2);
    for replicas in [1, 2] {
        t.kubectl(&format!("scale rc web --replicas={replicas}"));
        t.ready("web", replicas);
    }
    t.set("pod", name_of(&t.ready("web", 2)[0]));
    t.kubectl("patch pod <pod> -p {\"metadata\":{\"annotations\":{\"a\":\"b\"}}}");
    t.check(&t.get("pods/<pod>"), "{metadata: {annotations: {a: b}}}");
    t.kubectl("expose rc web --name=first --port=1234 --target-port=8080");
    t.kubectl("expose service first --name=second --port=2345 --target-port=8080");
    for (service, port) in [("first", 1234), ("second", 2345)] {
        t.answers(&format!("services/{service}:{port}/proxy/echo"), "GET 8080");
    }
    let pod = [
        "Name: <pod>",
        "Status: Running",
        "Controlled By: ReplicationController/web",
        "Image: <image>",
        "State: Running",
    ];
    t.kubectl_says("describe pod <pod>", &pod);
    t.kubectl_says("describe rc web", &["Selector: app=web", "2 current / 2 desired", "2 Running", "SuccessfulCreate"]);
    t.kubectl_says("describe service first", &["Type: ClusterIP", "1234/TCP", ":8080", "Session Affinity: None"]);
    t.kubectl_says(
        "describe node <node>",
        &["Conditions:", "Capacity:", "Kernel Version:", "Kubelet Version: v1.", "Non-terminated Pods:"],
    );
    t.kubectl_says("describe namespace <ns>", &["Name: <ns>", "Status: Active"]);
    t.try_kubectl("delete --grace-period=0 --force -f -", &manifest).expect("deleting");
    t.count("pods", 0, "{}");
}

fn one_pod(t: &Test) {
    t.kubectl("run web --image=<image> --restart=Never");
    let original = "{spec: {restartPolicy: Never, containers: [{image: <image>}]}, status: {phase: Running}}";
    t.wait("pods/web", original);
    t.kubectl("label pod web colour=red");
    t.kubectl_says("get pod web -L colour", &["COLOUR", "red"]);
    t.kubectl("label pod web colour-");
    t.check(&t.get("pods/web"), "{metadata: {labels: {colour: null}}}");
    t.kubectl_says("set image pod/web web=<image2> --dry-run=server -o yaml", &["image: <image2>"]);
    t.check(&t.get("pods/web"), original);
    let mut changed = t.get("pods/web");
    changed["spec"]["containers"][0]["image"] = t.fill("<image2>").into();
    changed["metadata"]["resourceVersion"].take();
    eventually("the replacement", || t.try_kubectl("replace -f -", &changed.to_string()));
    t.check(&t.get("pods/web"), "{spec: {containers: [{image: <image2>}]}}");
    t.kubectl("delete pod web --grace-period=1");
    assert_eq!(t.names("pods"), "");
}

fn diff(t: &Test) {
    let with = |container: &str| manifest(t, "deployments", "web", "{matchLabels: {app: web}}", container);
    t.try_kubectl("apply -f -", &with("{}")).expect("applying");
    t.wait("deployments/web", "{status: {availableReplicas: 2}}");
    let difference = t.try_kubectl("diff -f -", &with("{image: <image2>}")).expect_err("a difference");
    for (sign, image) in [('-', "<image>"), ('+', "<image2>")] {
        assert!(
            difference.lines().any(|line| line.starts_with(sign) && line.ends_with(&t.fill(image))),
            "{difference}"
        );
    }
    t.check(&t.get("deployments/web"), "{metadata: {generation: 1}}");
}

fn logs(t: &Test) {
    let (pod, _) = t.output("talker", "{containers: [{sh: 'echo first; echo second; echo third'}]}");
    let logs = |flag: &str| t.kubectl(&format!("logs talker {flag}"));
    assert_eq!(
        [logs("--since=24h"), logs("--tail=1"), logs("--limit-bytes=1")],
        ["first\nsecond\nthird\n", "third\n", "f"]
    );
    let stamped = logs("--timestamps");
    let time: jiff::Timestamp = stamped.split(' ').next().unwrap_or_default().parse().expect("a timestamp");
    assert!(time >= pod.at("metadata.creationTimestamp").text().parse().expect("a timestamp"));
    until("the lines to be a second old", || logs("--since=1s").is_empty());
}

fn proxy(t: &Test) {
    fn ask(mut socket: impl io::Read + Write) -> io::Result<String> {
        let mut answer = String::new();
        socket.write_all(b"GET /api/ HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
        socket.take(1 << 20).read_to_string(&mut answer).map(|_| answer)
    }
    for flag in ["--port=0".to_owned(), format!("--unix-socket={}/socket", t.folder.path().display())] {
        let mut proxy = t.kubectl_command(&format!("proxy {flag}")).spawn().expect("starting kubectl");
        let greeting = BufReader::new(proxy.stdout.take().expect("a pipe"))
            .lines()
            .next()
            .and_then(Result::ok)
            .unwrap_or_default();
        let address = greeting.trim_start_matches("Starting to serve on ");
        let answer = if address.starts_with('/') {
            UnixStream::connect(address).and_then(ask)
        } else {
            TcpStream::connect(address).and_then(ask)
        };
        proxy.kill().and_then(|()| proxy.wait()).expect("stopping kubectl");
        assert!(answer.expect(&greeting).contains("APIVersions"));
    }
}
