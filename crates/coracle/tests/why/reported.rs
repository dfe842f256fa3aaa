//! Causes that other programs report. On an API with no loops, the test writes what they would.

use coracle_testkit::Cluster;

use crate::ask_until;

const HELPERS: &str = r#"
status() { kubectl patch "$1" --subresource status --type merge -p "{\"status\": $2}"; }
placed() { kubectl run "$1" --image a --overrides '{"spec": {"nodeName": "full"}}'; }
waits() {
  placed "$1"
  status "pod/$1" '{"startTime": "2025-01-01T00:00:00Z",
    "containerStatuses": [{"name": "'"$1"'", "image": "a", "imageID": "", "ready": false,
    "restartCount": 0, "state": {"waiting": {"reason": "'"$2"'", "message": "'"$3"'"}}}]}'
}
refused() { status "pod/$1" '{"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/1 nodes"}]}'; }
warn() {
  kubectl get "$1" -o json | jq --arg reason "$2" --arg message "${3:-it failed}" '{apiVersion: "v1", kind: "Event",
    metadata: {generateName: "e"}, type: "Warning", reason: $reason, message: $message,
    involvedObject: ({kind} + (.metadata | {name, namespace, uid}))}' | kubectl create -f -
}
cannot_create() { kubectl create job "$1" --image a; warn "job/$1" FailedCreate "$2"; }
"#;
const SET_UP: &str = r#"
kubectl create serviceaccount default
kubectl create configmap kube-root-ca.crt --from-literal ca.crt=none
kubectl create deployment ignored --image a
kubectl create service externalname far --external-name far.example --tcp 80
echo '{"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": {"name": "other"},
  "spec": {"controller": "example.com/other"}}' | kubectl create -f -
kubectl create ingress quiet --class other --rule '/*=far:80'
"#;
const FULL_NODE: &str = r#"
echo '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "full"}}' | kubectl create -f -
kubectl patch node/full --type merge -p '{"spec": {"taints": null}}'
status node/full '{"allocatable": {"pods": "1"}, "conditions": [{"type": "Ready", "status": "True"}]}'
placed tenant
"#;
/// What is requested of the node adds up to more than 64 bits hold.
const OVERBOOKED_NODE: &str = r#"
status node/full '{"allocatable": {"memory": "1Gi"}}'
asks() { kubectl run "$1" --image a --overrides '{"spec": {"nodeName": "'"$2"'", "resources": {"requests": {"memory": "7Ei"}}}}'; }
asks hog-1 full; asks hog-2 full; asks hog-3 ''; refused hog-3
"#;
const PRESSED_NODE: &str = r#"
status node/full '{"conditions": [{"type": "Ready", "status": "True"}, {"type": "DiskPressure", "status": "True"}]}'
"#;

/// A cause, what brings it about, and what to ask. Each builds on those before it.
const CASES: [(&str, &str, &str); 17] = [
    ("api-refuses", "kubectl create configmap Bad --dry-run=client -o json > bad.json", "-f bad.json"),
    ("admission-denied", "cannot_create denied 'admission webhook \"a.example\" denied the request: no'", "job/denied"),
    ("pod-refused", "cannot_create invalid 'Pod \"invalid\" is invalid: spec.hostname: Invalid value'", "job/invalid"),
    ("no-nodes", "kubectl run homeless --image a; refused homeless", "pod/homeless"),
    ("too-many-pods", FULL_NODE, "pod/homeless"),
    ("sandbox-failed", "waits sandbox ContainerCreating ''; warn pod/sandbox FailedCreatePodSandBox", "pod/sandbox"),
    ("image-unauthorized", "waits private ErrImagePull '401 Unauthorized'", "pod/private"),
    ("registry-rate-limit", "waits eager ErrImagePull '429 Too Many Requests'", "pod/eager"),
    ("image-wrong-platform", "waits foreign ErrImagePull 'no match for platform in manifest'", "pod/foreign"),
    ("image-pull-failed", "waits large ErrImagePull 'write: input/output error'", "pod/large"),
    ("container-config", "waits odd CreateContainerConfigError 'failed to prepare subPath'", "pod/odd"),
    (
        "backend-unhealthy",
        "kubectl create ingress loud --class other --rule '/*=far:80'; warn ingress/loud Sync",
        "ing/loud",
    ),
    ("controller-not-running", "true", "deploy/ignored"),
    ("unschedulable", r#"status node/full '{"allocatable": {"pods": "99"}}'"#, "pod/homeless"),
    ("ingress-no-address", "true", "ing/quiet"),
    ("insufficient-resources", OVERBOOKED_NODE, "pod/hog-3"),
    ("node-pressure", PRESSED_NODE, "node/full"),
];

#[test]
fn what_other_programs_report_is_named() {
    let cluster = Cluster::start(&["--api-only"]);
    cluster.sh(SET_UP);
    for (cause, script, question) in CASES {
        cluster.sh(&format!("{HELPERS}{script}"));
        ask_until(&cluster, question, |report| report["findings"][0]["cause"] == cause);
    }
}
