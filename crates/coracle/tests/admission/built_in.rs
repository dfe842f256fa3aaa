//! The plugins that need no configuration beyond the objects that they read.

use coracle_testkit::{Cluster, Host};
use serde_json::json;

use crate::{admitted, api, pod, refused};

#[test]
fn a_pod_gets_its_account_priority_runtime_and_tolerations() {
    let cluster = Cluster::start(&["--api-only"]);
    refused(
        &cluster,
        &pod("a", json!({})),
        r#"error looking up service account default/default: serviceaccount "default" not found"#,
    );
    cluster.apply(
        "
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: registry}]}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 7, globalDefault: true}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: boxed}, handler: boxed, overhead: {podFixed: {cpu: 50m}}}",
    );
    admitted(&cluster, &pod("a", json!({"runtimeClassName": "boxed"})), |pod| {
        let spec = &pod["spec"];
        spec["priority"] == 7
            && spec["overhead"]["cpu"] == "50m"
            && spec["imagePullSecrets"][0]["name"] == "registry"
            && spec["tolerations"][1]["key"] == "node.kubernetes.io/unreachable"
            && spec["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"]["path"] == "token"
            && spec["containers"][0]["volumeMounts"][0]["name"] == spec["volumes"][0]["name"]
    });
    admitted(&cluster, &pod("a", json!({"automountServiceAccountToken": false})), |pod| {
        pod["spec"]["volumes"].is_null()
    });
    refused(&cluster, &pod("a", json!({"priorityClassName": "none"})), "no PriorityClass with name none was found");
    refused(&cluster, &pod("a", json!({"runtimeClassName": "none"})), r#"RuntimeClass "none" not found"#);
    assert!(
        cluster
            .run("kubectl create priorityclass second --global-default")
            .failed()
            .contains("Only one default can exist")
    );
}

#[test]
fn a_namespace_must_exist_and_stay() {
    let cluster = api();
    let in_shop = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}}";
    let in_shop = &format!("---\n{in_shop}");
    refused(&cluster, in_shop, r#"namespaces "shop" not found"#);
    cluster.sh("kubectl create namespace shop && kubectl -n shop create configmap first && kubectl delete namespace shop --wait=false");
    refused(&cluster, in_shop, "unable to create new content in namespace shop because it is being terminated");
    assert!(cluster.run("kubectl delete namespace kube-system").failed().contains("this namespace may not be deleted"));
}

