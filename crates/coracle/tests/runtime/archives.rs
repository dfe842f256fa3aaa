//! `coracle image`, on archives that skopeo writes.

use coracle_testkit::{Cluster, Host, Registry};
use serde_json::json;

use crate::pods::{Pod, create, expect_logs};

const COPY: &str = "skopeo --insecure-policy copy -q --src-tls-verify=false";
const NAMES: &str = "coracle image list | awk '{ print $1 }'";

fn host() -> Host {
    let host = Host::sealed().with_env("CORACLE_DATA_DIR", "data");
    let _registry = Registry::start(&host);
    host.sh(&format!("{COPY} docker://localhost:5000/nginx:1.28 docker-archive:saved.tar:shop/web:2"));
    host.sh(&format!("{COPY} docker://localhost:5000/busybox:1 oci-archive:oci.tar:1"));
    host
}

fn local(name: &str, image: &str) -> Pod {
    Pod::of(name, image).container("imagePullPolicy", json!("Never"))
}

#[test]
fn imported_images_run_and_can_be_removed_once_unused() {
    let host = host();
    assert_eq!(host.sh("coracle image import saved.tar"), "Imported docker.io/shop/web:2");
    let cluster = Cluster::start_on(host, &[]);
    cluster.sh("gzip -1 <oci.tar | coracle image import --tag tool; coracle image import --tag tool:2 - <oci.tar");
    assert_eq!(
        cluster.sh(NAMES),
        "NAME\ndocker.io/library/tool:2\ndocker.io/library/tool:latest\ndocker.io/shop/web:2"
    );

    create(&cluster, [&local("web", "shop/web:2").script("cat /etc/version; exec sleep 600")]);
    cluster.wait_for("kubectl logs web", "1.28");
    assert!(cluster.run("coracle image remove shop/web:2").failed().contains("in use"));
    cluster.kubectl("delete pod web");
    cluster.wait_for("coracle image remove shop/web:2", "");

    // The layer that both images had is still there.
    expect_logs(&cluster, &[(local("tool", "tool").script("echo ran"), "ran")]);
    cluster.kubectl("delete pod tool");
    cluster.sh("coracle image remove tool:2");
    assert_eq!(cluster.sh(NAMES), "NAME\ndocker.io/library/tool:latest");
    cluster.wait_for("coracle image remove $(coracle image list | awk 'NR == 2 { print $2 }')", "");
    assert_eq!(cluster.sh(&format!("{NAMES}; ls data/images/layers")), "NAME");
}

#[test]
fn a_bad_archive_is_explained_and_leaves_nothing() {
    let host = host();
    let damage = "mkdir files; tar -C files -xf saved.tar; sed -i s/1.28/1.29/ $(ls -S files/*.tar | tail -n1)";
    for (script, reason) in [
        ("coracle image import oci.tar", "give it a name with --tag"),
        ("head -c 1000000 saved.tar | coracle image import", "not a whole archive"),
        ("echo hello | coracle image import", "not a whole archive"),
        ("tar -C /etc -c passwd | coracle image import", "neither manifest.json nor index.json"),
        (&format!("{damage}; tar -C files -c . | coracle image import"), "corrupt or missing"),
        ("coracle image import absent.tar", "opening absent.tar"),
        ("coracle image remove absent", "docker.io/library/absent:latest not found"),
    ] {
        let error = host.run(script).failed();
        assert!(error.contains(reason), "{script}: {error}");
    }
    assert_eq!(host.sh(&format!("{NAMES}; ls data/images/layers")), "NAME");
}
