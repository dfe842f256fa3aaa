//! The frames of a watch.

use std::sync::Arc;

use bytes::Bytes;
use coracle_model::Status;
use coracle_schema::{Format, protobuf};
use futures::{Stream, StreamExt};
use serde_json::json;

use super::accept::Shape;
use super::{Renderer, accept};
use crate::encoded::{Encoded, write_json};
use crate::verbs::watch::{Batches, Event, Happening};

impl Renderer {
    pub fn watch_content_type(&self) -> &'static str {
        if self.format == Format::Protobuf { "application/vnd.kubernetes.protobuf;stream=watch" } else { accept::JSON }
    }

    /// One chunk for each batch. An `Err` means that an event could not be written, and breaks the stream.
    pub fn events(self, batches: Batches) -> impl Stream<Item = Result<Bytes, Status>> + Send {
        let mut is_first = true;
        // Plain JSON is only copied, and a Table holds ages.
        let is_shareable = matches!((self.format, self.shape), (Format::Protobuf, _) | (_, Shape::Metadata(_)));
        let frames = is_shareable.then(|| self.served.frames.join(self.format, self.shape));
        batches.map(move |batch| {
            let mut out = Vec::new();
            match batch {
                Ok(events) => {
                    let frames = frames.as_ref().filter(|frames| Arc::strong_count(frames) > 1);
                    let events: Vec<_> = events.into_iter().map(|event| self.name_and_object(event)).collect();
                    let room = events.iter().map(|(_, object)| object.len() + 32).sum();
                    for (name, object) in &events {
                        let with_columns = std::mem::take(&mut is_first);
                        let encode =
                            |out: &mut _| self.frame(name, out, |out| self.write_object(object, with_columns, out));
                        let frame = frames.zip(object.revision).map(|(frames, at)| frames.get(at, name, encode));
                        match frame.transpose()? {
                            Some(frame) if events.len() == 1 => return Ok(frame),
                            Some(frame) => with_room(&mut out, room).extend_from_slice(&frame),
                            None => encode(with_room(&mut out, room))?,
                        }
                    }
                }
                Err(refusal) => self.frame("ERROR", &mut out, |out| {
                    write_json(&refusal.to_value(), out);
                    Ok(())
                })?,
            }
            Ok(out.into())
        })
    }

    fn name_and_object(&self, event: Event) -> (&'static str, Encoded) {
        match event {
            Event::Object(Happening::Added, object) => ("ADDED", object),
            Event::Object(Happening::Modified, object) => ("MODIFIED", object),
            Event::Object(Happening::Deleted, object) => ("DELETED", object),
            Event::Bookmark { revision, ends_initial_events } => {
                let mut bookmark = json!({
                    "apiVersion": self.served.api_version, "kind": self.served.resource().kind,
                    "metadata": {"resourceVersion": revision.to_string()},
                });
                if ends_initial_events {
                    bookmark["metadata"]["annotations"] = json!({"k8s.io/initial-events-end": "true"});
                }
                ("BOOKMARK", Encoded::new(&bookmark, Bytes::new()))
            }
        }
    }

    fn frame(
        &self,
        name: &str,
        out: &mut Vec<u8>,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), Status>,
    ) -> Result<(), Status> {
        if self.format == Format::Protobuf {
            let mut json = Vec::new();
            write(&mut json)?;
            out.extend(protobuf::watch_frame(name, &protobuf::from_json(&json, None)?));
        } else {
            for part in [r#"{"type":""#, name, r#"","object":"#] {
                out.extend_from_slice(part.as_bytes());
            }
            write(out)?;
            out.extend_from_slice(b"}\n");
        }
        Ok(())
    }
}

/// Sizes a batch's buffer when it is first written to.
fn with_room(out: &mut Vec<u8>, bytes: usize) -> &mut Vec<u8> {
    out.reserve(bytes.saturating_sub(out.len()));
    out
}
