//! `--history`, and the exact times that it gives to reports.

use coracle_model::json::Read;
use coracle_testkit::{Cluster, Host, Registry};

use crate::{LEAKY, ask_until};

#[test]
fn the_history_outlasts_pods_and_restarts_and_obeys_rbac() {
    let host = Host::sealed();
    let _registry = Registry::start(&host);
    let mut cluster = Cluster::start_on(host, &[]);
    cluster.apply(LEAKY);
    cluster.sh("
        kubectl create service clusterip web --tcp 80
        kubectl create deployment web --image localhost:5000/nginx:1.27
        kubectl create deployment web-next --image localhost:5000/nginx:9");
    let report = ask_until(&cluster, "deploy/web", |report| {
        report["verdict"] == "serving" && report["hops"].items().iter().take(6).all(|step| step["exact"] == true)
    });
    assert_eq!(report["hops"].items().len(), 7);
    let holds = |words: &'static str| move |page: &serde_json::Value| page.to_string().contains(words);
    ask_until(&cluster, "--history svc/web", holds("endpoints 0 → 1"));
    ask_until(&cluster, "--history deploy/web-next", holds("Failed to pull image"));
    let page = ask_until(&cluster, "--history deploy/leaky", holds("refused [secret]"));
    let pod = page["items"].find("detail", "app exited (status 7)").at("object.name").text();

    cluster.sh("kubectl delete deploy/leaky secret/db --cascade=foreground");
    cluster.restart();
    let text = cluster.sh(&format!("coracle why --history pod/{pod}"));
    for line in ["placed on testhost", "app exited (status 7)", "│ error: \u{fffd}[2J refused [secret]", "gone"] {
        assert!(text.contains(line), "{line}:\n{text}");
    }
    cluster.sh("! grep -r hunter2 data/history");
    let web = cluster.sh("coracle why --history deploy/web");
    assert_eq!((web.matches("placed on").count(), web.contains("web-next")), (1, false), "{web}");
    assert_eq!(ask_until(&cluster, "--history --tail 2", |page| page["more"] == true)["items"].items().len(), 2);

    assert!(cluster.run("coracle why --history --as lister").failed().contains("cannot list resource \"pods\""));
    cluster.sh("
        kubectl create role lister --verb list --resource pods
        kubectl create rolebinding lister --role lister --user lister");
    let limited = ask_until(&cluster, "--history --as lister", holds("status 7")).to_string();
    assert!(!limited.contains("[secret]") && !limited.contains("Failed to pull") && limited.contains("pods/log"));
    cluster.run("coracle why --history -A --as lister").failed();

    cluster.restart_with(&["--history-size=0"]);
    assert!(cluster.run("coracle why --history").failed().contains("keeps no history"));
}
