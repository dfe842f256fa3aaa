//! Volumes that change, or keep a pod from starting. `outputs.yaml` has those that only need reading.

use serde_json::{Value, json};

use crate::kit::{READY, Test, merged, name_of};

cases![
    sources_change,
    metadata_changes,
    same_name_elsewhere,
    many_at_once,
    bad_sub_paths: Long,
    inline_csi,
    claim_binds,
];

/// A pod's spec with these volumes at `/0`, `/1`…
fn mounting(sources: &[Value]) -> Value {
    let volumes = sources.iter().enumerate().map(|(at, source)| merged(json!({"name": format!("v{at}")}), source));
    let mounts = (0..sources.len()).map(|at| json!({"name": format!("v{at}"), "mountPath": format!("/{at}")}));
    json!({"volumes": volumes.collect::<Vec<_>>(), "containers": [{"volumeMounts": mounts.collect::<Vec<_>>()}]})
}

fn sources_change(t: &Test) {
    let volumes = ["changed", "created", "deleted"].map(|name| {
        let source = json!({"name": name, "optional": true});
        [
            json!({"configMap": source}),
            json!({"projected": {"sources": [{"configMap": source}]}}),
            json!({"secret": {"secretName": name, "optional": true}}),
            json!({"projected": {"sources": [{"secret": source}]}}),
        ]
    });
    let kinds = [("configmaps", "data"), ("secrets", "stringData")];
    for (resource, field) in kinds {
        t.create(resource, "changed", &json!({field: {"key": "old"}}));
        t.create(resource, "deleted", &json!({field: {"key": "here"}}));
    }
    t.running("reader", &mounting(volumes.as_flattened()));
    let script = "for at in $(seq 0 11); do echo $(cat /$at/key 2>/dev/null || echo -); done";
    t.prints("reader", script, "old old old old - - - - here here here here");
    for (resource, field) in kinds {
        t.update(&format!("{resource}/changed"), &json!({field: {"key": "new"}}));
        t.create(resource, "created", &json!({field: {"key": "made"}}));
        t.delete(&format!("{resource}/deleted"));
    }
    t.prints("reader", script, "new new new new made made made made - - - -");
}

fn metadata_changes(t: &Test) {
    let items = ["labels", "annotations"]
        .map(|path| json!({"path": path, "fieldRef": {"fieldPath": format!("metadata.{path}")}}));
    let source = json!({"downwardAPI": {"items": items}});
    t.running("reader", &mounting(&[json!({"projected": {"sources": [source]}}), source]));
    for value in ["one", "two"] {
        t.patch("pods/reader", &json!({"metadata": {"labels": {"mark": value}, "annotations": {"mark": value}}}));
        t.prints("reader", "grep -h ^mark= /0/* /1/*", &format!("mark=\"{value}\" ").repeat(4));
    }
}

fn same_name_elsewhere(t: &Test) {
    let other = Test::new(t.cluster);
    for test in [&other, t] {
        test.create("secrets", "shared", "{stringData: {key: <ns>}}");
        test.running("reader", &mounting(&[json!({"secret": {"secretName": "shared"}})]));
        test.prints("reader", "cat /0/key", "<ns>");
    }
}

fn many_at_once(t: &Test) {
    let source = |number: u8| {
        t.create("configmaps", &format!("c{number}"), "{data: {key: x}}");
        json!({"configMap": {"name": format!("c{number}")}})
    };
    let mut spec = mounting(&(0..50).map(source).collect::<Vec<_>>());
    spec["nodeName"] = json!("<node>");
    t.workload("replicationcontrollers", "reader", &json!({"replicas": 5, "template": {"spec": spec}}).to_string());
    for pod in t.ready("reader", 5) {
        t.prints(name_of(&pod), "cat /[0-9]*/key", &"x".repeat(50));
    }
    t.delete("replicationcontrollers/reader?propagationPolicy=Background");
    t.ready("reader", 0);
}

fn bad_sub_paths(t: &Test) {
    let spec = r#"{volumes: [{name: v, emptyDir: {}}], containers: [{
        env: [{name: PART, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['part']"}}}],
        volumeMounts: [{name: v, mountPath: /v}, {name: v, mountPath: /part, subPathExpr: $(PART)}]}]}"#;
    for (name, part) in [("absolute", "/tmp"), ("upward", "..")] {
        t.create("pods", name, &format!("{{metadata: {{annotations: {{part: '{part}'}}}}, spec: {spec}}}"));
        t.wait(
            &format!("pods/{name}"),
            "{status: {containerStatuses: [{state: {waiting: {reason: CreateContainerConfigError}}}]}}",
        );
    }
    t.remove("pods/upward");
    t.patch("pods/absolute", "{metadata: {annotations: {part: mended/now}}}");
    t.wait("pods/absolute", READY);
    t.prints("absolute", "touch /v/mended/now/file; ls /part", "file");
    t.patch("pods/absolute", "{metadata: {annotations: {part: later}}}");
    t.prints("absolute", "ls /part", "file");
    t.remove("pods/absolute");
}

fn inline_csi(t: &Test) {
    let volume = json!({"csi": {"driver": "none.example.com", "volumeAttributes": {"size": "small"}}});
    t.check(&t.pod("reader", &mounting(std::slice::from_ref(&volume))), &json!({"spec": {"volumes": [volume]}}));
    t.check(&t.patch("pods/reader", "{metadata: {annotations: {a: b}}}"), &json!({"spec": {"volumes": [volume]}}));
    t.count("pods", 1, "{metadata: {annotations: {a: b}}}");
    t.remove("pods/reader");
}

fn claim_binds(t: &Test) {
    t.set("kind", "storageClassName: <ns>, accessModes: [ReadWriteOnce]");
    t.create(
        "persistentvolumes",
        "<ns>",
        "{spec: {<kind>, capacity: {storage: 1Gi}, csi: {driver: none.example.com, volumeHandle: one}}}",
    );
    t.create("persistentvolumeclaims", "data", "{spec: {<kind>, resources: {requests: {storage: 1Gi}}}}");
    t.wait("persistentvolumeclaims/data", "{spec: {volumeName: <ns>}, status: {phase: Bound}}");
    t.remove("persistentvolumeclaims/data");
    t.wait("persistentvolumes/<ns>", "{status: {phase: Released}}");
}
