//! Lists. A long one goes out in pieces, so that it is never in memory twice and all cores can encode it.

use std::sync::Arc;

use bytes::Bytes;
use coracle_model::Status;
use coracle_schema::Format;
use coracle_schema::protobuf::ListWriter;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::accept::Shape;
use super::{Rendered, Renderer};
use crate::call::Listing;
use crate::encoded::{Encoded, write_json};

/// How much of the stored objects makes one piece.
const PIECE: usize = 128 << 10;
const CLOSING: &[u8] = b"]}\n";

impl Renderer {
    pub(super) async fn list(self, Listing { metadata, objects }: Listing) -> Result<Rendered, Status> {
        let (api_version, kind) = match self.shape {
            Shape::Whole => (self.served.api_version.to_string(), self.served.list_kind.as_str()),
            Shape::Metadata(version) => (format!("meta.k8s.io/{version}"), "PartialObjectMetadataList"),
            Shape::Table(version) => (format!("meta.k8s.io/{version}"), "Table"),
        };
        let is_long = objects.iter().map(Encoded::len).sum::<usize>() > PIECE;
        let pieces = Pieces { objects: objects.into_iter() };
        if self.format == Format::Protobuf {
            let writer = Arc::new(ListWriter::new(&api_version, kind)?);
            return self.protobuf_list(writer, &metadata, pieces, is_long).await;
        }
        let mut opening = Vec::new();
        open_list(&api_version, kind, &metadata, &mut opening);
        match self.shape {
            Shape::Table(_) => self.open_rows(true, &mut opening),
            _ => opening.extend_from_slice(br#""items":["#),
        }
        let renderer = self.clone();
        let items = pieces.write(is_long && self.shape != Shape::Whole, move |piece, out| {
            for object in &piece.objects {
                renderer.write_item(object, out)?;
                out.push(b',');
            }
            out.pop_if(|_| piece.is_last);
            Ok(())
        });
        let json = stream::iter([Ok(opening.into())]).chain(items).chain(stream::iter([Ok(CLOSING.into())]));
        if is_long && self.format == Format::Json {
            return Ok(Rendered::Chunks(json.boxed()));
        }
        let json = json.try_collect::<Vec<Bytes>>().await?.concat().into();
        match is_long {
            true => tokio::task::spawn_blocking(move || self.finish(json)).await.map_err(Status::internal)?,
            false => self.finish(json),
        }
    }

    /// Its length comes first, so none of it can be sent until all is written.
    async fn protobuf_list(
        self,
        writer: Arc<ListWriter>,
        metadata: &Value,
        pieces: Pieces,
        is_long: bool,
    ) -> Result<Rendered, Status> {
        let item_writer = writer.clone();
        let items = pieces.write(is_long, move |piece, out| {
            let mut json = Vec::new();
            for object in &piece.objects {
                json.clear();
                self.write_item(object, &mut json)?;
                item_writer.write_item(&json, out)?;
            }
            out.shrink_to_fit();
            Ok(())
        });
        let mut chunks: Vec<Bytes> = items.try_collect().await?;
        let (opening, closing) = writer.around(metadata, chunks.iter().map(Bytes::len).sum())?;
        chunks.insert(0, opening.into());
        chunks.push(closing.into());
        Ok(match is_long {
            true => Rendered::Chunks(stream::iter(chunks).map(Ok).boxed()),
            false => Rendered::Whole(chunks.concat().into()),
        })
    }

    fn write_item(&self, object: &Encoded, out: &mut Vec<u8>) -> Result<(), Status> {
        match self.shape {
            Shape::Whole if self.served.is_builtin() => object.write_untyped(out),
            Shape::Table(version) => self.write_row(object, &self.served.table_fields(object)?, version, out)?,
            Shape::Whole | Shape::Metadata(_) => self.write_object(object, false, out)?,
        }
        Ok(())
    }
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

struct Pieces {
    objects: std::vec::IntoIter<Encoded>,
}

struct Piece {
    objects: Vec<Encoded>,
    bytes: usize,
    is_last: bool,
}

impl Iterator for Pieces {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        let (mut objects, mut bytes) = (Vec::new(), 0);
        while bytes < PIECE
            && let Some(object) = self.objects.next()
        {
            bytes += object.len();
            objects.push(object);
        }
        (bytes > 0).then_some(Piece { objects, bytes, is_last: self.objects.len() == 0 })
    }
}

impl Pieces {
    /// Writes each as it is wanted or, if that `is_slow`, a few ahead in tasks of their own.
    fn write(
        self,
        is_slow: bool,
        write: impl Fn(&Piece, &mut Vec<u8>) -> Result<(), Status> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<Bytes, Status>> {
        let write = move |piece: Piece| {
            let mut out = Vec::with_capacity(piece.bytes);
            write(&piece, &mut out).map(|()| Bytes::from(out))
        };
        if !is_slow {
            return stream::iter(self.map(write)).boxed();
        }
        let write = Arc::new(write);
        let tasks = stream::iter(self).map(move |piece| {
            let write = write.clone();
            tokio::spawn(async move { write(piece) })
        });
        let ahead = 2 * tokio::runtime::Handle::current().metrics().num_workers();
        tasks.buffered(ahead).map(|written| written.map_err(Status::internal)?).boxed()
    }
}
