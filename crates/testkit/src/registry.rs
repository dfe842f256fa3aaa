//! Debian's `docker-registry` on a test host. Images are written straight into its storage.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::{Host, Image, Tar, digest, until};

/// Stops when it is dropped.
pub struct Registry {
    server: Child,
    folder: PathBuf,
}

impl Registry {
    /// `localhost:5000`, with `busybox:1`, `nginx:1.27` and `nginx:1.28`. See [`Image`] for what they hold.
    pub fn start(host: &Host) -> Self {
        let registry = Self::empty(host, 5000, json!({}));
        registry.push("busybox:1", &Image::busybox());
        registry.push("nginx:1.27", &Image::nginx());
        registry.push("nginx:1.28", &Image::nginx().with_layer(Tar::default().file("etc/version", "1.28\n")));
        registry
    }

    /// A registry on all of the host's addresses, with more of `docker-registry`'s settings.
    pub fn empty(host: &Host, port: u16, mut settings: Value) -> Self {
        let folder = host.folder().join(format!("registry-{port}"));
        settings["version"] = json!("0.1");
        settings["storage"] = json!({"filesystem": {"rootdirectory": folder}});
        settings["http"]["addr"] = json!(format!(":{port}"));
        write(&folder.join("settings.json"), settings.to_string().as_bytes());
        let log = || File::options().create(true).append(true).open(folder.join("log")).expect("the registry's log");
        let mut command = host.command("docker-registry");
        command.arg("serve").arg(folder.join("settings.json")).stdin(Stdio::null()).stdout(log()).stderr(log());
        let mut registry = Self { server: command.spawn().expect("starting docker-registry"), folder };
        until("the registry", || {
            let ended = registry.server.try_wait().expect("checking on the registry");
            assert_eq!(ended, None, "the registry ended:\n{}", registry.log());
            host.inside(|| TcpStream::connect(("127.0.0.1", port)).is_ok())
        });
        registry
    }

    /// Among other lines, one like `"GET /v2/nginx/manifests/1.27 HTTP/1.1" 200` for each request.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("log")).unwrap_or_default()
    }

    /// Stores an image in the OCI format as `repository:tag`, and gives its manifest's descriptor.
    pub fn push(&self, name: &str, image: &Image) -> Value {
        self.push_manifest(name, &self.push_blobs(name, image))
    }

    /// Stores an image's layers and configuration, and gives the manifest that would list them.
    pub fn push_blobs(&self, name: &str, image: &Image) -> Value {
        image.manifest(|media_type, blob| self.store(name, "_layers", media_type, blob))
    }

    /// Stores a manifest or an index as `repository:tag`, and gives its descriptor.
    pub fn push_manifest(&self, name: &str, manifest: &Value) -> Value {
        let (json, kind) = (manifest.to_string(), manifest["mediaType"].as_str().expect("a media type"));
        let (_, tag) = name.split_once(':').expect("repository:tag");
        let descriptor = self.store(name, "_manifests/revisions", kind, json.as_bytes());
        let link = self.repository(name).join(format!("_manifests/tags/{tag}/current/link"));
        write(&link, digest(json.as_bytes()).as_bytes());
        descriptor
    }

    /// Where a blob is stored, for a test that damages it.
    pub fn blob_file(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("docker/registry/v2/blobs/sha256/{}/{}/data", &digest[7..9], &digest[7..]))
    }

    fn repository(&self, name: &str) -> PathBuf {
        self.folder.join("docker/registry/v2/repositories").join(name.split(':').next().unwrap_or(name))
    }

    fn store(&self, name: &str, list: &str, media_type: &str, blob: &[u8]) -> Value {
        let digest = digest(blob);
        if !self.blob_file(&digest).exists() {
            write(&self.blob_file(&digest), blob);
        }
        write(&self.repository(name).join(list).join(digest.replace(':', "/")).join("link"), digest.as_bytes());
        json!({"mediaType": media_type, "digest": digest, "size": blob.len()})
    }
}

/// Whole or not at all, since the server may be reading.
fn write(path: &Path, content: &[u8]) {
    let draft = path.with_extension("draft");
    let written = fs::create_dir_all(path.parent().expect("a folder")).and_then(|()| fs::write(&draft, content));
    written.and_then(|()| fs::rename(draft, path)).expect("writing the registry's storage");
}

impl Drop for Registry {
    fn drop(&mut self) {
        // Both fail only if it has already ended.
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
