//! The exercises, which are the files in `exercises/`: a brief, and then the objects to apply.

use anyhow::{Context, Result};
use coracle_schema::Manifest;
use serde::Deserialize;

/// Each exercise is about this Deployment.
pub const WORKLOAD: &str = "web";
pub const NAMESPACE: &str = "default";

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../exercises/", $name, ".yaml")))),*] };
}

/// In the order of the hops that they break.
const FILES: &[(&str, &str)] = &files!(
    "forbidden",
    "quota",
    "no-room",
    "taint",
    "missing-key",
    "wrong-tag",
    "eviction",
    "oom",
    "slow-start",
    "probe-path",
    "selector",
    "ingress"
);

pub fn names() -> impl Iterator<Item = &'static str> {
    FILES.iter().map(|(name, _)| *name)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Brief {
    pub title: String,
    pub task: String,
    /// Shown once it is mended.
    pub moral: String,
    /// Commands that mend it.
    pub solution: String,
    /// How many simulated nodes it has. With none, it runs real containers.
    pub simulated: Option<u16>,
    /// More flags of `coracle up`.
    #[serde(default)]
    flags: Vec<String>,
    /// Applies the Deployment in the administrator's place, again and again until it may.
    pub deployer: Option<String>,
    #[serde(default)]
    pub keep: Vec<Keep>,
}

/// Something that the task forbids to change.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keep {
    /// Of one of the exercise's objects.
    #[serde(default = "workload_kind")]
    pub kind: String,
    /// A JSON pointer.
    pub field: String,
    /// It may have any value, but must have one.
    #[serde(default)]
    pub any: bool,
    /// What the learner is told otherwise.
    pub rule: String,
}

fn workload_kind() -> String {
    "Deployment".into()
}

pub struct Exercise {
    pub brief: Brief,
    pub manifests: Vec<Manifest>,
}

impl Exercise {
    pub fn named(name: &str) -> Result<Self> {
        let (_, text) = FILES.iter().find(|(known, _)| *known == name).context("there is no such exercise")?;
        let mut documents = coracle_files::split(&format!("{name}.yaml"), text)?.into_iter();
        let brief = documents.next().with_context(|| format!("the exercise {name} is empty"))?.decode()?;
        Ok(Self { brief, manifests: Manifest::all_in(documents.collect())? })
    }

    /// Of `coracle up`.
    pub fn flags(&self) -> Vec<String> {
        let nodes = match self.brief.simulated {
            Some(count) => vec!["--no-local-node".into(), format!("--simulated-nodes={count}")],
            None => vec!["--node-name=lab".into()],
        };
        [nodes, self.brief.flags.clone()].concat()
    }

    /// Simulated pods have nothing that could answer.
    pub fn sends_requests(&self) -> bool {
        self.brief.simulated.is_none()
    }
}
