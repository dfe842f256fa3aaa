//! `coracle snapshot`, between both back ends.

use coracle_testkit::{Cluster, Etcd, Signal};

use crate::{WIDGETS, revision};

const SECRET: &str = "get secret kept -o jsonpath='{.metadata.uid} {.data.word} {.metadata.managedFields[0].manager}'";

#[test]
fn a_live_cluster_moves_to_etcd_and_back_with_its_credentials() {
    let mut cluster = Cluster::start(&["--api-only"]);
    let etcd = Etcd::start(&cluster, &[]);
    cluster.apply(WIDGETS);
    cluster.sh("kubectl create secret generic kept --from-literal word=sesame; kubectl create sa robot
        kubectl create service nodeport web --tcp 80 --node-port 30080
        kubectl create token robot >token; cp data/kubeconfig first.kubeconfig");
    let secret = cluster.kubectl(SECRET);

    let to_etcd = format!("--etcd {}", etcd.url);
    let elsewhere = format!("{to_etcd} --etcd-prefix /second");
    for (step, flags) in [&to_etcd, &elsewhere, "", ""].into_iter().enumerate() {
        cluster.sh(&format!("coracle snapshot save --data-dir data saved{step}; kubectl create configmap lost"));
        assert_eq!(cluster.sh(&format!("stat -c %a saved{step}")), "600");
        let before = revision(&cluster);
        cluster.stop(Signal::TERM);
        // The last restore has nothing of the old cluster to go by.
        let clear = if step == 3 { "rm -r data;" } else { "" };
        cluster.sh(&format!("{clear} coracle snapshot restore --data-dir data --replace saved{step} {flags}"));
        cluster.up();
        assert_eq!(cluster.data_dir().join("store/objects.log").exists(), flags.is_empty());

        assert!(revision(&cluster) > before);
        assert_eq!(cluster.kubectl(&format!("--kubeconfig first.kubeconfig {SECRET}")), secret);
        let review = r#"jq -Rc '{apiVersion: "authentication.k8s.io/v1", kind: "TokenReview", spec: {token: .}}' token |
            kubectl create -f - -o jsonpath={.status.authenticated}"#;
        assert_eq!(cluster.sh(review), "true");
        assert!(cluster.run("kubectl get configmap lost").failed().contains("NotFound"));
        let taken = cluster.run("kubectl create service nodeport other --tcp 80 --node-port 30080").failed();
        assert!(taken.contains("already allocated"), "{taken}");
        let resumed = cluster.kubectl(&format!("get --raw '/api/v1/configmaps?watch=1&resourceVersion={before}'"));
        assert!(resumed.contains("Expired"), "{resumed}");
        cluster.kubectl("get widgets");
    }
}

#[test]
fn nothing_is_overwritten_unasked_and_a_damaged_store_is_replaced_only_by_a_restore() {
    let mut cluster = Cluster::start(&["--api-only"]);
    let etcd = Etcd::start(&cluster, &[]);
    let refuses = |cluster: &Cluster, command: &str, words: &str| {
        let refusal = cluster.run(&format!("coracle {command}")).failed();
        assert!(refusal.contains(words), "{refusal}");
    };
    cluster.sh("kubectl create configmap kept; coracle snapshot save --data-dir data saved; head -c -99 saved >cut");
    refuses(&cluster, "snapshot save --data-dir data saved", "saved exists");
    refuses(&cluster, "snapshot restore --data-dir data --replace saved", "is in use");
    refuses(&cluster, "snapshot restore --data-dir new cut", "cut short");
    refuses(&cluster, "snapshot restore --data-dir new data/settings.json", "not a snapshot");
    cluster.sh(&format!("test ! -e new; coracle snapshot restore --data-dir new saved --etcd {}", etcd.url));
    let again = format!("snapshot restore --data-dir newer --replace saved --etcd {}", etcd.url);
    refuses(&cluster, &again, "already holds a cluster");
    refuses(&cluster, "up --api-only --data-dir new --etcd-prefix /typo", "is not in etcd under /typo");

    cluster.stop(Signal::TERM);
    refuses(&cluster, "snapshot restore --data-dir data saved", "pass --replace");
    refuses(&cluster, &format!("up --api-only --data-dir data --etcd {}", etcd.url), "is in the embedded store");
    for (offset, words) in [(5000, "is damaged at byte"), (8, "has format 255")] {
        cluster.sh(&format!(r"printf '\xff' | dd of=data/store/objects.log bs=1 seek={offset} conv=notrunc"));
        cluster.sh("cp data/store/objects.log damaged");
        refuses(&cluster, "up --api-only --data-dir data", words);
        cluster.sh("cmp damaged data/store/objects.log");
    }
    cluster
        .sh("coracle snapshot restore --data-dir data --replace saved; cmp damaged data/store/replaced-*/objects.log");
    cluster.up();
    cluster.kubectl("get configmap kept");
}
