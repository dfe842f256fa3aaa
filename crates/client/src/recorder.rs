//! Writes Events behind the work that they describe.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use coracle_model::resource::EVENTS;
use coracle_model::{ObjectKey, ObjectRef, Status, Str, Time};
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::json;

use crate::correlator::{Correlator, Series, Subject};
use crate::{Client, PatchKind, ignore_not_found};

/// Past this many unwritten Events, new ones are dropped.
const BACKLOG: usize = 50_000;
const WRITES_AT_ONCE: usize = 256;
/// Leaves room in an Event's name for a dot and its id.
const LONGEST_NAME_PREFIX: usize = 236;

#[derive(Default)]
struct Pending {
    correlator: Correlator,
    unwritten: Vec<(Subject, Series)>,
    last_id: u64,
    has_writer: bool,
}

struct Inner {
    client: Client,
    component: Str,
    host: Str,
    pending: Mutex<Pending>,
}

/// Has a task only while there is something to write.
#[derive(Clone)]
pub struct Recorder(Arc<Inner>);

impl Recorder {
    /// `host` is the node's name, for a node's Events.
    pub fn new(client: &Client, component: &str, host: &str) -> Self {
        // A client of its own, so that no loop waits for its caches to show an Event.
        let client = Client::new(client.transport().clone());
        Self(Arc::new(Inner { client, component: component.into(), host: host.into(), pending: Mutex::default() }))
    }

    pub fn component(&self) -> &str {
        &self.0.component
    }

    pub fn normal(&self, object: ObjectRef, reason: &str, message: impl Into<String>) {
        self.record(Subject { object, is_warning: false, reason: reason.into() }, message.into());
    }

    pub fn warning(&self, object: ObjectRef, reason: &str, message: impl Into<String>) {
        self.record(Subject { object, is_warning: true, reason: reason.into() }, message.into());
    }

    fn record(&self, subject: Subject, message: String) {
        let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut pending = self.0.pending.lock();
        // Ids rise, so that Events of the same second list in the order that they happened.
        let id = (since_1970.as_nanos() as u64).max(pending.last_id + 1);
        pending.last_id = id;
        if let Some(series) = pending.correlator.observe(&subject, message, id, Time::now())
            && pending.unwritten.len() < BACKLOG
        {
            pending.unwritten.push((subject, series));
            if !std::mem::replace(&mut pending.has_writer, true) {
                let recorder = self.clone();
                tokio::spawn(crate::keep_alive("events", move || recorder.clone().write_all()));
            }
        }
    }

    async fn write_all(self) {
        loop {
            let mut batch = {
                let mut pending = self.0.pending.lock();
                pending.has_writer = !pending.unwritten.is_empty();
                std::mem::take(&mut pending.unwritten)
            };
            if batch.is_empty() {
                return;
            }
            // Only the latest state of each Event needs writing.
            batch.sort_by_key(|(_, series)| (series.id, -series.count));
            batch.dedup_by_key(|(_, series)| series.id);
            for some in batch.chunks(WRITES_AT_ONCE) {
                let outcomes = join_all(some.iter().map(|(subject, series)| self.write(subject, series))).await;
                for failure in outcomes.into_iter().filter_map(Result::err) {
                    if !failure.is_not_found() && !failure.has_cause("NamespaceTerminating") {
                        tracing::warn!("{}: writing an Event: {failure}", self.component());
                    }
                }
            }
        }
    }

    async fn write(&self, subject: &Subject, series: &Series) -> Result<(), Status> {
        let Inner { client, component, host, .. } = &*self.0;
        let ObjectRef { namespace, name, .. } = &subject.object;
        let prefix = name[..name.floor_char_boundary(LONGEST_NAME_PREFIX)].trim_end_matches(['-', '.']);
        let key = ObjectKey::new(
            if namespace.is_empty() { "default" } else { namespace },
            &format!("{prefix}.{:x}", series.id),
        );
        if series.count > 1 {
            let patch = json!({"count": series.count, "lastTimestamp": series.last, "message": series.message});
            if ignore_not_found(client.patch(EVENTS, &key, PatchKind::Merge, patch).await)?.is_some() {
                return Ok(());
            }
        }
        let event = json!({
            "metadata": {"name": key.name},
            "involvedObject": subject.object,
            "type": if subject.is_warning { "Warning" } else { "Normal" },
            "reason": subject.reason,
            "message": series.message,
            "count": series.count,
            "firstTimestamp": series.first,
            "lastTimestamp": series.last,
            "source": {"component": component, "host": host},
            "reportingComponent": component,
            "reportingInstance": host,
        });
        client.create(EVENTS, &key.namespace, event).await.map(drop)
    }
}
