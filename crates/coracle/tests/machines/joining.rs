//! Tokens, certificates, and what a worker may see.

use coracle_auth::{Pki, Usage};
use coracle_testkit::{Cluster, Host, Signal, Switch, until};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{Pair, pod, run};

const MEMBERSHIP: &str = "data/pki/worker.json";

#[test]
fn a_server_of_one_machine_says_how_to_take_workers() {
    let cluster = Cluster::start(&["--no-local-node"]);
    let refusal = cluster.run("coracle token create --data-dir data").failed();
    assert!(refusal.contains("start it again with --host-network"), "{refusal}");
    let token = format!("abcdef.0123456789abcdef.{}", "0".repeat(64));
    let refusal = cluster.run(&format!("coracle join {} --token {token} --data-dir worker", cluster.url())).failed();
    assert!(refusal.contains("only with --host-network"), "{refusal}");
}

#[test]
fn a_token_expires_pins_the_ca_and_takes_no_name_that_is_in_use() {
    let switch = Switch::sealed();
    let server = Cluster::start_on(switch.host("a"), &["--host-network"]);
    let other = switch.host("b");
    let refusal = |token: &str, name: &str| {
        let refusal = other.run(&format!("coracle join {} --token {token} --node-name {name}", server.url())).failed();
        assert!(!refusal.contains(&token[7..23]), "the token is in the message: {refusal}");
        refusal
    };
    let create = |ttl: &str| server.sh(&format!("coracle token create --data-dir data --ttl {ttl}"));
    let (brief, token) = (create("1s"), create("1h"));

    assert!(refusal(&token, "a").contains("the Node a exists"));
    assert!(refusal(&format!("{}{}", &token[..24], "0".repeat(64)), "b").contains("that the token pins"));
    assert!(refusal(&token[..30], "b").contains("not one from"));
    let as_holder = format!(
        "kubectl --kubeconfig=/dev/null -s {} --insecure-skip-tls-verify --token {}",
        server.url(),
        &token[..23]
    );
    for resource in ["nodes", "secrets -A", "configmaps -n kube-system"] {
        assert!(other.run(&format!("{as_holder} get {resource}")).failed().contains("Forbidden"), "{resource}");
    }

    server.wait_for("coracle token list --data-dir data | tail -n +2 | cut -c-6", &token[..6]);
    assert!(refusal(&brief, "b").contains("has expired"));
    server.sh(&format!("coracle token delete {} --data-dir data", &token[..6]));
    assert!(refusal(&token, "b").contains("was deleted"));
    assert_eq!(server.kubectl("get nodes -o name"), "node/a");
    assert_eq!(other.sh("nft list tables"), "");
}

/// kubectl with the worker's own certificate.
fn as_node(pair: &Pair) -> String {
    pair.worker.sh(&format!("for part in key certificate authority; do jq -r .$part {MEMBERSHIP} >$part; done"));
    let files = "--client-key key --client-certificate certificate --certificate-authority authority";
    format!("kubectl --kubeconfig=/dev/null -s {} {files}", pair.server.url())
}

fn membership(worker: &Host) -> Value {
    serde_json::from_str(&worker.sh(&format!("cat {MEMBERSHIP}"))).expect("JSON")
}

/// Gives the stopped worker a certificate of that age, and returns its key.
fn age_certificate(pair: &Pair, days: i64) -> String {
    let issued = Timestamp::now() - SignedDuration::from_hours(days * 24);
    let pki = Pki::open(&pair.server.data_dir().join("pki")).expect("the keys");
    let old = pki
        .authority()
        .issue("system:node:b", Some("system:nodes"), &[], Usage::ClientAuth, issued)
        .expect("a certificate");
    let mut aged = membership(&pair.worker);
    (aged["certificate"], aged["key"]) = (json!(old.certificate_pem), json!(old.key_pem));
    pair.worker.write(MEMBERSHIP, aged.to_string());
    old.key_pem
}

