//! Pulls an image: its manifest, its configuration, then its layers side by side, unpacked as they arrive.

use std::collections::HashMap;
use std::hash::Hash;
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::digest::verify;
use super::manifest::{Configuration, Content, DEEPEST_INDEX, Descriptor, corrupt};
use super::registry::Repository;
use super::store::Stored;
use super::transport::{Transport, next_piece};
use crate::files::blocking;
use crate::{Credentials, Image, ImageName, ImageStore, Mirror, PullError, PullFailure, RegistryOptions, Result};

const LAYERS_AT_ONCE: usize = 4;
/// Syncing waits until the pods that wanted the image have had the disk.
const SYNC_DELAY: Duration = Duration::from_secs(5);

type Pulled = Result<Image, PullError>;
/// When the last pull ended, and how.
type Outcome = Option<(Instant, Pulled)>;

pub(crate) struct Puller {
    store: Arc<ImageStore>,
    transport: Transport,
    mirrors: Vec<Mirror>,
    pulls: Turns<(ImageName, Vec<Credentials>), Outcome>,
    layers: Turns<String, ()>,
}

impl Puller {
    pub fn new(store: Arc<ImageStore>, options: RegistryOptions) -> Result<Self> {
        let transport = Transport::new(&options.ca_files)?;
        Ok(Self { store, transport, mirrors: options.mirrors, pulls: Turns::new(), layers: Turns::new() })
    }

    /// Pulls that wait for the same name with the same logins share one outcome.
    pub async fn pull(&self, name: &ImageName, credentials: &[Credentials]) -> Pulled {
        let asked = Instant::now();
        let mut last = self.pulls.take((name.clone(), credentials.to_vec())).await;
        if let Some((_, pulled)) = last.as_ref().filter(|(ended, _)| *ended > asked) {
            return pulled.clone();
        }
        let pulled = Box::pin(self.pull_from_anywhere(name, credentials)).await;
        *last = Some((Instant::now(), pulled.clone()));
        self.sync_later();
        pulled
    }

    fn sync_later(&self) {
        let store = self.store.clone();
        tokio::spawn(async move {
            tokio::time::sleep(SYNC_DELAY).await;
            if let Err(error) = blocking(move || store.sync()).await {
                tracing::warn!("{error}");
            }
        });
    }

    async fn pull_from_anywhere(&self, name: &ImageName, credentials: &[Credentials]) -> Pulled {
        if name.is_built_in() {
            let (store, name) = (self.store.clone(), name.clone());
            return Ok(blocking(move || store.built_in(&name)).await?);
        }
        if name.is_local() {
            return self.store.find(name)?.ok_or_else(|| PullFailure::NotFound.because(format!("{name}: not found")));
        }
        for mirror in Repository::mirrors(&self.transport, &self.mirrors, name) {
            match self.pull_from(&mirror, name).await {
                Ok(image) => return Ok(image),
                Err(error) => tracing::warn!("a mirror could not serve {name}: {error}"),
            }
        }
        let mut logins = credentials.iter();
        let mut login = logins.next();
        loop {
            let pulled = self.pull_from(&Repository::origin(&self.transport, name, login)?, name).await;
            // Registries hide a private repository behind either answer.
            let refused =
                |error: &PullError| matches!(error.failure, PullFailure::Unauthorized | PullFailure::NotFound);
            login = logins.next();
            if login.is_none() || !pulled.as_ref().is_err_and(refused) {
                return pulled;
            }
        }
    }

    async fn pull_from(&self, repository: &Repository<'_>, name: &ImageName) -> Pulled {
        let (mut manifest, digest) = repository.document("manifests", name.version()).await?;
        for _ in 0..DEEPEST_INDEX {
            match Content::of(&manifest)? {
                Content::Another(next) => manifest = repository.document("manifests", &next.digest).await?.0,
                Content::Image { config, layers } => {
                    let mut stored = match self.store.by_id(&config.digest)? {
                        Some(known) => known,
                        None => self.fetch_image(repository, config, layers).await?,
                    };
                    stored.image.tags = name.digest().is_none().then(|| name.to_string()).into_iter().collect();
                    stored.image.digests = vec![name.at_digest(&digest).to_string()];
                    let store = self.store.clone();
                    return Ok(blocking(move || store.add(stored)).await?);
                }
            }
        }
        Err(corrupt("the image's indexes are nested too deeply"))
    }

    async fn fetch_image(
        &self,
        repository: &Repository<'_>,
        config: Descriptor,
        blobs: Vec<Descriptor>,
    ) -> Result<Stored, PullError> {
        let (json, id) = repository.document("blobs", &config.digest).await?;
        let Configuration { run, layers } = Configuration::of(&json)?;
        if layers.len() != blobs.len() {
            return Err(corrupt("the image's manifest and configuration list different layers"));
        }
        let size_bytes = blobs.iter().fold(config.size, |sum, blob| sum.saturating_add(blob.size));
        let fetches: Vec<_> =
            blobs.into_iter().zip(layers.clone()).map(|(blob, tar)| self.fetch_layer(repository, blob, tar)).collect();
        stream::iter(fetches).buffer_unordered(LAYERS_AT_ONCE).try_collect::<()>().await?;
        Ok(Stored { image: Image { id, size_bytes, config: Arc::new(run), ..Image::default() }, layers })
    }

    async fn fetch_layer(&self, repository: &Repository<'_>, blob: Descriptor, tar: String) -> Result<(), PullError> {
        let turn = self.layers.take(tar.clone()).await;
        if self.store.layers.has(&tar) {
            return Ok(());
        }
        let (url, mut body) = repository.get("blobs", &blob.digest).await?;
        let (pieces, mut arriving) = mpsc::channel::<io::Result<Bytes>>(8);
        let download = async move {
            let mut left = blob.size;
            while let Some(piece) = next_piece(&url, &mut body).await? {
                let longer = || corrupt("a layer is corrupt: it is longer than the manifest says");
                left = left.checked_sub(piece.len() as u64).ok_or_else(longer)?;
                if pieces.send(Ok(piece)).await.is_err() {
                    break;
                }
            }
            Ok::<_, PullError>(())
        };
        let mut arriving = SyncIoBridge::new(StreamReader::new(stream::poll_fn(move |cx| arriving.poll_recv(cx))));
        let store = self.store.clone();
        let unpack = blocking(move || {
            let _turn = turn;
            let layer = store.layers.unpack(&mut arriving)?;
            verify("a layer", &layer.blob_digest, &blob.digest)?;
            verify("a layer's content", &layer.tar_digest, &tar)?;
            Ok(store.layers.keep(layer.staged, &tar)?)
        });
        // A broken download also fails the unpacking, but says better why.
        let (downloaded, unpacked) = tokio::join!(download, unpack);
        downloaded.and(unpacked)
    }
}

/// A lock per key, which exists while someone holds or waits for it.
struct Turns<K, V>(parking_lot::Mutex<HashMap<K, Weak<Mutex<V>>>>);

impl<K: Eq + Hash, V: Default> Turns<K, V> {
    fn new() -> Self {
        Self(parking_lot::Mutex::default())
    }

    async fn take(&self, key: K) -> OwnedMutexGuard<V> {
        let lock = {
            let mut locks = self.0.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(key, Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }
}
