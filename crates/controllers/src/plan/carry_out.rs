//! Carries a plan out: the one place where loops write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use coracle_client::{Cache, Context, MetaOnly, Next, Queue, Reply, Verb, View};
use coracle_model::json::Read;
use coracle_model::{ObjectKey, ObjectRef, Status, Time};
use futures::future::{self, BoxFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;

use super::brake::Brake;
use super::{Event, Plan, Write};
use crate::lookup::own_key;

/// Enough that objects which wait on a slow webhook leave room for the others.
pub const WORKERS: usize = 128;
/// Writes in flight start few and grow with each success, so that a template that is refused costs little.
const FIRST_IN_FLIGHT: usize = 4;
const MOST_IN_FLIGHT: usize = 16;
const HEAVY: usize = 50;
const REST_PER_OBJECT: Duration = Duration::from_micros(100);
const LONGEST_REST: Duration = Duration::from_secs(1);

/// A loop, which never ends. It is boxed so that its code is compiled once, and not once for each view.
type Forever = BoxFuture<'static, ()>;

/// Plans for each object of `cache` when it changes or `queue` names it.
pub fn plan_each<V: View>(
    context: &Context,
    cache: &Cache<V>,
    queue: &Queue<ObjectKey>,
    plan: impl Fn(&Arc<V>, Time) -> Plan + Send + Sync + 'static,
) -> Forever {
    queue.follow(cache, own_key);
    plan_queued(context, cache, queue, plan)
}

/// As [`plan_each`], for a loop that most changes do not concern: it plans only for what `queue` names.
pub fn plan_queued<V: View>(
    context: &Context,
    cache: &Cache<V>,
    queue: &Queue<ObjectKey>,
    plan: impl Fn(&Arc<V>, Time) -> Plan + Send + Sync + 'static,
) -> Forever {
    let at_once = move |_, object| future::ok(plan(&object, Time::now())).boxed();
    ask_and_plan(context, cache, queue, at_once)
}

type Planning = BoxFuture<'static, anyhow::Result<Plan>>;

/// As [`plan_queued`], for a loop that must first ask the API what no cache holds.
pub fn ask_and_plan<V: View>(
    context: &Context,
    cache: &Cache<V>,
    queue: &Queue<ObjectKey>,
    plan: impl Fn(Arc<Context>, Arc<V>) -> Planning + Send + Sync + 'static,
) -> Forever {
    let cache = cache.clone();
    let decide = move |context: &Arc<Context>, key: &ObjectKey| {
        let object = cache.get(key)?;
        Some((object.meta().object_ref(cache.resource()), plan(context.clone(), object)))
    };
    plan_keys(context, queue, Box::new(decide))
}

type Decide = Box<dyn Fn(&Arc<Context>, &ObjectKey) -> Option<(ObjectRef, Planning)> + Send + Sync>;

fn plan_keys(context: &Context, queue: &Queue<ObjectKey>, decide: Decide) -> Forever {
    let (shared, brake) = (Arc::new(context.clone()), Arc::new(Mutex::new(Brake::default())));
    let reconcile = move |key| {
        let (context, brake, decided) = (shared.clone(), brake.clone(), decide(&shared, &key));
        async move {
            let Some((subject, planning)) = decided else { return Ok(Next::Idle) };
            let report =
                |error: &anyhow::Error| context.recorder.warning(subject.clone(), "FailedSync", format!("{error:#}"));
            let mut plan = planning.await.inspect_err(report)?;
            if plan.stages.iter().flatten().any(|write| write.request.verb == Verb::Create) {
                plan.pause = plan.pause.max(brake.lock().charge(&key, plan.progress, Instant::now()));
            }
            carry_out(&context, Some(&subject), plan).await
        }
    };
    let (context, queue) = (context.clone(), queue.clone());
    async move { queue.run(&context, WORKERS, reconcile).await }.boxed()
}

/// For a loop whose plan is about no one object.
pub async fn plan_for_cluster(context: &Context, queue: &Queue<()>, plan: impl Fn() -> Plan + Send + Sync + 'static) {
    let shared = context.clone();
    let reconcile = move |()| {
        let (context, plan) = (shared.clone(), plan());
        async move { carry_out(&context, None, plan).await }
    };
    queue.run(context, 1, reconcile).await;
}

/// `subject` is the object that the plan is about, which gets its Events.
pub async fn carry_out(context: &Context, subject: Option<&ObjectRef>, plan: Plan) -> anyhow::Result<Next> {
    let writer = Writer { context, subject };
    let pause = plan.pause.max(rest(&plan));
    for stage in plan.stages {
        if let Err(refusal) = writer.send_all(stage).await {
            if !is_race(&refusal) {
                let status = plan.status_if_refused.map_or(plan.status, |status| status(&refusal));
                writer.send_all(status.into_iter().collect()).await.context("writing the status")?;
            }
            return Err(refusal.into());
        }
    }
    writer.send_all(plan.status.into_iter().collect()).await.context("writing the status")?;
    plan.events.iter().for_each(|event| writer.record(event, ""));
    if !pause.is_zero() {
        tokio::time::sleep(pause).await;
    }
    Ok(plan.wake.map(Time::from_now).into())
}

/// There is none after a plan that creates or deletes, since the next one has to look at the result.
fn rest(plan: &Plan) -> Duration {
    let only_patches = plan.stages.iter().flatten().all(|write| matches!(write.request.verb, Verb::Patch(_)));
    let weight = if only_patches && plan.weight >= HEAVY { plan.weight } else { 0 };
    REST_PER_OBJECT.saturating_mul(weight.try_into().unwrap_or(u32::MAX)).min(LONGEST_REST)
}

/// Whether the plan was made on a cache that was out of date.
pub fn is_race(refusal: &Status) -> bool {
    refusal.is_conflict() || refusal.is_not_found()
}

struct Writer<'a> {
    context: &'a Context,
    subject: Option<&'a ObjectRef>,
}

