//! Takes entries without waiting, and writes them in batches behind the work that they describe.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use coracle_model::{Quantity, positive_duration};
use parking_lot::Mutex;

use crate::segments::{Folder, Writer};
use crate::{Entry, Page, Query};

const BATCH_TIME: Duration = Duration::from_millis(100);
/// Beyond this, as when the disk has stalled, entries are dropped.
const LONGEST_QUEUE: usize = 50_000;

#[derive(Args, Clone, Debug)]
#[group(id = "history")]
#[command(next_help_heading = "History")]
pub struct Options {
    /// How long `coracle why --history` remembers
    #[arg(long, value_name = "DURATION", default_value = "168h", value_parser = positive_duration)]
    pub(crate) history_retention: Duration,
    /// The most disk that it may take; 0 keeps no history
    #[arg(long, value_name = "BYTES", default_value = "64Mi", value_parser = capacity)]
    pub(crate) history_size: u64,
}

fn capacity(text: &str) -> Result<u64, &'static str> {
    let bytes = text.parse::<Quantity>().ok().and_then(|quantity| u64::try_from(quantity.value()).ok());
    bytes.filter(|bytes| text == "0" || *bytes >= 1 << 20).ok_or("expected 0, or a size of at least 1Mi")
}

pub struct Journal {
    folder: Folder,
    queue: Mutex<Vec<Entry>>,
    writer: Mutex<Writer>,
}

impl Journal {
    /// Touches no file until there is something to write or read. `None` if no history is to be kept.
    pub fn new(path: PathBuf, options: &Options) -> Option<Arc<Self>> {
        let folder = Folder { path, retention: options.history_retention, capacity: options.history_size };
        (folder.capacity > 0).then(|| Arc::new(Self { folder, queue: Mutex::default(), writer: Mutex::default() }))
    }

    pub(crate) fn add(self: &Arc<Self>, entry: Entry) {
        let mut queue = self.queue.lock();
        if queue.is_empty() {
            let journal = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(BATCH_TIME).await;
                tokio::task::spawn_blocking(move || journal.flush());
            });
        }
        if queue.len() < LONGEST_QUEUE {
            queue.push(entry);
        }
    }

    /// Hands what is queued to the kernel. A sync would make the store's own wait.
    pub fn flush(&self) {
        let mut writer = self.writer.lock();
        let entries = std::mem::take(&mut *self.queue.lock());
        if let Err(error) = writer.append(&self.folder, &entries) {
            tracing::warn!("writing the history in {}: {error}", self.folder.path.display());
        }
    }

    /// Blocks.
    pub fn read(&self, query: &Query) -> io::Result<Page> {
        self.flush();
        self.folder.read(query)
    }
}
