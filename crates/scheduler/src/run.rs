//! The loop: feeds the queue from the caches, and runs its tasks side by side.

use std::sync::Arc;
use std::time::Duration;

use coracle_client::{Cache, Context, View};
use coracle_model::storage::{Volume, VolumeClaim};
use coracle_model::{Resource, resource};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use crate::act::Task;
use crate::queue::Queue;
use crate::{Decision, Object, VolumeStep};

/// Enough for the store to commit binds in large batches.
const WRITES_AT_ONCE: usize = 256;
/// Pods to decide before other tasks get the thread.
const BATCH: usize = 32;
const FIRST_BACK_OFF: Duration = Duration::from_millis(10);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(10);

/// Tasks report through the same channel as the caches, so an outcome arrives after the changes that it made.
enum Input {
    Change {
        object: Object,
        exists: bool,
    },
    /// A task failed, and these may have been assumed to change.
    Reload(Vec<VolumeStep>),
    Finished {
        task: Task,
        succeeded: bool,
    },
}

/// Schedules pods, and never returns.
pub async fn run(context: Context) {
    let (inputs, mut inbox) = unbounded_channel();
    follow(&context, resource::NODES, Object::Node, &inputs);
    follow(&context, resource::PODS, Object::Pod, &inputs);
    follow(&context, resource::NAMESPACES, Object::Namespace, &inputs);
    follow(&context, resource::SERVICES, Object::Service, &inputs);
    follow(&context, resource::POD_DISRUPTION_BUDGETS, Object::Budget, &inputs);
    follow(&context, resource::STORAGE_CLASSES, Object::StorageClass, &inputs);
    let claims = follow(&context, resource::PERSISTENT_VOLUME_CLAIMS, Object::Claim, &inputs);
    let volumes = follow(&context, resource::PERSISTENT_VOLUMES, Object::Volume, &inputs);
    // Deciding before every bound pod is known would overcommit nodes.
    context.caught_up().await;

    let (context, mut queue, mut writes) = (Arc::new(context), Queue::default(), JoinSet::new());
    let mut received = None;
    loop {
        while let Some(input) = received.take().or_else(|| inbox.try_recv().ok()) {
            match input {
                Input::Change { object, exists } => queue.observe(object, exists),
                Input::Reload(steps) => steps.iter().for_each(|step| reload(&mut queue, step, &claims, &volumes)),
                Input::Finished { task, succeeded } => queue.finish(&task, succeeded),
            }
        }
        for _ in 0..BATCH.min(WRITES_AT_ONCE - writes.len()) {
            if let Some(task) = queue.has_work().then(|| queue.step()).flatten() {
                writes.spawn(perform(context.clone(), task, inputs.clone()));
            }
        }
        let can_go_on = writes.len() < WRITES_AT_ONCE && queue.has_work();
        tokio::select! {
            biased;
            // A write that panicked would leave its pod waiting for ever, so the whole loop starts again.
            Some(first) = writes.join_next() => {
                for ended in [first].into_iter().chain(std::iter::from_fn(|| writes.try_join_next())) {
                    if let Err(Ok(panic)) = ended.map_err(|error| error.try_into_panic()) {
                        std::panic::resume_unwind(panic);
                    }
                }
            }
            () = tokio::task::yield_now(), if can_go_on => {}
            input = inbox.recv(), if !can_go_on => received = input,
        }
    }
}

fn follow<V: View>(
    context: &Context,
    of: &Resource,
    wrap: fn(Arc<V>) -> Object,
    inputs: &UnboundedSender<Input>,
) -> Cache<V> {
    let (cache, inputs) = (context.cache::<V>(of), inputs.clone());
    cache.subscribe(move |old, new| {
        if let Some(object) = new.or(old) {
            inputs.send(Input::Change { object: wrap(object.clone()), exists: new.is_some() }).ok();
        }
    });
    cache
}

fn reload(queue: &mut Queue, step: &VolumeStep, claims: &Cache<VolumeClaim>, volumes: &Cache<Volume>) {
    let stored = match step {
        VolumeStep::Reserve { volume, .. } => volumes.get(&volume.metadata.key()).map(Object::Volume),
        VolumeStep::Provision { claim } => claims.get(&claim.metadata.key()).map(Object::Claim),
    };
    stored.into_iter().for_each(|object| queue.observe(object, true));
}

async fn perform(context: Arc<Context>, task: Task, inputs: UnboundedSender<Input>) {
    let Err(failure) = task.carry_out(&context).await else {
        if matches!(task.decision, Decision::Provide { .. } | Decision::Preempt { .. }) {
            context.caught_up().await;
            inputs.send(Input::Finished { task, succeeded: true }).ok();
        }
        return;
    };
    if !matches!(failure.code, 404 | 409) {
        tracing::warn!("scheduling {}: {failure}", task.pod.metadata.key());
        task.announce(&context, &format!("{} rejected: {failure}", task.name()));
    }
    // The pod keeps its room meanwhile, since a write that failed to answer may still have happened. The wait is
    // outside the set of writes, so that pods which keep failing hold up no others.
    tokio::spawn(async move {
        tokio::time::sleep((FIRST_BACK_OFF * (1 << task.failures.min(10))).min(LONGEST_BACK_OFF)).await;
        if let Decision::Provide { steps, .. } = &task.decision {
            inputs.send(Input::Reload(steps.clone())).ok();
        }
        inputs.send(Input::Finished { task, succeeded: false }).ok();
    });
}
