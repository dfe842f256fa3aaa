//! ServiceAccount tokens.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::*;

fn part(token: &str, index: usize) -> Value {
    let encoded = token.split('.').nth(index).expect("a part");
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(encoded).expect("base 64")).expect("JSON")
}

fn review(cluster: &Cluster, token: &str, audiences: &[&str]) -> Value {
    let spec = json!({"token": token, "audiences": audiences});
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": spec}).to_string();
    let answer = cluster.run_with_input("kubectl create -o json -f -", &review).succeeded();
    serde_json::from_str::<Value>(&answer).expect("JSON")["status"].clone()
}

#[test]
fn a_token_lasts_through_a_restart_and_ends_with_what_it_is_bound_to() {
    let mut cluster = Cluster::start(&["--api-only"]);
    cluster.sh(r#"kubectl create serviceaccount app
        kubectl create secret generic anchor
        kubectl run web --image=nginx --overrides='{"spec": {"serviceAccountName": "app"}}'"#);
    let [free, of_pod, of_secret] =
        ["", "Pod --bound-object-name web", "Secret --bound-object-name anchor"].map(|bound| {
            let flag = if bound.is_empty() { "" } else { "--bound-object-kind" };
            bearer(&cluster.kubectl(&format!("create token app {flag} {bound}")))
        });
    cluster.restart();
    let user = who(&cluster, &of_pod).unwrap();
    assert_eq!(user["username"], "system:serviceaccount:default:app");
    assert_eq!(user["extra"]["authentication.kubernetes.io/pod-name"], json!(["web"]));
    for (token, deletion) in [(&of_pod, "pod web"), (&of_secret, "secret anchor"), (&free, "serviceaccount app")] {
        assert_eq!(curl(&cluster, token, "/api").0, 200);
        cluster.kubectl(&format!("delete {deletion}"));
        wait_for_code(&cluster, token, "/api", 401);
    }
    cluster.kubectl("create serviceaccount app");
    assert_refused(who(&cluster, &free), "its ServiceAccount default/app is gone");
}

#[test]
fn audiences_lifetimes_and_signatures_are_checked() {
    let host = Host::sealed();
    host.sh("openssl genrsa -traditional -out signing.key 2048");
    let flags =
        ["--api-only", "--service-account-signing-key-file=signing.key", "--service-account-max-token-expiration=2h"];
    let cluster = Cluster::start_on(host, &flags);
    cluster.kubectl("create serviceaccount app");
    let token = cluster.kubectl("create token app --audience vault --duration 48h");
    let claims = part(&token, 1);
    assert_eq!(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(), 7200);
    assert_refused(who(&cluster, &bearer(&token)), "token audiences [\"vault\"] is invalid");
    assert_eq!(review(&cluster, &token, &["other", "vault"])["audiences"], json!(["vault"]));
    assert_eq!(review(&cluster, &token, &[])["authenticated"], Value::Null);
    assert!(cluster.run("kubectl create token app --duration 1m").failed().contains("less than 10 minutes"));

    let (signed, signature) = token.rsplit_once('.').unwrap();
    cluster.write("signature", BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap());
    cluster.run_with_input("openssl dgst -sha256 -prverify signing.key -signature signature", signed).succeeded();
    let document = |path| serde_json::from_str::<Value>(&cluster.kubectl(&format!("get --raw {path}"))).unwrap();
    assert_eq!(document("/.well-known/openid-configuration")["issuer"], claims["iss"]);
    assert_eq!(document("/openid/v1/jwks")["keys"][0]["kid"], part(&token, 0)["kid"]);

    let unsigned =
        format!("{}.{}.", BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#), token.split('.').nth(1).unwrap());
    assert_refused(who(&cluster, &bearer(&unsigned)), "the signing algorithm \"none\" is not accepted");
    assert_refused(who(&cluster, &bearer(&format!("{signed}.AAAA"))), "no known key made its signature");
    assert_refused(who(&cluster, &bearer("junk")), "invalid bearer token");
    assert!(!cluster.log().contains(signature));
}

#[test]
fn a_legacy_secret_is_filled_and_its_token_ends_when_it_is_replaced() {
    let cluster = Cluster::start(&["--no-local-node"]);
    cluster.apply(
        "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}\n---\n\
         {apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,\n\
         metadata: {name: legacy, annotations: {kubernetes.io/service-account.name: app}}}",
    );
    let read = |key: &str| format!("kubectl get secret legacy -o jsonpath='{{.data.{key}}}' | base64 -d");
    let token = cluster.wait_until(&read("token"), |token| !token.is_empty());
    assert_eq!(cluster.sh(&read(r"ca\.crt")), cluster.sh("cat data/pki/ca.crt"));
    assert_eq!(who(&cluster, &bearer(&token)).unwrap()["username"], "system:serviceaccount:default:app");
    let since = "-n kube-system configmap kube-apiserver-legacy-service-account-token-tracking";
    let since = cluster.get(since)["data"]["since"].as_str().unwrap().to_owned();
    let used = cluster.get("secret legacy")["metadata"]["labels"]["kubernetes.io/legacy-token-last-used"].take();
    let used = used.as_str().unwrap();
    assert!(
        since.len() == 10 && since.as_str() <= used && used <= cluster.sh("date -u +%F").as_str(),
        "{since} {used}"
    );
    cluster.kubectl("label secret legacy kubernetes.io/legacy-token-invalid-since=2020-01-01");
    wait_for_code(&cluster, &bearer(&token), "/api", 401);
    cluster.kubectl("label secret legacy kubernetes.io/legacy-token-invalid-since-");
    wait_for_code(&cluster, &bearer(&token), "/api", 200);
    cluster.kubectl(r#"patch secret legacy -p '{"data": {"token": null}}'"#);
    wait_for_code(&cluster, &bearer(&token), "/api", 401);
    cluster.kubectl("delete serviceaccount app");
    cluster.wait_for("kubectl get secrets -o name", "");
}
