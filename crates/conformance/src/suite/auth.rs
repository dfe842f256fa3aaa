//! ServiceAccounts, tokens, reviews and certificate requests.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use coracle_client::{Access, Https};
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents,
    UnparsedPublicKey,
};
use serde_json::{Value, json};

use crate::kit::{Document, JSON, Read, Reply, Test, eventually, until};

cases![
    mounted_token,
    automount,
    requested_token,
    issuer_discovery,
    root_certificate,
    access_reviews,
    certificate_request
];

const ACCOUNT: &str = "system:serviceaccount:<ns>:default";

fn review(t: &Test, token: &str, audiences: &[&str]) -> Value {
    t.create("tokenreviews", "", &json!({"spec": {"token": token, "audiences": audiences}}))["status"].take()
}

fn token(t: &Test) -> String {
    let request = r#"{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}"#;
    t.send("POST", "serviceaccounts/default/token", JSON, request).ok().at("status.token").text().into()
}

fn get_with(t: &Test, token: &str, path: &str) -> Reply {
    let access =
        Access { token: Some(token.into()), plugin: None, certificate: None, key: None, ..t.cluster.access.clone() };
    t.cluster.send(&Https::new(&access).expect("a client"), "GET", &t.url(path), JSON, "")
}

fn mounted_token(t: &Test) {
    let spec = "{volumes: [{name: v,
        projected: {sources: [{serviceAccountToken: {path: token, audience: vault, expirationSeconds: 3600}}]}}],
        containers: [{volumeMounts: [{name: v, mountPath: /v}]}]}";
    let pod = t.running("client", spec);
    let read = |file: &str| t.sh("client", &format!("cat /var/run/secrets/kubernetes.io/serviceaccount/{file}"));
    assert_eq!(read("namespace"), t.namespace);
    assert_eq!(read("ca.crt"), t.get("configmaps/kube-root-ca.crt")["data"]["ca.crt"].text().trim());
    let extra = json!({
        "authentication.kubernetes.io/pod-name": ["client"],
        "authentication.kubernetes.io/pod-uid": [pod.at("metadata.uid")],
        "authentication.kubernetes.io/node-name": [pod.at("spec.nodeName")],
        "authentication.kubernetes.io/credential-id": ["~JTI="],
    });
    let groups = ["system:authenticated", "system:serviceaccounts", "system:serviceaccounts:<ns>"];
    let known = json!({"authenticated": true, "user": {"username": ACCOUNT, "groups": groups, "extra": extra}});
    t.check(&review(t, &read("token"), &[]), &known);
    let projected = t.sh("client", "cat /v/token");
    t.check(&review(t, &projected, &["vault"]), &known);
    t.check(&review(t, &projected, &[]), "{authenticated: false}");
}

fn automount(t: &Test) {
    for (name, account) in [("unset", None), ("mounts", Some(true)), ("opts-out", Some(false))] {
        t.create("serviceaccounts", name, &json!({"automountServiceAccountToken": account}));
        for pod in [None, Some(true), Some(false)] {
            let spec =
                json!({"spec": {"serviceAccountName": name, "automountServiceAccountToken": pod, "containers": [{}]}});
            let made = t.create("pods?dryRun=All", "client", &spec);
            let mount = "{volumeMounts: [{mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]}";
            assert_eq!(
                t.matches(&made["spec"]["containers"][0], mount).is_ok(),
                pod.or(account).unwrap_or(true),
                "{spec}"
            );
        }
    }
}

fn requested_token(t: &Test) {
    t.check(&review(t, &token(t), &[]), &json!({"authenticated": true, "error": null, "user": {"username": ACCOUNT}}));
    t.check(&review(t, "not-a-token", &[]), "{authenticated: false}");
}

