//! ValidatingAdmissionPolicy.

use coracle_testkit::Cluster;
use serde_json::{Value, json};

use crate::{admitted, api, pod, refused};

fn enforce(cluster: &Cluster, mut policy: Value, mut binding: Value) {
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]});
    policy["matchConstraints"] = json!({"resourceRules": [rule]});
    binding["policyName"] = json!("rule");
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        cluster.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "rule"}, "spec": spec}).to_string());
    }
}

#[test]
fn a_policy_refuses_or_warns_of_pods_that_lack_a_team() {
    let cluster = api();
    let policy = json!({"validations": [{"expression": "'team' in object.metadata.?labels.orValue({})", "message": "needs a team"}]});
    enforce(&cluster, policy.clone(), json!({"validationActions": ["Deny"]}));
    refused(
        &cluster,
        &pod("a", json!({})),
        "ValidatingAdmissionPolicy 'rule' with binding 'rule' denied request: needs a team",
    );
    cluster.kubectl("run a --image=web:1 --labels=team=shop");
    enforce(&cluster, policy, json!({"validationActions": ["Warn"]}));
    assert!(
        admitted(&cluster, &pod("b", json!({})), |_| true)
            .contains("Validation failed for ValidatingAdmissionPolicy 'rule'")
    );
}

#[test]
fn a_policy_reads_parameters_variables_its_namespace_and_the_authorizer() {
    let cluster = api();
    let policy = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConditions": [{"name": "admins", "expression": "authorizer.group('').resource('secrets').check('get').allowed()"}],
        "variables": [{"name": "allowed", "expression": "params.data.name"}],
        "validations": [{
            "expression": "object.metadata.name == variables.allowed",
            "messageExpression": "'only ' + variables.allowed + ' may run in ' + namespaceObject.metadata.name",
            "reason": "Forbidden",
        }],
    });
    enforce(
        &cluster,
        policy,
        json!({"validationActions": ["Deny"], "paramRef": {"name": "allowed", "parameterNotFoundAction": "Deny"}}),
    );
    refused(&cluster, &pod("a", json!({})), "no params found for policy binding");
    cluster.kubectl("create configmap allowed --from-literal=name=web");
    refused(&cluster, &pod("a", json!({})), "only web may run in default");
    admitted(&cluster, &pod("web", json!({})), |_| true);
    cluster.sh("kubectl create role runner --verb=create --resource=pods && kubectl create rolebinding runner --role=runner --user=fabio");
    cluster.wait_until("kubectl --as=fabio run a --image=web:1", |output| output.contains("created"));
}

#[test]
fn a_rule_that_costs_too_much_is_stopped() {
    let cluster = api();
    let nested = (0..7).fold("true".to_owned(), |inner, depth| format!("[0,1,2,3,4,5,6,7,8,9].all(n{depth}, {inner})"));
    enforce(&cluster, json!({"validations": [{"expression": nested}]}), json!({"validationActions": ["Deny"]}));
    refused(&cluster, &pod("a", json!({})), "cost limit exceeded");
}
