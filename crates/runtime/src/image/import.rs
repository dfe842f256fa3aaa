//! Imports `docker save` and OCI archives in one pass, so that they can come from a pipe.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::compression::{decompress, peek};
use super::digest::{digest_of, verify};
use super::entries::each_entry;
use super::layers::Staged;
use super::manifest::{Configuration, Content, DEEPEST_INDEX, DOCUMENT_LIMIT, Descriptor, Manifest, corrupt, parse};
use super::store::Stored;
use crate::{Image, ImageName, ImageStore, PullError};

/// The most that all JSON documents of an archive may take.
const ALL_DOCUMENTS_LIMIT: usize = 64 << 20;

/// What an archive held. Its table of contents may come last, so every file that is not JSON is tried as a layer.
#[derive(Default)]
struct Contents {
    documents: HashMap<PathBuf, Vec<u8>>,
    /// By the digest of the tar, with the size in the archive.
    layers: HashMap<String, (Option<Staged>, u64)>,
    /// Why a file was no layer, which matters only if a layer turns out to be missing.
    trouble: Option<PullError>,
}

/// An image that an archive lists.
struct Listed {
    config: Vec<u8>,
    names: Vec<String>,
    /// The digests of the index and the manifest that lead to it.
    digests: Vec<String>,
}

impl ImageStore {
    /// Adds the images of an archive, which may be compressed. `name` replaces the archive's own for its one image.
    pub fn import(&self, archive: &mut dyn Read, name: Option<&ImageName>) -> Result<Vec<Image>, PullError> {
        let mut contents = self.read_archive(archive).map_err(|error| {
            corrupt(format!("not a whole archive from `docker save` or in the OCI layout: {error}"))
        })?;
        let mut listed = contents.list()?;
        match (name, &mut listed[..]) {
            (_, []) => return Err(corrupt("the archive lists no image")),
            (Some(name), [only]) => only.names = vec![name.to_string()],
            (Some(_), many) => return Err(corrupt(format!("one name cannot go to {} images", many.len()))),
            (None, _) => {}
        }
        let stored: Result<Vec<_>, _> =
            listed.into_iter().map(|image| self.keep_layers(image, &mut contents)).collect();
        let stored = stored?;
        self.sync()?;
        stored.into_iter().map(|stored| Ok(self.add(stored)?)).collect()
    }

    fn read_archive(&self, archive: &mut dyn Read) -> io::Result<Contents> {
        let (mut contents, mut held) = (Contents::default(), 0);
        each_entry(&mut decompress(archive)?, |entry, _| {
            if !entry.header().entry_type().is_file() {
                return Ok(());
            }
            let (path, size) = (plain(&entry.path()?), entry.size());
            let (start, mut file) = peek(entry, 512)?;
            // A tar's first header always holds a zero, and compressed content is never text.
            if !start.contains(&0) && matches!(start.trim_ascii_start().first(), Some(b'{' | b'[' | b'0'..=b'9')) {
                if size <= DOCUMENT_LIMIT as u64 && held <= ALL_DOCUMENTS_LIMIT {
                    let mut document = Vec::new();
                    held += file.read_to_end(&mut document)? + start.len() + path.as_os_str().len();
                    contents.documents.insert(path, document);
                }
                return Ok(());
            }
            match self.layers.unpack(&mut file) {
                Ok(layer) => drop(contents.layers.insert(layer.tar_digest, (Some(layer.staged), size))),
                Err(error) => drop(contents.trouble.get_or_insert(error)),
            }
            Ok(())
        })?;
        Ok(contents)
    }

