//! Does with the folder of `coracle envtest` what controller-runtime's envtest does, step by step.

use std::process::Child;

use base64::prelude::*;
use coracle_testkit::{Host, Signal, Webhook};
use rustix::process::{Pid, kill_process};
use serde_json::json;

/// envtest makes three authorities on P-256: for serving, for clients, and one whose key signs tokens.
const CERTIFICATES: &str = "mkdir certs; cd certs
new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
for ca in serving-ca client-cert-auth-ca sa-signer; do
  $new -subj /O=envtest/CN=envtest-environment -set_serial 0 -keyout $ca.key -out $ca.crt
done
issue() {
  $new -subj $2 -keyout $1.key -out $1.crt -CA $3.crt -CAkey $3.key -set_serial 1 -addext basicConstraints=CA:FALSE \
    -addext keyUsage=digitalSignature,keyEncipherment -addext extendedKeyUsage=$4 ${5:+-addext $5}
}
issue apiserver /O=envtest/CN=localhost serving-ca serverAuth subjectAltName=DNS:localhost,IP:127.0.0.1
issue admin /O=system:masters/CN=admin client-cert-auth-ca clientAuth
issue jane /CN=jane client-cert-auth-ca clientAuth";
const ETCD: &str = "--advertise-client-urls=http://127.0.0.1:4001 --data-dir=etcd-data
    --listen-client-urls=http://127.0.0.1:4001 --listen-peer-urls=http://127.0.0.1:4002";
const API_SERVER: &str = "--allow-privileged=true --authorization-mode=RBAC --bind-address=127.0.0.1 --cert-dir=certs
    --client-ca-file=certs/client-cert-auth-ca.crt --disable-admission-plugins=ServiceAccount
    --etcd-servers=http://127.0.0.1:4001 --secure-port=4003 --service-account-issuer=https://127.0.0.1:4003/
    --service-account-key-file=certs/sa-signer.crt --service-account-signing-key-file=certs/sa-signer.key
    --service-cluster-ip-range=10.0.0.0/24 --feature-gates=SidecarContainers=true --runtime-config=api/alpha=false";
const KUBECTL: &str = "assets/kubectl --server=https://127.0.0.1:4003/ --certificate-authority=certs/serving-ca.crt";

struct Process(Child);

impl Process {
    fn start(host: &Host, name: &str, flags: &str, health: &str) -> Self {
        let help = host.sh(&format!("assets/{name} --help"));
        assert!(!help.contains("--insecure-port") && !help.contains("--unsafe-no-fsync"), "{help}");
        let mut command = host.command(host.folder().join("assets").join(name));
        let process =
            Self(command.args(flags.split_whitespace()).stdout(std::process::Stdio::null()).spawn().expect("starting"));
        host.wait_for(&format!("curl -sk -o /dev/null -w '%{{http_code}}' {health}"), "200");
        process
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).expect("signalling");
        self.0.wait().expect("waiting");
    }
}

#[test]
fn envtest_gets_an_api_server_with_its_own_certificates_and_webhooks() {
    let host = Host::sealed();
    assert_eq!(host.sh("coracle envtest assets >&2; coracle envtest assets"), host.sh("realpath assets"));
    host.sh(CERTIFICATES);
    let _etcd = Process::start(&host, "etcd", ETCD, "http://127.0.0.1:4001/health");
    let start = || Process::start(&host, "kube-apiserver", API_SERVER, "https://127.0.0.1:4003/healthz");
    let server = start();
    let kubectl = |user: &str| format!("{KUBECTL} --client-certificate=certs/{user}.crt --client-key=certs/{user}.key");
    let admin = |arguments: &str| host.sh(&format!("{} {arguments}", kubectl("admin")));
    assert_eq!(admin("get namespace default -o name"), "namespace/default");
    assert_eq!(admin("get service kubernetes -o jsonpath={.spec.clusterIP}"), "10.0.0.1");

    let webhook = Webhook::start(|path, review| {
        let mut response = json!({"uid": review["request"]["uid"], "allowed": true});
        if path == "/mutate" {
            let patch = json!([{"op": "add", "path": "/metadata/labels", "value": {"seen": "yes"}}]);
            (response["patch"], response["patchType"]) =
                (json!(BASE64_STANDARD.encode(patch.to_string())), json!("JSONPatch"));
        } else {
            response["allowed"] = json!(review["request"]["name"] != "bad");
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    });
    // envtest puts a slash before a path that has one already.
    let configuration = |kind: &str, path: &str| {
        let rule = json!({"apiGroups": ["example.com"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["widgets"]});
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{kind}WebhookConfiguration"), "metadata": {"name": "w"},
            "webhooks": [{
                "name": "w.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": [rule],
                "clientConfig": webhook.client_config(&format!("/{path}")),
            }],
        })
    };
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    });
    host.write(
        "install.json",
        format!("{definition}{}{}", configuration("Mutating", "/mutate"), configuration("Validating", "/judge")),
    );
    admin("create -f install.json");
    host.wait_until(&format!("{} get --raw /apis/example.com/v1", kubectl("admin")), |listed| {
        listed.contains("widgets")
    });
    let create = |name: &str| {
        let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}});
        host.run_with_input(
            &format!("{} create -f - -o jsonpath={{.metadata.labels.seen}}", kubectl("admin")),
            &widget.to_string(),
        )
    };
    assert_eq!(create("good").succeeded(), "yes");
    assert!(create("bad").failed().contains("denied the request"));

    // Pods need no ServiceAccount, no loop runs, and RBAC holds for users and for tokens.
    admin("run idle --image=none --privileged");
    assert_eq!(admin("get serviceaccounts,nodes -o name"), "");
    assert!(host.run(&format!("{} get pods", kubectl("jane"))).failed().contains("User \"jane\" cannot list"));
    admin("create serviceaccount robot");
    let token = admin("create token robot");
    assert!(host.sh(&format!("{KUBECTL} --token={token} auth whoami")).contains("system:serviceaccount:default:robot"));

    drop(server);
    let _server = start();
    assert_eq!(admin("get widgets -o name"), "widget.example.com/good");
    let gated = host.run("assets/kube-apiserver --etcd-servers=http://127.0.0.1:4001 --feature-gates=A=true");
    assert!(gated.failed().contains("--feature-gates=A=true is not supported"));
}

#[test]
fn a_folder_with_the_real_programs_is_not_overwritten() {
    let host = Host::sealed();
    assert!(
        host.run("mkdir assets; echo real >assets/etcd; coracle envtest assets").failed().contains("another program")
    );
    assert_eq!(host.sh("ls assets; cat assets/etcd"), "etcd\nreal");
}
