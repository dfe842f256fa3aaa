//! The pod annotations that make a simulated container misbehave.

use std::str::FromStr;
use std::time::Duration;

use crate::{Annotations, ContainerSpec, Error, Exit, ImageName, PullError, PullFailure, Result};

const PREFIX: &str = "coracle.local/simulate-";
const PULL_ERROR: &str = "coracle.local/simulate-pull-error";
const IMAGES: &str = "coracle.local/simulate-images";
const PULL_ERRORS: [(&str, PullFailure, &str); 5] = [
    ("not-found", PullFailure::NotFound, "not found"),
    ("manifest-unknown", PullFailure::ManifestUnknown, "manifest unknown: not found"),
    ("unauthorized", PullFailure::Unauthorized, "401 Unauthorized"),
    ("no-such-host", PullFailure::NoSuchHost, "no such host"),
    ("timeout", PullFailure::Timeout, "i/o timeout"),
];

/// What a pod's annotations ask for.
#[derive(Debug, Default)]
pub(super) struct Script {
    /// The one container that it applies to. Without one, it applies to all.
    container: Option<String>,
    exit_code: Option<u8>,
    out_of_memory: bool,
    after: Option<Duration>,
    pub cpu_millis: u32,
    pub memory_bytes: u64,
}

/// Whether the annotations decide how a pull ends, whatever the node has pulled for other pods.
pub(super) fn governs_pulls(annotations: &Annotations) -> bool {
    annotations.contains_key(IMAGES) || pull_error(annotations).is_some()
}

pub(super) fn pull(annotations: &Annotations, name: &ImageName) -> Result<(), PullError> {
    let has_it = |listed: &String| listed.split(',').any(|image| image.trim().parse().ok().as_ref() == Some(name));
    if !annotations.get(IMAGES).is_none_or(has_it) {
        return Err(PullFailure::NotFound.because("simulated: not found"));
    }
    pull_error(annotations).map_or(Ok(()), Err)
}

fn pull_error(annotations: &Annotations) -> Option<PullError> {
    let asked = annotations.get(PULL_ERROR)?;
    let (_, failure, words) = PULL_ERRORS.iter().find(|(name, ..)| name == asked)?;
    Some(failure.because(format_args!("simulated: {words}")))
}

impl Script {
    /// A misspelt annotation is refused, since a rehearsal that quietly passes proves nothing.
    pub fn of(annotations: &Annotations) -> Result<Option<Box<Self>>> {
        let mut found: Option<Box<Self>> = None;
        for (key, value) in annotations {
            let Some(name) = key.strip_prefix(PREFIX) else { continue };
            let refuse = |wanted: &str| Error::Refused(format!("the annotation {key}: {value:?} must be {wanted}"));
            let script = found.get_or_insert_default();
            match name {
                "container" => script.container = Some(value.clone()),
                "exit-code" => script.exit_code = Some(value.parse().map_err(|_| refuse("a number from 0 to 255"))?),
                "oom" => script.out_of_memory = value.parse().map_err(|_| refuse("true or false"))?,
                "cpu-millis" => script.cpu_millis = value.parse().map_err(|_| refuse("a whole number"))?,
                "memory-mebibytes" => {
                    script.memory_bytes = u64::from(value.parse::<u32>().map_err(|_| refuse("a whole number"))?) << 20;
                }
                "images" => {}
                "after" => {
                    let after = jiff::SignedDuration::from_str(value).ok().filter(|after| after.as_hours() < 10_000);
                    let after = after.and_then(|after| after.try_into().ok());
                    script.after = Some(after.ok_or_else(|| refuse("a duration such as 5s"))?);
                }
                "pull-error" if pull_error(annotations).is_some() => {}
                "pull-error" => {
                    return Err(refuse(&format!("one of {}", PULL_ERRORS.map(|(name, ..)| name).join(", "))));
                }
                _ => {
                    return Err(refuse(
                        "named exit-code, oom, after, container, cpu-millis, memory-mebibytes, images or pull-error",
                    ));
                }
            }
        }
        Ok(found)
    }

    pub fn applies_to(&self, container: &str) -> bool {
        self.container.as_ref().is_none_or(|only| only == container)
    }

    /// How the container will end by itself, if it will.
    pub fn ending(&self, spec: &ContainerSpec) -> Option<Exit> {
        let exit = match self.exit_code {
            _ if self.out_of_memory
                || spec.resources.memory_limit_bytes.is_some_and(|limit| limit < self.memory_bytes) =>
            {
                Exit { oom_killed: true, peak_memory_bytes: spec.resources.memory_limit_bytes, ..Exit::now(137) }
            }
            Some(code) => Exit::now(code.into()),
            None if spec.finishes || self.after.is_some() => Exit::now(0),
            None => return None,
        };
        Some(Exit { finished_at: exit.finished_at + self.after.unwrap_or_default(), ..exit })
    }
}
