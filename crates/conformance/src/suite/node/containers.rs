//! How containers start, end and restart.

use serde_json::json;

use crate::kit::{READY, Read, Test, name_of};

cases![
    restart_policies: Long,
    failing_init_container: Long,
    init_containers,
    termination_messages,
    always_failing,
    hooks,
    image_defaults,
    ephemeral,
];

fn restart_policies(t: &Test) {
    // The first run fails, the second succeeds, and the third goes on.
    t.set(
        "runs",
        "volumes: [{name: v, emptyDir: {}}], containers: [{volumeMounts: [{name: v, mountPath: /v}],
        sh: 'echo >>/v/runs; case $(wc -l </v/runs) in 1) exit 1;; 2) exit 0;; esac; exec agent serve'}]",
    );
    let outcomes = [
        ("Never", "Failed", "restartCount: 0, ready: false, state: {terminated: {exitCode: 1, reason: Error}}"),
        ("OnFailure", "Succeeded", "restartCount: 1, ready: false, state: {terminated: {reason: Completed}}"),
        ("Always", "Running", "restartCount: 2, ready: true, state: {running: '*'}"),
    ];
    for (policy, ..) in outcomes {
        t.pod(&policy.to_lowercase(), &format!("{{restartPolicy: {policy}, <runs>}}"));
    }
    for (policy, phase, status) in outcomes {
        let path = format!("pods/{}", policy.to_lowercase());
        t.wait(&path, &format!("{{status: {{phase: {phase}, containerStatuses: [{{{status}}}]}}}}"));
        t.remove(&path);
    }
}

fn init_containers(t: &Test) {
    t.set(
        "steps",
        "volumes: [{name: v, emptyDir: {}}], initContainers: [
        {sh: 'sleep 0.2; echo first >>/v/log', volumeMounts: [{name: v, mountPath: /v}]},
        {sh: 'echo second >>/v/log', volumeMounts: [{name: v, mountPath: /v}]}]",
    );
    let done = "{status: {conditions: [{type: Initialized, status: 'True'}], initContainerStatuses: [
        {name: i0, ready: true, state: {terminated: {reason: Completed}}},
        {name: i1, ready: true, state: {terminated: {reason: Completed}}}]}}";
    let (pod, output) =
        t.output("once", "{<steps>, containers: [{sh: cat /v/log, volumeMounts: [{name: v, mountPath: /v}]}]}");
    t.check(&pod, done);
    assert_eq!(output, "first\nsecond\n");
    t.check(&t.running("always", "{<steps>, containers: [{volumeMounts: [{name: v, mountPath: /v}]}]}"), done);
    t.prints("always", "cat /v/log", "first second");
}

fn failing_init_container(t: &Test) {
    t.pod("never", "{restartPolicy: Never, initContainers: [{sh: 'true'}, {sh: exit 1}]}");
    t.pod("always", "{initContainers: [{sh: exit 1}, {sh: 'true'}]}");
    t.set("waits", "state: {waiting: {reason: PodInitializing}}");
    t.set(
        "held",
        "conditions: [{type: Initialized, status: 'False', reason: ContainersNotInitialized}],
        containerStatuses: [{<waits>}]",
    );
    t.wait(
        "pods/never",
        "{status: {phase: Failed, <held>, initContainerStatuses: [{name: i1, state: {terminated: {exitCode: 1}}}]}}",
    );
    let retried = "{status: {phase: Pending, <held>,
        initContainerStatuses: [{name: i0, restartCount: 2, lastState: {terminated: {exitCode: 1}}},
        {name: i1, <waits>}]}}";
    t.wait("pods/always", retried);
    for (pod, incomplete) in [("never", "i1"), ("always", "i0 i1")] {
        let message = format!("containers with incomplete status: [{incomplete}]");
        t.check(&t.get(&format!("pods/{pod}")), &json!({"status": {"conditions": [{"message": message}]}}));
    }
}

fn termination_messages(t: &Test) {
    t.set("fallback", "terminationMessagePolicy: FallbackToLogsOnError");
    let spec = "{restartPolicy: Never, containers: [
        {sh: 'printf own >/dev/own-log', terminationMessagePath: /dev/own-log, securityContext: {runAsUser: 10000}},
        {sh: 'printf logged; exit 1', <fallback>},
        {sh: 'printf logged', <fallback>},
        {sh: 'printf logged; printf filed >/dev/termination-log', <fallback>}]}";
    t.pod("subject", spec);
    let pod = t.wait("pods/subject", "{status: {phase: Failed}}");
    let message = |name| pod.at("status.containerStatuses").find("name", name).at("state.terminated.message").text();
    assert_eq!(["c0", "c1", "c2", "c3"].map(message), ["own", "logged", "", "filed"]);
}

fn always_failing(t: &Test) {
    t.pod("subject", "{containers: [{command: ['false']}]}");
    t.wait("pods/subject", "{status: {containerStatuses: [{lastState: {terminated: {reason: Error, exitCode: 1}}}]}}");
    t.remove("pods/subject");
}

fn hooks(t: &Test) {
    t.set("witness", t.running("witness", "{}").at("status.podIP").text());
    t.prints("witness", "wget -qO- localhost:8080", "witness");
    let spec = "{terminationGracePeriodSeconds: 60, containers: [
        {args: [serve, '81'], lifecycle: {
            postStart: {exec: {command: [wget, -qO-, '<witness>:8080/echo/exec-started']}},
            preStop: {exec: {command: [wget, -qO-, '<witness>:8080/echo/exec-stopping']}}}},
        {args: [serve, '82'], lifecycle: {
            postStart: {httpGet: {host: <witness>, port: 8080, path: /echo/http-started}},
            preStop: {httpGet: {host: <witness>, port: 8080, path: /echo/http-stopping}}}}]}";
    t.running("subject", spec);
    // Until then a container ignores the signal to stop, and would last its whole grace period.
    for container in ["c0", "c1"] {
        t.answers(&format!("pods/subject/log?container={container}"), "serving");
    }
    t.logged("witness", "GET /echo/exec-started");
    t.logged("witness", "GET /echo/http-started");
    assert!(!t.try_get("pods/witness/log").text.contains("stopping"));
    t.remove("pods/subject");
    t.logged("witness", "GET /echo/exec-stopping");
    t.logged("witness", "GET /echo/http-stopping");
}

fn image_defaults(t: &Test) {
    t.logged(name_of(&t.running("plain", "{}")), "serving");
    t.prints("plain", "tr '\\0' ' ' </proc/1/cmdline", "agent serve");
}

fn ephemeral(t: &Test) {
    t.running("target", "{}");
    t.set("first", "{name: first, image: <image>, args: [serve, '81']}");
    t.edit("pods/target/ephemeralcontainers", "{spec: {ephemeralContainers: [<first>]}}");
    t.wait("pods/target", "{status: {ephemeralContainerStatuses: [{name: first, state: {running: '*'}}]}}");
    t.prints("target/first", "wget -qO- localhost:8080", "target");
    let mut containers = t.get("pods/target/ephemeralcontainers").at("spec.ephemeralContainers").items().to_vec();
    containers.push(json!({"name": "second", "image": "<image>", "args": ["say", "hello"]}));
    t.update("pods/target/ephemeralcontainers", &json!({"spec": {"ephemeralContainers": containers}}));
    t.answers("pods/target/log?container=second", "hello");
    t.check(&t.get("pods/target"), READY);
}
