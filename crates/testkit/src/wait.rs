//! Waiting for a condition, so that no test depends on how fast the machine is.

use std::time::{Duration, Instant};

/// How long a test waits for anything: 90 s, or `CORACLE_TEST_PATIENCE` seconds on a slow machine.
pub fn patience() -> Duration {
    let seconds = std::env::var("CORACLE_TEST_PATIENCE").map(|text| text.parse().expect("a number of seconds"));
    Duration::from_secs(seconds.unwrap_or(90))
}

/// Retries until `attempt` succeeds, and panics with its last error when patience runs out.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let (deadline, mut pause) = (Instant::now() + patience(), Duration::from_millis(10));
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(Instant::now() < deadline, "gave up waiting for {what}: {last}"),
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(300));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()).ok_or_else(|| "it never held".into()));
}
