//! Turns a container's spec into a running container.

pub mod downward;
mod env;
mod expand;
mod mounts;
pub mod resources;
mod security;

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::bail;
use coracle_runtime::{ContainerId, ContainerSpec, Error, GRACE_ANNOTATION, Image, ImageName, SandboxId};
pub use expand::expand_with_plain_values;

use crate::life::{Launch, News, Outcome, Refusal};
use crate::plugins::devices;
use crate::pod::Handle;
use crate::retry::persist;
use crate::spec::{Member, Pod, Requirements, RestartPolicy, Role};

pub struct Start {
    pub handle: Arc<Handle>,
    pub pod: Arc<Pod>,
    pub index: usize,
    pub attempt: u32,
    pub image: Box<Image>,
    pub resources: Arc<Requirements>,
    pub sandbox: SandboxId,
    pub ip: Option<IpAddr>,
    /// The running container whose processes an ephemeral one asks to see.
    pub target: Option<ContainerId>,
}

pub async fn start(start: Start) -> News {
    let Some(member) = start.pod.members().nth(start.index) else {
        return News::Refused(Refusal::new("CreateContainerConfigError", ""));
    };
    let (handle, path, name) = (&start.handle, member.field_path(), &member.spec.name);
    let refuse = |reason: &str, error: anyhow::Error| {
        handle.warn(&path, "Failed", format!("Error: {error:#}"));
        News::Refused(Refusal::new(reason, format!("{error:#}")))
    };
    // The handles keep each subPath pinned until the container has mounted it.
    let (spec, _handles) = match configure(&start, member).await {
        Ok(configured) => configured,
        Err(error) => return refuse("CreateContainerConfigError", error),
    };
    handle.note_unenforced(&path, &spec.resources);
    let created = async {
        resources::check(&start.resources)?;
        anyhow::Ok(handle.node.runtime.run_container(&start.sandbox, spec).await?)
    };
    let container = match created.await {
        Ok(container) => container,
        Err(error) if matches!(error.downcast_ref(), Some(Error::SandboxLost)) => {
            handle.note("", "SandboxChanged", "Pod sandbox changed, it will be killed and re-created.");
            Box::pin(persist("removing a lost sandbox", || handle.node.runtime.remove_sandbox(&start.sandbox))).await;
            handle.send(Outcome::SandboxLost);
            return News::Refused(Refusal::new("ContainerCreating", ""));
        }
        Err(error) => return refuse("CreateContainerError", error),
    };

    handle.note(&path, "Created", format!("Created container: {name}"));
    let failure = container.exit.filter(|exit| exit.start_error.is_some());
    match failure.as_ref().and_then(|exit| exit.start_error.as_ref()) {
        Some(error) => handle.warn(&path, "Failed", format!("Error: {error}")),
        None => handle.note(&path, "Started", format!("Started container {name}")),
    }
    let launch = Launch {
        id: container.id,
        image: member.spec.image.clone(),
        image_id: image_id(&start.image, &member.spec.image).into(),
        started_at: container.started_at,
        resources: start.resources.clone(),
    };
    News::Started { launch, failure }
}

async fn configure(start: &Start, member: Member<'_>) -> anyhow::Result<(ContainerSpec, Vec<std::os::fd::OwnedFd>)> {
    let (pod, spec, node) = (&*start.pod, member.spec, &start.handle.node);
    if !spec.target_container_name.is_empty() && start.target.is_none() {
        bail!("the target container {:?} is not running", spec.target_container_name);
    }
    let security = match &node.host {
        Some(host) => security::of(pod, spec, &start.image.config.user, &host.data_dir.join("seccomp"))?,
        None => Default::default(),
    };
    let env = env::resolve(start, spec).await?;
    let (mounts, handles) = mounts::resolve(start, spec, &env).await?;
    let (command, args) = (expand::expand_all(&spec.command, &env)?, expand::expand_all(&spec.args, &env)?);
    if let Some((name, _)) = env.iter().find(|(_, value)| value.contains('\0')) {
        bail!("the value of {name} holds a NUL byte, which no variable can");
    }
    let mut spec = ContainerSpec {
        name: spec.name.to_string(),
        attempt: start.attempt,
        image: start.image.id.clone(),
        command,
        args,
        env: env.into_iter().collect(),
        working_dir: spec.working_dir.clone().filter(|folder| !folder.is_empty()),
        mounts,
        devices: mounts::devices(start, spec).await?,
        security,
        resources: resources::of_container(&start.resources),
        oom_score_adj: resources::oom_score_adj(pod, &start.resources, node),
        stdin: spec.stdin,
        stdin_once: spec.stdin_once,
        tty: spec.tty,
        finishes: match member.role {
            Role::Init => true,
            Role::App => pod.spec.restart_policy != RestartPolicy::Always,
            Role::Sidecar | Role::Ephemeral => false,
        },
        pid_target: start.target.clone(),
        annotations: [(GRACE_ANNOTATION.into(), pod.grace_seconds().to_string())].into(),
        ..ContainerSpec::default()
    };
    if let Some(host) = &node.host {
        devices::equip(&host.plugins, &pod.metadata.uid, &mut spec).await?;
    }
    Ok((spec, handles))
}

/// The image's digest in the repository that it was asked for from.
fn image_id<'a>(image: &'a Image, asked: &str) -> &'a str {
    let repository = asked.parse::<ImageName>().map(|name| name.at_digest("").to_string()).unwrap_or_default();
    image.digests.iter().find(|digest| digest.starts_with(&repository)).or(image.digests.first()).unwrap_or(&image.id)
}
