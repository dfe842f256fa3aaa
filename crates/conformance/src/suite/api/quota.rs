//! ResourceQuotas and LimitRanges.

use serde_json::json;

use crate::kit::{Test, within_minutes};

cases![counts, services, pods, scopes, status_is_restored, limit_range];

const PENDING: &str = "nodeSelector: {example.com/nowhere: 'true'}";

#[track_caller]
fn uses(t: &Test, quota: &str, used: &str) {
    t.wait(&format!("resourcequotas/{quota}"), &format!("{{status: {{used: {{{used}}}}}}}"));
}

fn counts(t: &Test) {
    t.wait("configmaps/kube-root-ca.crt", "{}");
    let hard = "{resourcequotas: '1', configmaps: '2', secrets: '1', replicationcontrollers: '1',
        count/replicasets.apps: '1'}";
    t.create("resourcequotas", "q", &format!("{{spec: {{hard: {hard}}}}}"));
    t.wait("resourcequotas/q", &format!("{{status: {{hard: {hard}, used: {{resourcequotas: '1'}}}}}}"));
    let counted = [
        ("configmaps", "configmaps", 1),
        ("secrets", "secrets", 0),
        ("replicationcontrollers", "replicationcontrollers", 0),
        ("replicasets", "count/replicasets.apps", 0),
    ];
    for (resource, name, before) in counted {
        uses(t, "q", &format!("{name}: '{before}'"));
        let made = if name.contains("replica") {
            t.workload(resource, "a", "{replicas: 0}")
        } else {
            t.create(resource, "a", "{}")
        };
        uses(t, "q", &format!("{name}: '{}'", before + 1));
        t.comes_to_refusal(
            &|| t.try_create(&format!("{resource}?dryRun=All"), "b", &json!({"spec": made["spec"]})),
            403,
            "exceeded quota",
        );
        t.delete(&format!("{resource}/a"));
        uses(t, "q", &format!("{name}: '{before}'"));
    }
}

fn services(t: &Test) {
    t.create(
        "resourcequotas",
        "q",
        "{spec: {hard: {services: '5', services.nodeports: '1', services.loadbalancers: '1'}}}",
    );
    uses(t, "q", "services: '0'");
    t.service("inner", "{}");
    t.service("outer", "{type: NodePort}");
    uses(t, "q", "services: '2', services.nodeports: '1', services.loadbalancers: '0'");
    let balancer = "{spec: {type: LoadBalancer, ports: [{port: 80}]}}";
    t.comes_to_refusal(&|| t.try_create("services?dryRun=All", "third", balancer), 403, "exceeded quota");
    t.delete("services");
    uses(t, "q", "services: '0', services.nodeports: '0'");
}

fn pods(t: &Test) {
    let hard = "{spec: {hard: {pods: '5', cpu: '1', memory: 500Mi, ephemeral-storage: 50Gi,
        requests.example.com/dongle: '3'}}}";
    t.create("resourcequotas", "q", hard);
    uses(t, "q", "pods: '0'");
    let asking = |cpu: &str, dongles: u8| {
        format!(
            "{{{PENDING}, containers: [{{resources: {{limits: {{example.com/dongle: {dongles}}},
            requests: {{cpu: {cpu}, memory: 100Mi, ephemeral-storage: 30Mi}}}}}}]}}"
        )
    };
    t.pod("fits", &asking("500m", 2));
    let used = "pods: '1', cpu: 500m, memory: 100Mi, ephemeral-storage: 30Mi, requests.example.com/dongle: '2'";
    uses(t, "q", used);
    t.try_pod("too-much-cpu", &asking("600m", 1)).refused(403, "exceeded quota");
    t.try_pod("too-many-dongles", &asking("100m", 2)).refused(403, "exceeded quota");
    let smaller = r#"[{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "100m"}]"#;
    t.send("PATCH", "pods/fits", "application/json-patch+json", smaller).refused(422, "");
    uses(t, "q", used);
    t.delete("pods/fits");
    uses(t, "q", "pods: '0', cpu: '0', memory: '0', ephemeral-storage: '0', requests.example.com/dongle: '0'");
}

fn scopes(t: &Test) {
    let scopes = ["BestEffort", "NotBestEffort", "Terminating", "NotTerminating"];
    for scope in scopes {
        t.create("resourcequotas", &scope.to_lowercase(), &json!({"spec": {"hard": {"pods": "5"}, "scopes": [scope]}}));
    }
    let all_use = |counts: [u8; 4]| {
        scopes
            .iter()
            .zip(counts)
            .for_each(|(scope, count)| uses(t, &scope.to_lowercase(), &format!("pods: '{count}'")));
    };
    let cases = [
        ("activeDeadlineSeconds: 3600", [1, 0, 1, 0]),
        ("containers: [{resources: {requests: {cpu: 10m}}}]", [0, 1, 0, 1]),
    ];
    all_use([0; 4]);
    for (spec, counts) in cases {
        t.pod("one", &format!("{{{PENDING}, {spec}}}"));
        all_use(counts);
        t.remove("pods/one");
        all_use([0; 4]);
    }
}

fn status_is_restored(t: &Test) {
    t.create("resourcequotas", "q", "{spec: {hard: {cpu: 500m}}}");
    uses(t, "q", "cpu: '0'");
    let (path, wrong) = ("resourcequotas/q/status", "{status: {hard: {cpu: '9'}}}");
    t.check(&t.update(path, wrong), wrong);
    t.check(&t.patch(path, wrong), wrong);
    // Upstream's loop notices only at its next full pass, which comes every five minutes.
    within_minutes(7, "the status to be put right", || t.matches(&t.get(path), "{status: {hard: {cpu: 500m}}}"));
}

fn limit_range(t: &Test) {
    let range = |least: &str| {
        format!(
            "{{spec: {{limits: [{{type: Container, min: {{cpu: {least}}}, max: {{cpu: 500m}},
            default: {{cpu: 400m, memory: 500Mi}}, defaultRequest: {{cpu: 100m, memory: 200Mi}}}}]}}}}"
        )
    };
    t.create("limitranges", "r", &range("50m"));
    let asking = |resources: &str| {
        t.try_create("pods?dryRun=All", "p", &format!("{{spec: {{containers: [{{resources: {resources}}}]}}}}"))
    };
    let gets = |asked: &str, given: &str| {
        t.comes_to(&|| asking(asked), &format!("{{spec: {{containers: [{{resources: {given}}}]}}}}"));
    };
    gets("{}", "{requests: {cpu: 100m, memory: 200Mi}, limits: {cpu: 400m, memory: 500Mi}}");
    gets(
        "{requests: {memory: 150Mi}, limits: {cpu: 300m}}",
        "{requests: {cpu: 300m, memory: 150Mi}, limits: {memory: 500Mi}}",
    );
    asking("{requests: {cpu: 10m}}").refused(403, "minimum cpu usage");
    asking("{limits: {cpu: 600m}}").refused(403, "maximum cpu usage");
    t.update("limitranges/r", &range("9m"));
    gets("{requests: {cpu: 10m}}", "{requests: {cpu: 10m}}");
    asking("{limits: {cpu: 600m}}").refused(403, "maximum cpu usage");
    t.delete("limitranges/r");
    gets("{limits: {cpu: 600m}}", "{limits: {cpu: 600m}}");
}
