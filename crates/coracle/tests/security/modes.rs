//! The other authorization modes, and webhooks.

use crate::*;

fn host_with_ana() -> Host {
    let host = Host::sealed();
    host.write("tokens.csv", "t1,ana,7");
    host
}

#[test]
fn each_mode_decides_for_users_and_none_stops_the_built_in_loops() {
    let host = host_with_ana();
    let spec = json!({"user": "ana", "namespace": "default", "resource": "pods", "readonly": true});
    host.write(
        "policy.jsonl",
        json!({"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": spec}).to_string(),
    );
    let with = |flags: &[&'static str]| {
        [&["--no-local-node", "--simulated-nodes=1", "--token-auth-file=tokens.csv"], flags].concat()
    };
    let codes = |cluster: &Cluster| {
        [(bearer("t1"), PODS), (bearer("t1"), "/api/v1/secrets"), (String::new(), PODS)]
            .map(|(who, path)| curl(cluster, &who, path).0)
    };

    let mut cluster = Cluster::start_on(host, &with(&["--authorization-mode=AlwaysDeny"]));
    assert_eq!(codes(&cluster), [403, 403, 403]);
    cluster.kubectl("create deployment web --image=nginx");
    cluster.rolled_out("deployment/web");
    cluster.restart_with(&with(&["--authorization-mode=ABAC", "--authorization-policy-file=policy.jsonl"]));
    assert_eq!(codes(&cluster), [200, 403, 403]);
    cluster.restart_with(&with(&["--authorization-mode=AlwaysAllow"]));
    assert_eq!(codes(&cluster), [200, 200, 401]);
    let config = json!({
        "apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthorizationConfiguration",
        "authorizers": [{"type": "AlwaysAllow", "name": "all"}],
    });
    cluster.write("authorization.json", config.to_string());
    cluster.restart_with(&with(&["--authorization-config=authorization.json"]));
    assert_eq!(codes(&cluster), [200, 200, 401]);
    cluster.restart_with(&with(&["--anonymous-auth=false"]));
    assert_eq!(curl(&cluster, "", "/version").0, 401);
}

/// Knows the token `good`. Allows pods, denies secrets, talks nonsense about services and hangs on nodes.
fn webhook(_: &str, review: Value) -> Value {
    let spec = &review["spec"];
    let status = match (spec["token"].as_str(), spec["resourceAttributes"]["resource"].as_str()) {
        (Some("good"), _) => {
            json!({"authenticated": true, "user": {"username": "bo", "groups": ["dev"], "extra": null}})
        }
        (Some("confusing"), _) | (_, Some("services")) => return json!("<html>"),
        (_, Some("nodes")) => loop {
            std::thread::park();
        },
        (_, Some("pods")) => json!({"allowed": spec["group"][0] == "dev" || spec["user"] == "ana", "reason": null}),
        (_, Some("secrets")) => json!({"denied": true, "reason": "not on Fridays"}),
        _ => json!({}),
    };
    json!({"status": status})
}

#[test]
fn webhooks_authenticate_and_authorize_and_their_failures_let_nobody_in() {
    let host = host_with_ana();
    serve(&host, webhook);
    let flags = "--api-only --authentication-token-webhook-config-file=service.yaml \
        --authorization-mode=Webhook,RBAC --authorization-webhook-config-file=service.yaml";
    let mut cluster = Cluster::start_on(host, &flags.split_whitespace().collect::<Vec<_>>());
    assert_eq!(
        who(&cluster, &bearer("good")),
        Ok(json!({"username": "bo", "groups": ["dev", "system:authenticated"]}))
    );
    assert_refused(who(&cluster, &bearer("unknown")), "invalid bearer token");
    assert_refused(who(&cluster, &bearer("confusing")), "the token webhook failed");
    let codes = |cluster: &Cluster, token, resources: &[&str]| -> Vec<u16> {
        resources.iter().map(|resource| curl(cluster, &bearer(token), &format!("/api/v1/{resource}")).0).collect()
    };
    assert_eq!(codes(&cluster, "good", &["pods", "configmaps", "services"]), [200, 403, 500]);
    cluster.kubectl("create clusterrolebinding all --clusterrole=cluster-admin --user=bo --user=ana");
    wait_for_code(&cluster, &bearer("good"), "/api/v1/configmaps", 200);
    let (_, denial) = curl(&cluster, &bearer("good"), "/api/v1/secrets");
    assert!(denial["message"].as_str().unwrap().ends_with("at the cluster scope: not on Fridays"), "{denial}");
    assert!(!cluster.log().contains("confusing"));

    let config = "{apiVersion: apiserver.config.k8s.io/v1, kind: AuthorizationConfiguration, authorizers: [
        {type: Webhook, name: gate, webhook: {timeout: 1s, subjectAccessReviewVersion: v1, failurePolicy: Deny,
          connectionInfo: {type: KubeConfigFile, kubeConfigFile: service.yaml}, matchConditionSubjectAccessReviewVersion: v1,
          matchConditions: [{expression: 'has(request.resourceAttributes) && request.resourceAttributes.resource != \"secrets\"'}]}},
        {type: RBAC, name: rbac}]}";
    cluster.write("authorization.yaml", config);
    cluster.restart_with(&["--api-only", "--token-auth-file=tokens.csv", "--authorization-config=authorization.yaml"]);
    assert_eq!(codes(&cluster, "t1", &["secrets", "services", "nodes"]), [200, 403, 403]);
}
