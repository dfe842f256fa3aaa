//! SPDY/3 frames on the wire.

use std::collections::HashMap;
use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use flate2::{Decompress, FlushDecompress};
use tokio_util::codec::{Decoder, Encoder};

use super::dictionary::dictionary;
use crate::channel::Outgoing;

const HEADER_LENGTH: usize = 8;
/// The control bit and version 3, above the 16 bits of a control frame's type.
const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const RST_STREAM: u32 = CONTROL | 3;
const PING: u32 = CONTROL | 6;
const HEADERS: u32 = CONTROL | 8;
const FIN: u8 = 1;
const LARGEST_HEADER_BLOCK: usize = 16 << 10;

pub(super) enum Incoming {
    Open { id: u32, headers: HashMap<String, String>, is_last: bool },
    Data { id: u32, bytes: Bytes, is_last: bool },
    Reset(u32),
    Ping(u32),
    Other,
}

fn take(bytes: &mut Bytes, length: usize) -> io::Result<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length)).ok_or_else(|| io::Error::other("a SPDY frame is cut short"))
}

fn take_text(block: &mut Bytes) -> io::Result<String> {
    let length = block.try_get_u32()? as usize;
    Ok(String::from_utf8_lossy(&take(block, length)?).into_owned())
}

/// All header blocks of a connection form one zlib stream.
pub(super) struct FrameReader(Decompress);

impl Default for FrameReader {
    fn default() -> Self {
        Self(Decompress::new(true))
    }
}

impl FrameReader {
    fn headers(&mut self, compressed: &[u8]) -> io::Result<HashMap<String, String>> {
        let mut block = Vec::with_capacity(LARGEST_HEADER_BLOCK);
        if let Err(error) = self.0.decompress_vec(compressed, &mut block, FlushDecompress::Sync) {
            // The dictionary is asked for once, after zlib's two bytes of flags and the dictionary's checksum.
            let (Some(_), Some(rest)) = (error.needs_dictionary(), compressed.get(6..)) else {
                return Err(error.into());
            };
            self.0.set_dictionary(&dictionary())?;
            self.0.decompress_vec(rest, &mut block, FlushDecompress::Sync)?;
        }
        let mut block = Bytes::from(block);
        (0..block.try_get_u32()?).map(|_| Ok((take_text(&mut block)?.to_lowercase(), take_text(&mut block)?))).collect()
    }
}

impl Decoder for FrameReader {
    type Item = Incoming;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Incoming>> {
        let Some(mut header) = buffer.get(..HEADER_LENGTH) else { return Ok(None) };
        let (kind, flags, length) = (header.get_u32(), header.get_u8(), header.get_uint(3) as usize);
        if buffer.len() < HEADER_LENGTH + length {
            return Ok(None);
        }
        buffer.advance(HEADER_LENGTH);
        let (mut body, is_last) = (buffer.split_to(length).freeze(), flags & FIN != 0);
        Ok(Some(match kind {
            id @ ..0x8000_0000 => Incoming::Data { id, bytes: body, is_last },
            SYN_STREAM => {
                let id = take(&mut body, 10)?.get_u32();
                Incoming::Open { id, headers: self.headers(&body)?, is_last }
            }
            HEADERS => {
                let id = body.try_get_u32()?;
                self.headers(&body)?;
                Incoming::Data { id, bytes: Bytes::new(), is_last }
            }
            RST_STREAM => Incoming::Reset(body.try_get_u32()?),
            PING => Incoming::Ping(body.try_get_u32()?),
            _ => Incoming::Other,
        }))
    }
}

/// Our header blocks are tiny, so they are stored and not compressed, which saves a compressor's 256 KiB.
#[derive(Default)]
pub(super) struct FrameWriter {
    has_begun_zlib: bool,
}

/// zlib's flags for a preset dictionary, and that dictionary's checksum.
const ZLIB_START: &[u8] = &[0x78, 0xbb, 0xe3, 0xc6, 0xa7, 0xc2];
/// An empty stored block.
const ZLIB_FLUSH: &[u8] = &[0, 0, 0, 0xff, 0xff];

fn put_frame(buffer: &mut BytesMut, kind: u32, flags: u8, body: &[u8]) {
    buffer.put_u32(kind);
    buffer.put_u8(flags);
    buffer.put_uint(body.len() as u64, 3);
    buffer.put_slice(body);
}

impl FrameWriter {
    fn header_block(&mut self, headers: &[(&str, &str)]) -> Vec<u8> {
        let mut block = Vec::from((headers.len() as u32).to_be_bytes());
        for text in headers.iter().flat_map(|(name, value)| [name, value]) {
            block.put_u32(text.len() as u32);
            block.put_slice(text.as_bytes());
        }
        let start = if std::mem::replace(&mut self.has_begun_zlib, true) { &[] } else { ZLIB_START };
        let length = block.len() as u16;
        [start, &[0], &length.to_le_bytes(), &(!length).to_le_bytes(), &block, ZLIB_FLUSH].concat()
    }

    /// Opens a stream, as a client does.
    pub fn open(&mut self, id: u32, headers: &[(&str, &str)], buffer: &mut BytesMut) {
        put_frame(buffer, SYN_STREAM, 0, &[&id.to_be_bytes()[..], &[0; 6], &self.header_block(headers)].concat());
    }
}

impl Encoder<Outgoing> for FrameWriter {
    type Error = io::Error;

    fn encode(&mut self, frame: Outgoing, buffer: &mut BytesMut) -> io::Result<()> {
        match frame {
            Outgoing::Accept(id) => {
                put_frame(buffer, SYN_REPLY, 0, &[&id.to_be_bytes()[..], &self.header_block(&[])].concat());
            }
            Outgoing::Data(id, bytes) => put_frame(buffer, id, 0, &bytes),
            Outgoing::End(id) => put_frame(buffer, id, FIN, &[]),
            Outgoing::Pong(id) => put_frame(buffer, PING, 0, &id.to_be_bytes()),
            Outgoing::Goodbye => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compress, Compression, FlushCompress};

    use super::*;

    #[test]
    fn header_blocks_share_one_zlib_stream_on_the_spdy_dictionary() {
        let mut zlib = Compress::new(Compression::best(), true);
        assert_eq!(zlib.set_dictionary(&dictionary()).unwrap().to_be_bytes(), ZLIB_START[2..]);
        let mut reader = FrameReader::default();
        for _ in 0..2 {
            let mut block = Vec::with_capacity(100);
            zlib.compress_vec(b"\0\0\0\x01\0\0\0\x04Port\0\0\0\x0280", &mut block, FlushCompress::Sync).unwrap();
            assert_eq!(reader.headers(&block).unwrap()["port"], "80");
        }
    }

    #[test]
    fn a_server_reads_the_streams_that_we_open() {
        let (mut writer, mut reader, mut frames) = (FrameWriter::default(), FrameReader::default(), BytesMut::new());
        for (sent, port) in [(1, "80"), (3, "81")] {
            writer.open(sent, &[("port", port)], &mut frames);
            let Some(Incoming::Open { id, headers, .. }) = reader.decode(&mut frames).unwrap() else { panic!() };
            assert_eq!((id, headers["port"].as_str()), (sent, port));
        }
        assert!(reader.headers(&writer.header_block(&[])).unwrap().is_empty());
    }

    #[test]
    fn a_short_control_frame_is_an_error() {
        let mut buffer = BytesMut::from(&b"\x80\x03\0\x01\0\0\0\x02ab"[..]);
        assert!(FrameReader::default().decode(&mut buffer).is_err());
    }
}
