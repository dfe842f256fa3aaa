//! The frames of a watch.

use bytes::Bytes;
use coracle_model::Status;
use coracle_schema::{Format, protobuf};
use futures::{Stream, StreamExt};
use serde_json::json;

use super::{Renderer, accept};
use crate::encoded::{self, Encoded, write_json};
use crate::verbs::watch::{Batches, Event, Happening};

impl Renderer {
    pub fn watch_content_type(&self) -> &'static str {
        if self.format == Format::Protobuf { "application/vnd.kubernetes.protobuf;stream=watch" } else { accept::JSON }
    }

    /// One chunk for each batch. An `Err` means that an event could not be written, and breaks the stream.
    pub fn events(self, batches: Batches) -> impl Stream<Item = Result<Bytes, Status>> + Send {
        let mut is_first = true;
        batches.map(move |batch| {
            let mut out = Vec::new();
            match batch {
                Ok(events) => {
                    for event in events {
                        let (name, object) = self.name_and_object(event);
                        out.reserve(object.len() + 32);
                        self.frame(name, &mut out, |out| {
                            self.write_object(&object, std::mem::take(&mut is_first), out)
                        })?;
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
            out.extend(protobuf::watch_frame(name, &protobuf::encode(&encoded::parse(&json)?)?));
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
