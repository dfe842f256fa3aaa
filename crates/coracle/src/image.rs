//! `coracle image`: the node's images, whether or not the cluster is running. Also the flags for pulling them.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use coracle_runtime::{Image, ImageName, ImageStore, Mirror, RegistryOptions};
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};

use crate::folder::{Folder, Location};
use crate::output::{say, table};

const SHORT_ID: usize = 12;

#[derive(Args)]
pub struct Registries {
    /// A mirror to try first, as in docker.io=https://mirror.example.com. May be repeated
    #[arg(long, value_name = "REGISTRY=URL", help_heading = "Images")]
    registry_mirror: Vec<Mirror>,
    /// A PEM file of authorities that sign registries' certificates. May be repeated
    #[arg(long, value_name = "FILE", help_heading = "Images")]
    registry_ca: Vec<PathBuf>,
}

impl Registries {
    pub fn options(&self) -> RegistryOptions {
        RegistryOptions { mirrors: self.registry_mirror.clone(), ca_files: self.registry_ca.clone() }
    }
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    location: Location,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Add the images of a `docker save` or OCI archive, which may be compressed with gzip or zstd
    #[command(alias = "load")]
    Import {
        /// The archive, or - for standard input
        #[arg(default_value = "-")]
        file: PathBuf,
        /// The name to give the archive's one image, in place of its own
        #[arg(long, value_name = "IMAGE")]
        tag: Option<ImageName>,
    },
    /// List the images that are present
    #[command(alias = "ls")]
    List,
    /// Remove images that no container uses
    #[command(alias = "rm")]
    Remove {
        /// Names, or ids as `list` shows them
        #[arg(required = true)]
        images: Vec<String>,
    },
}

pub fn run(Options { location, action }: Options) -> Result<()> {
    let path = location.path()?;
    let existing = || anyhow::Ok(ImageStore::open(location.existing()?.path())?);
    if !matches!(action, Action::List) {
        coracle_runtime::become_root(Some(&path))?;
    }
    match action {
        Action::Import { file, tag } => import(&path, &file, tag.as_ref())?,
        Action::List => list(&existing()?.list()?),
        Action::Remove { images } => {
            let store = existing()?;
            images.iter().try_for_each(|image| remove(&store, image))?;
        }
    }
    Ok(())
}

fn import(data_dir: &Path, file: &Path, name: Option<&ImageName>) -> Result<()> {
    let (archive, size): (Box<dyn Read>, _) = if file == "-" {
        if io::stdin().is_terminal() {
            bail!("name an archive, or pipe one in: docker save IMAGE | coracle image import");
        }
        (Box::new(io::stdin()), None)
    } else {
        let archive = File::open(file).with_context(|| format!("opening {}", file.display()))?;
        let metadata = archive.metadata().with_context(|| format!("inspecting {}", file.display()))?;
        if metadata.is_dir() {
            bail!("{0} is a folder: tar -C {0} -c . | coracle image import", file.display());
        }
        (Box::new(archive), metadata.is_file().then_some(metadata.len()))
    };
    let (bar, template) = match size {
        Some(size) => (ProgressBar::new(size), "{wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes}, {bytes_per_sec}"),
    };
    let bar = bar.with_style(ProgressStyle::with_template(template)?);
    let imported = ImageStore::open(Folder::create(data_dir)?.path())?.import(&mut bar.wrap_read(archive), name);
    bar.finish_and_clear();
    let imported = imported.context("importing")?;
    imported.iter().flat_map(names).for_each(|name| say(format!("Imported {name}")));
    Ok(())
}

/// An image's tags, or without any its digests.
fn names(image: &Image) -> &[String] {
    if image.tags.is_empty() { &image.digests } else { &image.tags }
}

fn digits(id: &str) -> &str {
    id.trim_start_matches("sha256:")
}

fn list(images: &[Image]) {
    let mut rows = Vec::new();
    for image in images {
        let unnamed = names(image).is_empty().then(|| String::from("<none>"));
        let (id, size) = (format!("{:.SHORT_ID$}", digits(&image.id)), DecimalBytes(image.size_bytes).to_string());
        rows.extend(names(image).iter().cloned().chain(unnamed).map(|name| [name, id.clone(), size.clone()]));
    }
    rows.sort();
    table(["NAME", "ID", "SIZE"], rows);
}

fn remove(store: &ImageStore, asked: &str) -> Result<()> {
    let has_id = |image: &Image| digits(asked).len() >= SHORT_ID && digits(&image.id).starts_with(digits(asked));
    let removed = match store.list()?.into_iter().find(has_id) {
        Some(image) => store.remove(&image.id),
        None => store.remove_name(&asked.parse()?),
    };
    removed.with_context(|| format!("removing {asked}"))
}
