//! Serves callers whose headers are not valid HTTP. Go's gRPC sends a socket's path as the `:authority`, and the `h2`
//! crate resets such a stream. Where a socket has only one method the headers say nothing, so ours take their place.

use std::io::{self, Cursor};

use futures::stream;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::{UnixListener, UnixStream};
use tokio_util::io::StreamReader;

use crate::server::serve_through;
use crate::{Call, Reply};

const PREFACE_LENGTH: usize = 24;
const LARGEST_FRAME: usize = 16 << 10;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

/// Like [`crate::serve`], but every call is taken to be of `method`, which must be shorter than 127 bytes.
pub async fn serve_only<F>(
    method: &'static str,
    listener: UnixListener,
    route: impl Fn(Call) -> F + Clone + Send + 'static,
) -> io::Error
where
    F: Future<Output = Reply> + Send + 'static,
{
    let mend = move |socket: UnixStream| {
        let (reader, writer) = socket.into_split();
        let pieces = stream::try_unfold((reader, true), move |(mut reader, is_first)| async move {
            let piece =
                if is_first { read(&mut reader, PREFACE_LENGTH).await? } else { frame(&mut reader, method).await? };
            io::Result::Ok(Some((Cursor::new(piece), (reader, false))))
        });
        tokio::io::join(StreamReader::new(Box::pin(pieces)), writer)
    };
    serve_through(listener, mend, route).await
}

async fn read(reader: &mut (impl AsyncRead + Unpin), length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    reader.read_exact(&mut bytes).await.map(|_| bytes)
}

async fn frame(reader: &mut (impl AsyncRead + Unpin), method: &str) -> io::Result<Vec<u8>> {
    let mut head = [0; 9];
    reader.read_exact(&mut head).await?;
    let [high, middle, low, kind, flags, stream @ ..] = head;
    let length = u32::from_be_bytes([0, high, middle, low]) as usize;
    if length > LARGEST_FRAME {
        return Err(io::Error::other("an HTTP/2 frame is too large"));
    }
    let payload = read(reader, length).await?;
    Ok(match kind {
        HEADERS => {
            // In HPACK: `:method: POST`, `:scheme: http`, and a literal `:path`.
            let block = [&[0x83, 0x86, 0x04, method.len() as u8], method.as_bytes()].concat();
            [&[0, 0, block.len() as u8, HEADERS, flags & END_STREAM | END_HEADERS], &stream[..], &block].concat()
        }
        CONTINUATION => Vec::new(),
        _ => [&head[..], &payload].concat(),
    })
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn a_call_whose_authority_is_a_path_is_answered() {
        let folder = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
        let echo = |call: Call| call.answer(|text: String| async move { Ok(text + "!") });
        tokio::spawn(serve_only("/a.B/C", listener, echo));

        let mut socket = UnixStream::connect(folder.path().join("socket")).await.unwrap();
        let call: [&[u8]; 4] = [
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
            b"\0\0\0\x04\0\0\0\0\0",
            b"\0\0\x10\x01\x04\0\0\0\x01\x83\x86\x04\x06/a.B/C\x01\x04/a/b",
            b"\0\0\x09\0\x01\0\0\0\x01\0\0\0\0\x04\x0a\x02hi",
        ];
        socket.write_all(&call.concat()).await.unwrap();
        const RST_STREAM: u8 = 3;
        loop {
            let frame = frame(&mut socket, "").await.unwrap();
            assert_ne!(frame[3], RST_STREAM);
            if frame.ends_with(b"hi!") {
                break;
            }
        }
    }
}
