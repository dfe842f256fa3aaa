//! Checks, or creates, what a `hostPath` volume's type asks for.

use std::fs::{self, FileType};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::disk;

pub fn check(path: &Path, kind: &str) -> anyhow::Result<()> {
    ensure!(path.is_absolute(), "hostPath {} is not an absolute path", path.display());
    if !path.exists() {
        match kind {
            "" | "DirectoryOrCreate" => disk::create_folder(path, 0o755)?,
            "FileOrCreate" => {
                disk::write_file(path, b"", 0o644).with_context(|| format!("creating {}", path.display()))?
            }
            _ => {}
        }
    }
    let (is_right, noun): (fn(&FileType) -> bool, _) = match kind {
        "" => return Ok(()),
        "Directory" | "DirectoryOrCreate" => (FileType::is_dir, "directory"),
        "File" | "FileOrCreate" => (FileType::is_file, "file"),
        "Socket" => (FileType::is_socket, "socket file"),
        "CharDevice" => (FileType::is_char_device, "character device"),
        "BlockDevice" => (FileType::is_block_device, "block device"),
        _ => bail!("{kind} is an invalid volume type"),
    };
    let found = fs::metadata(path).is_ok_and(|metadata| is_right(&metadata.file_type()));
    ensure!(found, "hostPath type check failed: {} is not a {noun}", path.display());
    Ok(())
}
