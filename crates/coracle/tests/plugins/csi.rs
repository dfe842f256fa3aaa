//! Volumes of the provided CSI driver. The test plays the part of the driver's attacher.

use serde_json::{Value, json};

use crate::containerd::OnContainerd;
use crate::pods::{IDLE, Pods, create, pod, task};
use crate::provided::daemon_set;
use crate::{drill, expect_finding, start_for_drill};

const DRIVER: &str = "csi.example.com";
const UNIQUE_NAME: &str = "kubernetes.io/csi/csi.example.com^vol-1";
const OBJECTS: &str = r#"
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: csi.example.com}
spec:
  podInfoOnMount: true
  volumeLifecycleModes: [Persistent, Ephemeral]
  tokenRequests: [{audience: vault}]
---
apiVersion: v1
kind: Secret
metadata: {name: key}
stringData: {password: sesame}
"#;

fn start_driver(pods: &Pods) {
    let paths = [
        ["/var/lib/kubelet/plugins/csi.example.com/", "DirectoryOrCreate", "/csi", "None"],
        ["/var/lib/kubelet/plugins_registry", "Directory", "/registration", "None"],
        ["/var/lib/kubelet/plugins", "Directory", "/var/lib/kubelet/plugins", "Bidirectional"],
        ["/var/lib/kubelet/pods", "Directory", "/var/lib/kubelet/pods", "Bidirectional"],
        ["/run/volumes", "DirectoryOrCreate", "/data", "None"],
    ];
    create(pods, &[daemon_set("driver", &paths)]);
}

fn create_claim(pods: &Pods, name: &str, mode: &str) {
    let secret = json!({"name": "key", "namespace": "default"});
    let csi = json!({
        "driver": DRIVER, "volumeHandle": name, "fsType": "ext4", "volumeAttributes": {"tier": "gold"},
        "nodeStageSecretRef": secret, "nodePublishSecretRef": secret,
    });
    let (size, modes) = (json!({"storage": "1Gi"}), json!(["ReadWriteOnce"]));
    let volume =
        json!({"accessModes": modes, "volumeMode": mode, "capacity": size, "mountOptions": ["noatime"], "csi": csi});
    let claim = json!({
        "accessModes": modes, "volumeMode": mode, "resources": {"requests": size}, "volumeName": name, "storageClassName": "",
    });
    let object = |kind: &str, spec| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    create(pods, &[object("PersistentVolume", volume), object("PersistentVolumeClaim", claim)]);
}

fn answer_attachment(pods: &Pods, volume: &str, status: Value) {
    let find = format!(
        r#"kubectl get volumeattachments -o jsonpath='{{.items[?(@.spec.source.persistentVolumeName=="{volume}")].metadata.name}}'"#
    );
    let name = pods.wait_until(&find, |name| !name.is_empty());
    pods.kubectl(&format!(
        "patch volumeattachment {name} --subresource=status --type=merge -p '{}'",
        json!({"status": status})
    ));
}

fn mounting() -> Value {
    json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]})
}

fn claiming(claim: &str, read_only: bool) -> Value {
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": claim, "readOnly": read_only}});
    json!({"volumes": [volume], "securityContext": {"runAsUser": 7, "fsGroup": 9}})
}

fn inline(attributes: Value) -> Value {
    let csi = json!({"driver": DRIVER, "volumeAttributes": attributes, "nodePublishSecretRef": {"name": "key"}});
    json!({"volumes": [{"name": "data", "csi": csi}]})
}

fn calls(pods: &Pods, verb: &str, volume: &str) -> Vec<String> {
    let log = pods.kubectl("logs ds/driver");
    log.lines().filter(|line| line.starts_with(verb) && line.contains(volume)).map(Into::into).collect()
}

#[track_caller]
fn assert_has(call: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(call.contains(part), "no {part} in {call}"));
}

