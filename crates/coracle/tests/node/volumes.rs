//! Volumes: their contents, owners and updates.

use serde_json::{Value, json};

use crate::pods::{IDLE, Pods, STATE, container, create, pod, task};

/// Mounts each volume at `/NAME`.
fn mounting(volumes: &Value) -> Value {
    let mount = |volume: &Value| json!({"name": volume["name"], "mountPath": format!("/{}", volume["name"].as_str().expect("a name"))});
    json!({"volumeMounts": volumes.as_array().expect("a list").iter().map(mount).collect::<Vec<_>>()})
}

#[test]
fn api_objects_show_as_files_and_stay_current() {
    let pods = Pods::start(&[]);
    pods.sh("kubectl create configmap app --from-literal=a=1 --from-literal=b=2
        kubectl create secret generic key --from-literal=pem=private");
    let labels = json!({"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}});
    let sources = json!([
        {"configMap": {"name": "app", "items": [{"key": "a", "path": "deep/a", "mode": 0o444}]}},
        {"secret": {"name": "later", "optional": true}},
        {"serviceAccountToken": {"path": "token", "audience": "vault", "expirationSeconds": 600}},
    ]);
    let volumes = json!([
        {"name": "config", "configMap": {"name": "app"}},
        {"name": "secret", "secret": {"secretName": "key", "defaultMode": 0o400}},
        {"name": "own", "downwardAPI": {"items": [labels]}},
        {"name": "all", "projected": {"sources": sources}},
        {"name": "none", "projected": {}},
    ]);
    let mut mounts = mounting(&volumes);
    let more = [
        json!({"name": "config", "mountPath": "/etc/one", "subPath": "a"}),
        json!({"name": "secret", "mountPath": "/config/nested"}),
        json!({"name": "secret", "mountPath": "/own/pem", "subPath": "pem"}),
    ];
    mounts["volumeMounts"].as_array_mut().unwrap().extend(more);
    create(
        &pods,
        &[pod(
            "files",
            IDLE,
            mounts,
            json!({"volumes": volumes, "securityContext": {"runAsUser": 1000, "fsGroup": 2000}}),
        )],
    );
    pods.expect_ready("files", "True");

    let inside = |script: &str| format!("kubectl exec files -- sh -c '{script}'");
    assert_eq!(
        pods.sh(&inside("cat /config/a /config/b /all/deep/a /etc/one /config/nested/pem /own/pem")),
        "1211privateprivate"
    );
    assert_eq!(
        pods.sh(&inside("stat -Lc \"%a %u %g\" /secret/pem /all/token; stat -fc %T /secret")),
        "440 0 2000\n640 1000 2000\ntmpfs"
    );
    assert!(pods.run(&inside("touch /config/new")).failed().contains("Read-only"));
    let review = |path: &str, audiences: Value| {
        let spec = json!({"token": pods.sh(&inside(&format!("cat {path}"))), "audiences": audiences});
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": spec});
        pods.run_with_input("kubectl create -f - -o jsonpath={.status.user.username}", &review.to_string()).succeeded()
    };
    let account = "system:serviceaccount:default:default";
    assert_eq!(review("/var/run/secrets/kubernetes.io/serviceaccount/token", json!([])), account);
    assert_eq!(review("/all/token", json!(["vault"])), account);

    pods.sh(r#"kubectl patch configmap app --type merge -p '{"data":{"a":"3","b":null,"c":"4"}}'
        kubectl create secret generic later --from-literal=late=5
        kubectl label pod files tier=web"#);
    let current = "cat /config/a /config/c /all/deep/a /all/late /etc/one /own/labels; echo; ls /config";
    pods.wait_for(&inside(current), "34351tier=\"web\"\na\nc\nnested");
}

#[test]
fn storage_is_shared_kept_and_confined() {
    let pods = Pods::start(&[]);
    let scratch = json!([{"name": "disk", "emptyDir": {}}, {"name": "ram", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}]);
    let seed = |script| json!([container("seed", script, mounting(&scratch))]);
    let check = "cat /disk/seed; stat -c %g /disk/seed; stat -fc %T /ram; ! dd if=/dev/zero of=/ram/big bs=1M count=2 2>/dev/null";
    let owned = json!({"volumes": scratch, "initContainers": seed("echo seeded >/disk/seed"), "securityContext": {"runAsUser": 1000, "fsGroup": 2000}});
    let linked = json!({"volumeMounts": [{"name": "disk", "mountPath": "/part", "subPath": "link"}]});

    let host = json!([{"name": "host", "hostPath": {"path": pods.folder(), "type": "Directory"}}]);
    let by_name = json!({
        "env": [{"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "volumeMounts": [{"name": "host", "mountPath": "/mine", "subPathExpr": "logs/$(NAME)"}, {"name": "host", "mountPath": "/all", "readOnly": true}],
    });
    let absent = json!([{"name": "host", "hostPath": {"path": pods.folder().join("absent"), "type": "File"}}]);

    let claim_spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    let claimed = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let ephemeral = json!([{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec}}}]);
    create(
        &pods,
        &[
            task("scratch", check, mounting(&scratch), owned),
            task(
                "link",
                "ls /part",
                linked,
                json!({"volumes": scratch, "initContainers": seed("ln -s .. /disk/link")}),
            ),
            task("host", "echo written >/mine/log; ! touch /all/x 2>/dev/null", by_name, json!({"volumes": host})),
            task("no-file", "true", mounting(&absent), json!({"volumes": absent})),
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim_spec}),
            task("writer", "echo kept >/data/file", mounting(&claimed), json!({"volumes": claimed})),
            task(
                "ephemeral",
                "echo own >/data/file; cat /data/file",
                mounting(&ephemeral),
                json!({"volumes": ephemeral}),
            ),
        ],
    );

    assert_eq!(pods.output("scratch"), "seeded\n2000\ntmpfs");
    pods.expect_within("link", &format!("{STATE}.waiting.message"), "a symbolic link leads out of the volume");
    pods.output("host");
    assert_eq!(pods.sh("cat logs/host/log"), "written");
    pods.expect_event(
        "no-file",
        r#"FailedMount: MountVolume.SetUp failed for volume "host" : hostPath type check failed"#,
    );
    assert_eq!(pods.output("ephemeral"), "own");
    pods.output("writer");
    pods.kubectl("delete pod writer");
    create(&pods, &[task("reader", "cat /data/file", mounting(&claimed), json!({"volumes": claimed}))]);
    assert_eq!(pods.output("reader"), "kept");
}
