//! The chart of `helm create`, from its installation to its removal.

use coracle_testkit::{Cluster, Registry, patience};

#[test]
fn a_chart_is_installed_tested_upgraded_rolled_back_and_uninstalled() {
    let cluster = Cluster::start(&[]);
    let _registry = Registry::start(&cluster);
    cluster.sh("helm create web && sed -i 's|image: busybox|image: localhost:5000/busybox:1|' web/templates/tests/*");
    let helm = |arguments: &str| cluster.sh(&format!("helm {arguments} --timeout={}s", patience().as_secs()));
    let image = |tag| format!("--set-string image.repository=localhost:5000/nginx,image.tag={tag}");
    let running =
        || cluster.kubectl("get deployment web -o jsonpath='{.status.updatedReplicas} {..containers[0].image}'");

    helm(&format!("install web ./web --wait {}", image("1.27")));
    assert_eq!(cluster.get("deployment web")["status"]["readyReplicas"], 1);
    // Its pod does not try twice, so the Service must have its endpoint first.
    cluster.wait_until("curl -sf -m 5 $(kubectl get service web -o jsonpath={.spec.clusterIP})/ready", |_| true);
    assert!(helm("test web").contains("Succeeded"));

    helm(&format!("upgrade web ./web --wait --set replicaCount=2 {}", image("1.28")));
    assert_eq!(running(), "2 localhost:5000/nginx:1.28");
    helm("rollback web 1 --wait");
    assert_eq!(running(), "1 localhost:5000/nginx:1.27");
    assert_eq!(cluster.sh("helm history web -o json | jq -r '.[].status' | xargs"), "superseded superseded deployed");

    helm("uninstall web --wait");
    let left = "kubectl get deployments,replicasets,pods,services,secrets -o name | xargs";
    cluster.wait_for(left, "pod/web-test-connection service/kubernetes");
}