#[test]
fn a_worker_whose_certificate_expired_joins_again_in_the_background_and_keeps_its_volumes() {
    let mut pair = Pair::start(&[]);
    pair.worker.down();
    pair.worker.write("data/volumes/kept", "data");
    age_certificate(&pair, 400);
    let Pair { server, worker, .. } = &pair;
    let join = "coracle join --detach --data-dir data";
    assert!(worker.run(join).failed().contains("certificate has expired"));

    let again = format!("{join} {} --token {}", server.url(), server.sh("coracle token create --data-dir data"));
    assert!(worker.run(&again).failed().contains("the Node b exists"));
    server.kubectl("delete node b");
    assert!(worker.sh(&again).starts_with("Joined"));
    run(server, &pod("after", "b"));
    assert_eq!(worker.sh("cat data/volumes/kept"), "data");
    assert!(worker.sh("coracle status --data-dir data").contains("running a worker"));

    let saved = server.folder().join("saved").display().to_string();
    server.sh(&format!("coracle snapshot save --data-dir data {saved}"));
    for action in ["save other".to_owned(), format!("restore --replace {saved}")] {
        assert!(worker.run(&format!("coracle snapshot {action} --data-dir data")).failed().contains("holds a worker"));
    }
}

#[test]
fn a_server_remembers_its_network_until_told_to_forget_it() {
    let mut cluster = Cluster::start(&["--no-local-node", "--host-network"]);
    let from_outside = format!("curl -skm9 {}/livez || echo closed", cluster.url());
    cluster.stop(Signal::TERM);
    let refusal = cluster.run("coracle up --data-dir data --no-local-node --node-ip 127.0.0.1").failed();
    assert!(refusal.contains("choose another with --node-ip"), "{refusal}");
    cluster.up();
    for (flags, answer) in [(None, "ok"), (Some("--forget-network"), "closed"), (None, "closed")] {
        cluster.restart_with(&Vec::from_iter(flags.into_iter().chain(["--no-local-node"])));
        assert_eq!(cluster.sh(&from_outside), answer, "{flags:?}");
    }
}

#[test]
fn a_worker_sees_only_what_its_pods_need_and_renews_its_certificate() {
    let mut pair = Pair::start(&[]);
    pair.server.sh("for name in used unused; do kubectl create secret generic $name --from-literal=word=$name; done");
    let mut own = pod("own", "b");
    own["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "used"}}]);
    let address = run(&pair.server, &own);
    run(&pair.server, &pod("foreign", "a"));
    assert_eq!(pair.server.kubectl("exec own -- sh -c 'echo $word'"), "used");

    let kubectl = as_node(&pair);
    pair.worker.sh(&format!("{kubectl} get secret/used pod/own node/b"));
    for request in
        ["get secret unused", "get secrets -A", "get pod foreign", "get pods", "get node a", "get configmaps"]
    {
        assert!(pair.worker.run(&format!("{kubectl} {request}")).failed().contains("Forbidden"), "{request}");
    }
    // Neither a stranger nor a node may use a node's port.
    for credentials in ["", "--cert certificate --key key"] {
        pair.worker.run(&format!("curl -skf {credentials} https://{}:10250/pods", pair.server.address())).failed();
    }

    pair.worker.stop(Signal::KILL);
    let old_key = age_certificate(&pair, 300);
    pair.worker.up();
    until("a new key", || membership(&pair.worker)["key"] != old_key);
    let kubectl = as_node(&pair);
    assert_eq!(
        pair.worker.sh(&format!("{kubectl} auth whoami -o jsonpath={{.status.userInfo.username}}")),
        "system:node:b"
    );
    assert_eq!(pair.server.kubectl("exec own -- hostname -i"), address);
    assert_eq!(pair.server.kubectl("get pod own -o jsonpath={..restartCount}"), "0");

    pair.worker.down();
    assert_eq!(pair.worker.sh("nft list tables; ip -br link | grep cor- || true"), "");
    assert!(pair.worker.run("coracle up --data-dir data").failed().contains("holds a worker"));
    pair.worker.up();
    pair.server.wait_for("kubectl exec own -- sh -c 'echo $word'", "used");
}
