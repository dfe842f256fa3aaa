//! Images on a CRI runtime, which we share with its other users: only those that we pulled are ours to clean up.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use coracle_grpc::wording;

use super::Cri;
use super::api::{self, Map, Text};
use crate::error::Context;
use crate::files::{create_private, remove_file};
use crate::{Credentials, Error, Image, ImageConfig, ImageUsage, PullError, PullFailure, PullRequest, Result};

/// The runtime gives up a pull that makes no progress by itself.
const LONGEST_PULL: Duration = Duration::from_secs(24 * 3600);

fn which(name: &str) -> api::WhichImage {
    api::WhichImage { image: Some(Text::of(name)), login: None }
}

impl Cri {
    /// A file that says that we pulled an image.
    fn mark_of(&self, id: &str) -> PathBuf {
        self.endpoint.folder.join("pulled").join(id.replace('/', "_"))
    }

    fn describe_image(&self, image: api::Image) -> Image {
        let api::Image { id, tags, digests, size, uid, username, pinned } = image;
        let config = ImageConfig { user: uid.map_or(username, |uid| uid.value.to_string()), ..ImageConfig::default() };
        let pinned = pinned || !self.mark_of(&id).exists();
        Image { id, tags, digests, size_bytes: size, pinned, config: Arc::new(config) }
    }

    pub(super) async fn find_image(&self, name: &str) -> Result<Option<Image>> {
        let mut found: api::Images = self.call("/runtime.v1.ImageService/ImageStatus", which(name)).await?;
        Ok(found.items.pop().map(|image| self.describe_image(image)))
    }

    pub(super) async fn all_images(&self) -> Result<Vec<Image>> {
        let found: api::Images = self.call("/runtime.v1.ImageService/ListImages", ()).await?;
        Ok(found.items.into_iter().map(|image| self.describe_image(image)).collect())
    }

    /// The kind of a failure is only in the runtime's words.
    pub(super) async fn pull(&self, request: PullRequest<'_>) -> Result<Image, PullError> {
        let name = request.name.to_string();
        if request.name.is_local() {
            return Err(PullFailure::NotFound.because(format_args!("{name} is only on the embedded runtime")));
        }
        let login = |Credentials { username, password }| Some(api::Login { username, password });
        let anonymous = request.credentials.is_empty().then_some(None);
        let mut failures = Vec::new();
        for login in request.credentials.iter().cloned().map(login).chain(anonymous).collect::<Vec<_>>() {
            let request = api::WhichImage { login, ..which(&name) };
            match self.call_within::<Text>(LONGEST_PULL, "/runtime.v1.ImageService/PullImage", request).await {
                Ok(id) => return self.claim(&id.text).await.map_err(|error| PullFailure::Storage.because(error)),
                Err(failure) => failures.push(wording(&failure)),
            }
        }
        failures.dedup();
        Err(PullFailure::Registry.because(failures.join("; ")))
    }

    async fn claim(&self, id: &str) -> Result<Image> {
        let image = self.find_image(id).await?.ok_or_else(|| Error::NotFound(format!("image {id}")))?;
        create_private(&self.endpoint.folder.join("pulled"))?;
        File::create(self.mark_of(&image.id)).context("note a pulled image")?;
        Ok(image)
    }

    pub(super) async fn discard_image(&self, id: &str) -> Result<()> {
        if self.list_containers(Map::new()).await?.iter().any(|container| container.image == id) {
            return Err(Error::InUse(format!("image {id}")));
        }
        self.call::<()>("/runtime.v1.ImageService/RemoveImage", which(id)).await?;
        remove_file(&self.mark_of(id))
    }

    pub(super) async fn image_filesystem(&self) -> Result<ImageUsage> {
        let found: api::Filesystems = self.call("/runtime.v1.ImageService/ImageFsInfo", ()).await?;
        let api::Filesystem { mount_point, bytes, .. } = found.items.into_iter().next().unwrap_or_default();
        Ok(ImageUsage { used_bytes: api::number(bytes), folder: mount_point.map(|path| path.text.into()) })
    }
}
