//! What a user sees and does in the browser.

use coracle_testkit::{Cluster, Host, Registry, Signal};
use serde_json::json;

use crate::Serving;
use crate::browser::{Browser, ENTER, ESCAPE};

const MARKUP: &str = "<b id=planted>bold</b>";
const SHOP: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: hunter2-hunter2}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {note: "\"></dd><b id=planted>bold</b> hunter2-hunter2"}}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - {name: app, image: "localhost:5000/nginx:1.27", envFrom: [{secretRef: {name: db}}], readinessProbe: {httpGet: {port: 80}}}
"#;
const CRASH: &str = r#"kubectl patch deploy/web -p '{"spec": {"template": {"spec": {"containers": [{"name": "app",
    "command": ["sh", "-c", "echo \"error: </pre><b id=planted>bold</b> $password\"; exit 7"]}]}}}}'"#;

/// What the file and the live page must both show of the crash.
fn shows_the_crash(browser: &Browser) {
    browser.wait_for(".verdict", "stopped at container");
    browser.wait_for(".path [aria-current]", "crashed");
    browser.wait_for(".finding .evidence", &format!("error: </pre>{MARKUP} [secret]"));
    browser.wait_for(".log[data-key$=previous]", &format!("error: </pre>{MARKUP} [secret]"));
    browser.wait_for(".annotations", &format!("\"></dd>{MARKUP} [secret]"));
    browser.wait_for(".history", "created");
    browser.wait_for(".waterfall tbody", "ms");
    assert_eq!(browser.text(".chain h3"), "Deployment\nReplicaSet\nPod\nService\nEndpointSlice\nIngress\n");
    assert_eq!(browser.count(".waterfall tbody tr"), 3);
    assert_eq!(browser.count("#planted"), 0);
    assert_eq!(browser.evaluate("document.documentElement.outerHTML.includes('hunter2')"), false);
}

#[test]
fn the_page_follows_a_rollout_that_breaks_and_is_mended() {
    let host = Host::sealed();
    let _registry = Registry::start(&host);
    let mut cluster = Cluster::start_on(host, &["--crash-backoff-first=1m"]);
    let (serving, browser) = (Serving::start(&cluster, "ui --no-open"), Browser::start(&cluster));
    browser.open(&serving.link);
    browser.wait_for(".empty", "Nothing runs here");
    browser.evaluate("window.isFirstLoad = true");
    cluster.apply(SHOP);
    cluster.sh("kubectl expose deploy/web --port 80; kubectl create ingress web --rule='web.localhost/*=web:80'");
    cluster.kubectl("create deployment api --image localhost:5000/nginx:1.27");
    browser.wait_for("#tally-serving", "2 serving");
    browser.wait_for(".who strong", "api\nweb\n");

    // The worst comes first, and the row that moves keeps the focus.
    browser.press("jj");
    cluster.sh(CRASH);
    cluster.wait_until("kubectl get pods", |pods| pods.contains("CrashLoopBackOff"));
    browser.wait_for(".rows li:first-child .why", MARKUP);
    assert_eq!(browser.text(".row:focus strong"), "web\n");
    browser.press("/CRASHED");
    browser.wait_until("document.querySelectorAll('.row').length == 1");
    browser.press(&format!("{ESCAPE}j{ENTER}"));
    shows_the_crash(&browser);
    browser.wait_for(".events", "Started");
    let reasons = browser.text(".events li strong");
    let order = ["ScalingReplicaSet", "Scheduled", "Created", "Started"].map(|reason| reasons.find(reason));
    assert!(order[0].is_some() && order.is_sorted(), "{reasons}");
    assert_eq!(cluster.run("coracle why deploy/web -o html > web.html").code, 1);

    browser.click(".history summary");
    cluster.kubectl("rollout undo deploy/web");
    browser.wait_for(".verdict", "serving");
    browser.wait_for(".path", "requests answered");
    assert_eq!(browser.count(".history[open]"), 1);
    assert_eq!(browser.evaluate("window.isFirstLoad"), true);

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.press("t");
    assert_ne!(background(), light);
    browser.resize(375);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    assert_eq!(browser.errors(), [""; 0]);

    drop(serving);
    browser.wait_until("document.getElementById('lost').checkVisibility()");
    browser.open(&format!("file://{}/web.html", cluster.folder().display()));
    shows_the_crash(&browser);
    assert_eq!(browser.count("script, link, img, [src], a[href]"), 0);
    drop(browser);

    let serving = Serving::start(&cluster, "ui --no-open");
    serving.frame_with(&cluster, "", "Deployment.default.web");
    cluster.stop(Signal::TERM);
    serving.frame_with(&cluster, "", "The cluster does not answer");
    cluster.up();
    cluster.kubectl("create deployment late --image localhost:5000/nginx:1.27");
    serving.frame_with(&cluster, "", "Deployment.default.late");
}