fn issuer_discovery(t: &Test) {
    t.running("client", "{}");
    let token = t.sh("client", "cat /var/run/secrets/kubernetes.io/serviceaccount/token");
    let from_the_pod = |path: &str| eventually(path, || t.try_sh("client", &format!("agent api {path}"))).read(t);
    let decode = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text).expect("base64");
    let (signed, signature) = token.rsplit_once('.').expect("a JWT");
    let parts: Vec<Value> =
        signed.split('.').map(|part| serde_json::from_slice(&decode(part)).expect("JSON")).collect();
    t.check(&parts[1], &json!({"sub": ACCOUNT, "kubernetes.io": {"namespace": "<ns>"}}));
    let expected =
        json!({"issuer": parts[1]["iss"], "jwks_uri": "*", "id_token_signing_alg_values_supported": [parts[0]["alg"]]});
    t.check(&from_the_pod("/.well-known/openid-configuration"), &expected);
    let keys = from_the_pod("/openid/v1/jwks");
    let part = |name: &str| decode(keys["keys"].find("kid", parts[0]["kid"].text())[name].text());
    let (signed, signature) = (signed.as_bytes(), decode(signature));
    let verified = match parts[0]["alg"].text() {
        "RS256" => RsaPublicKeyComponents { n: part("n"), e: part("e") }.verify(
            &RSA_PKCS1_2048_8192_SHA256,
            signed,
            &signature,
        ),
        name => UnparsedPublicKey::new(
            if name == "ES384" { &ECDSA_P384_SHA384_FIXED } else { &ECDSA_P256_SHA256_FIXED },
            [vec![4], part("x"), part("y")].concat(),
        )
        .verify(signed, &signature),
    };
    assert!(verified.is_ok(), "no key of {keys} signed the token");
}

fn root_certificate(t: &Test) {
    let path = "configmaps/kube-root-ca.crt";
    let published = json!({"data": t.wait(path, "{data: {ca.crt: '~BEGIN CERTIFICATE'}}")["data"]});
    t.delete(path);
    t.wait(path, &published);
    t.update(path, "{data: {ca.crt: spoilt}}");
    t.wait(path, &published);
}

fn access_reviews(t: &Test) {
    let token = token(t);
    let listing = json!({"verb": "list", "resource": "configmaps", "namespace": "<ns>"});
    let spec = json!({"spec": {"user": ACCOUNT, "resourceAttributes": listing}});
    let verdicts = || {
        let [wide, local] = ["subjectaccessreviews", "localsubjectaccessreviews"]
            .map(|kind| t.create(kind, "", &spec).at("status.allowed").flag());
        [wide, local, get_with(t, &token, "configmaps").code == 200]
    };
    assert_eq!(verdicts(), [false; 3]);
    t.create("roles", "reader", "{rules: [{apiGroups: [''], resources: [configmaps], verbs: [list]}]}");
    t.create(
        "rolebindings",
        "reader",
        "{roleRef: {kind: Role, name: reader}, subjects: [{kind: ServiceAccount, name: default}]}",
    );
    until("the role to count", || verdicts() == [true; 3]);
}

fn certificate_request(t: &Test) {
    let (key, parameters) = (rcgen::KeyPair::generate().expect("a key"), rcgen::CertificateParams::default());
    let request = parameters.serialize_request(&key).and_then(|request| request.pem()).expect("a request");
    t.set("request", BASE64_STANDARD.encode(request));
    t.set("certificate", BASE64_STANDARD.encode(parameters.self_signed(&key).expect("a certificate").pem()));
    let (mine, own) = (
        "certificatesigningrequests?fieldSelector=spec.signerName=example.com/<ns>",
        "certificatesigningrequests/<ns>",
    );
    let mut watch = t.watch(mine);
    let spec =
        "{spec: {signerName: example.com/<ns>, request: <request>, usages: [server auth], expirationSeconds: 3600}}";
    for name in ["<ns>", "<ns>-2"] {
        t.check(
            &t.create("certificatesigningrequests", name, spec),
            "{spec: {username: '*', expirationSeconds: 3600}}",
        );
        watch.next_is("ADDED", spec);
    }
    let approval = "{status: {conditions: [{type: Approved, status: 'True', reason: Tested}]}}";
    let steps = [
        ("", "{metadata: {labels: {a: b}}}"),
        ("/approval", approval),
        ("/status", "{status: {certificate: <certificate>}}"),
    ];
    for (part, change) in steps {
        let path = format!("{own}{part}");
        t.patch(&path, change);
        watch.next_is("MODIFIED", change);
        t.check(&t.update(&path, change), change);
        t.check(&t.get(&path), change);
        watch = t.watch(mine);
    }
    t.remove(own);
    t.delete(mine);
    t.count(mine, 0, "{}");
}
