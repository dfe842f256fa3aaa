//! Common mistakes, and how upstream words its refusal of each.

use coracle_kinds::Part;
use coracle_model::json::Edit;
use serde_json::json;

use crate::{created, patched, sample, write};

/// Each line has a sample, a patch, and the start of an error.
const ON_CREATE: &str = r#"
Pod/web | metadata: {name: Web} | metadata.name: Invalid value: "Web": a lowercase RFC 1123 subdomain
Pod/web | metadata: {labels: {app: a b}} | metadata.labels: Invalid value: "a b": a valid label must be
Pod/web | spec: {containers: [{name: setup, image: a}]} | spec.initContainers[0].name: Duplicate value: "setup"
Pod/web | spec: {restartPolicy: always} | spec.restartPolicy: Unsupported value: "always": supported values: "Always", "OnFailure", "Never"; did you mean "Always"?
Pod/web | spec: {containers: [{name: web, resources: {requests: {cpu: 2}}}]} | spec.containers[0].resources.requests: Invalid value: "2": must be less than or equal to cpu limit of 1
Pod/web | spec: {containers: [{name: web, volumeMounts: [{name: a, mountPath: /a}]}]} | spec.containers[0].volumeMounts[0].name: Not found: "a"
Pod/mounted | spec: {volumes: [{name: settings, configMap: {items: [{key: a, path: ../a}]}}]} | spec.volumes[4].configMap.items[0].path: Invalid value: "../a": must not contain '..'
Deployment/web | spec: {selector: {matchLabels: {app: other}}} | spec.template.metadata.labels: Invalid value: {"app":"web"}: `selector` does not match template `labels`
Deployment/web | spec: {strategy: {rollingUpdate: {maxSurge: 0}}} | spec.strategy.rollingUpdate.maxUnavailable: Invalid value: "0%": may not be 0 when `maxSurge` is 0
Job/manual | spec: {template: {spec: {restartPolicy: null}}} | spec.template.spec.restartPolicy: Required value: valid values: "OnFailure", "Never"
CronJob/nightly | spec: {schedule: 61 * * * *} | spec.schedule: Invalid value: "61 * * * *": end of range (61) above maximum (59)
CronJob/nightly | spec: {timeZone: Mars/Olympus} | spec.timeZone: Invalid value: "Mars/Olympus": unknown time zone
Service/web | spec: {ports: [{port: 80, name: null}]} | spec.ports[0].name: Required value
Secret/keys | type: kubernetes.io/tls | data[tls.crt]: Required value
Ingress/web | spec: {rules: [{host: 10.0.0.1}]} | spec.rules[0].host: Invalid value: "10.0.0.1": must be a DNS name, not an IP address
ValidatingAdmissionPolicy/teams | spec: {variables: null} | spec.validations[0].expression: Invalid value: "'team' in variables.labels": compilation failed"#;

const ON_UPDATE: &str = r#"
Pod/web | spec: {hostname: other} | spec: Forbidden: pod updates may not change fields other than
Pod/web | spec: {activeDeadlineSeconds: 601} | spec.activeDeadlineSeconds: Invalid value: 601: must be less than or equal to previous value
Deployment/web | spec: {selector: {matchLabels: {tier: a}}} | spec.selector: Invalid value: {"matchLabels":{"app":"web","tier":"a"}}: field is immutable
StatefulSet/db | spec: {serviceName: other} | spec: Forbidden: updates to statefulset spec
Service/web | spec: {clusterIP: 10.96.9.10} | spec.clusterIPs[0]: Invalid value: ["10.96.9.10"]: may not change once set
ConfigMap/settings | data: {mode: slow} | data: Forbidden: field is immutable when `immutable` is set
RoleBinding/readers | roleRef: {name: other} | roleRef: Invalid value:"#;

