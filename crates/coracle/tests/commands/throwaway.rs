//! `coracle run`, and `--apply`.

use coracle_testkit::Host;

use crate::lifecycle::HOST_STATE;

const HELLO: &str = "apiVersion: v1
kind: Pod
metadata: {name: hello, namespace: shop}
spec:
  serviceAccountName: clerk
  containers:
    - name: hello
      image: coracle.local/hello
";
const SHOP: &str = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: clerk, namespace: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
";

fn host() -> Host {
    let host = Host::sealed();
    host.sh("mkdir scratch manifests");
    let scratch = host.folder().join("scratch");
    host.with_env("TMPDIR", &scratch.to_string_lossy())
}

/// All that a throwaway cluster could leave behind.
fn traces() -> String {
    format!("{HOST_STATE}; ls -A scratch; grep -ls \"$PWD/scratc[h]\" /proc/[0-9]*/cmdline || true")
}

#[test]
fn the_command_gets_the_streams_and_its_status_is_passed_on() {
    let host = host();
    let before = host.sh(&traces());
    let ran = host.run_with_input("coracle run -- sh -c 'cat; kubectl get nodes -o name; exit 7'", "typed\n");
    assert_eq!((ran.code, ran.stdout.as_str(), ran.stderr.as_str()), (7, "typed\nnode/testhost", ""));
    for (rest, status) in [
        ("-- true", 0),
        ("-- no-such-program", 127),
        ("-- sh -c 'kill -9 $$'", 137),
        ("--pod-cidr 10.0.0.0/30 -- true", 125),
    ] {
        assert_eq!(host.run(&format!("coracle run --api-only {rest}")).code, status, "{rest}");
    }
    assert_eq!(host.sh(&traces()), before);
}

#[test]
fn a_failure_is_explained() {
    let host = host();
    host.write("manifests/all.yaml", format!("{SHOP}---\n{HELLO}  nodeSelector: {{disk: gold}}\n"));
    let unscheduled = "kubectl -n shop wait --for=condition=PodScheduled=false pod/hello --timeout=90s";
    let error = host.run(&format!("coracle run --apply manifests -- sh -c '{unscheduled}; false'")).failed();
    assert!(error.contains("hello") && error.contains("disk=gold"), "{error}");
}

#[test]
fn nothing_is_left_after_any_signal_to_either_process() {
    let host = host();
    host.write("manifests/all.yaml", format!("{SHOP}---\n{HELLO}"));
    let before = host.sh(&traces());
    let daemon = "$(coracle status | grep -o 'process [0-9]*' | cut -d' ' -f2)";
    for (ending, status) in [
        ("kill -INT $PPID; exec sleep 100", 130),
        ("kill -HUP $PPID; exec sleep 100", 129),
        ("trap 'exit 3' TERM; kill $PPID; while sleep 0.1; do :; done", 3),
        (&format!("kill -KILL {daemon}"), 0),
        (&format!("kill -STOP {daemon}"), 0),
        ("kill -KILL $PPID", 137),
    ] {
        let ready = "kubectl -n shop wait --for=condition=Ready pod/hello --timeout=90s";
        host.write("script", format!("coracle() {{ $CORACLE \"$@\"; }}; set -e; {ready}; {ending}"));
        let ran = host.run("coracle run --apply manifests -- bash script || exit");
        assert_eq!(ran.code, status, "{ending}: {ran:?}");
        host.wait_for(&traces(), &before);
    }
}

#[test]
fn manifests_apply_in_any_order_and_however_they_are_saved() {
    let host = host();
    let widget =
        r#"{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w", "namespace": "shop"}}"#;
    host.write("manifests/1.json", widget);
    host.write("manifests/2.yml", format!("\u{feff}---\n# nothing\n---\n{HELLO}---\n").replace('\n', "\r\n"));
    host.write(
        "manifests/3.yaml",
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]",
    );
    host.write(
        "manifests/4.yaml",
        HELLO.replace("  serviceAccountName: clerk\n", "").replace("{name: hello", "{name: plain"),
    );
    host.sh("echo 'not: a: manifest' | tee manifests/README.md >manifests/._3.yaml");
    let run = "coracle run --no-local-node --apply manifests --apply - -- kubectl -n shop get widgets,pods -o name";
    assert_eq!(host.run_with_input(run, SHOP).succeeded(), "widget.example.com/w\npod/hello\npod/plain");
}

#[test]
fn manifests_that_kubectl_saved_from_another_cluster_apply() {
    let host = host();
    let save = "kubectl create configmap saved --from-literal=a=b; kubectl get configmaps -o yaml --show-managed-fields >saved.yaml";
    host.sh(&format!("coracle run --api-only -- sh -ec '{save}'"));
    let read = "kubectl get configmap saved -o jsonpath={.data.a}";
    assert_eq!(host.sh(&format!("coracle run --api-only --apply saved.yaml -- {read}")), "b");
}

#[test]
fn a_mistake_in_a_manifest_has_its_file_and_line() {
    let host = host();
    for (right, wrong, says) in [
        ("image:", "imagee:", "pod.yaml:12: "),
        ("- name: hello", "- name: Hello!", "pod.yaml:11: "),
        ("clerk\n", "clerk: x\n", "pod.yaml:9: "),
        ("kind: Pod", "kind: Pot", "pod.yaml:6: no matches for kind"),
        ("kind: Pod", "", "pod.yaml:5: an object needs both"),
    ] {
        host.write("pod.yaml", format!("{SHOP}---\n{}", HELLO.replace(right, wrong)));
        let error = host.run("coracle run --api-only --apply pod.yaml -- true").failed();
        assert!(error.starts_with(&format!("coracle: {says}")), "{error}");
    }
    let error = host.run("echo '# Soon.' >pod.yaml; coracle run --api-only --apply pod.yaml -- true").failed();
    assert_eq!(error, "coracle: found no objects in pod.yaml");
    assert_eq!(host.sh("ls -A scratch"), "");
}

#[test]
fn a_file_of_static_pods_may_hold_several_documents() {
    let host = host();
    let pod = |name| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{containers: [{{name: a, image: coracle.local/hello}}]}}}}"
        )
    };
    host.write("manifests/pods.yaml", format!("---\r\n---\r\n{}\r\n---\r\n{}\r\n---\r\n", pod("one"), pod("two")));
    let wait = "for name in one two; do kubectl wait --for=create --timeout=90s pod/$name-testhost -o name; done";
    assert_eq!(
        host.sh(&format!("coracle run --static-pods manifests -- sh -ec '{wait}'")),
        "pod/one-testhost\npod/two-testhost"
    );
}

#[test]
fn an_ordinary_user_gets_the_same_and_stays_that_user() {
    let host = host().for_user();
    host.write("manifests/all.yaml", format!("{SHOP}---\n{HELLO}"));
    host.sh(&format!("chown {} scratch", Host::USER_ID));
    let before = host.sh(&traces());
    // kubectl may be where only root can read it.
    let daemon = "$(/run/coracle status | grep -o 'process [0-9]*' | cut -d' ' -f2)";
    for ending in ["true", &format!("kill -KILL {daemon}")] {
        host.write(
            "script",
            format!("set -e; /run/coracle why -n shop pod/hello --wait --steady 0 >&2; id -u; {ending}"),
        );
        assert_eq!(host.sh("coracle run --apply manifests -- bash script"), Host::USER_ID.to_string());
        host.wait_for(&traces(), &before);
    }
}
