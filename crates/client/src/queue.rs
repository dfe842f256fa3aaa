//! The keyed work loop: each key is handled by one worker at a time, however often it is added.

use std::collections::{BTreeSet, VecDeque};
use std::fmt::Debug;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::Status;
use foldhash::{HashMap, HashSet};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::{Cache, Context, View};

const FIRST_BACK_OFF: Duration = Duration::from_millis(5);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);
const QUIET_RETRIES: u32 = 12;
/// Keeps a deadline from a user's field within what a clock can add.
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

/// When to look at a key again if nothing changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Next {
    #[default]
    Idle,
    After(Duration),
}

impl From<Option<Duration>> for Next {
    fn from(delay: Option<Duration>) -> Self {
        delay.map_or(Self::Idle, Self::After)
    }
}

struct State<K> {
    ready: VecDeque<K>,
    /// In `ready`, or to be put there when its worker is done.
    wanted: HashSet<K>,
    running: HashSet<K>,
    failures: HashMap<K, u32>,
    deadlines: HashMap<K, Instant>,
    by_deadline: BTreeSet<(Instant, K)>,
}

impl<K: Clone + Ord + Hash> State<K> {
    fn add(&mut self, key: K) -> bool {
        let is_ready = !self.wanted.contains(&key) && self.wanted.insert(key.clone()) && !self.running.contains(&key);
        if is_ready {
            self.ready.push_back(key);
        }
        is_ready
    }

    /// A key has one deadline, the earliest.
    fn add_after(&mut self, key: K, delay: Duration) {
        let deadline = Instant::now() + delay.min(LONGEST_DELAY);
        if self.deadlines.get(&key).is_none_or(|set| deadline < *set) {
            self.clear_deadline(&key);
            self.deadlines.insert(key.clone(), deadline);
            self.by_deadline.insert((deadline, key));
        }
    }

    fn clear_deadline(&mut self, key: &K) {
        if let Some((key, deadline)) = self.deadlines.remove_entry(key) {
            self.by_deadline.remove(&(deadline, key));
        }
    }

    /// Makes the keys that are due ready, and returns the next deadline.
    fn release_due(&mut self) -> Option<Instant> {
        loop {
            let (deadline, key) = self.by_deadline.first()?.clone();
            if deadline > Instant::now() {
                return Some(deadline);
            }
            self.clear_deadline(&key);
            self.add(key);
        }
    }

    fn start(&mut self) -> Option<K> {
        let key = self.ready.pop_front()?;
        self.wanted.remove(&key);
        self.running.insert(key.clone());
        Some(key)
    }

    /// `next` is `None` after a failure.
    fn finish(&mut self, key: K, next: Option<Next>) {
        self.running.remove(&key);
        if self.wanted.contains(&key) {
            self.ready.push_back(key.clone());
        }
        let Some(next) = next else {
            let failures = self.failures.entry(key.clone()).or_default();
            let back_off = (FIRST_BACK_OFF * (1 << *failures)).min(LONGEST_BACK_OFF);
            *failures += u32::from(back_off < LONGEST_BACK_OFF);
            return self.add_after(key, back_off);
        };
        self.failures.remove(&key);
        if let Next::After(delay) = next {
            self.add_after(key, delay);
        }
    }
}

type Reconcile<K> = Arc<dyn Fn(K) -> BoxFuture<'static, anyhow::Result<Next>> + Send + Sync>;

struct Shared<K> {
    state: Mutex<State<K>>,
    wake: Notify,
}

pub struct Queue<K>(Arc<Shared<K>>);

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let state = State {
            ready: VecDeque::new(),
            wanted: HashSet::default(),
            running: HashSet::default(),
            failures: HashMap::default(),
            deadlines: HashMap::default(),
            by_deadline: BTreeSet::new(),
        };
        Self(Arc::new(Shared { state: Mutex::new(state), wake: Notify::new() }))
    }
}

impl<K: Clone + Debug + Ord + Hash + Send + Sync + 'static> Queue<K> {
    pub fn add(&self, key: K) {
        if self.0.state.lock().add(key) {
            self.0.wake.notify_one();
        }
    }

    pub fn add_after(&self, key: K, delay: Duration) {
        self.0.state.lock().add_after(key, delay);
        self.0.wake.notify_one();
    }

    /// Adds the keys that `keys_of` gives for both the old and the new state of each object that changes.
    pub fn follow<V: View, I: IntoIterator<Item = K>>(
        &self,
        cache: &Cache<V>,
        keys_of: impl Fn(&V) -> I + Send + 'static,
    ) {
        let queue = self.clone();
        cache.subscribe(move |old, new| {
            let mut keys: Vec<K> = old.into_iter().chain(new).flat_map(|object| keys_of(object)).collect();
            keys.dedup();
            keys.into_iter().for_each(|key| queue.add(key));
        });
    }

    /// Handles keys for ever, at most `workers` at once, each after [`Context::caught_up`]. An error or a panic backs
    /// off that key alone.
    pub async fn run<F>(&self, context: &Context, workers: usize, reconcile: impl Fn(K) -> F + Send + Sync + 'static)
    where
        F: Future<Output = anyhow::Result<Next>> + Send + 'static,
    {
        self.dispatch(context, workers, Arc::new(move |key| reconcile(key).boxed())).await;
    }

    async fn dispatch(&self, context: &Context, workers: usize, reconcile: Reconcile<K>) {
        let Shared { state, wake } = &*self.0;
        let mut running = JoinSet::new();
        // An earlier run of the loop took its workers with it.
        let unfinished = std::mem::take(&mut state.lock().running);
        unfinished.into_iter().for_each(|key| state.lock().finish(key, None));
        loop {
            let deadline = {
                let mut state = state.lock();
                let deadline = state.release_due();
                while running.len() < workers
                    && let Some(key) = state.start()
                {
                    // The quick retries after a failure would only repeat it in the log.
                    let is_logged = state.failures.get(&key).is_none_or(|failures| *failures >= QUIET_RETRIES);
                    running.spawn(work(context.clone(), reconcile.clone(), key, is_logged));
                }
                deadline
            };
            tokio::select! {
                Some(Ok((key, next))) = running.join_next() => state.lock().finish(key, next),
                () = wake.notified() => {}
                Some(()) = futures::future::OptionFuture::from(deadline.map(tokio::time::sleep_until)) => {}
            }
        }
    }
}

async fn work<K: Clone + Debug>(
    context: Context,
    reconcile: Reconcile<K>,
    key: K,
    is_logged: bool,
) -> (K, Option<Next>) {
    context.caught_up().await;
    let attempt = key.clone();
    let outcome = AssertUnwindSafe(async move { reconcile(attempt).await }).catch_unwind().await;
    let outcome = outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("the loop panicked")));
    if let Err(error) = &outcome
        && is_logged
        && !lost_a_race(error)
    {
        tracing::warn!("{}: reconciling {key:?}: {error:#}", context.recorder.component());
    }
    (key, outcome.ok())
}

/// Whether another writer got there first, which the next look at the caches puts right.
fn lost_a_race(error: &anyhow::Error) -> bool {
    let is_race = |status: &Status| matches!(status.code, 404 | 409) || status.has_cause("NamespaceTerminating");
    error.chain().filter_map(|cause| cause.downcast_ref()).any(is_race)
}
