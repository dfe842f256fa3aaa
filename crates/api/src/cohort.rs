//! Lets creates that are under way together take each stage one after another. A whole create runs through more code
//! than a core's caches hold, and one stage does not.

use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;

/// With fewer, waking another thread costs more than is saved.
const FEWEST: usize = 8;

#[derive(Default)]
pub(crate) struct Cohort(AtomicUsize);

pub(crate) struct Member<'a>(&'a AtomicUsize);

impl Cohort {
    pub fn join(&self) -> Member<'_> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Member(&self.0)
    }
}

impl Member<'_> {
    /// Goes to the back of the queue of tasks. Tokio's `yield_now` would wait until that queue is empty.
    pub async fn end_stage(&self) {
        let mut goes_on = self.0.load(Ordering::Relaxed) < FEWEST;
        poll_fn(|context| {
            if std::mem::replace(&mut goes_on, true) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
