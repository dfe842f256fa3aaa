//! Which runtime a data folder's pods are on, and the calls to it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use coracle_grpc::{Channel, Code, Message, Status, within, wording};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};

use super::api::{self, Map};
use super::{Cri, pins};
use crate::error::Context;
use crate::files::{create_private, entries, read_json, remove_tree, write_json};
use crate::kernel::{self, on_own_thread};
use crate::{Error, Result};

/// For a call that waits on nothing but the runtime.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);
/// How long a runtime that is starting beside us gets to answer.
const START_PATIENCE: Duration = Duration::from_secs(10);
const REMOVAL_ATTEMPTS: u32 = 4;
const REMOVAL_PAUSE: Duration = Duration::from_millis(500);
const RECORD: &str = "endpoint.json";
const NETWORK: &str = "network";
const CLUSTER_LABEL: &str = "coracle.local/cluster";

/// A CRI runtime that has answered. It is kept in the data folder, so that `coracle down` finds the pods.
#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint {
    pub(super) socket: PathBuf,
    pub(super) name: String,
    pub(super) version: String,
    /// Tells our sandboxes from those of the runtime's other users.
    cluster: String,
    pub(super) folder: PathBuf,
}

fn folder_of(data_dir: &Path) -> PathBuf {
    data_dir.join("runtime/cri")
}

fn record_of(data_dir: &Path) -> PathBuf {
    folder_of(data_dir).join(RECORD)
}

/// For the calls that come before and after the daemon's own threads.
fn block_on<T: Send>(calls: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().context("call the runtime");
    on_own_thread(|| runtime()?.block_on(calls))
}

impl Endpoint {
    /// The runtime that the data folder has pods on, unless that is the embedded one.
    pub fn recorded(data_dir: &Path) -> Option<Self> {
        read_json(&record_of(data_dir)).ok()
    }

    /// Asks the runtime at `socket` for its version.
    pub fn reach(socket: &Path, data_dir: &Path, cluster: &str) -> Result<Self> {
        let data_dir = data_dir.canonicalize().context(format_args!("find {}", data_dir.display()))?;
        let folder = folder_of(&data_dir);
        let has_embedded_pods = entries(&data_dir.join("runtime"))?.iter().any(|entry| *entry != folder);
        if has_embedded_pods || Self::recorded(&data_dir).is_some_and(|earlier| earlier.socket != socket) {
            return Err(Error::Refused("the cluster's pods are on another runtime: run `coracle down` first".into()));
        }
        let api::Version { name, version } = block_on(version_of(socket))?;
        let endpoint = Self { socket: socket.into(), name, version, cluster: cluster.into(), folder };
        create_private(&endpoint.folder)?;
        pins::release_all(&endpoint.folder)?;
        write_json(&record_of(&data_dir), &endpoint)?;
        Ok(endpoint)
    }

    /// The namespace for the Services' rules. It lasts until [`Self::tear_down`] or a reboot.
    pub fn network_namespace(&self) -> Result<PathBuf> {
        let path = self.folder.join(NETWORK);
        if !rustix::fs::statfs(&path).is_ok_and(|held| held.f_type == libc::NSFS_MAGIC) {
            let hold = || kernel::unshare(UnshareFlags::NEWNET).and_then(|()| kernel::hold_namespace("net", &path));
            on_own_thread(|| hold().context("make the cluster's network namespace"))?;
        }
        Ok(path)
    }

    /// Stops a data folder's containers, with a grace of at most `longest`, and removes its sandboxes. Images stay.
    /// Returns whether it had been on a CRI runtime.
    pub fn tear_down(data_dir: &Path, longest: Duration) -> Result<bool> {
        let folder = folder_of(data_dir);
        if !folder.exists() {
            return Ok(false);
        }
        Self::recorded(data_dir).map_or(Ok(()), |endpoint| endpoint.remove_pods(longest))?;
        pins::release_all(&folder)?;
        kernel::detach(&folder.join(NETWORK))?;
        remove_tree(&folder).and(Ok(true))
    }

    fn remove_pods(self, longest: Duration) -> Result<()> {
        let advice =
            format!("start the runtime and try again; if it is gone for good, delete {:?}", self.folder.join(RECORD));
        let removed = block_on(async {
            let cri = Cri::new(self.clone())?;
            // A runtime may fail to stop a container that is just ending, until it has noted that end.
            for _ in 1..REMOVAL_ATTEMPTS {
                if cri.remove_all(longest).await.is_ok() {
                    return Ok(());
                }
                tokio::time::sleep(REMOVAL_PAUSE).await;
            }
            cri.remove_all(longest).await
        });
        removed.map_err(|error| Error::Refused(format!("{}: {error}; {advice}", self.socket.display())))
    }

    pub(super) fn labels(&self) -> Map {
        Map::from([(CLUSTER_LABEL.into(), self.cluster.clone())])
    }
}

async fn version_of(socket: &Path) -> Result<api::Version> {
    let (channel, deadline) = (Channel::unix(socket), tokio::time::Instant::now() + START_PATIENCE);
    loop {
        let failure = match within(START_PATIENCE, channel.call("/runtime.v1.RuntimeService/Version", ())).await {
            Ok(version) => return Ok(version),
            Err(failure) => failure,
        };
        let advice = match failure.code() {
            Code::Unimplemented => "it does not serve CRI v1: in containerd, take `cri` out of `disabled_plugins`",
            _ if !socket.exists() || tokio::time::Instant::now() > deadline => "start it first, and run this as root",
            _ => {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let (socket, failure) = (socket.display(), wording(&failure));
        return Err(Error::Refused(format!("cannot reach the container runtime at {socket}: {failure}; {advice}")));
    }
}

impl Cri {
    async fn remove_all(&self, longest: Duration) -> Result<()> {
        self.halt_all(longest).await?;
        self.remove_sandboxes(self.endpoint.labels()).await
    }

    pub(super) async fn call<R: Message>(&self, method: &'static str, request: impl Message) -> Result<R, Status> {
        self.call_within(PATIENCE, method, request).await
    }

    pub(super) async fn call_within<R: Message>(
        &self,
        limit: Duration,
        method: &'static str,
        request: impl Message,
    ) -> Result<R, Status> {
        let answer = within(limit, self.channel.call(method, request)).await;
        if answer.as_ref().is_err_and(|failure| failure.code() == Code::Unavailable) {
            self.doubt.notify_one();
        }
        answer
    }
}

/// Turns "no such sandbox or container" into `None`.
pub(super) fn if_found<T>(answer: Result<T, Status>) -> Result<Option<T>, Status> {
    answer.map(Some).or_else(|failure| if failure.code() == Code::NotFound { Ok(None) } else { Err(failure) })
}

impl From<Status> for Error {
    fn from(failure: Status) -> Self {
        Self::Refused(wording(&failure))
    }
}
