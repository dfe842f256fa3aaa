//! Keeps a panic to the loop that it happens in.

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;
use std::time::Duration;

use futures::FutureExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The names of the loops that are to panic at each SIGUSR1, for a drill.
static DRILLED: LazyLock<String> = LazyLock::new(|| std::env::var("CORACLE_PANIC_DRILL").unwrap_or_default());

/// Runs a loop to its end, and starts it afresh after each panic, with a pause that grows while they keep coming.
pub async fn keep_alive<F: Future<Output = ()>>(name: &str, mut run: impl FnMut() -> F) {
    let mut pause = FIRST_PAUSE;
    loop {
        let began = Instant::now();
        if catch_panic(name, async { run().await }).await.is_some() {
            return;
        }
        if began.elapsed() > LONGEST_PAUSE {
            pause = FIRST_PAUSE;
        }
        Box::pin(tokio::time::sleep(pause)).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// `None`, and a line in the log, if the work panics.
pub async fn catch_panic<T>(name: &str, work: impl Future<Output = T>) -> Option<T> {
    let work = async {
        tokio::select! {
            biased;
            done = work => done,
            Some(()) = drill(name) => panic!("a drill in the loop {name}"),
        }
    };
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.inspect_err(|_| tracing::error!("the loop {name} panicked, and starts again")).ok()
}

async fn drill(name: &str) -> Option<()> {
    DRILLED.split(',').find(|drilled| *drilled == name)?;
    signal(SignalKind::user_defined1()).ok()?.recv().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_loop_runs_again_until_it_ends_by_itself() {
        let mut runs = 0;
        let run = || {
            runs += 1;
            assert_ne!(runs, 1, "while it is set up");
            let is_second = runs == 2;
            async move { assert!(!is_second, "while it runs") }
        };
        keep_alive("test", run).await;
        assert_eq!(runs, 3);
    }
}
