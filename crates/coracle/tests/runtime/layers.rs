//! What layers and manifests can hold, well-formed or not.

use coracle_testkit::{Cluster, EntryType, Host, Image, Layer, Registry, Tar, digest};
use serde_json::json;

use crate::pods::{Pod, expect_logs, expect_warnings};

fn pod(name: &str) -> Pod {
    Pod::of(name, &format!("localhost:5000/{name}:1"))
}

#[test]
fn layers_stack_as_the_image_specification_says() {
    let cluster = Cluster::start(&[]);
    let registry = Registry::start(&cluster);
    let lower = ["d/gone", "d/kept", "d/emptied/old", "d/remade/old", "d/unlisted/old"]
        .iter()
        .fold(Tar::default(), |tar, path| tar.file(path, ""));
    let upper = Tar::default().file("d/.wh.gone", "").file("d/emptied/new", "").file("d/emptied/.wh..wh..opq", "");
    let upper = upper.file("d/.wh.remade", "").folder("d/remade", 0o755).file("d/remade/new", "");
    let upper = upper.file("d/.wh.unlisted", "").file("d/unlisted/sub/new", "");
    registry.push("whiteouts:1", &Image::busybox().with_layer(lower).with_layer(upper));

    let owned = Tar::default().entry(EntryType::Regular, "./a", b"text", |header| {
        header.set_uid(7);
        header.set_gid(8);
        header.set_mode(0o4750);
        header.set_mtime(1_000_000);
    });
    let twice = Layer::from(owned.link(EntryType::Link, "b", "./a"));
    registry.push("owners:1", &Image::busybox().with_layer(twice.clone()).with_layer(twice));

    let tar = Tar::default().file("note", "from zstd").finish();
    cluster.write("layer.tar", &tar);
    cluster.sh("zstd -q layer.tar");
    let blob = std::fs::read(cluster.folder().join("layer.tar.zst")).unwrap().into();
    registry
        .push("zstd:1", &Image::busybox().with_layer(Layer { blob, tar_digest: digest(&tar), compression: "zstd" }));

    let deep = (0..126).fold(Image::busybox(), |image, n| image.with_layer(Tar::default().file(&format!("n/{n}"), "")));
    registry.push("deep:1", &deep);

    let settings = Image::busybox().with("Entrypoint", json!(["sh", "-c"])).with("Cmd", json!(["pwd; id -u"]));
    registry.push("settings:1", &settings.with("WorkingDir", json!("/new/place")).with("User", json!("nobody")));

    let private = Tar::default().entry(EntryType::Directory, "own", b"", |header| {
        header.set_uid(7);
        header.set_mode(0o2770);
    });
    let omitting = Tar::default().file("tmp/a", "").file("own/new/b", "").file("root/c", "").folder("root", 0o700);
    registry.push("parents:1", &Image::busybox().with_layer(private).with_layer(omitting));

    registry.push("volume:1", &Image::busybox().with("Volumes", json!({"/data": {}})));
    let read_only = json!({"readOnlyRootFilesystem": true});

    let linked = Tar::default().link(EntryType::Symlink, "var/run", "/run");
    registry.push("linked:1", &Image::busybox().with_layer(linked));
    let under_link = pod("linked")
        .spec("volumes", json!([{"name": "v", "emptyDir": {}}]))
        .container("volumeMounts", json!([{"name": "v", "mountPath": "/var/run/app"}]));
    expect_logs(
        &cluster,
        &[
            (
                pod("whiteouts").script("find /d -type f | sort"),
                "/d/emptied/new\n/d/kept\n/d/remade/new\n/d/unlisted/sub/new",
            ),
            (pod("owners").script("stat -c '%u %g %a %h %Y' /b; cat /b"), "7 8 4750 2 1000000\ntext"),
            (pod("parents").script("stat -c %u:%a /tmp /own /own/new /root | xargs"), "0:1777 7:2770 0:755 0:700"),
            (pod("zstd").script("cat /note"), "from zstd"),
            (pod("deep").script("ls /n | wc -l"), "126"),
            (pod("settings"), "/new/place\n65534"),
            (pod("volume").script("touch /data/a /a").security(read_only), "touch: /a: Read-only file system"),
            (under_link.script("grep -c ' /run/app ' /proc/mounts"), "1"),
        ],
    );
}

