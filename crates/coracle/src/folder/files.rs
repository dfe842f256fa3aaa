//! Reads and writes the small files of a data folder.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};

/// Starts the name of a file that is being written.
pub const DRAFT: &str = ".coracle-draft";

pub fn ignoring(kind: io::ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == kind { Ok(()) } else { Err(error) })
}

/// `None` if there is no such file.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parsed = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)),
    };
    parsed.map(Some).with_context(|| format!("reading {}", path.display()))
}

/// Replaces a file atomically with one of mode 0600.
pub fn write_private(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::with_prefix_in(DRAFT, path.parent().unwrap_or(path))?;
        file.write_all(contents)?;
        file.as_file().sync_data()?;
        Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("writing {}", path.display()))
}
