//! Logs, exec, attach, port-forward and metrics, through kubectl.

use serde_json::json;

use crate::pods::{BUSYBOX, IDLE, Pods, create, pod, task};

#[test]
fn kubectl_reaches_into_containers() {
    let pods = Pods::start(&[]);
    let web = format!("seq 5; echo served >/tmp/index.html; httpd -p 127.0.0.1:80 -h /tmp; {IDLE}");
    let spin = json!({"resources": {"limits": {"cpu": "50m"}}});
    create(
        &pods,
        &[
            pod("web", &web, json!({}), json!({})),
            task("follow", "echo first; until test -e /tmp/go; do sleep 0.1; done; echo last", json!({}), json!({})),
            pod("busy", "while :; do :; done", spin, json!({})),
        ],
    );

    pods.wait_for("kubectl logs web --tail 2", "4\n5");
    assert!(pods.kubectl("logs web --timestamps --since 1h --tail 1").ends_with("Z 5"));
    assert_eq!(pods.kubectl("logs web --since-time 2999-01-01T00:00:00Z"), "");
    assert!(pods.run("kubectl logs web --previous").failed().contains("previous terminated container"));
    pods.wait_for("kubectl logs follow", "first");
    assert_eq!(
        pods.sh("kubectl logs -f follow & kubectl exec follow -- touch /tmp/go || true; wait $!"),
        "first\nlast"
    );

    pods.sh("head -c 3000000 /dev/urandom >blob");
    for (websockets, port) in [(true, 18080), (false, 18081)] {
        let set = format!(
            "export KUBECTL_REMOTE_COMMAND_WEBSOCKETS={websockets} KUBECTL_PORT_FORWARD_WEBSOCKETS={websockets};"
        );
        let ran =
            pods.run_with_input(&format!("{set} kubectl exec -i web -- sh -c 'cat; echo error >&2; exit 7'"), "input");
        assert_eq!((ran.code, ran.stdout.as_str(), ran.stderr.lines().next()), (7, "input", Some("error")));
        let sized = "until stty size 2>/dev/null | grep \\\"33 99\\\"; do sleep 0.1; done";
        let in_terminal = format!(
            "{set} script -qec \"stty rows 33 cols 99; kubectl exec -it web -- sh -c '{sized}'\" /dev/null </dev/null"
        );
        assert!(pods.sh(&in_terminal).contains("33 99"));
        pods.sh(&format!("{set} kubectl cp blob web:/tmp/blob; kubectl cp web:/tmp/blob copy; cmp blob copy"));

        let name = format!("reader-{port}");
        create(
            &pods,
            &[task(&name, "read line; echo got $line; cat", json!({"stdin": true, "stdinOnce": true}), json!({}))],
        );
        pods.expect_ready(&name, "True");
        assert_eq!(pods.run_with_input(&format!("{set} kubectl attach -qi {name}"), "word\n").succeeded(), "got word");

        let fetch = format!("curl -sf --retry 60 --retry-delay 1 --retry-all-errors http://127.0.0.1:{port}/");
        assert_eq!(
            pods.sh(&format!("{set} kubectl port-forward web {port}:80 >/dev/null & trap \"kill $!\" EXIT; {fetch}")),
            "served"
        );
    }
    let task = "--quiet -i --rm --restart=Never -- sh -c 'echo before; read line; echo $line'";
    let output = pods.run_with_input(&format!("kubectl run asks --image {BUSYBOX} {task}"), "after\n").succeeded();
    assert_eq!(output, "before\nafter");
    assert!(pods.run("kubectl exec web -- /absent").failed().contains("/absent"));

    pods.kubectl(&format!("debug web --profile general --image {BUSYBOX} --target app -c debugger -- ps"));
    pods.wait_until("kubectl logs web -c debugger", |processes| processes.contains("httpd"));

    let millicores = |row: &str| row.split_whitespace().nth(1)?.strip_suffix('m')?.parse::<u32>().ok();
    pods.wait_until("kubectl top pod busy --no-headers", |row| {
        millicores(row).is_some_and(|used| (1..=150).contains(&used))
    });
    assert!(pods.kubectl("top node --no-headers").starts_with("testhost"));
    let metrics = pods.kubectl("get --raw /api/v1/nodes/testhost/proxy/metrics/resource");
    assert!(metrics.contains(r#"container_memory_working_set_bytes{container="app",namespace="default",pod="web"}"#));
}
