//! What tests are written with. Everything here panics on failure.
//!
//! Objects, patches and [patterns](pattern) are YAML text. In that text, in paths and in scripts, `<name>` stands for a
//! value given to [`Test::set`], or for one of those in [`Test::new`]. A path that does not start with a slash starts
//! with a resource, in the test's namespace if it has one: `pods/web/status`. `*pods` is that of all namespaces.

mod cluster;
mod custom;
mod exec;
mod kubectl;
mod pattern;
mod pods;
mod verbs;
mod wait;
mod watch;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

pub use cluster::{Cluster, Reply};
pub use coracle_model::json::Read;
pub use coracle_testkit::{eventually, until};
pub use pods::{READY, name_of};
use serde_json::Value;
pub use verbs::{JSON, MERGE};
pub use wait::within_minutes;

use self::cluster::Resource;

/// What a test panics with when the cluster lacks something that it needs.
pub struct Lacks(pub &'static str);

/// One test's namespace. Dropping it deletes all that the test made.
pub struct Test<'a> {
    pub cluster: &'a Cluster,
    pub namespace: String,
    pub folder: tempfile::TempDir,
    values: RefCell<Vec<(String, String)>>,
    resources: RefCell<HashMap<String, Resource>>,
    /// The paths of objects outside the namespace, each with a patch that undoes a change, or none to delete it.
    to_undo: RefCell<Vec<(String, Option<Value>)>>,
}

/// A value, or YAML text for one.
pub trait Document {
    fn read(&self, test: &Test) -> Value;
}

impl Document for str {
    #[track_caller]
    fn read(&self, test: &Test) -> Value {
        match serde_saphyr::from_str(&test.fill(self)) {
            Ok(value) => value,
            Err(error) => panic!("the test's own YAML: {error}"),
        }
    }
}

impl Document for String {
    #[track_caller]
    fn read(&self, test: &Test) -> Value {
        self.as_str().read(test)
    }
}

impl Document for Value {
    #[track_caller]
    fn read(&self, test: &Test) -> Value {
        serde_json::from_str(&test.fill(&self.to_string())).expect("JSON")
    }
}

pub fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

impl<'a> Test<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let test = Self {
            cluster,
            namespace: format!("conformance-{:08x}", fastrand::u32(..)),
            folder: tempfile::tempdir().expect("a scratch folder"),
            values: RefCell::default(),
            resources: RefCell::new(cluster.resources.clone()),
            to_undo: RefCell::default(),
        };
        test.set("ns", &test.namespace);
        test.set("group", "<ns>.example.com");
        test.set("image", &cluster.images[0]);
        test.set("image2", &cluster.images[1]);
        test.set("node", name_of(&cluster.nodes[0]));
        test.set("upgrade", "{spec: {template: {spec: {containers: [{name: c0, image: <image2>}]}}}}");
        test.create("namespaces", "<ns>", "{metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}}");
        test.wait("serviceaccounts/default", "{}");
        test
    }

    pub fn set(&self, name: &str, value: impl Display) {
        let value = self.fill(&value.to_string());
        self.values.borrow_mut().push((format!("<{name}>"), value));
    }

    pub fn fill(&self, text: &str) -> String {
        self.values.borrow().iter().rev().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
    }

    /// Ends the test as not run, unless the cluster `has` what it needs.
    pub fn needs(&self, has: bool, what: &'static str) {
        if !has {
            std::panic::panic_any(Lacks(what));
        }
    }

    /// Applies a merge patch when the test ends.
    pub fn patch_at_end(&self, path: &str, patch: &str) {
        self.to_undo.borrow_mut().push((self.url(path), Some(patch.read(self))));
    }

    fn print_warnings(&self) {
        let events = self.try_get("events?fieldSelector=type=Warning&limit=10").json();
        for event in events["items"].items() {
            println!("        {}: {} {}", self.namespace, event["involvedObject"]["name"], event["message"]);
        }
    }
}

impl Drop for Test<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_warnings();
        }
        for (path, patch) in self.to_undo.take().into_iter().rev() {
            let reply = match patch {
                Some(patch) => self.send("PATCH", &path, MERGE, &patch.to_string()),
                None => self.send("DELETE", &path, JSON, ""),
            };
            if reply.code >= 300 && ![404, 409].contains(&reply.code) {
                println!("        could not clean up {path}: {}", reply.text);
            }
            // A definition needs its conversion webhook, which goes with the namespace, until it is gone.
            let deadline = Instant::now() + Duration::from_secs(20);
            while path.contains("/customresourcedef") && self.try_get(&path).code == 200 && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(50));
            }
        }
    }
}
