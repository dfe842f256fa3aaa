//! ResourceQuota, with its controller.

use coracle_testkit::Cluster;
use serde_json::json;

use crate::{admitted, pod, refused};

const USED: &str = "{.status.used.configmaps}";

#[test]
fn concurrent_creates_never_exceed_a_quota_and_deletes_free_it() {
    let cluster = Cluster::start(&[]);
    cluster.wait_for("kubectl get configmap kube-root-ca.crt -o jsonpath={.metadata.name}", "kube-root-ca.crt");
    cluster.kubectl("create quota few --hard=configmaps=6");
    cluster.wait_for_field("quota few", USED, "1");
    let outcomes = cluster.sh("for n in $(seq 12); do kubectl create configmap c$n 2>&1 & done; wait");
    assert_eq!(outcomes.matches("created").count(), 5, "{outcomes}");
    assert_eq!(
        outcomes
            .matches("exceeded quota: few, requested: configmaps=1, used: configmaps=6, limited: configmaps=6")
            .count(),
        7
    );

    cluster.kubectl("delete configmaps --field-selector=metadata.name!=kube-root-ca.crt");
    cluster.wait_for_field("quota few", USED, "1");
    // What a write leaves that claims its share and then fails.
    cluster.kubectl(r#"patch quota few --subresource=status -p '{"status":{"used":{"configmaps":"2"}}}'"#);
    cluster.wait_for_field("quota few", USED, "1");
}

#[test]
fn a_scoped_quota_counts_only_its_own_pods() {
    let cluster = Cluster::start(&[]);
    cluster.kubectl("create quota timed --hard=requests.cpu=1 --scopes=Terminating");
    let asking = |name, cpu: &str| {
        let container = json!({"name": "web", "image": "web:1", "resources": {"requests": {"cpu": cpu}}});
        pod(name, json!({"activeDeadlineSeconds": 3600, "schedulerName": "none", "containers": [container]}))
    };
    refused(
        &cluster,
        &pod("a", json!({"activeDeadlineSeconds": 60})),
        "failed quota: timed: must specify requests.cpu for: web",
    );
    admitted(&cluster, &pod("a", json!({})), |_| true);
    cluster.apply(&asking("first", "600m"));
    refused(
        &cluster,
        &asking("second", "500m"),
        "requested: requests.cpu=500m, used: requests.cpu=600m, limited: requests.cpu=1",
    );
    cluster.kubectl(r#"patch pod first --subresource=status -p '{"status":{"phase":"Succeeded"}}'"#);
    admitted(&cluster, &asking("second", "500m"), |_| true);
}
