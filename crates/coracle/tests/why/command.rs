//! The flags, the exit statuses and bad input.

use coracle_testkit::{Cluster, Host, Registry};

use crate::{LEAKY, ask_until};

fn cluster() -> (Cluster, Registry) {
    let host = Host::sealed();
    let registry = Registry::start(&host);
    (Cluster::start_on(host, &["--crash-backoff-first=1s"]), registry)
}

#[track_caller]
fn expect(cluster: &Cluster, script: &str, status: i32, words: &str) -> String {
    let ran = cluster.run(script);
    let said = format!("{}\n{}", ran.stdout, ran.stderr);
    assert!(ran.code == status && said.contains(words), "`{script}` ended with {}:\n{said}", ran.code);
    said
}

const SERVE: &str = "
kubectl create deployment web --image localhost:5000/nginx:1.27
kubectl expose deployment web --port 80";

#[test]
fn waiting_and_requests_prove_that_it_serves() {
    let (cluster, _registry) = cluster();
    cluster.sh(SERVE);
    expect(&cluster, "coracle why deploy/web --wait --steady 1s --no-requests", 0, "web has 1 endpoint\n");
    assert!(!cluster.kubectl("logs deploy/web").contains("HEAD"));
    ask_until(&cluster, "deploy web", |report| report["verdict"] == "serving");
    cluster.wait_until("kubectl logs deploy/web", |log| log.contains("HEAD / "));
    expect(&cluster, "coracle why deploy/web --wait --steady 1h --timeout 1s", 3, "had not held steady");

    let answers = |words: &'static str| move |report: &serde_json::Value| report.to_string().contains(words);
    ask_until(&cluster, "svc/web --request /ready", answers("GET /ready on Service web answered 200"));
    ask_until(&cluster, "svc/web --request /absent", answers("GET /absent on Service web gets 404"));
    cluster.kubectl("create ingress web --rule 'shop.test/*=web:80'");
    let report = ask_until(&cluster, "deploy/web --request ready", answers("answered 200"));
    assert!(report["notes"].to_string().contains("GET http://shop.test/ready through Ingress web"), "{report}");

    // It is ready for a moment, which is enough for `kubectl rollout status`.
    cluster.kubectl("create deployment brief --image localhost:5000/busybox:1 -- sh -c 'sleep 1; exit 5'");
    expect(&cluster, "coracle why deploy/brief --wait --steady 1m", 1, "exits with status 5");
    cluster.kubectl("run job --restart Never --image localhost:5000/busybox:1 --overrides '{\"spec\":{\"schedulingGates\":[{\"name\":\"a\"}]}}'");
    expect(&cluster, "coracle why pod/job --wait --timeout 1s", 1, "scheduling gate a");
}

