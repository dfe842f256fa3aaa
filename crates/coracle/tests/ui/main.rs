//! The page, as a file and live, and the lab. The browser is headless Chromium.

mod browser;
mod door;
mod lab;
mod page;

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use coracle_testkit::{Host, Signal, binary, eventually};
use rustix::process::{Pid, kill_process};

/// A command of `coracle` that serves the page. Dropping it is a Ctrl-C.
struct Serving {
    process: Child,
    output: PathBuf,
    link: String,
}

impl Serving {
    /// Returns once it has printed its link.
    fn start(host: &Host, arguments: &str) -> Self {
        let output = host.folder().join(format!("{}.log", arguments.replace([' ', '/'], "_")));
        let log = File::create(&output).expect("making the log");
        let mut command = host.command(binary());
        command.args(arguments.split(' ')).stdin(Stdio::null()).stdout(log.try_clone().expect("a second handle"));
        let mut serving = Self { process: command.stderr(log).spawn().expect("starting"), output, link: String::new() };
        serving.link = serving.wait_for("The page is at ");
        serving
    }

    fn printed(&self) -> String {
        std::fs::read_to_string(&self.output).expect("reading the log")
    }

    /// The rest of the first whole line that has these words.
    #[track_caller]
    fn wait_for(&mut self, words: &str) -> String {
        eventually(words, || {
            let (ended, printed) = (self.process.try_wait().expect("checking on it"), self.printed());
            assert_eq!(ended, None, "it ended, having printed:\n{printed}");
            let rest = printed.split_once(words).and_then(|(_, rest)| rest.split_once('\n'));
            rest.map(|(line, _)| line.to_owned()).ok_or_else(|| printed.clone())
        })
    }

    /// The address of one of its files, with the token.
    fn url(&self, file: &str) -> String {
        format!("{}{file}", self.link.split('?').next().unwrap_or_default())
    }

    /// Reads the stream of a view until a frame has these words, and returns that frame.
    #[track_caller]
    fn frame_with(&self, host: &Host, query: &str, words: &str) -> String {
        // The stream never ends, so curl is ended when the line has been found.
        let script = format!(
            "exec 3< <(curl -sN '{}'); trap \"kill $! || true\" EXIT; grep -m1 -F '{words}' <&3",
            self.url(&format!("frames?{query}"))
        );
        serde_json::from_str(host.sh(&script).trim_start_matches("data: ")).expect("a frame")
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        if self.process.try_wait().expect("checking on it").is_none() {
            kill_process(Pid::from_child(&self.process), Signal::INT).expect("interrupting it");
            self.process.wait().expect("reaping it");
        }
        assert!(std::thread::panicking() || !self.printed().contains("panicked at"), "{}", self.printed());
    }
}
