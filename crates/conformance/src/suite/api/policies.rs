//! ValidatingAdmissionPolicies.

use crate::kit::Test;

cases![validations, variables];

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
    let with = |resource: &str, replicas: u8| {
        let spec = format!(
            "{{spec: {{replicas: {replicas}, selector: {{matchLabels: {{a: b}}}},
            template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{}}]}}}}}}}}"
        );
        t.try_create(&format!("{resource}?dryRun=All"), "web", &spec)
    };
    t.comes_to_refusal(&|| with("deployments", 1), 422, "1 is too few");
    with("deployments", 3).ok();
    with("replicasets", 1).ok();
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
}
