//! The images in a data folder. The daemon and `coracle image` share them, under a file lock.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::layers::Layers;
use crate::error::Context;
use crate::files::{create_private, entries, if_present, read_json, remove_file, remove_tree};
use crate::{Error, Image, ImageName, ImageUsage, Result};

const INDEX: &str = "index.json";
/// Holds a link per container, which names the image that it has.
const LEASES: &str = "leases";

/// The images of one node.
pub struct ImageStore {
    folder: PathBuf,
    pub(super) layers: Layers,
    cached: Mutex<(Option<Stamp>, Arc<[Stored]>)>,
}

/// Tells one version of the index from another.
type Stamp = (u64, u64, i64, i64);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Stored {
    pub image: Image,
    /// The digests of the layers' tars, lowest first.
    pub layers: Vec<String>,
}

impl ImageStore {
    pub fn open(data_dir: &Path) -> Result<Self> {
        let folder = data_dir.join("images");
        create_private(&folder.join(LEASES))?;
        create_private(&folder.join("layers"))?;
        Ok(Self { layers: Layers::new(folder.join("layers"))?, folder, cached: Mutex::default() })
    }

    pub fn list(&self) -> Result<Vec<Image>> {
        Ok(self.index()?.iter().map(|stored| stored.image.clone()).collect())
    }

    pub fn find(&self, name: &ImageName) -> Result<Option<Image>> {
        let name = name.to_string();
        let is_named = |image: &&Image| image.tags.contains(&name) || image.digests.contains(&name);
        Ok(self.index()?.iter().map(|stored| &stored.image).find(is_named).cloned())
    }

    /// Removes a tag, and its image if that was the last. A digest removes the image whatever its tags.
    pub fn remove_name(&self, name: &ImageName) -> Result<()> {
        let image = self.find(name)?.ok_or_else(|| Error::NotFound(format!("image {name}")))?;
        if image.tags.len() < 2 || name.digest().is_some() {
            return self.remove(&image.id);
        }
        let (_lock, mut index) = self.lock()?;
        index.iter_mut().for_each(|stored| stored.image.tags.retain(|tag| *tag != name.to_string()));
        self.save(&index)
    }

    /// Removes an image by its id, with the layers that no other has.
    pub fn remove(&self, id: &str) -> Result<()> {
        let (_lock, index) = self.lock()?;
        let names_it = |lease: &PathBuf| fs::read_link(lease).is_ok_and(|image| image == Path::new(id));
        if entries(&self.folder.join(LEASES))?.iter().any(names_it) {
            return Err(Error::InUse(format!("image {id}")));
        }
        let (removed, kept): (Vec<_>, Vec<_>) = index.into_iter().partition(|stored| stored.image.id == id);
        // The list goes first, unless the disk is too full to take it: then the layers make room.
        let saved = self.save(&kept);
        let wanted: Vec<&str> = kept.iter().flat_map(|stored| &stored.layers).map(String::as_str).collect();
        let mut unwanted = removed.iter().flat_map(|stored| &stored.layers).filter(|l| !wanted.contains(&l.as_str()));
        unwanted.try_for_each(|layer| self.layers.remove(layer))?;
        self.layers.remove_orphans(&wanted)?;
        saved.or_else(|_| self.save(&kept))
    }

    pub(crate) fn usage(&self) -> Result<ImageUsage> {
        Ok(ImageUsage { used_bytes: self.layers.used_bytes()?, folder: Some(self.folder.clone()) })
    }

    pub(crate) fn sweep(&self) -> Result<()> {
        self.layers.sweep()
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.layers.sync()
    }

    pub(super) fn by_id(&self, id: &str) -> Result<Option<Stored>> {
        Ok(self.index()?.iter().find(|stored| stored.image.id == id).cloned())
    }

    /// Records an image whose layers are in place, and moves its names to it.
    pub(super) fn add(&self, mut new: Stored) -> Result<Image> {
        let (_lock, mut index) = self.lock()?;
        if let Some(layer) = new.layers.iter().find(|layer| !self.layers.has(layer)) {
            return Err(Error::NotFound(format!("layer {layer}")));
        }
        if let Some(position) = index.iter().position(|stored| stored.image.id == new.image.id) {
            let known = index.remove(position).image;
            let merged = |known: &[String], new: &[String]| -> Vec<String> {
                known.iter().chain(new.iter().filter(|name| !known.contains(name))).cloned().collect()
            };
            let (tags, digests) = (merged(&known.tags, &new.image.tags), merged(&known.digests, &new.image.digests));
            let pinned = known.pinned || new.image.pinned;
            if (&tags, &digests, pinned) == (&known.tags, &known.digests, known.pinned) {
                return Ok(known);
            }
            new.image = Image { tags, digests, pinned, ..known };
        }
        for Stored { image, .. } in &mut index {
            let had_tags = !image.tags.is_empty();
            image.tags.retain(|tag| !new.image.tags.contains(tag));
            // Nothing can ask for an imported image that has lost its last name.
            image.pinned &= !(had_tags && image.tags.is_empty());
        }
        let image = new.image.clone();
        index.push(new);
        self.save(&index).map(|()| image)
    }

    /// Keeps an image for a container until [`Self::release`]. Gives the layers' folders, lowest first.
    pub(crate) fn lease(&self, id: &str, container: &str) -> Result<(Image, Vec<PathBuf>)> {
        let lock = File::open(&self.folder).context("open the images")?;
        lock.lock_shared().context("lock the images")?;
        let stored = self.by_id(id)?.ok_or_else(|| Error::NotFound(format!("image {id}")))?;
        symlink(id, self.folder.join(LEASES).join(container)).context("record the image's use")?;
        Ok((stored.image, stored.layers.iter().map(|layer| self.layers.files(layer)).collect()))
    }

    pub(crate) fn release(&self, container: &str) -> Result<()> {
        remove_file(&self.folder.join(LEASES).join(container))
    }

    /// Ends the leases of all containers in a data folder.
    pub(crate) fn release_all(data_dir: &Path) -> Result<()> {
        remove_tree(&data_dir.join("images").join(LEASES))
    }

    fn index(&self) -> Result<Arc<[Stored]>> {
        let path = self.folder.join(INDEX);
        let file = if_present(path.metadata()).context("read the list of images")?;
        let stamp = file.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        let mut cached = self.cached.lock();
        if cached.0 != stamp {
            let mut index: Vec<Stored> = if stamp.is_some() { read_json(&path)? } else { Vec::new() };
            index.retain(|stored| stored.layers.iter().all(|layer| self.layers.has(layer)));
            *cached = (stamp, index.into());
        }
        Ok(cached.1.clone())
    }

    /// The index to change, and the lock that is held until it is saved.
    fn lock(&self) -> Result<(File, Vec<Stored>)> {
        let lock = File::open(&self.folder).context("open the images")?;
        lock.lock().context("lock the images")?;
        self.cached.lock().0 = Some(Stamp::default());
        Ok((lock, self.index()?.to_vec()))
    }

    fn save(&self, index: &[Stored]) -> Result<()> {
        let save = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec(index)?)?;
            file.as_file().sync_data()?;
            io::Result::Ok(file.persist(self.folder.join(INDEX))?)
        };
        save().context("write the list of images")?;
        self.cached.lock().0 = Some(Stamp::default());
        Ok(())
    }
}
