//! SHA-256 digests of content.

use std::io::{self, Read};

use ring::digest::{Context, SHA256};

use crate::{PullError, PullFailure};

pub(crate) fn digest_of(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(ring::digest::digest(&SHA256, content)))
}

pub(crate) fn verify(what: &str, found: &str, expected: &str) -> Result<(), PullError> {
    if found == expected {
        return Ok(());
    }
    Err(PullFailure::Corrupt.because(format_args!("{what} is corrupt: its digest is {found}, not {expected}")))
}

/// Digests what is read through it.
pub(crate) struct Digesting<R> {
    source: R,
    context: Context,
}

impl<R: Read> Digesting<R> {
    pub fn new(source: R) -> Self {
        Self { source, context: Context::new(&SHA256) }
    }

    /// Reads what is left, and gives the digest of the whole.
    pub fn finish(mut self) -> io::Result<String> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(format!("sha256:{}", hex::encode(self.context.finish())))
    }
}

impl<R: Read> Read for Digesting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.context.update(&buffer[..count]);
        Ok(count)
    }
}
