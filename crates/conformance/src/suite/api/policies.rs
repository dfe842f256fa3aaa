//! ValidatingAdmissionPolicies.

use crate::kit::{Reply, Test};

cases![validations, variables];

/// A dry run of a workload with so many replicas.
fn with(t: &Test, resource: &str, replicas: u8) -> Reply {
    let spec = format!(
        "{{spec: {{replicas: {replicas}, selector: {{matchLabels: {{a: b}}}},
        template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{}}]}}}}}}}}"
    );
    t.try_create(&format!("{resource}?dryRun=All"), "web", &spec)
}

/// Binds a policy that must refuse one replica and allow three, for Deployments only.
fn enforces(t: &Test, rules: &str) {
    let deployments = "{operations: [CREATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments]}";
    t.create(
        "validatingadmissionpolicies",
        "<ns>",
        &format!("{{spec: {{matchConstraints: {{resourceRules: [{deployments}]}}, {rules}}}}}"),
    );
    let binding = "{spec: {policyName: <ns>, validationActions: [Deny],
        matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: <ns>}}}}}";
    t.create("validatingadmissionpolicybindings", "<ns>", binding);
    t.comes_to_refusal(&|| with(t, "deployments", 1), 422, "1 is too few");
    with(t, "deployments", 3).ok();
    with(t, "replicasets", 1).ok();
}

fn validations(t: &Test) {
    let rules = r#"validations: [
        {expression: object.spec.replicas > 1, messageExpression: "string(object.spec.replicas) + ' is too few'"},
        {expression: "namespaceObject.metadata.name == '<ns>'"}]"#;
    enforces(t, rules);
}

fn variables(t: &Test) {
    let rules = "variables: [{name: count, expression: object.spec.replicas},
        {name: odd, expression: variables.count % 2 == 1}],
        validations: [{expression: variables.count > 1, message: 1 is too few}, {expression: variables.odd}]";
    enforces(t, rules);
    with(t, "deployments", 2).refused(422, "failed expression: variables.odd");
}
