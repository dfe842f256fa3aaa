//! Checking objects against patterns, at once or in time.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Document, Read, Reply, Test, eventually, pattern};

/// As [`eventually`], for what takes minutes by design.
#[track_caller]
pub fn within_minutes<T>(minutes: u64, what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60 * minutes);
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(Instant::now() < deadline, "gave up waiting for {what}: {last:.500}"),
        }
        std::thread::sleep(Duration::from_secs(2));
    }
}

impl Test<'_> {
    #[track_caller]
    pub fn matches(&self, value: &Value, pattern: &(impl Document + ?Sized)) -> Result<(), String> {
        pattern::check(value, &pattern.read(self))
    }

    #[track_caller]
    pub fn check(&self, value: &Value, pattern: &(impl Document + ?Sized)) {
        if let Err(difference) = self.matches(value, pattern) {
            panic!("{difference}");
        }
    }

    /// Repeats a request until its answer matches.
    #[track_caller]
    pub fn comes_to(&self, request: &dyn Fn() -> Reply, pattern: &(impl Document + ?Sized)) -> Value {
        let pattern = pattern.read(self);
        eventually("an answer", || request().result().and_then(|got| pattern::check(&got, &pattern).map(|()| got)))
    }

    /// Repeats a request until it is refused like this.
    #[track_caller]
    pub fn comes_to_refusal(&self, request: &dyn Fn() -> Reply, code: u16, saying: &str) {
        eventually("a refusal", || request().is_refusal(code, saying));
    }

    #[track_caller]
    pub fn wait(&self, path: &str, pattern: &(impl Document + ?Sized)) -> Value {
        self.comes_to(&|| self.try_get(path), pattern)
    }

    #[track_caller]
    pub fn gone(&self, path: &str) {
        self.comes_to_refusal(&|| self.try_get(path), 404, "");
    }

    /// Waits until a list has exactly `count` items, and all of them match.
    #[track_caller]
    pub fn count(&self, path: &str, count: usize, pattern: &str) -> Vec<Value> {
        let pattern = pattern.read(self);
        eventually(path, || {
            let items = self.try_get(path).result()?["items"].items().to_vec();
            if items.len() != count {
                return Err(format!("it has {} items, not {count}", items.len()));
            }
            items.iter().try_for_each(|item| pattern::check(item, &pattern)).map(|()| items)
        })
    }

    /// Checks that an object or list matches throughout. A slow cluster can only make this pass, never fail.
    #[track_caller]
    pub fn stays(&self, path: &str, seconds: u64, pattern: &(impl Document + ?Sized)) {
        let end = Instant::now() + Duration::from_secs(seconds);
        while Instant::now() < end {
            std::thread::sleep(Duration::from_millis(250));
            self.check(&self.get(path), pattern);
        }
    }

    /// Waits for an object's condition to be true, for this reason if one is given.
    #[track_caller]
    pub fn condition(&self, path: &str, kind: &str, reason: &str) -> Value {
        let pattern = format!("{{status: {{conditions: [{{type: {kind}, status: 'True', reason: '~{reason}'}}]}}}}");
        self.wait(path, pattern.as_str())
    }
}
