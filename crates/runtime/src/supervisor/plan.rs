//! All that a new process must do to become a container's. The daemon decides it; only the forked child reads it.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use crate::Mount;
use crate::seccomp::Filter;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub program: Program,
    /// The pod's namespaces, which a container's first process joins.
    pub namespaces: Vec<PathBuf>,
    /// What a container's first process mounts. A pause process stays on the empty root.
    pub root: Option<Root>,
}

/// What to execute, as whom, and how confined.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Program {
    pub args: Vec<String>,
    /// `NAME=value` entries.
    pub env: Vec<String>,
    pub working_dir: PathBuf,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub capabilities: u64,
    pub privileged: bool,
    pub no_new_privileges: bool,
    pub seccomp: Option<Filter>,
    pub oom_score_adj: i32,
    /// Leaves the kernel to reap its children.
    pub ignores_children: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Root {
    pub overlay: PathBuf,
    pub read_only: bool,
    /// The folders that `read_only` leaves out.
    pub writable: Vec<PathBuf>,
    pub mask_paths: bool,
    /// Parents before what is mounted in them.
    pub mounts: Vec<Mount>,
    pub devices: Vec<Device>,
}

/// A node to make under `/dev`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Device {
    pub path: PathBuf,
    /// With the file's type.
    pub mode: u32,
    pub number: u64,
    pub gid: u32,
}

impl Plan {
    /// A file in memory, since an environment can outgrow a packet.
    pub fn to_file(&self) -> io::Result<OwnedFd> {
        let mut file = File::from(memfd_create("plan", MemfdFlags::CLOEXEC)?);
        file.write_all(&serde_json::to_vec(self)?)?;
        Ok(file.into())
    }

    pub fn from_file(file: OwnedFd) -> io::Result<Self> {
        let (mut file, mut json) = (File::from(file), Vec::new());
        file.rewind()?;
        file.read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }
}
