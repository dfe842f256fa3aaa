//! Binding, provisioning and reclaiming volumes.

use std::fs;

use coracle_testkit::{Cluster, Registry, until};
use serde_json::{Value, json};

use crate::objects::{Drive, Manifest, NAME, claim_spec, object, two_nodes, workload};

const BUSYBOX: &str = "localhost:5000/busybox:1";
const BINDING: &str = "{.metadata.name} {.status.phase} {.spec.volumeName}";

fn claim(name: &str, class: &str) -> Manifest {
    object("v1", "PersistentVolumeClaim", name).with("spec", claim_spec()).with("spec.storageClassName", class)
}

fn volume(name: &str, size: &str) -> Manifest {
    let spec =
        json!({"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/nowhere"}});
    object("v1", "PersistentVolume", name).with("spec", spec)
}

fn local_volume(name: &str, node: &str, path: &str) -> Manifest {
    let on_node =
        json!([{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}]);
    volume(name, "1Gi")
        .with("spec.hostPath", Value::Null)
        .with("spec.local.path", path)
        .with("spec.storageClassName", "disks")
        .with("spec.nodeAffinity.required.nodeSelectorTerms", on_node)
}

fn disks() -> Manifest {
    object("storage.k8s.io/v1", "StorageClass", "disks")
        .with("provisioner", "kubernetes.io/no-provisioner")
        .with("volumeBindingMode", "WaitForFirstConsumer")
}

/// Writes its name to `/data/file` as an ordinary user, and ends.
fn writer(name: &str, source: Value) -> Manifest {
    let mounts = json!([{"name": "data", "mountPath": "/data"}]);
    let container = json!({"name": "main", "image": BUSYBOX, "command": ["sh", "-c", "hostname >/data/file"], "volumeMounts": mounts});
    let volumes = [Manifest(source).with("name", "data").0];
    let user = json!({"runAsUser": 1000, "fsGroup": 1000});
    let spec =
        json!({"restartPolicy": "Never", "securityContext": user, "containers": [container], "volumes": volumes});
    object("v1", "Pod", name).with("spec", spec)
}

fn claimed(name: &str) -> Value {
    json!({"persistentVolumeClaim": {"claimName": name}})
}