fn check(cases: &str, is_update: bool) {
    for case in cases.lines().skip(1) {
        let [name, patch, wanted] = case.splitn(3, " | ").collect::<Vec<_>>()[..] else { panic!("{case}") };
        let old = is_update.then(|| created(sample(name)));
        let (_, findings) = write(patched(old.as_ref().unwrap_or(&sample(name)), patch), old.as_ref(), Part::Main)
            .expect("an object that decodes");
        let errors: Vec<_> = findings.errors.iter().map(ToString::to_string).collect();
        assert!(errors.iter().any(|error| error.starts_with(wanted)), "{case}\n{errors:#?}");
    }
}

#[test]
fn mistakes_are_refused_by_their_path() {
    check(ON_CREATE, false);
}

#[test]
fn what_is_fixed_cannot_change() {
    check(ON_UPDATE, true);
}

#[test]
fn a_suspect_amount_gets_a_warning() {
    let pod = patched(
        &sample("Pod/legacy"),
        "spec: {volumes: null, containers: [{name: web, resources: {requests: {memory: 100m}}}]}",
    );
    let wanted =
        r#"spec.containers[0].resources.requests[memory]: fractional byte value "100m" is invalid, must be an integer"#;
    assert_eq!(write(pod, None, Part::Main).unwrap().1.warnings, [wanted]);
}

#[test]
fn a_flood_of_faults_gets_a_short_answer() {
    let mut pod = sample("Pod/legacy");
    let owner = |n| json!({"apiVersion": "v1", "kind": "Node", "name": "a", "uid": format!("{n}"), "controller": true});
    pod["metadata"]["ownerReferences"] = (0..5000).map(owner).collect();
    let errors = write(pod, None, Part::Main).unwrap().1.errors;
    assert_eq!(errors.len(), 500);
    assert!(errors.iter().all(|error| error.to_string().len() < 300));
}

#[test]
fn a_large_value_is_not_copied_for_each_use() {
    let (large, times) = ("x".repeat(100_000), 200);
    let items = vec![json!({"key": "a", "path": "a"}); times];
    let owner = |n| json!({"apiVersion": "v1", "kind": "Node", "name": if n == 0 { &large[..] } else { "a" }, "uid": format!("{n}"), "controller": true});
    let spread = json!({"labelSelector": {}, "matchLabelKeys": vec!["a"; times]});
    let apparmor = json!({"container.apparmor.security.beta.kubernetes.io/a": format!("localhost/{large}")});
    let cases = [
        vec![("spec.volumes", json!([{"name": "a", "configMap": {"name": large, "items": items}}]))],
        vec![(
            "spec.volumes",
            json!([{"name": "a", "projected": {"sources": [{"secret": {"name": large, "items": items}}]}}]),
        )],
        vec![("metadata.ownerReferences", (0..times).map(owner).collect())],
        vec![("metadata.labels", json!({"a": large})), ("spec.topologySpreadConstraints", json!([spread]))],
        vec![("metadata.annotations", apparmor), ("spec.containers", json!(vec![json!({"name": "a"}); times]))],
    ];
    for (case, fields) in cases.into_iter().enumerate() {
        let mut pod = sample("Pod/legacy");
        fields.into_iter().for_each(|(path, value)| pod.put(path, value));
        let (pod, findings) = write(pod, None, Part::Main).unwrap();
        let bytes = format!("{pod} {findings:?}").len();
        assert!(bytes < 10 * large.len(), "case {case} gives {bytes} bytes");
    }
}

#[test]
fn a_container_comes_back_only_if_its_policy_restarts_it() {
    let with_state = |pod: &serde_json::Value, state: serde_json::Value| {
        let mut pod = pod.clone();
        pod.put("status.containerStatuses", json!([{"name": "web", "state": state}]));
        pod
    };
    // Its policy is `OnFailure`.
    let pod = created(sample("Pod/web"));
    for (code, refusals) in [(0, 1), (1, 0)] {
        let old = with_state(&pod, json!({"terminated": {"exitCode": code}}));
        let (_, findings) = write(with_state(&pod, json!({"running": {}})), Some(&old), Part::Status).unwrap();
        assert_eq!(findings.errors.len(), refusals, "{findings:?}");
    }
}
