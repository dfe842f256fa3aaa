//! Simulated sandboxes and containers: a few hundred bytes each, with no task and no timer of their own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::Notify;

use super::script::Script;
use crate::{Annotations, Container, ContainerSpec, Error, Exit, PodIdentity, Result, Sandbox, SandboxSpec};

/// Pods by number. A sandbox's id is its number, and a container's is `SANDBOX-INDEX`.
#[derive(Default)]
pub(super) struct Pods(pub HashMap<u64, Box<Pod>>);

pub(super) struct Pod {
    number: u64,
    identity: PodIdentity,
    created_at: SystemTime,
    pub ready: bool,
    pub script: Option<Box<Script>>,
    pub runs: Vec<Run>,
    started: u32,
    /// Wakes those who wait when a container is stopped.
    pub stopped: Arc<Notify>,
}

pub(super) struct Run {
    pub index: u32,
    pub name: Box<str>,
    attempt: u32,
    user: (u32, u32),
    pub image: Arc<str>,
    pub started_at: SystemTime,
    annotations: Annotations,
    /// It may lie in the future.
    pub ending: Option<Box<Exit>>,
}

pub(super) fn number_of(sandbox: &str) -> Option<u64> {
    u64::from_str_radix(sandbox, 16).ok()
}

impl Pods {
    pub fn add(&mut self, spec: SandboxSpec) -> Result<Sandbox> {
        let (number, script) = (fastrand::u64(..), Script::of(&spec.annotations)?);
        let (created_at, runs, stopped) = (SystemTime::now(), Vec::new(), Arc::default());
        let pod = Pod { number, identity: spec.pod, created_at, ready: true, script, runs, started: 0, stopped };
        Ok(self.0.entry(number).or_insert(Box::new(pod)).describe())
    }

    pub fn pod(&mut self, id: &str) -> Result<&mut Pod> {
        let pod = number_of(id).and_then(|number| self.0.get_mut(&number));
        pod.map(|pod| &mut **pod).ok_or_else(|| Error::NotFound(format!("sandbox {id}")))
    }

    /// A container's pod, and its place among the pod's runs.
    pub fn run(&mut self, id: &str) -> Result<(&mut Pod, usize)> {
        let found = id.split_once('-').and_then(|(sandbox, index)| {
            let (pod, index) = (self.pod(sandbox).ok()?, index.parse::<u32>().ok()?);
            pod.runs.iter().position(|run| run.index == index).map(|place| (pod, place))
        });
        found.ok_or_else(|| Error::NotFound(format!("container {id}")))
    }
}

impl Pod {
    pub fn describe(&self) -> Sandbox {
        Sandbox {
            id: format!("{:016x}", self.number).into(),
            pod: self.identity.clone(),
            created_at: self.created_at,
            network_namespace: None,
            addresses: Vec::new(),
            ready: self.ready,
        }
    }

    pub fn start(&mut self, spec: ContainerSpec, image: Arc<str>) -> Container {
        let started_at = SystemTime::now();
        let script = self.script.as_deref().filter(|script| script.applies_to(&spec.name));
        let run = Run {
            index: self.started,
            ending: script.unwrap_or(&Script::default()).ending(&spec).map(Box::new),
            name: spec.name.into(),
            attempt: spec.attempt,
            user: (spec.security.run_as_user.unwrap_or_default(), spec.security.run_as_group.unwrap_or_default()),
            image,
            started_at,
            annotations: spec.annotations,
        };
        // Even one that ends at once is seen to start.
        let container = Container { exit: None, ..self.describe_run(&run) };
        self.started += 1;
        self.runs.reserve_exact(1);
        self.runs.push(run);
        container
    }

    pub fn describe_run(&self, run: &Run) -> Container {
        Container {
            id: format!("{:016x}-{}", self.number, run.index).into(),
            sandbox: format!("{:016x}", self.number).into(),
            name: run.name.to_string(),
            attempt: run.attempt,
            image: run.image.to_string(),
            started_at: run.started_at,
            uid: run.user.0,
            gid: run.user.1,
            groups: vec![run.user.1],
            annotations: run.annotations.clone(),
            exit: run.exit(),
        }
    }

    pub fn stop(&mut self, place: usize, code: i32) -> Exit {
        let run = &mut self.runs[place];
        let exit = run.exit().unwrap_or_else(|| Exit::now(code));
        run.ending = Some(Box::new(exit.clone()));
        self.stopped.notify_waiters();
        exit
    }

    pub fn kill_all(&mut self) {
        (0..self.runs.len()).for_each(|place| drop(self.stop(place, 137)));
        self.ready = false;
    }
}

impl Run {
    pub fn exit(&self) -> Option<Exit> {
        self.ending.as_deref().filter(|exit| exit.finished_at <= SystemTime::now()).cloned()
    }
}