#[test]
fn claims_bind_by_class_mode_size_and_selector() {
    let cluster = two_nodes();
    let shared = |manifest: Manifest| manifest.with("spec.accessModes", json!(["ReadWriteMany"]));
    cluster.put(&[
        volume("small", "1Gi"),
        volume("large", "5Gi"),
        volume("gold", "9Gi").with("metadata.labels.tier", "gold"),
        volume("classy", "1Gi").with("spec.storageClassName", "manual"),
        shared(volume("shared", "9Gi")),
    ]);
    cluster.wait_for_each("pv", "{.status.phase}", &["Available"; 5]);
    let sized = |name, size| claim(name, "").with("spec.resources.requests.storage", size);
    cluster.put(&[
        sized("two", "2Gi"),
        sized("huge", "1Ti"),
        claim("picky", "").with("spec.selector.matchLabels.tier", "gold"),
        claim("manual", "manual"),
        shared(claim("many", "")),
        claim("misspelt", "standart"),
    ]);
    let bound = ["two Bound large", "picky Bound gold", "manual Bound classy", "many Bound shared", "misspelt Pending"];
    cluster.wait_for_each("pvc", BINDING, &[&bound[..], &["huge Pending"]].concat());
    cluster.wait_for_event("huge", "FailedBinding", "no persistent volumes available");
    cluster.wait_for_event("misspelt", "ProvisioningFailed", r#""standart" not found"#);
    cluster.put(&[volume("vast", "1Ti")]);
    cluster.wait_for_field("pvc huge", BINDING, "huge Bound vast");

    cluster.sh("kubectl delete pv gold --wait=false; kubectl delete pvc two");
    cluster.wait_for_each("pv large gold", "{.metadata.name} {.status.phase}", &["gold Bound", "large Released"]);
    cluster.kubectl("delete pvc picky");
    cluster.wait_for_none("pv gold");
}

#[test]
fn a_claim_waits_for_its_pod_and_is_kept_while_the_pod_has_it() {
    let cluster = two_nodes();
    cluster.put(&[
        disks(),
        local_volume("first", "sim-1", "/a"),
        local_volume("second", "sim-2", "/a"),
        claim("data", "disks"),
    ]);
    cluster.wait_for_event("data", "WaitForFirstConsumer", "waiting for first consumer");
    cluster
        .put(&[writer("user", claimed("data")).with("spec.nodeSelector", json!({"kubernetes.io/hostname": "sim-2"}))]);
    cluster.wait_for_field("pod user", "{.status.phase}", "Succeeded");
    cluster.kubectl("delete pvc data --wait=false");
    cluster.wait_for_field("pvc data", BINDING, "data Bound second");
    cluster.kubectl("delete pod user");
    cluster.wait_for_each("pv,pvc", "{.metadata.name} {.status.phase}", &["first Available", "second Released"]);
}

#[test]
fn an_attributes_class_stays_while_a_claim_names_it() {
    let cluster = two_nodes();
    let class = object("storage.k8s.io/v1", "VolumeAttributesClass", "fast")
        .with("driverName", "a.b")
        .with("parameters.a", "b");
    cluster.put(&[class, claim("data", "").with("spec.volumeAttributesClassName", "fast")]);
    cluster.wait_for_field("vac fast", "{.metadata.finalizers[*]}", "kubernetes.io/vac-protection");
    cluster.wait_for_event("data", "FailedBinding", "no persistent volumes");
    cluster.kubectl("delete vac fast --wait=false");
    assert_ne!(cluster.kubectl("get vac fast -o jsonpath={.metadata.deletionTimestamp}"), "");
    cluster.kubectl("delete pvc data");
    cluster.wait_for_none("vac");
}

#[test]
fn data_goes_only_when_the_reclaim_policy_says_so() {
    let cluster = Cluster::start(&[]);
    let _registry = Registry::start(&cluster);
    let disk = cluster.folder().join("disk");
    fs::create_dir(&disk).unwrap();
    let node = cluster.kubectl("get nodes -o jsonpath={.items[0].metadata.name}");
    cluster.put(&[
        disks(),
        local_volume("disk", &node, disk.to_str().unwrap()),
        claim("local", "disks"),
        claim("kept", "standard"),
        claim("dropped", "standard"),
        writer("local", claimed("local")),
        writer("kept", claimed("kept")),
        writer("dropped", claimed("dropped")),
        writer("scratch", json!({"ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}})),
    ]);
    cluster.wait_for_each("pods", "{.status.phase}", &["Succeeded"; 4]);
    let volume_of = |claim| cluster.kubectl(&format!("get pvc {claim} -o jsonpath={{.spec.volumeName}}"));
    let [kept, dropped, scratch] = ["kept", "dropped", "scratch-data"].map(volume_of);
    let folder = |volume: &str| cluster.data_dir().join("volumes").join(volume);
    assert_eq!(fs::read_to_string(folder(&scratch).join("file")).unwrap(), "scratch\n");

    cluster.kubectl("delete pods --all");
    until("the ephemeral volume to go", || !folder(&scratch).exists());
    assert!(folder(&dropped).join("file").exists());
    cluster.kubectl(&format!(r#"patch pv {kept} -p '{{"spec":{{"persistentVolumeReclaimPolicy":"Retain"}}}}'"#));
    cluster.sh(&format!("kubectl delete pv {dropped} --wait=false; kubectl delete pvc --all"));
    cluster.wait_for_each("pv", NAME, &["disk", &kept]);
    let set_policy = |policy: &str, mut spec: Value| {
        spec["persistentVolumeReclaimPolicy"] = policy.into();
        cluster.kubectl(&format!("patch pv {kept} -p '{}'", json!({"spec": spec})));
    };
    // One edit promises it to a new claim and restores its policy, while its phase is still Released.
    cluster.wait_for_field(&format!("pv {kept}"), "{.status.phase}", "Released");
    set_policy("Delete", json!({"claimRef": {"name": "heir", "uid": null}}));
    cluster.put(&[claim("heir", "standard")]);
    cluster.wait_for_field("pvc heir", BINDING, &format!("heir Bound {kept}"));
    set_policy("Retain", json!({}));
    cluster.sh("kubectl delete pvc heir; kubectl delete pv --all");
    assert!(!folder(&dropped).exists());
    assert_eq!(
        [folder(&kept), disk].map(|folder| fs::read_to_string(folder.join("file")).unwrap()),
        ["kept\n", "local\n"]
    );
}

#[test]
fn the_pods_of_a_stateful_set_find_each_other_and_keep_their_data_through_a_restart() {
    let mut cluster = Cluster::start(&[]);
    let _registry = Registry::start(&cluster);
    let serve = "echo started $(hostname) >>/data/log; exec httpd -f -p 8080 -h /data";
    let db = workload("StatefulSet", "db")
        .with("spec.replicas", 2)
        .with("spec.serviceName", "db")
        .with("spec.template.spec.terminationGracePeriodSeconds", 1)
        .with("spec.volumeClaimTemplates", json!([{"metadata": {"name": "data"}, "spec": claim_spec()}]))
        .with_container("image", BUSYBOX)
        .with_container("command", json!(["sh", "-c", serve]))
        .with_container("volumeMounts", json!([{"name": "data", "mountPath": "/data"}]));
    cluster.put(&[
        object("v1", "Service", "db").with("spec", json!({"clusterIP": "None", "selector": {"app": "db"}})),
        db,
    ]);
    let ask = |from, to| format!("kubectl exec {from} -- timeout 5 wget -qO- http://{to}.db:8080/log");
    cluster.wait_for(&ask("db-0", "db-1"), "started db-1");
    cluster.wait_for(&ask("db-1", "db-0"), "started db-0");

    cluster.kubectl("delete pod db-1 --wait=false");
    cluster.wait_for(&ask("db-0", "db-1"), "started db-1\nstarted db-1");
    cluster.down();
    cluster.up();
    cluster.wait_for(&ask("db-1", "db-0"), "started db-0\nstarted db-0");
}