    fn keep_layers(&self, listed: Listed, contents: &mut Contents) -> Result<Stored, PullError> {
        let names: Result<Vec<ImageName>, _> = listed.names.iter().map(|name| name.parse()).collect();
        let names = names.map_err(corrupt)?;
        if names.is_empty() {
            return Err(corrupt("the archive does not name its image: give it a name with --tag"));
        }
        let Configuration { run, layers } = Configuration::of(&listed.config)?;
        if let Some(digest) = layers.iter().find(|digest| !contents.layers.contains_key(*digest)) {
            let missing = || corrupt(format!("the layer {digest} is corrupt or missing from the archive"));
            return Err(contents.trouble.take().unwrap_or_else(missing));
        }
        let mut size_bytes = listed.config.len() as u64;
        for (digest, (staged, size)) in contents.layers.iter_mut().filter(|(digest, _)| layers.contains(digest)) {
            size_bytes += *size;
            if let Some(staged) = staged.take() {
                self.layers.keep(staged, digest)?;
            }
        }
        let at_digests = names.iter().flat_map(|name| listed.digests.iter().map(|digest| name.at_digest(digest)));
        let (by_digest, by_tag): (Vec<_>, Vec<_>) =
            names.iter().cloned().chain(at_digests).partition(|name| name.digest().is_some());
        let texts = |names: Vec<ImageName>| {
            let mut texts: Vec<String> = Vec::new();
            for text in names.iter().map(ImageName::to_string) {
                texts.extend(Some(text).filter(|text| !texts.contains(text)));
            }
            texts
        };
        let (id, tags, digests) = (digest_of(&listed.config), texts(by_tag), texts(by_digest));
        Ok(Stored { image: Image { id, tags, digests, size_bytes, pinned: true, config: Arc::new(run) }, layers })
    }
}

fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

impl Contents {
    fn list(&self) -> Result<Vec<Listed>, PullError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Saved {
            config: PathBuf,
            repo_tags: Option<Vec<String>>,
        }

        if let Some(json) = self.documents.get(Path::new("manifest.json")) {
            let list = |Saved { config, repo_tags }| {
                // The file is named by its digest.
                let digest = format!("sha256:{}", config.file_stem().unwrap_or_default().display());
                let config = self.document(&plain(&config), &digest.replace("sha256:sha256:", "sha256:"))?;
                Ok(Listed { config: config.to_vec(), names: repo_tags.unwrap_or_default(), digests: Vec::new() })
            };
            return parse::<Vec<Saved>>("manifest.json", json)?.into_iter().map(list).collect();
        }
        let json = self.documents.get(Path::new("index.json")).ok_or_else(|| {
            corrupt("the archive has neither manifest.json nor index.json: make it with `docker save`, not `export`")
        })?;
        parse::<Manifest>("index.json", json)?.manifests.iter().flatten().map(|entry| self.follow(entry)).collect()
    }

    fn follow(&self, entry: &Descriptor) -> Result<Listed, PullError> {
        let annotation = |key| entry.annotations.as_ref()?.get(key).cloned();
        // The standard annotation may hold a bare tag, which names nothing.
        let standard = annotation("org.opencontainers.image.ref.name").filter(|name| name.contains([':', '/']));
        let names = annotation("io.containerd.image.name").or(standard).into_iter().collect();
        let blob = |digest: &str| self.document(&Path::new("blobs").join(digest.replace(':', "/")), digest);
        let (mut digests, mut digest) = (Vec::new(), entry.digest.clone());
        while digests.len() < DEEPEST_INDEX {
            let content = Content::of(blob(&digest)?)?;
            digests.push(digest);
            match content {
                Content::Another(next) => digest = next.digest,
                Content::Image { config, .. } => {
                    return Ok(Listed { config: blob(&config.digest)?.to_vec(), names, digests });
                }
            }
        }
        Err(corrupt("the archive's indexes are nested too deeply"))
    }

    fn document(&self, path: &Path, digest: &str) -> Result<&[u8], PullError> {
        let json = self.documents.get(path).ok_or_else(|| corrupt(format!("the archive lacks {path:?}")))?;
        verify(&format!("{path:?}"), &digest_of(json), digest).map(|()| json.as_slice())
    }
}
