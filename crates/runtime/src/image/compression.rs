//! Reads gzip, zstd or plain content, told apart by its first bytes: media types are often wrong.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::bufread::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

pub(crate) const BUFFER: usize = 128 * 1024;

/// The first `count` bytes, and a reader that still gives everything.
pub(crate) fn peek(mut source: impl Read, count: u64) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    (&mut source).take(count).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(source)))
}

pub(crate) fn decompress<'a>(source: &'a mut dyn Read) -> io::Result<Box<dyn Read + 'a>> {
    let (start, source) = peek(source, 4)?;
    let source = BufReader::with_capacity(BUFFER, source);
    Ok(match start[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(source)),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Box::new(Zstd { source, frame: FrameDecoder::new(), in_frame: false })
        }
        _ => Box::new(source),
    })
}

/// Decodes frame after frame and passes over skippable ones, as `zstd:chunked` layers need.
struct Zstd<R> {
    source: R,
    frame: FrameDecoder,
    in_frame: bool,
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.in_frame && self.frame.can_collect() > 0 {
                return self.frame.read(buffer);
            }
            if self.in_frame && !self.frame.is_finished() {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                self.frame.decode_blocks(&mut self.source, one_block).map_err(io::Error::other)?;
                continue;
            }
            if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.in_frame = match self.frame.reset(&mut self.source) {
                Ok(()) => true,
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                    io::copy(&mut (&mut self.source).take(length.into()), &mut io::sink())?;
                    false
                }
                Err(error) => return Err(io::Error::other(error)),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    fn read(mut content: &[u8]) -> io::Result<String> {
        io::read_to_string(decompress(&mut content)?)
    }

    fn gzip(text: &str) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn every_member_and_frame_is_read() {
        let zstd = |text: &str| compress_to_vec(text.as_bytes(), CompressionLevel::Fastest);
        let skippable = vec![0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 9, 9];
        assert_eq!(read(&[zstd("one "), skippable.clone(), zstd("two"), skippable].concat()).unwrap(), "one two");
        assert_eq!(read(&[gzip("one "), gzip("two")].concat()).unwrap(), "one two");
        assert_eq!(read(b"ab").unwrap(), "ab");
        assert!(read(&zstd("cut short")[..8]).is_err());
    }
}