#[test]
fn what_is_shown_is_safe_and_what_is_not_seen_is_said() {
    let (cluster, _registry) = cluster();
    cluster.sh(SERVE);
    cluster.apply(LEAKY);
    ask_until(&cluster, "deploy/web", |report| report["verdict"] == "serving");
    for format in ["text", "json"] {
        let script = format!("coracle why deploy/leaky -o {format} || true");
        let said = cluster.wait_until(&script, |said| said.contains("error: \u{fffd}[2J refused [secret]"));
        assert!(!said.contains("hunter2") && !said.contains('\x1b') && !said.contains("\\u001b"), "{said}");
    }

    cluster.sh("kubectl create namespace empty; mkdir bin; ln -s $CORACLE bin/kubectl-why");
    expect(&cluster, "PATH=$PWD/bin:$PATH kubectl why deploy/web", 0, "deployment/web in default: serving");
    let all = ask_until(&cluster, "-A -n empty", |all| all["verdict"] == "stopped");
    assert_eq!(all["reports"][0]["name"], "leaky");
    expect(&cluster, "coracle why -n empty", 0, "Nothing runs here");
    expect(&cluster, "coracle why -n emtpy", 2, "did you mean \"empty\"?");
    expect(&cluster, "coracle why deploy/wbe", 2, "did you mean \"web\"?");
    expect(&cluster, "coracle why deploy/web -n empty", 2, "there is one in -n default");
    expect(&cluster, "coracle why node/testhost", 0, "serving");

    expect(&cluster, "coracle why deploy/web --as nobody", 2, "cannot get resource \"deployments\"");
    cluster.sh("
        kubectl create role glance --verb get,list --resource deployments,replicasets
        kubectl create rolebinding glance --role glance --user glancer
        kubectl create rolebinding view --clusterrole view --user viewer");
    ask_until(&cluster, "deploy/web --as glancer", |report| {
        report["verdict"] == "unknown" && report["unseen"].to_string().contains("pods is forbidden")
    });
    let withheld = ask_until(&cluster, "deploy/leaky --as viewer", |report| report["verdict"] == "stopped").to_string();
    assert!(withheld.contains("withheld") && !withheld.contains("hunter2"), "{withheld}");
    ask_until(&cluster, "deploy/web --as viewer", |report| {
        report["verdict"] == "serving" && report["notes"].to_string().contains("pods/proxy")
    });
}

#[test]
fn nodes_are_named_as_the_obstacle() {
    let cluster = Cluster::start(&["--no-local-node", "--simulated-nodes=2", "--simulated-node-size=cpu=4,memory=8Gi"]);
    let first = |cause: &'static str| move |report: &serde_json::Value| report["findings"][0]["cause"] == cause;
    cluster.sh("
        kubectl create deployment hog --image a --replicas 0
        kubectl set resources deploy/hog --requests cpu=3
        kubectl scale deploy/hog --replicas 2
        kubectl rollout status deploy/hog
        kubectl run late --image a --overrides '{\"spec\":{\"resources\":{\"requests\":{\"cpu\":\"2\"}}}}'");
    let report = ask_until(&cluster, "pod/late", first("insufficient-resources")).to_string();
    assert!(report.contains("cpu: 2 asked, 1 free of 4") && report.contains("default/hog-"), "{report}");

    cluster.sh("kubectl taint nodes --all team=data:NoSchedule; kubectl create deployment web --image a");
    let report = ask_until(&cluster, "deploy/web", first("untolerated-taint"));
    cluster.sh(report["findings"][0]["fix"].as_str().unwrap().lines().nth(1).unwrap());
    ask_until(&cluster, "deploy/web", |report| report["verdict"] == "serving");
    cluster
        .sh("kubectl taint nodes --all team-; kubectl cordon $(kubectl get nodes -o name); kubectl run shut --image a");
    ask_until(&cluster, "pod/shut", first("node-cordoned"));
    cluster.apply("apiVersion: v1\nkind: Node\nmetadata: {name: absent}");
    ask_until(&cluster, "node/absent", first("node-not-ready"));
}

#[test]
fn manifests_are_judged_without_being_applied() {
    let cluster = Cluster::start(&["--no-local-node", "--simulated-nodes=1", "--simulated-node-size=cpu=4,memory=8Gi"]);
    cluster.write("app.yaml", LEAKY);
    let changed = |edit: &str| format!("sed '{edit}' app.yaml | coracle why -f -");
    expect(&cluster, "coracle why -f app.yaml", 0, "deployment/leaky");
    expect(&cluster, &changed(r"1s/^/\xef\xbb\xbf/; s/$/\r/"), 0, "deployment/leaky");
    expect(&cluster, &changed("s/secretRef: {name: db}/secretRef: {name: bd}/"), 1, "The Secret bd");
    expect(&cluster, &changed("s/envFrom/envForm/"), 1, "envForm");
    assert!(!expect(&cluster, &changed("s/hunter2-hunter2/31415926/"), 1, "would stop").contains("31415926"));
    let three = r"s/^  selector/  replicas: 3\n&/; s/envFrom.*/resources: {requests: {cpu: 2}}/";
    expect(&cluster, &changed(three), 1, "2 of 3 replicas would fit");
    expect(&cluster, "coracle why -f absent.yaml", 2, "absent.yaml: No such file");
    cluster.kubectl("label namespace default pod-security.kubernetes.io/enforce=restricted");
    ask_until(&cluster, "-f app.yaml", |all| all["findings"][0]["cause"] == "pod-security");
    assert_eq!(cluster.kubectl("get deployments,secrets,pods -o name"), "");
}
