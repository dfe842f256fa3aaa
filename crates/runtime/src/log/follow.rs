//! A container's log as a stream, which may follow it as it grows.

use std::io;
use std::path::PathBuf;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{BoxStream, try_unfold};

use super::read::LogReader;
use crate::error::Context;
use crate::files::blocking;
use crate::{LogOptions, LogStream, Result};

/// Has an item whenever the log may have grown, and ends with the container.
pub(crate) type Growth = BoxStream<'static, io::Result<()>>;

type Following = (LogReader, Option<Growth>);

pub(crate) async fn stream(folder: PathBuf, options: LogOptions, growth: Option<Growth>) -> Result<LogStream> {
    let reader = blocking(move || LogReader::open(&folder, options)).await.context("open the log")?;
    Ok(try_unfold((reader, growth), next_piece).boxed())
}

async fn next_piece((mut reader, mut growth): Following) -> io::Result<Option<(Bytes, Following)>> {
    loop {
        let piece;
        (piece, reader) = blocking(move || (reader.read(), reader)).await;
        let piece = piece?;
        if !piece.is_empty() {
            return Ok(Some((piece.into(), (reader, growth))));
        }
        let Some(news) = growth.as_mut().filter(|_| !reader.is_done()) else { return Ok(None) };
        // Once the container has ended, one more read gets the rest.
        if news.next().await.transpose()?.is_none() {
            growth = None;
        }
    }
}