#[test]
fn the_file_marks_the_object_that_only_a_request_shows_to_be_wrong() {
    let cluster = Cluster::start(&[]);
    cluster.sh("kubectl create deployment web --image coracle.local/hello
        kubectl expose deploy/web --port 80 --target-port 81");
    let file = cluster.wait_until("coracle why deploy/web -o html || true", |file| file.contains("stopped at service"));
    assert!(file.contains(r#"<h3>Service</h3><ul><li class="stopped""#), "{file}");
}

#[test]
fn a_user_sees_only_what_the_cluster_lets_that_user_read() {
    let cluster = Cluster::start(&["--no-local-node", "--simulated-nodes=1"]);
    cluster.sh("kubectl create namespace other; kubectl -n other create deployment theirs --image a
        kubectl create rolebinding jane --clusterrole view --user jane");
    cluster.apply(SHOP);
    cluster.wait_for("kubectl auth can-i watch deployments --as jane", "yes");
    let serving = Serving::start(&cluster, "ui --no-open --as jane");
    let overview = serving.frame_with(&cluster, "", "1 object in namespace default");
    assert!(overview.contains("Deployment.default.web") && !overview.contains("theirs"), "{overview}");
    let own = serving.frame_with(&cluster, "kind=deployment&namespace=default&name=web", "Log lines are withheld");
    assert!(own.contains("[withheld]") && !own.contains("hunter2"), "{own}");
    serving.frame_with(&cluster, "kind=deployment&namespace=other&name=theirs", "cannot get resource");
    serving.frame_with(&cluster, "kind=node", "The nodes and their pods cannot be read");
    serving.frame_with(&cluster, "kind=deployment&namespace=default&name=wbe", "did you mean");
    serving.frame_with(&cluster, "kind=nonsense&name=a&page=99999999999999999999", "This link leads nowhere");

    cluster.sh("kubectl expose deploy/web --port 80");
    cluster.wait_until("coracle why deploy/web", |report| report.contains("the pod is simulated"));
    let all = cluster.run("coracle why -A -o html").stdout;
    assert!(all.contains("<article id=\"Deployment.other.theirs\"") && !all.contains("hunter2"), "{all}");
    assert!(cluster.sh("coracle why --history -o html").contains("deployment/web"));
    let preview = cluster.run_with_input("coracle why -f - -o html --as jane", SHOP).stdout;
    assert!(preview.contains("would stop at api") && preview.contains("may not patch deployments.apps"), "{preview}");
}

#[test]
fn ten_thousand_pods_make_pages_of_a_bounded_size() {
    // The pods stay Pending, which is the least work for an unoptimised cluster.
    let cluster = Cluster::start(&["--no-local-node", "--disable=scheduler", "--history-size=0"]);
    let deployment = |name: String, replicas: u32| {
        let template =
            json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
    };
    let items: Vec<_> =
        (0..125).map(|n| deployment(format!("small-{n:03}"), 4)).chain([deployment("vast".into(), 9500)]).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    cluster.run_with_input("kubectl create --validate=false -f -", &list.to_string()).succeeded();
    // In steps, so that a slow machine has the whole of the patience for each.
    for made in (1..=19).map(|step| step * 500) {
        let replicas = "kubectl get deploy/vast -o jsonpath='{.status.replicas}'";
        cluster.wait_until(replicas, |replicas| replicas.parse().is_ok_and(|replicas: u32| replicas >= made));
    }

    let (serving, browser) = (Serving::start(&cluster, "ui --no-open"), Browser::start(&cluster));
    browser.open(&serving.link);
    browser.wait_for(".pager", "1–100 of 126");
    assert_eq!(browser.count(".row"), 100);
    browser.click(".pager a");
    browser.wait_for(".pager", "101–126 of 126");
    browser.press("/vast");
    browser.wait_until("document.querySelectorAll('.row').length == 1");
    browser.click(".row");
    browser.wait_for(".waterfall summary", "12 of 9500 pods");
    browser.wait_for(".chain", "and 9495 more");
    assert!(browser.count("*") < 3000, "{}", browser.count("*"));
}
