//! Deployments.

use crate::kit::{Read, Test};

cases![rolling_update, recreate, history_limit, rollover, proportional_scaling];

const WEB: &str = "deployments/web";
/// A change to a template whose pods never start.
const BROKEN: &str = "{spec: {template: {spec: {nodeSelector: {example.com/nowhere: 'true'}}}}}";

#[track_caller]
fn has_sets(t: &Test, sizes: &[(u8, u8)]) {
    let set = |(revision, replicas): &(u8, u8)| {
        format!(
            "{{metadata: {{annotations: {{deployment.kubernetes.io/revision: '{revision}'}}}},
            spec: {{replicas: {replicas}}}, status: {{replicas: {replicas}}}}}"
        )
    };
    t.wait("replicasets", &format!("{{items: [{}]}}", sizes.iter().map(set).collect::<Vec<_>>().join(", ")));
    t.count("replicasets", sizes.len(), "{}");
}

fn rolling_update(t: &Test) {
    t.workload("replicasets", "web", "{replicas: 2}");
    t.patch("replicasets/web", "{metadata: {annotations: {deployment.kubernetes.io/revision: '7'}}}");
    t.ready("web", 2);
    t.workload("deployments", "web", "{replicas: 2, template: {spec: {containers: [{image: <image2>}]}}}");
    has_sets(t, &[(7, 0), (8, 2)]);
    t.count("pods", 2, "{spec: {containers: [{image: <image2>}]}}");
    t.condition(WEB, "Progressing", "NewReplicaSetAvailable");
    t.wait(WEB, "{status: {replicas: 2, updatedReplicas: 2, availableReplicas: 2}}");
}

fn recreate(t: &Test) {
    t.workload("deployments", "web", "{replicas: 2, strategy: {type: Recreate}}");
    t.ready("web", 2);
    let (mut watch, mut stopped) = (t.watch("pods"), std::collections::HashSet::new());
    t.edit(WEB, "<upgrade>");
    loop {
        let event = watch.event();
        if event["type"] == "ADDED" {
            break;
        }
        if event["type"] == "DELETED" || ["Succeeded", "Failed"].contains(&event.at("object.status.phase").text()) {
            stopped.insert(event.at("object.metadata.name").to_string());
        }
    }
    assert_eq!(stopped.len(), 2, "a new pod came while an old one ran");
    t.wait(WEB, "{status: {updatedReplicas: 2, availableReplicas: 2}}");
}

fn history_limit(t: &Test) {
    t.workload("deployments", "web", "{revisionHistoryLimit: 0}");
    t.ready("web", 1);
    t.edit(WEB, "<upgrade>");
    has_sets(t, &[(2, 1)]);
}

fn rollover(t: &Test) {
    t.workload(
        "deployments",
        "web",
        "{minReadySeconds: 1, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}",
    );
    t.wait(WEB, "{status: {availableReplicas: 1}}");
    t.patch(WEB, BROKEN);
    has_sets(t, &[(1, 1), (2, 1)]);
    t.patch(WEB, "{spec: {template: {spec: {nodeSelector: null, hostname: third}}}}");
    has_sets(t, &[(1, 0), (2, 0), (3, 1)]);
}

fn proportional_scaling(t: &Test) {
    t.workload("deployments", "web", "{replicas: 5, strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 1}}}");
    t.wait(WEB, "{status: {availableReplicas: 5}}");
    t.patch(WEB, BROKEN);
    has_sets(t, &[(1, 4), (2, 3)]);
    t.patch(WEB, "{spec: {replicas: 12}}");
    has_sets(t, &[(1, 8), (2, 6)]);
}
