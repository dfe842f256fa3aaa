//! Authentication and authorization, as their users meet them.

mod certificates;
mod default_roles;
mod modes;
mod oidc;
mod rbac;
mod tokens;

use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_testkit::{Cluster, Host, Webhook};
use serde_json::{Value, json};

const WHO_AM_I: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
const PODS: &str = "/api/v1/namespaces/default/pods";

/// Calls the API with curl and no credentials but those in `options`. Returns the code and the body.
fn curl(cluster: &Cluster, options: &str, path: &str) -> (u16, Value) {
    let server = "$(awk '/server:/ { gsub(/\"/, \"\"); print $2 }' data/kubeconfig)";
    let output = cluster
        .sh(&format!("curl -sS --http1.1 --cacert data/pki/ca.crt -w '%{{http_code}}' {options} \"{server}{path}\""));
    let (body, code) = output.split_at(output.len() - 3);
    (code.parse().expect("a code"), serde_json::from_str(body).unwrap_or_else(|_| json!(body)))
}

fn bearer(token: &str) -> String {
    format!("-H 'Authorization: Bearer {token}'")
}

/// The user that curl is with these options, or the message of its 401.
#[track_caller]
fn who(cluster: &Cluster, options: &str) -> Result<Value, String> {
    match curl(cluster, &format!("{options} -H 'Content-Type: application/json' -d '{{}}'"), WHO_AM_I) {
        (201, review) => Ok(review["status"]["userInfo"].clone()),
        (401, status) => Err(status["message"].as_str().expect("a message").into()),
        other => panic!("asking who {options} is: {other:?}"),
    }
}

#[track_caller]
fn assert_refused(outcome: Result<Value, String>, because: &str) {
    assert!(outcome.as_ref().is_err_and(|message| message.contains(because)), "expected {because:?}, got {outcome:?}");
}

/// Waits until a request gets `code`, since a change of roles reaches the authorizer through a watch.
#[track_caller]
fn wait_for_code(cluster: &Cluster, options: &str, path: &str, code: u16) {
    coracle_testkit::eventually(path, || match curl(cluster, options, path) {
        (found, _) if found == code => Ok(()),
        other => Err(format!("{other:?}")),
    });
}

/// Makes `NAME.crt` and `NAME.key`, signed by the CA with the prefix `authority`, or else by itself.
fn make_certificate(host: &Host, name: &str, subject: &str, authority: Option<&str>) {
    let signer = authority
        .map(|ca| format!("-CA {ca}.crt -CAkey {ca}.key -addext basicConstraints=CA:FALSE"))
        .unwrap_or_default();
    host.sh(&format!(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj {subject} {signer} \
         -keyout {name}.key -out {name}.crt"
    ));
}

/// Plays an HTTPS service, and returns its URL. Its certificate is `service.crt`, and `service.yaml` a kubeconfig for it.
fn serve(host: &Host, answer: impl Fn(&str, Value) -> Value + Send + Sync + 'static) -> String {
    let service = Webhook::start(answer).client_config("");
    let [url, certificate] = ["url", "caBundle"].map(|field| service[field].as_str().expect("a string"));
    host.write("service.crt", BASE64_STANDARD.decode(certificate).expect("base 64"));
    let kubeconfig = json!({
        "current-context": "service",
        "contexts": [{"name": "service", "context": {"cluster": "service"}}],
        "clusters": [{"name": "service", "cluster": {"server": format!("{url}/review"), "certificate-authority": "service.crt"}}],
    });
    host.write("service.yaml", kubeconfig.to_string());
    url.into()
}

fn presenting(name: &str) -> String {
    format!("--cert {name}.crt --key {name}.key")
}
