//! Lets the loops' writes start a few at a time, so that a request from outside never queues behind thousands.
//!
//! Nothing is held while a write runs, so one that waits for a webhook delays no other.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use tokio::sync::{Notify, Semaphore};

/// How many writes start before the scheduler has run its other tasks and looked at the sockets.
const AT_A_TIME: usize = 24;

pub(crate) struct Turnstile {
    turns: Semaphore,
    is_wanted: Notify,
}

impl Default for Turnstile {
    fn default() -> Self {
        Self { turns: Semaphore::new(AT_A_TIME), is_wanted: Notify::new() }
    }
}

impl Turnstile {
    /// Waits for a turn, first come first served.
    pub async fn pass(&self) {
        let mut waiting = pin!(self.turns.acquire());
        let turn = poll_fn(|context| {
            let turn = waiting.as_mut().poll(context);
            if turn.is_pending() {
                self.is_wanted.notify_one();
            }
            turn
        });
        if let Ok(turn) = turn.await {
            turn.forget();
        }
    }

    /// Hands out turns while they are wanted. It never returns, and once it is dropped all may pass.
    pub async fn run(self: Arc<Self>) {
        let _open = OpenOnDrop(&self.turns);
        loop {
            self.is_wanted.notified().await;
            while self.turns.available_permits() == 0 {
                tokio::task::yield_now().await;
                self.turns.add_permits(AT_A_TIME);
            }
        }
    }
}

struct OpenOnDrop<'a>(&'a Semaphore);

impl Drop for OpenOnDrop<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test]
    async fn all_pass_though_none_finishes_and_other_tasks_run_in_between() {
        let (turnstile, passed) = (Arc::new(Turnstile::default()), Arc::new(AtomicUsize::new(0)));
        for (turnstile, passed) in std::iter::repeat_n((turnstile.clone(), passed.clone()), 1000) {
            tokio::spawn(async move {
                turnstile.pass().await;
                passed.fetch_add(1, Ordering::Relaxed);
                std::future::pending::<()>().await
            });
        }
        let running = tokio::spawn(turnstile.clone().run());
        let mut seen = 0;
        while seen < 1000 {
            tokio::task::yield_now().await;
            let before = std::mem::replace(&mut seen, passed.load(Ordering::Relaxed));
            assert!(seen - before <= 3 * AT_A_TIME, "{before} and then {seen}");
        }
        running.abort();
        for _ in 0..2 * AT_A_TIME {
            turnstile.pass().await;
        }
    }
}
