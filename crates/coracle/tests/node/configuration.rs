//! What a container is told: its environment, names and security settings.

use serde_json::json;

use crate::pods::{IDLE, Pods, create, pod, task};

#[test]
fn a_container_gets_its_configuration() {
    let pods = Pods::start(&["--allowed-unsafe-sysctls=kernel.msg*"]);
    pods.sh("kubectl create configmap colours --from-literal=sky=blue --from-literal=sea=green
        kubectl create secret generic db --from-literal=password=hunter2
        kubectl create service clusterip my-db --tcp=5432");
    let env = json!({
        "envFrom": [{"prefix": "C_", "configMapRef": {"name": "colours"}}, {"secretRef": {"name": "absent", "optional": true}}],
        "env": [
            {"name": "C_sea", "value": "not $(C_sky) nor $(LATER)"},
            {"name": "LATER", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}},
            {"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "MEBIBYTES", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}}},
        ],
        "args": ["$(NAME) $$(NAME)"],
        "workingDir": "/tmp",
        "resources": {"limits": {"memory": "64Mi"}},
    });
    let names = json!({
        "hostname": "db-0", "subdomain": "db", "setHostnameAsFQDN": true, "enableServiceLinks": false,
        "hostAliases": [{"ip": "10.1.2.3", "hostnames": ["a.test", "b.test"]}],
        "dnsConfig": {"options": [{"name": "ndots", "value": "2"}]},
    });
    let confined = json!({"securityContext": {
        "runAsUser": 1000, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]},
    }});
    let shared = json!({"securityContext": {
        "runAsUser": 7, "runAsGroup": 2000, "supplementalGroups": [3000], "seccompProfile": {"type": "RuntimeDefault"},
        "sysctls": [{"name": "kernel.msgmax", "value": "9000"}],
    }});
    let report = "id -u; id -G; grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status; cat /proc/sys/kernel/msgmax; ! touch /tmp/x 2>/dev/null";
    let serve = format!("echo served >/tmp/index.html; httpd -p 80 -h /tmp; {IDLE}");
    create(
        &pods,
        &[
            task("env", "echo \"$0\"; pwd; env", env, json!({})),
            task("names", "hostname; cat /etc/hosts /etc/resolv.conf; env", json!({}), names),
            task("confined", report, confined, shared),
            task("on-host", "hostname; ip -o addr show eth0", json!({}), json!({"hostNetwork": true})),
            pod("exposed", &serve, json!({"ports": [{"containerPort": 80, "hostPort": 8088}]}), json!({})),
        ],
    );

    let has_lines = |output: String, lines: &[&str]| {
        lines.iter().for_each(|line| assert!(output.lines().any(|found| found == *line), "no {line:?} in {output}"));
        output
    };
    let output = pods.output("env");
    let ip = format!("IP={}", pods.kubectl("get pod env -o jsonpath={.status.podIP}"));
    has_lines(
        output,
        &[
            "env $(NAME)",
            "/tmp",
            "C_sky=blue",
            "C_sea=not blue nor $(LATER)",
            "LATER=hunter2",
            &ip,
            "MEBIBYTES=64",
            "MY_DB_SERVICE_PORT=5432",
            "KUBERNETES_PORT=tcp://10.96.0.1:443",
        ],
    );
    let output = has_lines(
        pods.output("names"),
        &[
            "db-0.db.default.svc.cluster.local",
            "10.1.2.3\ta.test\tb.test",
            "nameserver 10.96.0.10",
            "options ndots:2",
            "search default.svc.cluster.local svc.cluster.local cluster.local",
            "KUBERNETES_SERVICE_PORT=443",
        ],
    );
    assert!(!output.contains("MY_DB"));
    has_lines(
        pods.output("confined"),
        &["1000", "2000 3000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2", "9000"],
    );
    assert!(has_lines(pods.output("on-host"), &["testhost"]).contains("10.200.0.2"));
    pods.wait_for("curl -sf http://127.0.0.1:8088/", "served");
    pods.expect("env", ".status.qosClass", "Burstable");
}
