//! The flags and the file that configure plugins.

use coracle_testkit::{Cluster, Host};
use serde_json::json;

use crate::{admitted, pod, refused};

const FLAG: &str = "--admission-control-config-file=admission.yaml";
const ADMISSION: &str = "\u{feff}apiVersion: apiserver.config.k8s.io/v1\r
kind: AdmissionConfiguration\r
plugins: [{name: PodSecurity, path: security.yaml}]\r
";
const SECURITY: &str = "apiVersion: pod-security.admission.config.k8s.io/v1
kind: PodSecurityConfiguration
defaults: {enforce: baseline, enforce-version: v1.30}
exemptions: {namespaces: [kube-system], usernames: [trusted], runtimeClasses: [boxed]}
";

#[test]
fn pod_security_has_defaults_and_exemptions() {
    let host = Host::sealed();
    host.write("admission.yaml", ADMISSION);
    host.write("security.yaml", SECURITY);
    let cluster = Cluster::start_on(host, &["--api-only", "--disable-admission-plugins=ServiceAccount", FLAG]);
    let nosy = pod("nosy", json!({"hostPID": true}));
    refused(&cluster, &nosy, r#"violates PodSecurity "baseline:v1.30""#);
    for exempt in ["--namespace=kube-system", "--as=trusted --as-group=system:masters"] {
        cluster.run_with_input(&format!("kubectl create --dry-run=server {exempt} -f -"), &nosy).succeeded();
    }
    cluster.kubectl("label namespace default pod-security.kubernetes.io/enforce=privileged");
    admitted(&cluster, &nosy, |pod| pod["spec"]["hostPID"] == true);

    cluster.apply("---\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: boxed}, handler: boxed}");
    cluster.apply(&pod("boxed", json!({"hostPID": true, "runtimeClassName": "boxed"})));
    cluster.apply(&nosy);
    let stricter = cluster.run("kubectl label namespace default pod-security.kubernetes.io/enforce-");
    assert!(stricter.stderr.contains("Warning: nosy: host namespaces"), "{}", stricter.stderr);
}

#[test]
fn a_configuration_that_would_not_be_enforced_stops_the_start() {
    let host = Host::sealed();
    for (right, wrong, reason) in [
        ("name: PodSecurity", "name: EventRateLimit", "only PodSecurity can be configured"),
        ("security.yaml", "absent.yaml", "absent.yaml: No such file"),
        ("baseline", "strict", "must be one of privileged, baseline, restricted"),
        ("enforce:", "enforced:", "unknown field defaults.enforced"),
        ("usernames", "users", "unknown field `users`"),
    ] {
        host.write("admission.yaml", ADMISSION.replace(right, wrong));
        host.write("security.yaml", SECURITY.replace(right, wrong));
        let refusal = host.run(&format!("timeout 60 $CORACLE up --api-only {FLAG}")).failed();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn flags_say_how_long_a_pod_tolerates_an_outage() {
    let cluster = Cluster::start(&[
        "--api-only",
        "--disable-admission-plugins=ServiceAccount",
        "--default-not-ready-toleration-seconds=7",
        "--default-unreachable-toleration-seconds=9",
    ]);
    let seconds = cluster.kubectl("run web --image=web:1 -o jsonpath={.spec.tolerations[*].tolerationSeconds}");
    assert_eq!(seconds, "7 9");
}
