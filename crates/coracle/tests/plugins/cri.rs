//! Pods on containerd.

use coracle_testkit::{Host, Image, Registry, Signal};
use serde_json::json;

use crate::containerd::{NETWORK, OnContainerd};
use crate::expect_finding;
use crate::pods::{IDLE, STATE, create, pod, task};

const ID: &str = "kubectl get pod web -o jsonpath={.status.containerStatuses[0].containerID}";
const NODE_READY: &str = r#"{range .status.conditions[?(@.type=="Ready")]}{.status} {.message}{end}"#;
/// The user `ann`, with the password `open sesame`.
const LOGIN: &str = "ann:$2y$04$abcdefghijklmnopqrstuu/LVz6MZlItEy42I2juLihZ66HnQx/cy\n";

#[test]
fn pods_get_their_images_volumes_limits_and_confinement() {
    let pods = OnContainerd::start();
    let auth = json!({"auth": {"htpasswd": {"realm": "test", "path": pods.write("htpasswd", LOGIN)}}});
    let private = Registry::empty(&pods, 5002, auth);
    private.push("private:1", &Image::busybox().with("User", json!("nobody")));
    pods.kubectl("create secret docker-registry login --docker-server=localhost:5002 --docker-username=ann --docker-password='open sesame'");
    pods.kubectl("create secret generic key --from-literal=a=1 --from-literal=b=2");

    let report = "cat /key/a /b; echo; id -u; id -G; grep -E 'CapBnd|NoNewPrivs|Seccomp:' /proc/1/status | cut -f2; \
        touch /x 2>/dev/null || echo read-only; stat -f -c %T /memory; wc -c </proc/keys; hostname; \
        cat /sys/fs/cgroup/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory/memory.limit_in_bytes";
    let confined = json!({
        "resources": {"limits": {"memory": "64Mi"}},
        "securityContext": {
            "runAsUser": 7, "runAsGroup": 8, "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"], "add": ["CAP_CHOWN"]}, "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumeMounts": [
            {"name": "key", "mountPath": "/key"},
            {"name": "key", "mountPath": "/b", "subPath": "b"},
            {"name": "memory", "mountPath": "/memory"},
        ],
    });
    let volumes =
        json!([{"name": "key", "secret": {"secretName": "key"}}, {"name": "memory", "emptyDir": {"medium": "Memory"}}]);
    let image = || json!({"image": "localhost:5002/private:1", "securityContext": {"runAsGroup": 5}});
    let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "kata"}, "handler": "kata"});
    let limited = json!({"resources": {"limits": {"memory": "16Mi"}}});
    create(
        &pods,
        &[
            class,
            task("confined", report, confined, json!({"volumes": volumes, "securityContext": {"fsGroup": 9}})),
            task("stranger", "true", image(), json!({})),
            task("no-command", "", json!({"command": ["nope"]}), json!({})),
            task("greedy", "exec dd if=/dev/zero of=/dev/null bs=64M count=1", limited, json!({})),
            task("no-handler", "true", json!({}), json!({"runtimeClassName": "kata"})),
            task("strict", "true", json!({}), json!({"securityContext": {"supplementalGroupsPolicy": "Strict"}})),
        ],
    );
    assert_eq!(pods.output("confined"), "12\n7\n8 9\n0000000000000001\n1\n2\nread-only\ntmpfs\n0\nconfined\n67108864");
    pods.expect_event("stranger", "Failed: Failed to pull image");
    expect_finding(&pods, "pod/stranger", "image-unauthorized", "localhost:5002");
    create(&pods, &[task("member", "id -u; id -g", image(), json!({"imagePullSecrets": [{"name": "login"}]}))]);
    assert_eq!(pods.output("member"), "65534\n5");
    pods.expect("no-command", &format!("{STATE}.terminated.reason"), "StartError");
    pods.expect("greedy", &format!("{STATE}.terminated.exitCode"), "137");
    pods.expect_event("no-handler", "FailedCreatePodSandBox: Failed to create pod sandbox: rpc error: code = Unknown");
    expect_finding(&pods, "pod/no-handler", "sandbox-failed", "RuntimeClass");
    pods.expect_event("strict", "Failed: Error: containerd 1.");
    let images = "kubectl get nodes -o jsonpath={..images[*].names}";
    pods.wait_until(images, |names| names.contains("localhost:5002/private:1"));
}

