//! A pod's life, as the API shows it.

use crate::kit::{READY, Read, Test};

cases![
    submit_and_remove,
    changes_while_running,
    deadline,
    quality_of_service,
    service_variables,
    websockets,
    hosts_file
];

fn submit_and_remove(t: &Test) {
    let mut watch = t.watch("pods");
    let pod = t.running("web", "{}");
    watch.next_is("ADDED", "{status: {phase: Pending}}");
    let node = t.get(&format!("nodes/{}", pod.at("spec.nodeName").text()));
    t.check(&node, &format!("{{status: {{addresses: [{{address: {}}}]}}}}", pod.at("status.hostIP")));
    t.logged("web", "serving");
    t.delete("pods/web?gracePeriodSeconds=30");
    watch.sees("MODIFIED", "{metadata: {deletionTimestamp: '*', deletionGracePeriodSeconds: 30}}");
    watch.sees("DELETED", "{metadata: {deletionTimestamp: '*'}}");
    for name in ["a", "b", "c"] {
        t.running(name, "{}");
    }
    t.delete("pods");
    t.count("pods", 0, "{}");
}

fn changes_while_running(t: &Test) {
    t.running("web", "{}");
    t.update("pods/web", "{metadata: {labels: {app: renamed}}}");
    t.ready("renamed", 1);
    t.edit("pods/web", "{spec: {containers: [{name: c0, image: <image2>}]}}");
    t.prints("web", "cat /etc/version", "2");
    t.wait("pods/web", "{status: {containerStatuses: [{ready: true, restartCount: 1}]}}");
    let unready = "{status: {conditions: [{type: Ready, status: 'False'}]}}";
    t.check(&t.edit("pods/web/status", unready), unready);
    t.wait("pods/web", READY);
}

fn deadline(t: &Test) {
    t.running("web", "{}");
    t.update("pods/web", "{spec: {activeDeadlineSeconds: 1}}");
    t.wait("pods/web", "{status: {phase: Failed, reason: DeadlineExceeded}}");
}

fn quality_of_service(t: &Test) {
    t.set("amounts", "{cpu: 100m, memory: 100Mi}");
    for (resources, class) in [
        ("requests: <amounts>, limits: <amounts>", "Guaranteed"),
        ("requests: <amounts>", "Burstable"),
        ("", "BestEffort"),
    ] {
        let pod =
            t.create("pods?dryRun=All", "web", &format!("{{spec: {{containers: [{{resources: {{{resources}}}}}]}}}}"));
        assert_eq!(pod.at("status.qosClass"), class);
    }
}

fn service_variables(t: &Test) {
    t.set("ip", t.service("my-db", "{}").at("spec.clusterIP").text());
    let script = "echo $MY_DB_SERVICE_HOST $MY_DB_SERVICE_PORT $MY_DB_PORT $MY_DB_PORT_80_TCP
        $MY_DB_PORT_80_TCP_PROTO $MY_DB_PORT_80_TCP_PORT $MY_DB_PORT_80_TCP_ADDR";
    // A node may start the first pod before it hears of the Service.
    let mut outputs =
        (0..5).map(|attempt| t.output(&format!("client-{attempt}"), &format!("{{containers: [{{sh: {script}}}]}}")).1);
    assert_eq!(
        outputs.find(|output| output != "\n"),
        Some(t.fill("<ip> 80 tcp://<ip>:80 tcp://<ip>:80 tcp 80 <ip>\n"))
    );
}

fn websockets(t: &Test) {
    t.running("web", "{}");
    t.logged("web", "serving");
    assert_eq!(t.websocket("pods/web/log", "binary.k8s.io").expect("a log").concat(), b"serving\n");
    assert_eq!(t.websocket("pods/web/log", "base64.binary.k8s.io").expect("a log").concat(), b"c2VydmluZwo=");
    let messages =
        t.websocket("pods/web/exec?command=echo&command=remote&stdout=1&stderr=1", "channel.k8s.io").expect("a stream");
    assert_eq!(
        messages.iter().filter_map(|message| message.strip_prefix(&[1])).collect::<Vec<_>>().concat(),
        b"remote\n"
    );
}

fn hosts_file(t: &Test) {
    let header = "# Kubernetes-managed hosts file";
    t.set(
        "own",
        "volumes: [{name: v, hostPath: {path: /etc/hosts}}], containers: [{sh: head -n 1 /etc/hosts},
        {sh: cmp /etc/hosts /host && echo untouched,
        volumeMounts: [{name: v, mountPath: /etc/hosts}, {name: v, mountPath: /host}]}]",
    );
    assert_eq!(t.output("inside", "{<own>}").1, format!("{header}.\nuntouched\n"));
    assert_eq!(t.output("outside", "{hostNetwork: true, <own>}").1, format!("{header} (host network).\nuntouched\n"));
}
