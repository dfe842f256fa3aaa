//! Stands in for kube-apiserver: `coracle up --api-only`, with envtest's flags and certificates.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::{CommandFactory, FromArgMatches};

use super::{API_SERVER, Flags, etcd, switches};
use crate::up;

/// Flags that are read below, and those that change nothing that a client can see.
const NOT_PASSED_ON: [&str; 19] = [
    "cert-dir",
    "etcd-servers",
    "tls-cert-file",
    "tls-private-key-file",
    "advertise-address",
    "alsologtostderr",
    "contention-profiling",
    "default-watch-cache-size",
    "etcd-prefix",
    "insecure-bind-address",
    "logging-format",
    "logtostderr",
    "profiling",
    "storage-backend",
    "storage-media-type",
    "v",
    "vmodule",
    "watch-cache",
    "watch-cache-sizes",
];

pub fn run(flags: &Flags<'_>) -> Result<()> {
    let mut words = Vec::from([API_SERVER, "--api-only", "--node-name=envtest", "--data-dir"].map(OsString::from));
    words.push(etcd::folder_of(flags.required("etcd-servers")?)?.into());
    for (name, value) in flags.0.iter().filter(|(name, _)| !NOT_PASSED_ON.contains(name)) {
        match (*name, *value) {
            ("allow-privileged", "true") | ("insecure-port", "0") | (_, "") => {}
            ("allow-privileged", _) => bail!("Coracle always allows privileged pods: use Pod Security to refuse them"),
            ("feature-gates", _) => switches::require_defaults(name, value, switches::gate_default)?,
            ("runtime-config", _) => switches::require_defaults(name, value, switches::api_default)?,
            ("secure-port", _) => words.push(format!("--port={value}").into()),
            _ => words.push(format!("--{name}={value}").into()),
        }
    }
    let matches = up::Options::command().args_override_self(true).get_matches_from(words);
    let mut options = up::Options::from_arg_matches(&matches)?;
    let file = |flag, name| match flags.get(flag) {
        Some(path) => Ok(PathBuf::from(path)),
        None => flags.required("cert-dir").map(|folder| Path::new(folder).join(name)),
    };
    options.auth.serving_files =
        Some((file("tls-cert-file", "apiserver.crt")?, file("tls-private-key-file", "apiserver.key")?));
    up::run(options)
}
