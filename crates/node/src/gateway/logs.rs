//! `kubectl logs`: picks the run that is meant, and streams its output.

use std::time::SystemTime;

use coracle_client::BoxError;
use coracle_model::Status;
use coracle_runtime::{ContainerId, LogOptions};
use futures::TryStreamExt;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;

use super::{Answer, Query, typed};
use crate::clock::seconds;
use crate::pod::Handle;
use crate::spec::{Detail, Pod};

pub async fn serve(handle: &Handle, container: &str, query: &Query) -> Answer {
    let id =
        choose_run(handle, &handle.read().await?, container, query.is_on("previous")).map_err(Status::bad_request)?;
    let since_seconds = query.parse::<u64>("sinceSeconds")?.and_then(|ago| SystemTime::now().checked_sub(seconds(ago)));
    let options = LogOptions {
        follow: query.is_on("follow"),
        tail_lines: query.parse("tailLines")?,
        since: since_seconds.or(query.parse::<jiff::Timestamp>("sinceTime")?.and_then(|moment| moment.try_into().ok())),
        timestamps: query.is_on("timestamps"),
        limit_bytes: query.parse("limitBytes")?,
    };
    let log = handle.node.runtime.logs(&id, options).await;
    let log = log.map_err(|error| {
        Status::bad_request(format!("unable to retrieve the logs of container {container:?}: {error}"))
    })?;
    Ok(typed("text/plain", StreamBody::new(log.map_ok(Frame::data).map_err(BoxError::from)).boxed_unsync()))
}

fn choose_run(handle: &Handle, pod: &Pod, container: &str, previous: bool) -> Result<ContainerId, String> {
    let which = format!("container {container:?} in pod {:?}", pod.metadata.name);
    let member = pod.member(container).ok_or_else(|| format!("{which} not found"))?;
    let life = handle.life.lock();
    let status =
        life.as_ref().and_then(|life| Some(life.container_status(pod, member, life.tracks.get(member.index)?, "")));
    let status = status.ok_or_else(|| format!("{which} is waiting to start: ContainerCreating"))?;
    let id = match (&status.last_state.terminated, &status.state.waiting) {
        (Some(Detail { container_id, .. }), _) if previous => container_id,
        (None, _) if previous => return Err(format!("previous terminated {which} not found")),
        (None, Some(waiting)) if status.container_id.is_empty() => {
            let why = match waiting.reason.as_str() {
                "ErrImagePull" => "image can't be pulled",
                "ImagePullBackOff" => "trying and failing to pull image",
                reason => reason,
            };
            return Err(format!("{which} is waiting to start: {why}"));
        }
        _ => &status.container_id,
    };
    id.strip_prefix("://").map(Into::into).ok_or_else(|| format!("{which} is not available"))
}
