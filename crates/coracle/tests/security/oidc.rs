//! ID tokens from a provider that the test plays. OpenSSL signs them.

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use coracle_model::Time;

use crate::*;

const TO_BASE_64: &str = "basenc --base64url -w0 | tr -d =";

struct Provider {
    url: String,
    /// Its discovery document, which holds its keys too.
    published: Arc<Mutex<Value>>,
}

impl Provider {
    fn start(host: &Host) -> Self {
        let published = Arc::<Mutex<Value>>::default();
        let document = published.clone();
        let url = serve(host, move |path, _| match path {
            "/.well-known/openid-configuration" | "/keys" => document.lock().expect("the document").clone(),
            _ => Value::Null,
        });
        let provider = Self { url, published };
        provider.rotate(host, "first");
        provider
    }

    fn rotate(&self, host: &Host, key: &str) {
        let modulus = host.sh(&format!(
            "openssl genrsa -out {key}.key 2048
             openssl rsa -in {key}.key -noout -modulus | cut -d= -f2 | basenc -d --base16 | {TO_BASE_64}"
        ));
        let keys = json!([{"kty": "RSA", "kid": key, "n": modulus, "e": "AQAB"}]);
        *self.published.lock().expect("the document") =
            json!({"issuer": self.url, "jwks_uri": format!("{}/keys", self.url), "keys": keys});
    }

    /// A token for ana, with `changes` to its claims.
    fn token(&self, host: &Host, key: &str, changes: Value) -> String {
        let mut claims = json!({
                "iss": self.url, "aud": ["coracle"], "sub": "42", "exp": Time::now().unix() + 3600,
                "email": "ana@example.com", "email_verified": true, "groups": ["dev"], "hd": "example.com",
        });
        changes.as_object().into_iter().flatten().for_each(|(claim, value)| claims[claim] = value.clone());
        let signed = [json!({"alg": "RS256", "kid": key}), claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let signature =
            host.run_with_input(&format!("openssl dgst -sha256 -sign {key}.key | {TO_BASE_64}"), &signed).succeeded();
        format!("{signed}.{signature}")
    }
}

#[test]
fn login_works_by_flags_and_follows_a_change_of_keys() {
    let host = Host::sealed();
    let provider = Provider::start(&host);
    let url = &provider.url;
    let flags = format!(
        "--api-only --oidc-issuer-url={url} --oidc-client-id=coracle --oidc-ca-file=service.crt --oidc-username-claim=email \
         --oidc-groups-claim=groups --oidc-groups-prefix=oidc: --oidc-required-claim=hd=example.com"
    );
    let cluster = Cluster::start_on(host, &flags.split_whitespace().collect::<Vec<_>>());
    cluster.kubectl("create clusterrolebinding dev --clusterrole=system:aggregate-to-view --group=oidc:dev");
    cluster.kubectl(&format!("config set-credentials ana --token={}", provider.token(&cluster, "first", json!({}))));
    cluster.wait_for("kubectl --user ana get namespace default -o name", "namespace/default");

    let login = |key, changes| who(&cluster, &bearer(&provider.token(&cluster, key, changes)));
    let ana = json!({"username": "ana@example.com", "groups": ["oidc:dev", "system:authenticated"]});
    assert_eq!(login("first", json!({})), Ok(ana.clone()));
    assert_refused(login("first", json!({"exp": 1})), "expired");
    assert_refused(login("first", json!({"exp": null})), "must have an expiry");
    assert_refused(login("first", json!({"aud": "other"})), "audiences");
    assert_refused(login("first", json!({"iss": "https://127.0.0.1:1"})), "invalid bearer token");
    assert_refused(login("first", json!({"email_verified": false})), "not verified");
    assert_refused(login("first", json!({"hd": "other.com"})), "\"hd\" lacks its required value");

    provider.rotate(&cluster, "second");
    assert_eq!(login("second", json!({})), Ok(ana));
    assert_refused(login("first", json!({"sub": "43"})), "no known key");
}

#[test]
fn a_configuration_file_maps_and_checks_claims_with_cel() {
    let host = Host::sealed();
    let provider = Provider::start(&host);
    let url = &provider.url;
    let authority = json!(host.sh("cat service.crt"));
    let config = format!(
        "\u{feff}apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
anonymous: {{enabled: true, conditions: [{{path: /livez}}, {{path: {PODS}}}]}}
jwt:
- issuer: {{url: '{url}', certificateAuthority: {authority}, audiences: [other, coracle], audienceMatchPolicy: MatchAny}}
  claimValidationRules:
  - {{expression: 'claims.?banned.orValue(false) == false', message: this account is banned}}
  claimMappings:
    username: {{expression: '\"corp:\" + claims.sub'}}
    groups: {{expression: 'claims.roles.split(\",\")'}}
    uid: {{claim: sub}}
    extra: [{{key: example.com/domain, valueExpression: claims.hd}}]
  userValidationRules:
  - {{expression: 'user.groups.all(group, !group.startsWith(\"system:\"))', message: no system groups}}
"
    );
    host.write("misspelt.yaml", config.replace("claimMappings", "claimMapping"));
    let refusal = host.run("coracle up --api-only --data-dir other --authentication-config misspelt.yaml").failed();
    assert!(refusal.contains("misspelt.yaml") && refusal.contains("claimMapping"), "{refusal}");
    host.write("config.yaml", config.replace('\n', "\r\n"));
    let cluster = Cluster::start_on(host, &["--api-only", "--authentication-config=config.yaml"]);

    let login = |changes| who(&cluster, &bearer(&provider.token(&cluster, "first", changes)));
    let groups = ["a", "b", "system:authenticated"];
    let ana =
        json!({"username": "corp:42", "uid": "42", "groups": groups, "extra": {"example.com/domain": ["example.com"]}});
    assert_eq!(login(json!({"roles": "a,b"})), Ok(ana));
    assert_refused(login(json!({"roles": "a", "banned": true})), "this account is banned");
    assert_refused(login(json!({"roles": "system:masters"})), "no system groups");
    assert_refused(login(json!({})), "reading the groups");
    let codes = ["/livez", "/version", PODS, "/api/v1/pods"].map(|path| curl(&cluster, "", path).0);
    assert_eq!(codes, [200, 401, 403, 401]);
}
