//! A watch, read one event at a time.

use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;

use super::{JSON, Read, Test};

pub struct Watch<'a> {
    test: &'a Test<'a>,
    body: Incoming,
    unread: Vec<u8>,
}

impl Test<'_> {
    /// Watches a list for what happens from now on.
    #[track_caller]
    pub fn watch(&self, path: &str) -> Watch<'_> {
        self.watch_after(path, &self.get(path))
    }

    /// Watches a list for what happened after this version of an object or list.
    #[track_caller]
    pub fn watch_after(&self, path: &str, seen: &Value) -> Watch<'_> {
        let (joint, version) = (if path.contains('?') { '&' } else { '?' }, seen["metadata"]["resourceVersion"].text());
        let seconds = 3 * coracle_testkit::patience().as_secs();
        let url = format!("{}{joint}watch=true&resourceVersion={version}&timeoutSeconds={seconds}", self.url(path));
        let opened = self.cluster.runtime.block_on(self.cluster.https.send(Method::GET, &url, JSON, Vec::new()));
        let response = opened.expect("opening a watch");
        assert_eq!(response.status(), 200, "watching {url}");
        Watch { test: self, body: response.into_body(), unread: Vec::new() }
    }
}

impl Watch<'_> {
    /// The next event, with its `type` and `object`.
    #[track_caller]
    pub fn event(&mut self) -> Value {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return serde_json::from_slice(self.unread.drain(..=end).as_slice()).expect("an event");
            }
            let frame = self.test.cluster.runtime.block_on(self.body.frame()).expect("the event never came");
            self.unread.extend(frame.expect("reading a watch").into_data().unwrap_or_default());
        }
    }

    /// The object of the very next event, which must be like this.
    #[track_caller]
    pub fn next_is(&mut self, kind: &str, pattern: &str) -> Value {
        let mut event = self.event();
        assert_eq!(event["type"], kind, "{event}");
        self.test.check(&event["object"], pattern);
        event["object"].take()
    }

    /// The object of the first event like this.
    #[track_caller]
    pub fn sees(&mut self, kind: &str, pattern: &str) -> Value {
        loop {
            let mut event = self.event();
            if event["type"] == kind && self.test.matches(&event["object"], pattern).is_ok() {
                return event["object"].take();
            }
        }
    }
}
