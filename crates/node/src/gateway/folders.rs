//! Makes and removes the folders of the default storage class, when its loop asks.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use coracle_model::Status;
use coracle_model::names::is_dns_subdomain;
use http::Method;

use super::{Answer, respond};
use crate::node::Node;

/// Answers with the folder's path. It goes by name, so that nothing outside the data folder can be touched.
pub async fn serve(node: &Node, method: Method, volume: &str) -> Answer {
    if !is_dns_subdomain(volume) {
        return Err(Status::bad_request(format!("{volume:?} is not a volume's name")));
    }
    let (verb, change): (_, fn(&Path) -> io::Result<()>) = match method {
        Method::PUT => ("creating", make),
        Method::DELETE => ("removing", remove),
        _ => return Err(Status::method_not_allowed("a volume's folder takes PUT and DELETE")),
    };
    let Some(host) = &node.host else { return Ok(respond("text/plain", format!("/simulated/{volume}"))) };
    let folder = host.data_dir.join("volumes").join(volume);
    let path = folder.to_string_lossy().into_owned();
    let changed = tokio::task::spawn_blocking(move || change(&folder)).await.map_err(Status::internal)?;
    changed.map_err(|error| Status::internal(format_args!("{verb} {path}: {error}")))?;
    Ok(respond("text/plain", path))
}

/// A pod may write as any user. Other users of the machine are kept out by the folder above.
fn make(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o777))
}

fn remove(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
