//! Removes unused images when the disk is getting full, those unused for longest first.

use std::time::{Duration, Instant};

use coracle_runtime::Error;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::node::{Host, Node, machine};

/// Short of real pressure, an image stays this long after a container last asked for it.
const KEPT_AFTER_USE: Duration = Duration::from_secs(120);
/// Under pressure it still stays for as long as it takes to start the container.
const KEPT_FOR_START: Duration = Duration::from_secs(5);

pub struct ImageUse {
    /// When each image, by id, was last asked for in this run.
    last: Mutex<HashMap<String, Instant>>,
    since: Instant,
    /// The list of images in the Node's status may be out of date.
    pub changed: Notify,
}

impl Default for ImageUse {
    fn default() -> Self {
        Self { last: Mutex::default(), since: Instant::now(), changed: Notify::new() }
    }
}

impl ImageUse {
    pub fn touch(&self, id: &str) {
        if self.last.lock().insert(id.into(), Instant::now()).is_none() {
            self.changed.notify_one();
        }
    }

    fn is_kept(&self, id: &str, is_disk_short: bool) -> bool {
        match (self.last.lock().get(id), is_disk_short) {
            (used, true) => used.is_some_and(|used| used.elapsed() < KEPT_FOR_START),
            // After a stop, pods have yet to ask for their images again.
            (used, false) => used.unwrap_or(&self.since).elapsed() < KEPT_AFTER_USE,
        }
    }
}

/// Returns whether it removed any.
pub async fn reclaim(node: &Node, host: &Host, is_disk_short: bool) -> anyhow::Result<bool> {
    let wanted = node.cluster.flags.image_gc_below.value().unsigned_abs();
    let has_room = || anyhow::Ok(!is_disk_short && machine::disk(&host.data_dir)?.0.available >= wanted);
    if has_room()? {
        return Ok(false);
    }
    let mut images = node.runtime.images().await?;
    images.sort_by_cached_key(|image| host.images.last.lock().get(&image.id).copied());
    let mut has_removed = false;
    for image in images.iter().filter(|image| !image.pinned) {
        if has_room()? || host.images.is_kept(&image.id, is_disk_short) {
            continue;
        }
        match node.runtime.remove_image(&image.id).await {
            Ok(()) => {
                host.images.last.lock().remove(&image.id);
                host.images.changed.notify_one();
                has_removed = true;
            }
            Err(Error::InUse(_)) => {}
            Err(error) => tracing::warn!("removing the unused image {}: {error}", image.id),
        }
    }
    Ok(has_removed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pressure_takes_the_images_of_a_node_that_has_just_started() {
        let images = ImageUse::default();
        assert_eq!([false, true].map(|is_disk_short| images.is_kept("a", is_disk_short)), [true, false]);
    }
}
