//! Lets a cluster's containers end by themselves, once its node has stopped.

use std::path::Path;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use tokio::time::timeout;

use super::instance::{Instance, RECORD};
use super::layout::Layout;
use crate::Result;
use crate::container::grace_within;
use crate::files::{entries, read_json};
use crate::supervisor::protocol::Ask;

/// A supervisor that takes longer is left to [`super::teardown`].
const KILLING: Duration = Duration::from_secs(10);

/// Sends each container its stop signal, and kills it after its pod's grace period, after `longest`, or once `hurry`
/// resolves. Returns the names of those that had to be killed.
pub async fn halt(data_dir: &Path, longest: Duration, hurry: impl Future<Output = ()>) -> Result<Vec<String>> {
    let (layout, hurry) = (&Layout::of(data_dir), &hurry.shared());
    let folders = entries(&layout.containers())?;
    let instances = folders.iter().filter_map(|folder| read_json::<Instance>(&folder.join(RECORD)).ok());
    let stop = async |Instance { about, stop_signal, .. }| {
        let grace = grace_within(&about.annotations, longest);
        tokio::select! {
            biased;
            () = signal_and_wait(layout, &about.id, stop_signal) => return None,
            () = tokio::time::sleep(grace) => {}
            () = hurry.clone() => {}
        }
        let _ = timeout(KILLING, signal_and_wait(layout, &about.id, libc::SIGKILL)).await;
        (!grace.is_zero()).then_some(about.name)
    };
    Ok(join_all(instances.map(stop)).await.into_iter().flatten().collect())
}

/// A failure means that the container or the supervisor is gone.
async fn signal_and_wait(layout: &Layout, id: &str, signal: i32) {
    if let Ok(Some(_)) = layout.ask(id, Ask::Signal(signal)).await
        && let Ok(Some(until_its_end)) = layout.ask(id, Ask::Wait).await
    {
        until_its_end.closed().await;
    }
}
