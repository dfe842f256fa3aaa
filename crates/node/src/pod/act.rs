//! Turns what the state machine has decided into work.

use std::sync::Arc;

use futures::FutureExt;

use super::worker::{Done, Work};
use super::{Handle, ground, image, tend};
use crate::container::{self, Start};
use crate::life::{Action, Life, News, Outcome, Scope};
use crate::retry::persist;
use crate::spec::Pod;

pub fn begin(handle: &Arc<Handle>, pod: &Arc<Pod>, life: &Life, action: Action) -> Option<Work> {
    let (handle, pod) = (handle.clone(), pod.clone());
    Some(match action {
        Action::Prepare { sandbox, ip, is_first } => {
            (Scope::Pod, ground::prepare(handle, pod, sandbox, ip, is_first).map(Done::Outcome).boxed())
        }
        Action::Release => {
            let released = ground::release(handle, life.sandbox_id());
            (Scope::Pod, released.map(|()| Done::Outcome(Outcome::Released)).boxed())
        }
        Action::Fetch { index } => {
            let scope = Scope::Fetch(Box::new((index, pod.members().nth(index)?.spec.image.clone())));
            (scope, image::fetch(handle, pod, index).map(move |news| about(index, news)).boxed())
        }
        Action::Start { index, attempt, image, resources } => {
            let target = pod.member(&pod.members().nth(index)?.spec.target_container_name);
            let target = target.and_then(|target| life.tracks.get(target.index)?.running()).map(|run| run.id.clone());
            let (sandbox, ip) = (life.sandbox_id()?, life.ip);
            let start = Start { handle, pod, index, attempt, image, resources, sandbox, ip, target };
            (Scope::Pod, container::start(start).map(move |news| about(index, news)).boxed())
        }
        Action::Tend { index, id, task } => {
            let member = pod.members().nth(index)?;
            (Scope::Run(id.clone()), tend::begin(handle, &pod, life, member, id, task))
        }
        Action::Forget { id } => {
            let forget =
                async move { persist("removing a container", || handle.node.runtime.remove_container(&id)).await };
            (Scope::Pod, forget.map(|()| Done::Quietly).boxed())
        }
        Action::Note { index, warning, reason, message } => {
            let member = index.and_then(|index| pod.members().nth(index));
            let path = member.map(|member| member.field_path()).unwrap_or_default();
            if warning {
                handle.warn(&path, &reason, message);
            } else {
                handle.note(&path, &reason, message);
            }
            return None;
        }
    })
}

pub fn about(index: usize, news: News) -> Done {
    Done::Outcome(Outcome::Container { index, news })
}
