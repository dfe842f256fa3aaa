//! Lists the node's images in its status, where the scheduler and people look for them.

use std::cmp::Reverse;
use std::sync::Arc;

use coracle_model::node::NodeImage;
use serde_json::json;

use super::Node;
use crate::retry::persist;

/// Upstream's limits. The largest images are listed.
const MOST_IMAGES: usize = 50;
const MOST_NAMES: usize = 5;

pub async fn report(node: Arc<Node>) {
    let Some(host) = &node.host else { return };
    loop {
        persist("listing the node's images", || write(&node)).await;
        host.images.changed.notified().await;
    }
}

async fn write(node: &Node) -> anyhow::Result<()> {
    let describe = |image: coracle_runtime::Image| NodeImage {
        names: image.digests.iter().chain(&image.tags).take(MOST_NAMES).map(Into::into).collect(),
        size_bytes: image.size_bytes.try_into().unwrap_or(i64::MAX),
    };
    let mut images: Vec<_> = node.runtime.images().await?.into_iter().map(describe).collect();
    images.sort_by_cached_key(|image| (Reverse(image.size_bytes), image.names.clone()));
    images.truncate(MOST_IMAGES);
    if node.view().is_none_or(|view| *view.status.images != images) {
        let images: Vec<_> = images.iter().map(|it| json!({"names": it.names, "sizeBytes": it.size_bytes})).collect();
        node.write_status(json!({"images": images})).await?;
    }
    Ok(())
}
