//! Headless Chromium on a sealed host, driven through WebDriver.

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use coracle_model::json::Read;
use coracle_testkit::{Host, Signal, eventually};
use rustix::process::{Pid, kill_process_group};
use serde_json::{Value, json};

const DRIVER: &str = "http://127.0.0.1:9515";
const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
];
pub const ENTER: char = '\u{e007}';
pub const ESCAPE: char = '\u{e00c}';

pub struct Browser<'h> {
    host: &'h Host,
    driver: Child,
    session: String,
}

impl<'h> Browser<'h> {
    pub fn start(host: &'h Host) -> Self {
        let mut command = host.command("chromedriver");
        command
            .arg("--port=9515")
            .env("TMPDIR", host.folder())
            .process_group(0)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut browser =
            Self { host, driver: command.spawn().expect("starting chromedriver"), session: String::new() };
        host.wait_until(&format!("curl -s {DRIVER}/status"), |status| status.contains("\"ready\":true"));
        // Chromium refuses to start as root with its sandbox.
        let as_root = rustix::process::geteuid().is_root().then_some("--no-sandbox");
        let profile = format!("--user-data-dir={}", host.folder().join("chromium").display());
        let flags: Vec<_> = FLAGS.into_iter().chain(as_root).chain([profile.as_str()]).collect();
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session = browser.call("", &json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session = format!("/{}", session["sessionId"].text());
        browser.resize(1280);
        browser
    }

    #[track_caller]
    fn call(&self, path: &str, body: &Value) -> Value {
        let script = format!("curl -sS --json @- {DRIVER}/session{}{path}", self.session);
        let answer = self.host.run_with_input(&script, &body.to_string()).succeeded();
        let value = serde_json::from_str::<Value>(&answer).expect("JSON from chromedriver")["value"].take();
        assert!(value["error"].is_null(), "{path} {body}: {}", value["message"]);
        value
    }

    pub fn open(&self, url: &str) {
        self.call("/url", &json!({"url": url}));
    }

    pub fn resize(&self, width: u32) {
        let size = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.call("/goog/cdp/execute", &json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size}));
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of each element that the selector matches, with a line break after each.
    pub fn text(&self, selector: &str) -> String {
        let all =
            format!("[...document.querySelectorAll({})].map((e) => e.textContent + '\\n').join('')", json!(selector));
        self.evaluate(&all).text().into()
    }

    pub fn count(&self, selector: &str) -> i64 {
        self.evaluate(&format!("document.querySelectorAll({}).length", json!(selector))).int()
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, words: &str) {
        eventually(&format!("{words:?} in {selector}"), || {
            let text = self.text(selector);
            if !text.is_empty() && text.contains(words) { Ok(()) } else { Err(self.text("main")) }
        });
    }

    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        eventually(condition, || if self.evaluate(condition) == true { Ok(()) } else { Err(self.text("main")) });
    }

    /// By script, since an update may move the element between a look and a click of the mouse.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.wait_until(&format!("!!(e => e && [e.click()])(document.querySelector({}))", json!(selector)));
    }

    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.call("/actions", &json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}));
    }

    /// Errors of the script, and whatever the page's policy blocked, since the last call.
    pub fn errors(&self) -> Vec<String> {
        let log = self.call("/se/log", &json!({"type": "browser"}));
        log.items().iter().map(|entry| entry["message"].text().into()).collect()
    }
}

impl Drop for Browser<'_> {
    fn drop(&mut self) {
        self.host.run(&format!("curl -s -X DELETE {DRIVER}/session{}", self.session));
        kill_process_group(Pid::from_child(&self.driver), Signal::KILL).expect("ending chromedriver");
        self.driver.wait().expect("reaping chromedriver");
    }
}
