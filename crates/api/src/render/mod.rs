//! Writes an answer in the format and shape that the client asked for. Plain JSON is copied and never parsed.

pub(crate) mod accept;
mod events;
mod frames;
mod list;
mod table;

use std::sync::Arc;

use bytes::Bytes;
use coracle_model::Status;
use coracle_schema::{Format, protobuf, yaml};
use futures::stream::BoxStream;

use crate::call::Content;
use crate::encoded::{self, Encoded, write_json};
use crate::params::Params;
use crate::served::Served;
use accept::Shape;
pub(crate) use frames::SharedFrames;
pub(crate) use list::open_list;
use table::Include;

pub(crate) enum Rendered {
    Whole(Bytes),
    Chunks(BoxStream<'static, Result<Bytes, Status>>),
}

#[derive(Clone)]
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
        let (format, shape) = accept::negotiate(accept, served, is_watch)?;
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

    pub async fn render(self, content: Content) -> Result<Rendered, Status> {
        let mut json = Vec::new();
        match content {
            Content::List(listing) => return Box::pin(self.list(listing)).await,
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
            Format::Yaml => yaml::encode(&value()?).into(),
            Format::Protobuf => protobuf::from_json(&json, None)?.into(),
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
}
