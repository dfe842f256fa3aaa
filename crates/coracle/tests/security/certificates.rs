//! Client certificates, signing requests and front proxies.

use crate::*;

/// Makes `NAME.key` and files a request for it, as `caller`.
fn request(cluster: &Cluster, name: &str, subject: &str, signer: &str, usage: &str, caller: &str) {
    let make = format!("openssl req -new -newkey rsa:2048 -nodes -subj {subject} -keyout {name}.key | base64 -w0");
    let spec =
        json!({"request": cluster.sh(&make), "signerName": format!("kubernetes.io/{signer}"), "usages": [usage]});
    let object = json!({"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": name}, "spec": spec});
    cluster.run_with_input(&format!("kubectl create {caller} -f -"), &object.to_string()).succeeded();
}

fn collect(cluster: &Cluster, name: &str) {
    let fetch = format!("kubectl get csr {name} -o jsonpath='{{.status.certificate}}' | base64 -d | tee {name}.crt");
    cluster.wait_until(&fetch, |pem| !pem.is_empty());
}

#[test]
fn fabio_gets_a_certificate_and_may_list_pods_but_not_create_one() {
    let cluster = Cluster::start(&["--no-local-node"]);
    request(&cluster, "fabio", "/CN=fabio/O=dev/O=ops/O=qa", "kube-apiserver-client", "client auth", "");
    cluster.kubectl("certificate approve fabio");
    collect(&cluster, "fabio");
    cluster.sh("openssl verify -purpose sslclient -CAfile data/pki/ca.crt fabio.crt
        kubectl create role pod-reader --verb=get,list,watch --resource=pods
        kubectl create rolebinding fabio --role=pod-reader --user=fabio
        kubectl config set-credentials fabio --client-certificate=fabio.crt --client-key=fabio.key --embed-certs");
    let groups = who(&cluster, &presenting("fabio")).unwrap()["groups"].clone();
    assert_eq!(groups, json!(["dev", "ops", "qa", "system:authenticated"]));
    cluster.wait_for("kubectl --user fabio get pods", "");
    assert_eq!(
        cluster.run("kubectl --user fabio run web --image=nginx").failed(),
        "Error from server (Forbidden): pods is forbidden: User \"fabio\" cannot create resource \"pods\" in API group \"\" \
         in the namespace \"default\"; to allow it, bind a Role with the rule \
         {apiGroups: [\"\"], resources: [\"pods\"], verbs: [\"create\"]}"
    );

    request(&cluster, "server", "/CN=server", "kube-apiserver-client", "server auth", "");
    cluster.kubectl("certificate approve server");
    let failure = "{.status.conditions[?(@.type==\"Failed\")].message}";
    cluster.wait_for_field("csr server", failure, "invalid usage for client certificate: server auth");
}

#[test]
fn a_node_renews_its_own_certificate_unattended_and_no_other() {
    let cluster = Cluster::start(&["--no-local-node"]);
    let role = "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient";
    cluster.kubectl(&format!("create clusterrolebinding renew --clusterrole={role} --group=system:nodes"));
    let as_node = "--as system:node:a --as-group system:nodes";
    cluster.wait_for(&format!("kubectl auth can-i create csr --subresource selfnodeclient {as_node}"), "yes");
    cluster.kubectl("create clusterrolebinding ask --clusterrole=system:node-bootstrapper --user=stranger");
    cluster.wait_for("kubectl auth can-i create csr --as stranger", "yes");
    for (name, caller) in [("b", "--as stranger"), ("a", as_node)] {
        let subject = format!("/O=system:nodes/CN=system:node:{name}");
        request(&cluster, name, &subject, "kube-apiserver-client-kubelet", "client auth", caller);
    }
    collect(&cluster, "a");
    assert_eq!(who(&cluster, &presenting("a")).unwrap()["username"], "system:node:a");
    assert_eq!(cluster.get("csr b")["status"], json!({}));
}

#[test]
fn only_trusted_certificates_name_users_and_the_rest_get_a_401() {
    let host = Host::sealed();
    for (authority, name) in
        [("other-ca", "stranger"), ("company-ca", "employee"), ("proxy-ca", "proxy"), ("proxy-ca", "rogue")]
    {
        if !host.folder().join(format!("{authority}.crt")).exists() {
            make_certificate(&host, authority, &format!("/CN={authority}"), None);
        }
        make_certificate(&host, name, &format!("/CN={name}"), Some(authority));
    }
    let flags = "--api-only --client-ca-file=company-ca.crt --requestheader-client-ca-file=proxy-ca.crt \
        --requestheader-allowed-names=proxy --requestheader-username-headers=X-Remote-User \
        --requestheader-group-headers=X-Remote-Group --requestheader-extra-headers-prefix=X-Remote-Extra-";
    let cluster = Cluster::start_on(host, &flags.split_whitespace().collect::<Vec<_>>());
    cluster.sh("openssl req -new -key employee.key -subj /CN=plain |
        openssl x509 -req -CA data/pki/ca.crt -CAkey data/pki/ca.key -out plain.crt; cp employee.key plain.key");
    for version in ["--tlsv1.3", "--tls-max 1.2"] {
        assert_refused(
            who(&cluster, &format!("{version} {}", presenting("stranger"))),
            "no CA that this cluster trusts",
        );
        for name in ["employee", "plain"] {
            assert_eq!(who(&cluster, &format!("{version} {}", presenting(name))).unwrap()["username"], name);
        }
    }

    let headers = "-H 'X-Remote-User: ana' -H 'X-Remote-Group: dev' -H 'X-Remote-Extra-Scope: read'";
    let through = |name| who(&cluster, &format!("{} {headers}", presenting(name)));
    let ana = json!({"username": "ana", "groups": ["dev", "system:authenticated"], "extra": {"scope": ["read"]}});
    assert_eq!(through("proxy"), Ok(ana));
    assert_eq!(through("employee").unwrap()["username"], "employee");
    assert_refused(through("rogue"), "no CA");

    let codes = ["/healthz", "/livez", "/readyz", "/version", "/api", "/metrics", PODS]
        .map(|path| curl(&cluster, headers, path).0);
    assert_eq!(codes, [200, 200, 200, 200, 403, 403, 403]);
}
