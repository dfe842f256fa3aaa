//! Images: their names, where they come from, and how they rest on disk.

mod builtin;
mod compression;
mod digest;
mod entries;
mod implied;
mod import;
mod layers;
mod login;
mod manifest;
mod name;
mod pull;
mod registry;
mod store;
mod transport;
mod unpack;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Annotations;
pub use builtin::BUILT_IN_IMAGE;
pub(crate) use digest::digest_of;
pub(crate) use implied::inherit;
pub use name::{ImageName, InvalidImageName};
pub(crate) use pull::Puller;
pub use registry::{Mirror, RegistryOptions};
pub use store::ImageStore;
pub(crate) use unpack::is_opaque;

/// An image that is present.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Image {
    /// `sha256:…`, the digest of its configuration.
    pub id: String,
    /// Whole names, such as `docker.io/library/nginx:1.27`.
    pub tags: Vec<String>,
    /// Names such as `docker.io/library/nginx@sha256:…`. The first is a pod's `imageID`; without one, the id is.
    pub digests: Vec<String>,
    /// The size as it was fetched.
    pub size_bytes: u64,
    /// It was imported or is built in, so no registry could bring it back: never clean it up.
    pub pinned: bool,
    pub config: Arc<ImageConfig>,
}

/// What an image says about running it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ImageConfig {
    /// `user` or `user:group`, by name or number. Empty means root.
    pub user: String,
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    /// `NAME=value` entries.
    pub env: Vec<String>,
    pub working_dir: String,
    pub stop_signal: String,
    /// Folders that stay writable under a read-only root.
    #[serde(default)]
    pub volumes: Vec<String>,
}

/// What to pull, and as whom.
#[derive(Clone, Copy, Debug)]
pub struct PullRequest<'a> {
    pub name: &'a ImageName,
    /// Tried in order. With none, the pull is anonymous.
    pub credentials: &'a [Credentials],
    /// The pod's annotations, which steer the simulated runtime.
    pub annotations: &'a Annotations,
}

/// A login to a registry.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Credentials {
    pub username: String,
    pub password: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}