impl Writer<'_> {
    /// Gives the gravest refusal. After a create is refused, no more are tried.
    async fn send_all(&self, writes: Vec<Write>) -> Result<(), Status> {
        let mut waiting = Vec::new();
        writes.iter().rev().for_each(|write| waiting.extend(std::iter::repeat_n(write, write.copies)));
        let mut in_flight = FuturesUnordered::new();
        let (mut room, mut outcome) = (FIRST_IN_FLIGHT, Ok(()));
        loop {
            while in_flight.len() < room
                && let Some(write) = waiting.pop()
            {
                in_flight.push(self.send(write));
            }
            let Some((write, result)) = in_flight.next().await else { return outcome };
            let refusal = match result {
                Ok(reply) => {
                    room = MOST_IN_FLIGHT.min(room + 1);
                    self.announce(write, &reply);
                    continue;
                }
                Err(refusal) => refusal,
            };
            if write.request.verb == Verb::Create {
                waiting.retain(|write| write.request.verb != Verb::Create);
            }
            let is_moot = refusal.has_cause("NamespaceTerminating")
                || (write.request.verb == Verb::Delete && refusal.is_not_found());
            if !is_moot && outcome.as_ref().err().is_none_or(is_race) {
                self.report(write, &refusal);
                outcome = Err(refusal);
            }
        }
    }

    async fn send<'w>(&self, write: &'w Write) -> (&'w Write, Result<Reply, Status>) {
        (write, self.context.client.call(write.request.clone()).await)
    }

    fn announce(&self, write: &Write, reply: &Reply) {
        let Some(event) = &write.if_done else { return };
        let named_by_server = write.request.verb == Verb::Create
            && write.request.body.as_ref().is_some_and(|body| !body.at("metadata.name").is_set());
        let created = named_by_server.then(|| reply.decode::<MetaOnly>().ok()).flatten().unwrap_or_default();
        self.record(event, &created.metadata.name);
    }

    fn report(&self, write: &Write, refusal: &Status) {
        match &write.if_refused {
            _ if is_race(refusal) => {}
            Some(event) => self.record(event, &refusal.message),
            None if refusal.is_already_exists() => {}
            None => {
                let writing = format!("Error writing {}: ", write.request.resource);
                self.record(&Event::warning("FailedSync", writing), &refusal.message);
            }
        }
    }

    fn record(&self, event: &Event, ending: &str) {
        let Some(about) = event.about.as_ref().or(self.subject).cloned() else { return };
        let message = format!("{}{ending}", event.message);
        if event.is_warning {
            self.context.recorder.warning(about, &event.reason, message);
        } else {
            self.context.recorder.normal(about, &event.reason, message);
        }
    }
}
