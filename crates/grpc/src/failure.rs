//! How a call fails, and how that is worded.

use std::error::Error;
use std::time::Duration;

use tonic::Status;

/// The message of a failure, and what lies at the root of it.
pub fn cause(status: &Status) -> String {
    let root = std::iter::successors(status.source(), |error| (*error).source()).last().map(ToString::to_string);
    let root = root.filter(|root| !status.message().contains(root));
    root.map_or_else(|| status.message().into(), |root| format!("{}: {root}", status.message()))
}

/// A failed call as Go words it, which is what people search for.
pub fn wording(status: &Status) -> String {
    format!("rpc error: code = {:?} desc = {}", status.code(), status.message())
}

/// Fails a call that has no answer in time.
pub async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    let late = |_| Status::deadline_exceeded("context deadline exceeded");
    tokio::time::timeout(limit, call).await.map_err(late)?
}
