//! Reads YAML and JSON files as people save them, and places a mistake at its file and line.

mod document;
mod lines;

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{error, fs};

use serde::de::DeserializeOwned;

pub use document::{Document, split};

const LARGEST_FILE: u64 = 64 << 20;
const STANDARD_INPUT: &str = "-";

/// Shown as `FILE:LINE: CAUSE`.
#[derive(Debug)]
pub struct Mistake {
    file: String,
    line: Option<usize>,
    cause: String,
}

impl Mistake {
    fn new(file: impl Display, line: Option<usize>, cause: impl Display) -> Self {
        Self { file: file.to_string(), line, cause: cause.to_string() }
    }
}

impl Display for Mistake {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(out, "{}:{line}: {}", self.file, self.cause),
            None => write!(out, "{}: {}", self.file, self.cause),
        }
    }
}

impl error::Error for Mistake {}

/// UTF-8, or the UTF-16 that PowerShell writes, without its byte-order mark. An error is the first line that is neither.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, usize> {
    let (unit, rest): (fn([u8; 2]) -> u16, _) = match bytes {
        [0xff, 0xfe, rest @ ..] => (u16::from_le_bytes, rest),
        [0xfe, 0xff, rest @ ..] => (u16::from_be_bytes, rest),
        _ => {
            let line_at = |end| 1 + bytes.iter().take(end).filter(|byte| **byte == b'\n').count();
            let text = str::from_utf8(bytes).map_err(|error| line_at(error.valid_up_to()))?;
            return Ok(text.trim_start_matches('\u{feff}').into());
        }
    };
    let mut text = String::new();
    for decoded in char::decode_utf16(rest.as_chunks().0.iter().map(|pair| unit(*pair))) {
        text.push(decoded.map_err(|_| 1 + text.matches('\n').count())?);
    }
    Ok(text.into())
}

/// A file's text, with its line ends as they were. `-` is standard input.
pub fn read_text(path: &Path) -> Result<String, Mistake> {
    let mut bytes = Vec::new();
    let mut read = |source: &mut dyn Read| source.take(LARGEST_FILE + 1).read_to_end(&mut bytes);
    let is_input = path == Path::new(STANDARD_INPUT);
    let length =
        if is_input { read(&mut io::stdin()) } else { fs::File::open(path).and_then(|mut file| read(&mut file)) };
    if length.map_err(|error| Mistake::new(name_of(path), None, error))? as u64 > LARGEST_FILE {
        return Err(Mistake::new(name_of(path), None, "it is larger than 64 MiB"));
    }
    let text = decode_text(&bytes).map(Cow::into_owned);
    text.map_err(|line| Mistake::new(name_of(path), Some(line), "this is not UTF-8: save the file in that encoding"))
}

fn name_of(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) { "standard input".into() } else { path.display().to_string() }
}

/// The documents of one file that are not empty.
pub fn read(path: &Path) -> Result<Vec<Document>, Mistake> {
    split(&name_of(path), &read_text(path)?)
}

/// The documents of files and folders, in order.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Document>, Mistake> {
    let mut documents = Vec::new();
    for path in paths {
        for file in if path.is_dir() { files_in(path)? } else { vec![path.clone()] } {
            documents.extend(read(&file)?);
        }
    }
    Ok(documents)
}

/// A configuration file, which holds one document.
pub fn read_one<T: DeserializeOwned>(path: &Path) -> Result<T, Mistake> {
    match read(path)?.as_slice() {
        [] => Err(Mistake::new(name_of(path), None, "it is empty")),
        [only] => only.decode(),
        [_, second, ..] => Err(second.mistake("", "this file takes only one document")),
    }
}

/// A folder's `.yaml`, `.yml` and `.json` files, by name. Hidden files are what editors and macOS leave behind.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Mistake> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = listed.map_err(|error| Mistake::new(folder.display(), None, error))?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end)) && file.is_file()
    });
    files.sort();
    Ok(files)
}
