//! `coracle envtest`: a folder in which this program stands in for the two that controller-runtime's envtest starts.
//!
//! envtest first runs each with `--help` to learn its flags, then starts etcd and polls `/health`, then starts the API
//! server and polls `/healthz`. It stops both with SIGTERM, and deletes their folders.

mod api_server;
mod etcd;
mod switches;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::folder::ignoring;
use crate::output::say;

pub const API_SERVER: &str = "kube-apiserver";
pub const ETCD: &str = "etcd";
const KUBECTL: &str = "kubectl";

#[derive(Args)]
pub struct Options {
    /// The folder to write. Its full path is printed
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

#[derive(Args)]
pub struct StandIn {
    program: String,
    #[arg(last = true)]
    arguments: Vec<String>,
}

pub fn write_folder(Options { folder }: &Options) -> Result<()> {
    let made = std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
    let folder = made.with_context(|| format!("making {}", folder.display()))?;
    let links = [API_SERVER, ETCD].map(|name| folder.join(name));
    for link in &links {
        ensure!(link.is_symlink() || !link.exists(), "{} is another program: choose a new folder", link.display());
    }
    let program = std::env::current_exe().context("finding this program")?;
    links.iter().try_for_each(|link| link_to(&program, link))?;
    // envtest looks for kubectl here too, in the few tests that run it.
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let kubectl = std::env::split_paths(&search_path).find_map(|path| path.join(KUBECTL).canonicalize().ok());
    if let Some(kubectl) = kubectl.filter(|_| !folder.join(KUBECTL).exists()) {
        link_to(&kubectl, &folder.join(KUBECTL))?;
    }
    say(folder.display());
    Ok(())
}

fn link_to(program: &Path, link: &Path) -> Result<()> {
    // Tests may be running from the folder.
    if link.read_link().is_ok_and(|target| target == program) {
        return Ok(());
    }
    let cleared = ignoring(ErrorKind::NotFound, std::fs::remove_file(link));
    let linked = cleared.and_then(|()| std::os::unix::fs::symlink(program, link));
    ignoring(ErrorKind::AlreadyExists, linked).with_context(|| format!("linking {}", link.display()))
}

pub fn stand_in(StandIn { program, arguments }: &StandIn) -> Result<()> {
    let flags = Flags::of(arguments);
    if ["help", "h", "version"].into_iter().any(|name| flags.get(name).is_some()) {
        say(format!("Coracle {}, standing in for {program} under envtest.", env!("CARGO_PKG_VERSION")));
        return Ok(());
    }
    if program == ETCD { etcd::run(&flags) } else { api_server::run(&flags) }
}

/// Names and values, as Go programs take them.
struct Flags<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Flags<'a> {
    fn of(arguments: &'a [String]) -> Self {
        let mut words = arguments.iter().filter(|word| !word.is_empty()).peekable();
        let next = || {
            let flag = words.next()?.trim_start_matches('-');
            let apart = || (flag, words.next_if(|word| !word.starts_with('-')).map_or("true", String::as_str));
            Some(flag.split_once('=').unwrap_or_else(apart))
        };
        Self(std::iter::from_fn(next).collect())
    }

    fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().rfind(|(known, _)| *known == name).map(|(_, value)| *value)
    }

    /// The first item, if it is a list.
    fn required(&self, name: &str) -> Result<&'a str> {
        self.get(name).and_then(|list| list.split(',').next()).with_context(|| format!("--{name} is missing"))
    }
}
