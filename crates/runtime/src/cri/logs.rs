//! The logs that a CRI runtime writes into our folder. Reading and rotating them is left to us.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use rustix::fs::inotify::WatchFlags;

use super::Cri;
use super::api::{self, Text};
use crate::error::Context;
use crate::log::{self, ROTATE_AT};
use crate::{Changes, LogOptions, LogStream, Result};

/// However much containers write, their logs are measured no more often than this.
const BETWEEN_MEASURES: Duration = Duration::from_secs(1);

pub(super) struct Rotation {
    writes: Changes,
    /// The log folders of running containers, by id.
    folders: Mutex<HashMap<String, PathBuf>>,
}

impl Rotation {
    pub fn new() -> Result<Self> {
        Ok(Self { writes: Changes::new().context("watch the containers' logs")?, folders: Mutex::default() })
    }

    pub fn include(&self, status: &api::ContainerStatus) {
        let folder = Path::new(&status.log_path).parent().filter(|_| status.state == api::CONTAINER_RUNNING);
        let Some(folder) = folder else { return };
        self.folders.lock().insert(status.id.clone(), folder.into());
        // It may have written all that it ever will, so the watch is given something to report.
        let touch = || std::fs::File::open(&status.log_path)?.set_modified(std::time::SystemTime::now());
        if let Err(error) = self.writes.watch(folder, WatchFlags::MODIFY).and_then(|()| touch()) {
            tracing::warn!("watching the log of container {}: {error}", status.id);
        }
    }

    pub fn leave_out(&self, id: &str) {
        self.folders.lock().remove(id);
    }
}

impl Cri {
    pub(super) async fn rotate_logs(self: Arc<Self>) {
        while self.rotation.writes.next().await.is_ok() {
            let folders = self.rotation.folders.lock().clone();
            for (id, folder) in folders {
                if let Err(error) = self.rotate(&id, &folder).await {
                    tracing::debug!("rotating the log of container {id}: {error}");
                }
            }
            tokio::time::sleep(BETWEEN_MEASURES).await;
        }
    }

    async fn rotate(&self, id: &str, folder: &Path) -> Result<()> {
        let [current, previous] = log::files(folder);
        match current.metadata() {
            Ok(file) if file.len() < ROTATE_AT => return Ok(()),
            Ok(_) => std::fs::rename(current, previous).context("rename the log")?,
            // An earlier attempt got as far as renaming it.
            Err(_) => {}
        }
        Ok(self.call("/runtime.v1.RuntimeService/ReopenContainerLog", Text::of(id)).await?)
    }

    pub(super) async fn read_log(self: Arc<Self>, id: String, options: LogOptions) -> Result<LogStream> {
        let folder = self.log_folder(&self.inspect(&id, false).await?.0)?;
        let mut growth = None;
        if options.follow {
            let writes = Changes::in_folder(&folder, WatchFlags::MODIFY).context("follow the log")?;
            let end = async move { drop(self.exit_of(&id).await) }.boxed();
            growth = Some(stream::try_unfold(writes, next_write).take_until(end).boxed());
        }
        log::stream(folder, options, growth).await
    }
}

async fn next_write(writes: Changes) -> io::Result<Option<((), Changes)>> {
    writes.next().await?;
    Ok(Some(((), writes)))
}
