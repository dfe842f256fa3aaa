//! Roles, their limits, impersonation and the reviews.

use crate::*;

#[test]
fn nobody_grants_more_than_they_hold() {
    let cluster = Cluster::start(&["--api-only"]);
    cluster.sh("kubectl create role manager --verb=create,get,patch --resource=roles,rolebindings,configmaps
        kubectl create rolebinding manager --role=manager --user=ana
        kubectl create role secrets --verb=get --resource=secrets");
    let as_ana = |arguments: &str| cluster.run(&format!("kubectl --as ana {arguments}"));
    cluster.wait_for("kubectl --as ana auth can-i create roles", "yes");
    as_ana("create role held --verb=get --resource=configmaps").succeeded();
    as_ana("create rolebinding held --role=held --user=bo").succeeded();

    let not_held = "is attempting to grant RBAC permissions not currently held:\n{APIGroups:[\"\"], Resources:[\"secrets\"], Verbs:[\"get\"]}";
    let widen =
        r#"patch role held --type=json -p '[{"op": "add", "path": "/rules/0/resources/-", "value": "secrets"}]'"#;
    let grants =
        ["create role more --verb=get --resource=secrets", widen, "create rolebinding more --role=secrets --user=ana"];
    for grant in grants {
        let refusal = as_ana(grant).failed();
        assert!(refusal.contains(not_held), "{refusal}");
    }
    cluster.sh("kubectl create role trusted --verb=bind,escalate --resource=roles
        kubectl create rolebinding trusted --role=trusted --user=ana");
    cluster.wait_for("kubectl --as ana auth can-i bind roles", "yes");
    grants.into_iter().for_each(|grant| drop(as_ana(grant).succeeded()));
}

#[test]
fn roles_aggregate_and_defaults_that_were_damaged_return_at_the_next_start() {
    let mut cluster = Cluster::start(&["--no-local-node"]);
    cluster.sh("kubectl create rolebinding ana --clusterrole=admin --user=ana
        kubectl create clusterrole leases --verb=get --resource=csistoragecapacities
        kubectl label clusterrole leases rbac.authorization.k8s.io/aggregate-to-view=true");
    let may = "kubectl --as ana auth can-i get csistoragecapacities || true";
    cluster.wait_for(may, "yes");
    cluster.kubectl("delete clusterrole leases");
    cluster.wait_for(may, "no");

    let versions = "get clusterroles,clusterrolebindings -o jsonpath='{.items[*].metadata.resourceVersion}'";
    let before = cluster.kubectl(versions);
    cluster.restart();
    assert_eq!(cluster.kubectl(versions), before);

    cluster.sh(r#"kubectl delete clusterrolebinding system:basic-user
        kubectl patch clusterrole system:discovery system:public-info-viewer -p '{"rules": []}'
        kubectl annotate --overwrite clusterrole system:public-info-viewer rbac.authorization.kubernetes.io/autoupdate=false"#);
    cluster.restart();
    assert_eq!(cluster.kubectl("--as bo auth whoami -o jsonpath='{.status.userInfo.username}'"), "bo");
    assert_eq!(cluster.kubectl("--as bo auth can-i get /apis"), "yes");
    assert_eq!(curl(&cluster, "", "/version").0, 403);
}

#[test]
fn impersonation_needs_a_grant_for_each_part_and_reviews_say_why() {
    let host = Host::sealed();
    host.write("tokens.csv", "\u{feff}t1,ana,7,\"dev,ops,system:coracle:built-in\"\r\n");
    let cluster = Cluster::start_on(host, &["--api-only", "--token-auth-file=tokens.csv"]);
    assert_eq!(
        who(&cluster, &bearer("t1")),
        Ok(json!({"username": "ana", "uid": "7", "groups": ["dev", "ops", "system:authenticated"]}))
    );
    let as_bo = format!("{} -H 'Impersonate-User: bo'", bearer("t1"));
    let (code, status) = curl(&cluster, &as_bo, "/api");
    assert!(
        code == 403 && status["message"].as_str().unwrap().contains("cannot impersonate resource \"users\""),
        "{status}"
    );
    cluster.sh("kubectl create clusterrole be-bo --verb=impersonate --resource=users --resource-name=bo
        kubectl create clusterrolebinding be-bo --clusterrole=be-bo --group=ops");
    wait_for_code(&cluster, &as_bo, "/api", 200);
    assert_eq!(who(&cluster, &as_bo), Ok(json!({"username": "bo", "groups": ["system:authenticated"]})));
    for more in ["Impersonate-Group: system:masters", "Impersonate-Uid: 1", "Impersonate-Extra-Scope: all"] {
        assert_eq!(curl(&cluster, &format!("{as_bo} -H '{more}'"), "/api").0, 403, "{more}");
    }

    let review = "---\n{apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview,
        spec: {user: cy, groups: [ops], resourceAttributes: {verb: impersonate, resource: users, name: bo}}}";
    assert_eq!(
        cluster.run_with_input("kubectl create -o jsonpath='{.status.reason}' -f -", review).succeeded(),
        "RBAC: allowed by ClusterRoleBinding \"be-bo\" of ClusterRole \"be-bo\" to Group \"ops\""
    );
    assert!(cluster.kubectl("auth can-i --list --as cy --as-group ops").contains("[impersonate]"));
}

#[test]
fn a_node_sees_only_what_its_pods_need() {
    let cluster = Cluster::start(&["--api-only"]);
    cluster.sh(r#"kubectl create serviceaccount default
        for name in a b; do
          kubectl create secret generic $name
          kubectl run $name --image=nginx --overrides="{\"spec\": {\"nodeName\": \"$name\", \"imagePullSecrets\": [{\"name\": \"$name\"}]}}"
        done"#);
    let as_node =
        |arguments: &str| cluster.run(&format!("kubectl --as system:node:a --as-group system:nodes {arguments}"));
    let token = |pod: &str| {
        let uid = cluster.kubectl(&format!("get pod {pod} -o jsonpath='{{.metadata.uid}}'"));
        format!("create token default --bound-object-kind Pod --bound-object-name {pod} --bound-object-uid {uid}")
    };
    for allowed in [
        "get secret a",
        "get secrets --field-selector metadata.name=a",
        "get pods --field-selector spec.nodeName=a",
        &token("a"),
    ] {
        as_node(allowed).succeeded();
    }
    for (refused, because) in [
        ("get secret b", "no relationship found between node 'a' and this object"),
        ("get pod b", "no relationship found"),
        ("get secrets", "No Object name found"),
        ("get pods", "can only list/watch pods with spec.nodeName field selector"),
        ("get node b", "only its own Node object"),
        ("delete secret a", "cannot delete"),
        (&token("b"), "forbidden"),
        ("create token default", "forbidden"),
    ] {
        let refusal = as_node(refused).failed();
        assert!(refusal.contains(because), "{refused}: {refusal}");
    }
}
