//! StatefulSets.

use crate::kit::{READY, Read, Test, name_of};

cases![ordered_scaling: Long, burst_scaling, update_and_roll_back, partitions, rejected_pod_returns: Long];

const DB: &str = "statefulsets/db";
const UNREADY: &str = "{status: {conditions: [{type: Ready, status: 'False'}]}}";

fn start(t: &Test, replicas: usize, policy: &str) {
    let probe = "{httpGet: {path: /healthz, port: 8080}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 30}";
    let spec = format!(
        "{{replicas: {replicas}, podManagementPolicy: {policy},
        template: {{spec: {{containers: [{{readinessProbe: {probe}}}]}}}}}}"
    );
    t.workload("statefulsets", "db", &spec);
    t.ready("db", replicas);
}

fn sicken(t: &Test, pod: &str) {
    t.sh(pod, "touch /tmp/sick");
    t.wait(&format!("pods/{pod}"), UNREADY);
}

fn ordered_scaling(t: &Test) {
    start(t, 1, "OrderedReady");
    let mut watch = t.watch("pods");
    sicken(t, "db-0");
    t.wait(DB, "{status: {readyReplicas: 0}}");
    t.patch(DB, "{spec: {replicas: 3}}");
    t.stays(DB, 2, "{status: {replicas: 1}}");
    t.sh("db-0", "rm /tmp/sick");
    assert_eq!([(); 2].map(|()| name_of(&watch.sees("ADDED", "{}")).to_owned()), ["db-1", "db-2"]);
    t.ready("db", 3);

    sicken(t, "db-0");
    sicken(t, "db-2");
    t.wait(DB, "{status: {readyReplicas: 1}}");
    t.patch(DB, "{spec: {replicas: 0}}");
    t.stays("pods/db-2", 2, "{metadata: {deletionTimestamp: null}}");
    t.sh("db-0", "rm /tmp/sick");
    assert_eq!([(); 3].map(|()| name_of(&watch.sees("DELETED", "{}")).to_owned()), ["db-2", "db-1", "db-0"]);
}

fn burst_scaling(t: &Test) {
    start(t, 1, "Parallel");
    sicken(t, "db-0");
    t.patch(DB, "{spec: {replicas: 3}}");
    for pod in ["db-1", "db-2"] {
        t.wait(&format!("pods/{pod}"), READY);
        sicken(t, pod);
    }
    t.patch(DB, "{spec: {replicas: 0}}");
    t.ready("db", 0);
}

/// Waits until the ready pods have these revisions, by ordinal.
#[track_caller]
fn runs(t: &Test, revisions: [&str; 3]) {
    for (ordinal, revision) in revisions.into_iter().enumerate() {
        let pattern =
            format!("{{metadata: {{deletionTimestamp: null, labels: {{controller-revision-hash: {revision}}}}}}}");
        t.wait(&format!("pods/db-{ordinal}"), &pattern);
    }
    t.ready("db", 3);
}

/// Changes the image, and gives the revisions before and after.
fn upgrade(t: &Test) -> [String; 2] {
    let before = t.wait(DB, "{status: {updateRevision: '*'}}");
    let generation = &t.edit(DB, "<upgrade>")["metadata"]["generation"];
    let after = t.wait(DB, &format!("{{status: {{observedGeneration: {generation}}}}}"));
    let revisions = [before, after].map(|set| set.at("status.updateRevision").text().to_owned());
    assert_ne!(revisions[0], revisions[1]);
    revisions
}

fn update_and_roll_back(t: &Test) {
    start(t, 3, "OrderedReady");
    let mut watch = t.watch("pods");
    let [old, new] = upgrade(t);
    assert_eq!([(); 3].map(|()| name_of(&watch.sees("ADDED", "{}")).to_owned()), ["db-2", "db-1", "db-0"]);
    runs(t, [&new; 3].map(String::as_str));
    t.prints("db-0", "cat /etc/version", "2");
    t.wait(DB, &format!("{{status: {{currentRevision: {new}}}}}"));
    t.edit(DB, "{spec: {template: {spec: {containers: [{name: c0, image: <image>}]}}}}");
    runs(t, [&old; 3].map(String::as_str));
    t.wait(DB, &format!("{{status: {{currentRevision: {old}, updateRevision: {old}}}}}"));
}

fn partitions(t: &Test) {
    start(t, 3, "OrderedReady");
    let partition =
        |at: u8| t.patch(DB, &format!("{{spec: {{updateStrategy: {{rollingUpdate: {{partition: {at}}}}}}}}}"));
    partition(3);
    let [old, new] = upgrade(t);
    t.stays(DB, 1, "{status: {updatedReplicas: 0}}");
    partition(2);
    runs(t, [&old, &old, &new]);
    t.delete("pods/db-0");
    t.delete("pods/db-2");
    runs(t, [&old, &old, &new]);
    partition(1);
    runs(t, [&old, &new, &new]);
    partition(0);
    runs(t, [&new, &new, &new]);
    t.wait(DB, &format!("{{status: {{currentRevision: {new}}}}}"));
}

fn rejected_pod_returns(t: &Test) {
    let spec = "{nodeName: <node>, containers: [{ports: [{containerPort: 8080, hostPort: 21017}]}]}";
    t.running("in-the-way", spec);
    let mut watch = t.watch("pods?labelSelector=app=db");
    t.workload("statefulsets", "db", &format!("{{template: {{spec: {spec}}}}}"));
    watch.sees("DELETED", "{status: {phase: Failed}}");
    t.delete("pods/in-the-way");
    t.ready("db", 1);
}