#[test]
fn claims_and_ingresses_get_the_default_class() {
    let cluster = api();
    cluster.apply(
        "
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}
provisioner: example.com/fast
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: edge, annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}}
spec: {controller: example.com/edge}",
    );
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec})
            .to_string();
    admitted(&cluster, &claim, |claim| {
        claim["spec"]["storageClassName"] == "fast"
            && claim["metadata"]["finalizers"][0] == "kubernetes.io/pvc-protection"
    });
    cluster.wait_for(
        "kubectl create ingress web --rule=/=web:80 --dry-run=server -o jsonpath={.spec.ingressClassName}",
        "edge",
    );

    cluster.apply(&claim);
    cluster.kubectl(r#"patch pvc data --subresource=status -p '{"status":{"phase":"Bound"}}'"#);
    let grow = r#"kubectl patch pvc data -p '{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}'"#;
    assert!(cluster.run(grow).failed().contains("must support resize"));
    cluster.kubectl(r#"patch storageclass fast -p '{"allowVolumeExpansion":true}'"#);
    cluster.sh(grow);
}

#[test]
fn a_limit_range_fills_in_and_bounds_resources() {
    let cluster = api();
    cluster.apply("---\n{apiVersion: v1, kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: Container, max: {cpu: 200m}}]}}");
    admitted(&cluster, &pod("a", json!({})), |pod| {
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "200m"
    });
    let greedy = json!({"containers": [{"name": "web", "image": "web:1", "resources": {"limits": {"cpu": 1}}}]});
    refused(&cluster, &pod("a", greedy), "maximum cpu usage per Container is 200m, but limit is 1");
}

#[test]
fn pod_security_refuses_pods_and_warns_of_workloads() {
    let cluster = api();
    cluster.apply(&pod("old", json!({"hostPID": true})));
    let label = |level: &str| {
        cluster.run(&format!("kubectl label namespace default pod-security.kubernetes.io/enforce={level}"))
    };
    assert!(label("strict").failed().contains("must be one of privileged, baseline, restricted"));
    assert!(label("restricted").stderr.contains("old: host namespaces, allowPrivilegeEscalation != false"));
    refused(
        &cluster,
        &pod("new", json!({})),
        r#"violates PodSecurity "restricted:latest": allowPrivilegeEscalation != false (container "web" must set"#,
    );
    let workload = cluster.run("kubectl create deployment web --image=web:1");
    assert_eq!(workload.code, 0);
    assert!(workload.stderr.contains(r#"would violate PodSecurity "restricted:latest""#));
    cluster.kubectl("label pod old still=editable");
    assert!(cluster.run("kubectl debug old --image=tools:1").failed().contains("violates PodSecurity"));
}

#[test]
fn a_node_writes_only_what_is_its_own() {
    let cluster = api();
    for name in ["first", "second"] {
        cluster.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}).to_string());
        cluster.apply(&pod(name, json!({"nodeName": name})));
    }
    assert_eq!(cluster.get("node first")["spec"]["taints"][0]["key"], "node.kubernetes.io/not-ready");
    let as_node =
        |arguments: &str| cluster.run(&format!("kubectl --as=system:node:first --as-group=system:nodes {arguments}"));
    as_node("label node first disk=fast").succeeded();
    as_node("delete pod first --wait=false").succeeded();
    for (arguments, reason) in [
        ("label node first node-restriction.kubernetes.io/trusted=yes", "is not allowed to modify labels"),
        ("taint node first a=b:NoSchedule", "is not allowed to modify taints"),
        ("delete pod second --wait=false", "can only delete pods with spec.nodeName set to itself"),
        ("run new --image=web:1", "can only create pods with spec.nodeName set to itself"),
    ] {
        let refusal = as_node(arguments).failed();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn certificates_need_a_right_on_the_signer_and_never_make_a_master() {
    let cluster = api();
    let request = |subject: &str| {
        let pem = cluster.sh(&format!("openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -subj {subject} | base64 -w0"));
        let spec = json!({"request": pem.trim(), "signerName": "kubernetes.io/kube-apiserver-client", "usages": ["client auth"]});
        json!({"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": "fabio"}, "spec": spec}).to_string()
    };
    refused(&cluster, &request("/O=system:masters/CN=fabio"), "with system:masters group is not allowed");
    cluster.apply(&request("/CN=fabio"));
    cluster.kubectl("create clusterrole clerk --verb=get,update --resource=certificatesigningrequests,certificatesigningrequests/approval");
    cluster.kubectl("create clusterrolebinding clerk --clusterrole=clerk --user=clerk");
    cluster.wait_until("kubectl --as=clerk certificate approve fabio 2>&1 || true", |output| {
        output.contains("user not permitted to approve requests")
    });
    cluster.kubectl("certificate approve fabio");
}

#[test]
fn plugins_are_chosen_by_name() {
    let cluster = Cluster::start(&[
        "--api-only",
        "--disable-admission-plugins=ServiceAccount",
        "--enable-admission-plugins=AlwaysPullImages",
    ]);
    admitted(&cluster, &pod("a", json!({})), |pod| pod["spec"]["containers"][0]["imagePullPolicy"] == "Always");
}

#[test]
fn a_misspelt_plugin_stops_the_start() {
    let refusal =
        Host::sealed().run("timeout 60 $CORACLE up --api-only --disable-admission-plugins=PodSecurty").failed();
    assert!(refusal.contains("did you mean PodSecurity?"), "{refusal}");
}
