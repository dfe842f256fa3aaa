//! The image that needs no registry: a copy of the running program and of its libraries.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::digest::digest_of;
use super::store::Stored;
use crate::error::Context;
use crate::{Error, Image, ImageConfig, ImageName, ImageStore, Result};

/// The built-in image. It has every tag.
pub const BUILT_IN_IMAGE: &str = "coracle.local/hello";
const PROGRAM: &str = "/proc/self/exe";

impl ImageName {
    /// Whether the name is under `coracle.local`, which no registry serves.
    pub(crate) fn is_local(&self) -> bool {
        BUILT_IN_IMAGE.split_once('/').is_some_and(|(registry, _)| registry == self.registry())
    }

    pub(crate) fn is_built_in(&self) -> bool {
        BUILT_IN_IMAGE.split_once('/') == Some((self.registry(), self.repository())) && self.digest().is_none()
    }
}

impl ImageStore {
    /// The built-in image under the given name, made now if this build of the program has not made it yet.
    pub(super) fn built_in(&self, name: &ImageName) -> Result<Image> {
        let program = fs::metadata(PROGRAM).context("find the running program")?;
        // Hashing the content would take longer than copying it.
        let id = digest_of(format!("{} {} {}", program.len(), program.mtime(), program.mtime_nsec()).as_bytes());
        if let Some(image) = self.find(name)?.filter(|image| image.id == id) {
            return Ok(image);
        }
        let libraries = loaded_libraries();
        if !self.layers.has(&id) {
            let staged = self.layers.stage().context("make the built-in image")?;
            fill(&staged.files(), &libraries).context("make the built-in image")?;
            self.layers.keep(staged, &id)?;
        }
        let folders = std::env::join_paths(libraries.iter().filter_map(|library| library.parent()));
        let folders = folders.map_err(|error| Error::Refused(format!("make the built-in image: {error}")))?;
        let config = Arc::new(ImageConfig {
            entrypoint: vec!["/coracle".into(), "hello".into()],
            env: vec![format!("LD_LIBRARY_PATH={}", folders.display())],
            ..ImageConfig::default()
        });
        let (tags, size_bytes) = (vec![name.to_string()], program.len());
        let image = Image { id: id.clone(), tags, digests: Vec::new(), size_bytes, pinned: true, config };
        self.add(Stored { image, layers: vec![id] })
    }
}

fn fill(root: &Path, libraries: &[PathBuf]) -> io::Result<()> {
    let open_to_all = |path: &Path| fs::set_permissions(path, Permissions::from_mode(0o755));
    let libraries = libraries.iter().map(|library| (library.as_path(), library.strip_prefix("/").unwrap_or(library)));
    for (source, place) in libraries.chain([(Path::new(PROGRAM), Path::new("coracle"))]) {
        fs::create_dir_all(root.join(place.parent().unwrap_or(place)))?;
        fs::copy(source, root.join(place))?;
        place.ancestors().try_for_each(|path| open_to_all(&root.join(path)))?;
    }
    fs::create_dir_all(root.join("tmp"))?;
    fs::set_permissions(root.join("tmp"), Permissions::from_mode(0o1777))
}

/// The loader and the shared libraries, by the paths that they were asked for under.
fn loaded_libraries() -> Vec<PathBuf> {
    unsafe extern "C" fn note(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid object with a C string for a name, and `found` is the vector below.
        let (name, found) = unsafe { (CStr::from_ptr((*object).dlpi_name), &mut *found.cast::<Vec<PathBuf>>()) };
        found.push(OsStr::from_bytes(name.to_bytes()).into());
        0
    }
    let mut found = Vec::<PathBuf>::new();
    // SAFETY: `note` uses the pointer only during this call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut found).cast()) };
    found.retain(|path| path.is_absolute());
    found
}