#[test]
fn pods_serve_stream_and_outlive_the_daemon_and_containerd() {
    let mut pods = OnContainerd::start();
    let web = json!({
        "image": "localhost:5000/nginx:1.27", "command": null, "ports": [{"containerPort": 80, "hostPort": 8081}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 80}, "periodSeconds": 1, "timeoutSeconds": 30},
        "startupProbe": {"exec": {"command": ["true"]}, "periodSeconds": 1, "timeoutSeconds": 30},
    });
    let talker = "while read line; do eval \"$line\"; done";
    create(
        &pods,
        &[
            pod("web", "", web, json!({})),
            pod("talker", talker, json!({"stdin": true}), json!({"terminationGracePeriodSeconds": 1})),
        ],
    );
    pods.sh("kubectl label pod web app=web; kubectl expose pod web --port 80");
    pods.wait("--for=condition=Ready pod --all");
    let id = pods.sh(ID);
    assert!(id.starts_with("containerd://"), "{id}");
    pods.expect_within("web", ".status.podIP", "10.88.0.");
    for caller in ["talker", "web"] {
        pods.wait_for(&format!("kubectl exec {caller} -- timeout 5 wget -qO- http://web"), "web");
    }
    pods.wait_for(&format!("curl -s -m 2 {}:8081", Host::ADDRESS), "web");

    assert_eq!(pods.sh("head -c 3000000 /dev/zero | kubectl exec -i web -- cat | wc -c"), "3000000");
    let failed = pods.run("kubectl exec web -- sh -c 'echo oops >&2; exit 3'");
    assert_eq!((failed.code, failed.stderr.lines().next()), (3, Some("oops")));
    assert!(pods.sh("script -qec 'kubectl exec -it web -- tty' /dev/null").contains("/dev/pts/"));
    pods.wait_for("kubectl port-forward web 9090:80 >/dev/null & trap 'kill $!' EXIT; curl -s --retry 5 --retry-connrefused localhost:9090", "web");
    let closed = "kubectl port-forward web 9091:81 & curl -s --retry 9 --retry-connrefused localhost:9091 || wait $!";
    assert!(pods.run(closed).failed().contains("connection refused"));
    pods.wait_until("kubectl top pod web --no-headers", |line| line.ends_with("Mi"));

    // A follower gets what is written after it began, on both sides of a rotation.
    let say = |line: &str| format!("(echo '{line}'; sleep 0.3) | kubectl attach -qi talker");
    pods.sh("kubectl logs -f talker >followed 2>&1 &");
    pods.wait_until(&say("echo first"), |heard| heard.contains("first"));
    let flood = say(r#"mkdir /once && head -c 11000000 /dev/zero | tr "\0" x | fold -w 9999; echo"#);
    pods.wait_for(&format!("{flood} >/dev/null; ls data/runtime/cri/pods/*/app.0/ | grep -c log.1"), "1");
    pods.wait_for(&format!("{} >/dev/null; tail -n 1 followed", say("echo last")), "last");
    assert_eq!(pods.kubectl("logs talker --tail=1"), "last");

    pods.cluster.stop(Signal::KILL);
    pods.cluster.up();
    pods.containerd.kill();
    pods.wait_for_field("node testhost", NODE_READY, "False container runtime is down");
    expect_finding(&pods, "node/testhost", "runtime-down", "containerd");
    pods.containerd.start();
    pods.wait_for_field("node testhost", NODE_READY, "True kubelet is posting ready status");
    pods.wait_for("kubectl exec talker -- timeout 5 wget -qO- http://web", "web");
    assert_eq!(pods.sh(ID), id);

    // The pod gets a new sandbox when it needs one, after its own was killed.
    let pause = r#"'labels."io.kubernetes.pod.name"==web,labels."io.cri-containerd.kind"==sandbox'"#;
    pods.ctr(&format!("tasks kill -s KILL {}", pods.ctr(&format!("containers ls -q {pause}"))));
    pods.ctr(&format!("tasks kill -s KILL {}", id.trim_start_matches("containerd://")));
    pods.wait_until(ID, |new| new != id);
    pods.wait_for("kubectl exec talker -- timeout 5 wget -qO- http://web", "web");

    pods.kubectl("delete pod talker");
    pods.cluster.down();
    assert_eq!(pods.ctr("containers ls -q"), "");
    assert_eq!(pods.sh("findmnt -rn -o TARGET | grep -c -e $PWD -e /run/netns/cni || true"), "0");
}

#[test]
fn a_broken_network_and_a_missing_runtime_are_reported() {
    let mut pods = OnContainerd::start();
    pods.sh(&format!("mv {NETWORK} network"));
    pods.wait_until(&format!("kubectl get node testhost -o jsonpath='{NODE_READY}'"), |ready| {
        ready.starts_with("False container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady")
    });
    expect_finding(&pods, "node/testhost", "runtime-down", "CNI");
    pods.sh(&format!("mv network {NETWORK}"));
    create(&pods, &[pod("late", IDLE, json!({}), json!({}))]);
    pods.expect_ready("late", "True");

    pods.cluster.stop(Signal::TERM);
    assert!(pods.run("coracle up --data-dir data").failed().contains("--container-runtime-endpoint"));
    let refusal = pods.run("coracle up --data-dir other --port 0 --container-runtime-endpoint /run/none.sock").failed();
    assert!(refusal.contains("cannot reach the container runtime at /run/none.sock"), "{refusal}");
}
