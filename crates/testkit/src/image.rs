//! Builds images for tests, among them those made from this machine's busybox and nginx.

use std::fs;
use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use flate2::Compression;
use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::binary;

const OCI: &str = "application/vnd.oci.image";
const BUSYBOX: &str = "/bin/busybox";
const NGINX: &str = "/usr/sbin/nginx";
const NGINX_CONF: &str = r#"user root;
daemon off;
pid /tmp/nginx.pid;
error_log stderr notice;
events {}
http {
    access_log /dev/stdout;
    server {
        listen 80;
        listen 8080;
        location / { return 404; }
        location = / { return 200 "$hostname\n"; }
        location = /ready { return 200 "ok\n"; }
    }
}
"#;

pub fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(ring::digest::digest(&ring::digest::SHA256, content)))
}

/// A tar in the making. Names are written as given, so that a test can make a malformed layer.
pub struct Tar(tar::Builder<Vec<u8>>);

impl Default for Tar {
    fn default() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }
}

impl Tar {
    /// Adds an entry that belongs to root, with mode 0755 unless `adjust` changes it.
    pub fn entry(mut self, kind: EntryType, path: &str, content: &[u8], adjust: impl FnOnce(&mut Header)) -> Self {
        let mut header = Header::new_ustar();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        adjust(&mut header);
        header.set_cksum();
        self.0.append(&header, content).expect("writing to memory");
        self
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, path, content.as_ref(), |_| {})
    }

    /// Adds a program of this machine as `path`, with the libraries that it loads.
    pub fn program(self, source: &str, path: &str) -> Self {
        let (libraries, with_program) = (output_of("ldd", source), self.file(path, fs::read(source).expect(source)));
        libraries.split_whitespace().filter(|word| word.starts_with('/')).fold(with_program, copy)
    }

    pub fn folder(self, path: &str, mode: u32) -> Self {
        self.entry(EntryType::Directory, path, b"", |header| header.set_mode(mode))
    }

    pub fn link(self, kind: EntryType, path: &str, target: &str) -> Self {
        self.entry(kind, path, b"", |header| header.set_link_name_literal(target).expect("a short target"))
    }

    /// Gives the next entry an extended attribute.
    pub fn attribute(mut self, name: &str, value: &[u8]) -> Self {
        self.0.append_pax_extensions([(format!("SCHILY.xattr.{name}").as_str(), value)]).expect("writing to memory");
        self
    }

    pub fn finish(self) -> Vec<u8> {
        self.0.into_inner().expect("writing to memory")
    }
}

/// A layer as a registry holds it.
#[derive(Clone)]
pub struct Layer {
    pub blob: Arc<[u8]>,
    pub tar_digest: String,
    /// `gzip` or `zstd`.
    pub compression: &'static str,
}

impl From<Tar> for Layer {
    fn from(tar: Tar) -> Self {
        let (tar, mut encoder) = (tar.finish(), flate2::write::GzEncoder::new(Vec::new(), Compression::fast()));
        let blob = encoder.write_all(&tar).and_then(|()| encoder.finish()).expect("writing to memory");
        Self { blob: blob.into(), tar_digest: digest(&tar), compression: "gzip" }
    }
}

#[derive(Clone)]
pub struct Image {
    pub layers: Vec<Layer>,
    /// `Cmd`, `Env`, `User` and the like.
    pub config: Value,
}

impl Image {
    pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

    /// All of busybox's commands in `/bin`, and the users `root` and `nobody`.
    pub fn busybox() -> Self {
        static LAYER: LazyLock<Layer> = LazyLock::new(|| cached(BUSYBOX, busybox_files));
        Self { layers: vec![LAYER.clone()], config: json!({"Cmd": ["sh"], "Env": ["PATH=/usr/sbin:/bin"]}) }
    }

    /// Busybox, and an nginx on ports 80 and 8080 that answers `/` with its host name and `/ready` with 200.
    pub fn nginx() -> Self {
        static LAYER: LazyLock<Layer> = LazyLock::new(|| cached(NGINX, nginx_files));
        Self::busybox().with_layer(LAYER.clone()).with("Cmd", json!(["nginx"]))
    }

    pub fn with_layer(mut self, layer: impl Into<Layer>) -> Self {
        self.layers.push(layer.into());
        self
    }

    pub fn with(mut self, setting: &str, value: Value) -> Self {
        self.config[setting] = value;
        self
    }

    /// The OCI manifest. `store` is given each blob with its media type, and returns its descriptor.
    pub fn manifest(&self, store: impl Fn(&str, &[u8]) -> Value) -> Value {
        let push = |kind: &str, blob: &[u8]| store(&format!("{OCI}.{kind}"), blob);
        let layers = self.layers.iter().map(|layer| push(&format!("layer.v1.tar+{}", layer.compression), &layer.blob));
        json!({
            "schemaVersion": 2,
            "mediaType": format!("{OCI}.manifest.v1+json"),
            "config": push("config.v1+json", &self.configuration()),
            "layers": layers.collect::<Vec<_>>(),
        })
    }

    /// The configuration document.
    pub fn configuration(&self) -> Vec<u8> {
        let tars: Vec<_> = self.layers.iter().map(|layer| &layer.tar_digest).collect();
        let rootfs = json!({"type": "layers", "diff_ids": tars});
        json!({"os": "linux", "architecture": Self::ARCHITECTURE, "config": self.config, "rootfs": rootfs})
            .to_string()
            .into()
    }
}

/// Keeps a layer beside the binary under test, until its program or this file changes.
fn cached(program: &str, files: fn() -> Tar) -> Layer {
    let changed = fs::metadata(program).and_then(|file| file.modified());
    let changed = changed.unwrap_or_else(|error| panic!("{program}: {error}; run scripts/install-test-tools"));
    let key = digest(format!("{program} {changed:?} {}", include_str!("image.rs")).as_bytes());
    let folder = binary().with_file_name("test-layers");
    let path = folder.join(&key[7..23]);
    if let Ok(blob) = fs::read(&path) {
        let mut tar = Vec::new();
        if flate2::read::GzDecoder::new(&blob[..]).read_to_end(&mut tar).is_ok() && !tar.is_empty() {
            return Layer { blob: blob.into(), tar_digest: digest(&tar), compression: "gzip" };
        }
    }
    let layer = Layer::from(files());
    let mut file =
        fs::create_dir_all(&folder).and_then(|()| tempfile::NamedTempFile::new_in(folder)).expect("the cache");
    file.write_all(&layer.blob).expect("caching a layer");
    file.persist(path).expect("caching a layer");
    layer
}

fn output_of(program: &str, argument: &str) -> String {
    String::from_utf8(Command::new(program).arg(argument).output().expect(program).stdout).expect("text")
}

fn copy(tar: Tar, path: &str) -> Tar {
    tar.file(&path[1..], fs::read(path).expect(path))
}

fn busybox_files() -> Tar {
    let base = copy(Tar::default(), BUSYBOX)
        .file("etc/passwd", "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
        .file("etc/group", "root:x:0:\nnogroup:x:65534:\n")
        .folder("root", 0o755)
        .folder("tmp", 0o1777);
    let commands = output_of(BUSYBOX, "--list");
    let commands = commands.lines().filter(|command| *command != "busybox");
    commands.fold(base, |tar, command| tar.link(EntryType::Symlink, &format!("bin/{command}"), "busybox"))
}

fn nginx_files() -> Tar {
    let base = Tar::default().file("etc/nginx/nginx.conf", NGINX_CONF);
    base.folder("var/lib/nginx", 0o755).folder("var/log/nginx", 0o755).program(NGINX, &NGINX[1..])
}