#[test]
fn a_volume_is_attached_staged_and_published_and_all_is_undone_after_a_restart() {
    let mut pods = start_for_drill(&["plug-in"], &[]);
    pods.apply(OBJECTS);
    create_claim(&pods, "vol-1", "Filesystem");
    create(&pods, &[pod("writer", &format!("echo kept >/data/file; {IDLE}"), mounting(), claiming("vol-1", false))]);
    pods.expect_event(
        "writer",
        r#"FailedMount: MountVolume.MountDevice failed for volume "vol-1" : driver name csi.example.com not found"#,
    );
    expect_finding(&pods, "pod/writer", "csi-driver-missing", DRIVER);

    start_driver(&pods);
    let entry = r#"{"allocatable":{"count":9},"name":"csi.example.com","nodeID":"i-1","topologyKeys":["csi.example.com/rack"]}"#;
    pods.wait_for_field("csinode testhost", "{.spec.drivers[*]}", entry);
    assert_eq!(pods.kubectl("get nodes -o name -l csi.example.com/rack=r1"), "node/testhost");
    answer_attachment(&pods, "vol-1", json!({"attached": false, "attachError": {"message": "no free slot"}}));
    pods.expect_event("writer", r#"FailedAttachVolume: AttachVolume.Attach failed for volume "vol-1" : no free slot"#);
    expect_finding(&pods, "pod/writer", "attach-failed", "no free slot");
    assert_eq!(calls(&pods, "stage", "vol-1"), [""; 0]);

    answer_attachment(
        &pods,
        "vol-1",
        json!({"attached": true, "attachError": null, "attachmentMetadata": {"lun": "3"}}),
    );
    pods.wait_for("cat /run/volumes/vol-1/file; stat -c %g /run/volumes/vol-1", "kept\n9");
    pods.expect_event("writer", "SuccessfulAttachVolume");
    let listed = "{.status.volumesInUse[*]} {.status.volumesAttached[*].name}";
    pods.wait_for_field("node testhost", listed, &format!("{UNIQUE_NAME} {UNIQUE_NAME}"));
    create(&pods, &[pod("reader", IDLE, mounting(), claiming("vol-1", true))]);
    pods.wait_for(
        "kubectl exec reader -- sh -c 'cat /data/file; touch /data/new 2>/dev/null || echo refused'",
        "kept\nrefused",
    );
    let (staged, published) = (calls(&pods, "stage", "vol-1"), calls(&pods, "publish", "vol-1"));
    assert_eq!((staged.len(), published.len()), (1, 2));
    for call in [&staged[0], &published[0]] {
        assert_has(
            call,
            &[r#""lun": "3""#, r#""password": "sesame""#, r#""tier": "gold""#, "ext4", "noatime", "value: 1"],
        );
    }
    assert_has(&published[1], &["readonly: true", r#"pod.name": "reader""#, r#"ephemeral": "false""#, "vault"]);

    pods.cluster.restart();
    pods.kubectl("delete pod writer");
    assert_eq!((calls(&pods, "unpublish", "vol-1").len(), calls(&pods, "unstage", "vol-1").len()), (1, 0));
    pods.sh("touch /run/volumes/stuck; kubectl delete pod reader --wait=false");
    pods.expect_event(
        "reader",
        r#"FailedUnmount: UnmountVolume.TearDown failed for volume "vol-1" : rpc error: code = Internal"#,
    );
    expect_finding(&pods, "pod/reader", "unmount-failed", "the volume is stuck");
    // Now only the node's own record leads to the volume.
    pods.kubectl("delete pod reader --force --grace-period=0");
    pods.cluster.restart();
    assert_eq!(pods.sh("kubectl get volumeattachments -o name | wc -l; rm /run/volumes/stuck"), "1");
    pods.wait_for("kubectl get volumeattachments -o name", "");
    pods.wait_for_field("node testhost", listed, "");
    assert_eq!(calls(&pods, "unstage", "vol-1").len(), 1);
    assert_eq!(pods.sh("cat /run/volumes/vol-1/file; ls data/node/kubelet/pods"), "kept");

    drill(&pods, &["plug-in"]);
    pods.kubectl("delete daemonset driver");
    pods.wait_for_field("csinode testhost", "{.spec.drivers[*]}", "");
}

#[test]
fn inline_and_block_volumes_work_on_the_embedded_runtime() {
    inline_and_block_volumes_work(&Pods::start(&[]));
}

#[test]
fn inline_and_block_volumes_work_on_containerd() {
    let mut pods = OnContainerd::start();
    inline_and_block_volumes_work(&pods);
    // A volume that is still mounted must keep its files.
    create(&pods, &[pod("holder", IDLE, mounting(), inline(json!({"text": "precious"})))]);
    pods.expect_ready("holder", "True");
    pods.cluster.down();
    assert_eq!(pods.sh("coracle down --purge --data-dir data; cat /run/volumes/*/text | grep -c precious"), "1");
}

fn inline_and_block_volumes_work(pods: &Pods) {
    pods.apply(&OBJECTS.replace("podInfoOnMount", "attachRequired: false\n  podInfoOnMount"));
    // No driver has this number, so opening it fails either for that or for lack of permission.
    pods.sh("mkdir /run/volumes; mknod /run/volumes/raw b 60 0");
    start_driver(pods);
    create_claim(pods, "raw", "Block");
    let as_device = json!({"volumeDevices": [{"name": "data", "devicePath": "/dev/xvda"}]});
    let raw = json!({"volumes": claiming("raw", false)["volumes"]});
    create(
        pods,
        &[
            task("inline", "cat /data/text", mounting(), inline(json!({"text": "hello"}))),
            task("failing", "true", mounting(), inline(json!({"fail": "out of disks"}))),
            task("block", "stat -c '%F %t' /dev/xvda; cat /dev/xvda 2>&1 | grep -o 'No such device'", as_device, raw),
        ],
    );
    assert_eq!(pods.output("inline"), "hello");
    assert_has(&calls(pods, "publish", "hello")[0], &[r#"ephemeral": "true""#, "sesame", r#"staging_target_path: """#]);
    assert_eq!(pods.output("block"), "block special file 3c\nNo such device");
    assert_eq!(pods.kubectl("get volumeattachments -o name"), "");
    pods.expect_event(
        "failing",
        r#"FailedMount: MountVolume.SetUp failed for volume "data" : rpc error: code = Internal desc = out of disks"#,
    );
    expect_finding(pods, "pod/failing", "mount-failed", "out of disks");
    pods.kubectl("delete pod failing");
    pods.wait_for("ls data/node/kubelet/pods", "");
}