#[test]
fn an_index_gives_this_machines_image_in_either_format() {
    let cluster = Cluster::start(&[]);
    let registry = Registry::start(&cluster);
    let says = |word: &str| Image::busybox().with("Cmd", json!(["echo", word]));
    let push_index = |name: &str, architectures: &[&str], kinds: [&str; 2]| {
        let entry = |architecture: &&str| {
            let mut manifest = registry.push_blobs(name, &says(architecture));
            manifest["mediaType"] = json!(kinds[1]);
            let mut entry = registry.push_manifest(name, &manifest);
            entry["platform"] = json!({"os": "linux", "architecture": architecture});
            entry
        };
        let entries: Vec<_> = architectures.iter().map(entry).collect();
        registry.push_manifest(name, &json!({"schemaVersion": 2, "mediaType": kinds[0], "manifests": entries}))
    };
    let oci = ["application/vnd.oci.image.index.v1+json", "application/vnd.oci.image.manifest.v1+json"];
    let docker = [
        "application/vnd.docker.distribution.manifest.list.v2+json",
        "application/vnd.docker.distribution.manifest.v2+json",
    ];
    let index = push_index("oci:1", &["s390x", Image::ARCHITECTURE], oci);
    push_index("docker:1", &["s390x", Image::ARCHITECTURE], docker);
    push_index("foreign:1", &["s390x"], oci);

    let by_digest = format!("localhost:5000/oci@{}", index["digest"].as_str().unwrap());
    let pods = [pod("oci"), pod("docker"), Pod::of("by-digest", &by_digest)];
    expect_logs(&cluster, &pods.map(|pod| (pod, Image::ARCHITECTURE)));
    assert_eq!(cluster.get("pod oci")["status"]["containerStatuses"][0]["imageID"], by_digest);
    expect_warnings(&cluster, &[(pod("foreign"), "the image is for linux/s390x")]);
    let fetched = format!("/blobs/{} HTTP/1.1\" 200", digest(&Image::busybox().layers[0].blob));
    assert_eq!(registry.log().matches(&fetched).count(), 1, "three pods wanted the layer");
}

#[test]
fn a_bad_layer_fails_its_pod_and_stays_in_its_folder() {
    let cluster = Cluster::start(&[]);
    let registry = Registry::start(&cluster);
    let push = |name: &str, layer: Layer| registry.push(&format!("{name}:1"), &Image::busybox().with_layer(layer));
    let outside = cluster.sh("mkdir outside; echo original >outside/file; realpath outside");

    let through_link = Tar::default().folder(&outside[1..], 0o755).link(EntryType::Symlink, "link", &outside);
    push("absolute-link", through_link.file("link/file", "inside").file("link/.wh.other", "").into());
    let over_link = Tar::default().link(EntryType::Symlink, "link", &format!("{outside}/file")).file("link", "inside");
    push("replaced-link", over_link.into());
    push("dots", Tar::default().file("../../../../../outside/file", "changed").into());
    push("hard-link", Tar::default().link(EntryType::Link, "link", &format!("{outside}/file")).into());

    let layer = |text: &str| Layer::from(Tar::default().file("file", text));
    let (swapped, cut) = (layer("one"), layer("three"));
    push("swapped", swapped.clone());
    std::fs::write(registry.blob_file(&digest(&swapped.blob)), layer("two").blob).unwrap();
    push("cut", Layer { blob: cut.blob[..20].into(), ..cut });
    push("mislabelled", Layer { tar_digest: digest(b"other"), ..layer("four") });
    expect_warnings(
        &cluster,
        &[
            (pod("dots"), "the path leaves the layer"),
            (pod("hard-link"), "a layer is corrupt"),
            (pod("swapped"), "a layer is corrupt"),
            (pod("cut"), "a layer is corrupt"),
            (pod("mislabelled"), "a layer's content is corrupt"),
        ],
    );
    let cases = [
        (pod("absolute-link").script("cat /link/file"), "inside"),
        (pod("replaced-link").script("cat /link"), "inside"),
    ];
    expect_logs(&cluster, &cases);
    assert_eq!(cluster.sh("ls -A outside; stat -c %h outside/file; cat outside/file"), "file\n1\noriginal");
    cluster.wait_for("ls data/images/layers | wc -l", "3");
}

#[test]
fn an_image_that_fills_the_disk_gives_its_room_back() {
    let host = Host::sealed();
    host.sh("mkdir -p small data; mount -t tmpfs -o size=8m tmpfs small; ln -s ../small data/images");
    let cluster = Cluster::start_on(host, &[]);
    let registry = Registry::start(&cluster);
    registry.push("large:1", &Image::busybox().with_layer(Tar::default().file("zeroes", vec![0; 16 << 20])));
    expect_warnings(&cluster, &[(pod("large"), "No space left on device")]);
    cluster.kubectl("delete pod large");
    expect_logs(&cluster, &[(Pod::busybox("small", "echo fits"), "fits")]);
    cluster.sh("umount --lazy small");
}
