//! Makes and removes the folders of the default storage class, when its loop asks.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;
use coracle_model::Status;
use coracle_model::names::is_dns_subdomain;
use http::Method;

use super::{Answer, respond};
use crate::node::Node;
use crate::volume::disk;

/// Answers with the folder's path. It goes by name, so that nothing outside the data folder can be touched.
pub async fn serve(node: &Node, method: Method, volume: &str) -> Answer {
    if !is_dns_subdomain(volume) {
        return Err(Status::bad_request(format!("{volume:?} is not a volume's name")));
    }
    let change: fn(&Path) -> anyhow::Result<()> = match method {
        Method::PUT => make,
        Method::DELETE => disk::remove_tree,
        _ => return Err(Status::method_not_allowed("a volume's folder takes PUT and DELETE")),
    };
    let Some(host) = &node.host else { return Ok(respond("text/plain", format!("/simulated/{volume}"))) };
    let folder = host.data_dir.join("volumes").join(volume);
    let path = folder.to_string_lossy().into_owned();
    let changed = tokio::task::spawn_blocking(move || change(&folder)).await.map_err(Status::internal)?;
    changed.map_err(|error| Status::internal(format_args!("{error:#}")))?;
    Ok(respond("text/plain", path))
}

/// A pod may write as any user. Other users of the machine are kept out by the folder above.
fn make(folder: &Path) -> anyhow::Result<()> {
    disk::create_folder(folder, 0o700)?;
    let opened = fs::set_permissions(folder, Permissions::from_mode(0o777));
    opened.with_context(|| format!("opening {} to all users", folder.display()))
}
