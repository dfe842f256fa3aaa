//! Writes an answer in the format and shape that the client asked for. Plain JSON is copied and never parsed.

pub(crate) mod accept;
mod events;
mod table;

use std::sync::Arc;

use bytes::Bytes;
use coracle_model::Status;
use coracle_schema::{Format, protobuf, yaml};
use serde_json::Value;

use crate::call::{Content, Listing};
use crate::encoded::{self, Encoded, write_json};
use crate::params::Params;
use crate::served::Served;
use accept::Shape;
use table::Include;

/// A long list goes out in pieces of about this size, so that it is never in memory twice.
const CHUNK: usize = 128 << 10;

pub(crate) enum Rendered {
    Whole(Bytes),
    Chunks(Box<dyn Iterator<Item = Result<Bytes, Status>> + Send>),
}

pub(crate) struct Renderer {
    served: Arc<Served>,
    format: Format,
    shape: Shape,
    include: Include,
    /// Indents JSON, unless it is a long list.
    pretty: bool,
}

impl Renderer {
    pub fn new(
        served: &Arc<Served>,
        accept: &str,
        agent: &str,
        params: &Params,
        is_watch: bool,
    ) -> Result<Self, Status> {
        let (format, shape) = accept::negotiate(accept, served.is_builtin(), is_watch)?;
        let is_person = ["curl", "Wget", "Mozilla"].contains(&agent);
        let pretty = !is_watch && params.flag("pretty").unwrap_or(is_person);
        Ok(Self { served: served.clone(), format, shape, include: Include::of(params)?, pretty })
    }

    pub fn content_type(&self) -> &'static str {
        match self.format {
            Format::Json => accept::JSON,
            Format::Yaml => accept::YAML,
            Format::Protobuf => accept::PROTOBUF,
        }
    }

    /// Whether rendering takes long enough to hold up other requests. JSON is rendered a chunk at a time.
    pub fn is_slow(&self, content: &Content) -> bool {
        self.format != Format::Json && matches!(content, Content::List(listing) if is_long(&listing.objects))
    }

    pub fn render(self, content: Content) -> Result<Rendered, Status> {
        let mut json = Vec::new();
        match content {
            Content::List(listing) => return self.list(listing),
            Content::Object(object) if self.shape == Shape::Whole => return self.finish(object.to_bytes()),
            Content::Object(object) => self.write_object(&object, true, &mut json)?,
            Content::Other(object) => match self.shape {
                Shape::Table(version) if object["kind"] == "Scale" => {
                    write_json(&table::of_scale(version, object), &mut json)
                }
                _ => write_json(&object, &mut json),
            },
        }
        self.finish(json.into())
    }

    fn finish(&self, json: Bytes) -> Result<Rendered, Status> {
        let value = || encoded::parse(&json);
        Ok(Rendered::Whole(match self.format {
            Format::Json if self.pretty => {
                (serde_json::to_string_pretty(&value()?).map_err(Status::internal)? + "\n").into()
            }
            Format::Json => json,
            Format::Yaml => yaml::encode(&value()?)?.into(),
            Format::Protobuf => protobuf::encode(&value()?)?.into(),
        }))
    }

    /// One object in JSON, as a get or a watch gives it.
    fn write_object(&self, object: &Encoded, with_columns: bool, out: &mut Vec<u8>) -> Result<(), Status> {
        match self.shape {
            Shape::Whole => object.write(out),
            Shape::Metadata(version) => object.write_partial(version, out)?,
            Shape::Table(version) => self.write_table_of(object, version, with_columns, out)?,
        }
        Ok(())
    }

    fn write_item(&self, object: &Encoded, out: &mut Vec<u8>) -> Result<(), Status> {
        match self.shape {
            Shape::Whole if self.served.is_builtin() => object.write_untyped(out),
            Shape::Table(version) => self.write_row(object, &encoded::parse(&object.json)?, version, out)?,
            Shape::Whole | Shape::Metadata(_) => self.write_object(object, false, out)?,
        }
        Ok(())
    }

    fn list(self, Listing { metadata, objects }: Listing) -> Result<Rendered, Status> {
        let (api_version, kind) = match self.shape {
            Shape::Whole => (self.served.api_version.to_string(), self.served.list_kind.as_str()),
            Shape::Metadata(version) => (format!("meta.k8s.io/{version}"), "PartialObjectMetadataList"),
            Shape::Table(version) => (format!("meta.k8s.io/{version}"), "Table"),
        };
        if self.format == Format::Protobuf {
            let item = |object: &Encoded| {
                let mut json = Vec::with_capacity(object.len());
                self.write_item(object, &mut json).and_then(|()| encoded::parse(&json))
            };
            let mut failure = Ok(());
            let items = objects.iter().map_while(|object| item(object).map_err(|cause| failure = Err(cause)).ok());
            let message = protobuf::encode_list(&api_version, kind, &metadata, items)?;
            return failure.map(|()| Rendered::Whole(message.into()));
        }
        let mut opening = Vec::new();
        open_list(&api_version, kind, &metadata, &mut opening);
        match self.shape {
            Shape::Table(_) => self.open_rows(true, &mut opening),
            _ => opening.extend_from_slice(br#""items":["#),
        }
        let is_long = is_long(&objects);
        let mut chunks = Chunks { renderer: self, opening: Some(opening), objects: objects.into_iter(), ended: false };
        if is_long && chunks.renderer.format == Format::Json {
            return Ok(Rendered::Chunks(Box::new(chunks)));
        }
        let json = chunks.by_ref().collect::<Result<Vec<_>, _>>()?.concat();
        chunks.renderer.finish(json.into())
    }
}

fn is_long(objects: &[Encoded]) -> bool {
    objects.iter().map(Encoded::len).sum::<usize>() > CHUNK
}

/// A list up to the comma after its metadata.
pub(crate) fn open_list(api_version: &str, kind: &str, metadata: &Value, out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"kind":"#);
    write_json(kind, out);
    out.extend_from_slice(br#","apiVersion":"#);
    write_json(api_version, out);
    out.extend_from_slice(br#","metadata":"#);
    write_json(metadata, out);
    out.push(b',');
}

struct Chunks {
    renderer: Renderer,
    opening: Option<Vec<u8>>,
    objects: std::vec::IntoIter<Encoded>,
    ended: bool,
}

impl Iterator for Chunks {
    type Item = Result<Bytes, Status>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let mut out = self.opening.take().unwrap_or_else(|| Vec::with_capacity(CHUNK + CHUNK / 8));
        while out.len() < CHUNK
            && let Some(object) = self.objects.next()
        {
            if let Err(failure) = self.renderer.write_item(&object, &mut out) {
                return Some(Err(failure));
            }
            out.extend((self.objects.len() > 0).then_some(b','));
        }
        self.ended = self.objects.len() == 0;
        if self.ended {
            out.extend_from_slice(b"]}\n");
        }
        Some(Ok(out.into()))
    }
}
