//! Removes unused images when the disk is getting full, those unused for longest first.

use std::time::{Duration, Instant};

use coracle_runtime::Error;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::node::{Host, Node, machine};

/// Short of real pressure, an image stays this long after a container last asked for it.
const KEPT_AFTER_USE: Duration = Duration::from_secs(120);
/// Under pressure it still stays for as long as it takes to start the container.
const KEPT_FOR_START: Duration = Duration::from_secs(5);

/// When each image, by id, was last asked for in this run.
#[derive(Default)]
pub struct ImageUse(Mutex<HashMap<String, Instant>>);

impl ImageUse {
    pub fn touch(&self, id: &str) {
        self.0.lock().insert(id.into(), Instant::now());
    }
}

/// Returns whether it removed any.
pub async fn reclaim(node: &Node, host: &Host, is_disk_short: bool) -> anyhow::Result<bool> {
    let wanted = node.cluster.flags.image_gc_below.value().unsigned_abs();
    let has_room = || anyhow::Ok(!is_disk_short && machine::disk(&host.data_dir)?.0.available >= wanted);
    if has_room()? {
        return Ok(false);
    }
    let last_use = |id: &str| host.images.0.lock().get(id).copied();
    let kept = if is_disk_short { KEPT_FOR_START } else { KEPT_AFTER_USE };
    let mut images = node.runtime.images().await?;
    images.sort_by_cached_key(|image| last_use(&image.id));
    let mut has_removed = false;
    for image in images.iter().filter(|image| !image.pinned) {
        if has_room()? || last_use(&image.id).is_some_and(|used| used.elapsed() < kept) {
            continue;
        }
        match node.runtime.remove_image(&image.id).await {
            Err(Error::InUse(_)) => continue,
            removed => removed?,
        }
        host.images.0.lock().remove(&image.id);
        has_removed = true;
    }
    Ok(has_removed)
}
