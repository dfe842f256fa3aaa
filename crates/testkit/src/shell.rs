//! Runs commands as a user would type them.

use std::io::{Read, Seek, Write};
use std::process::Command;

/// What a command left. Both outputs are trimmed.
#[derive(Debug)]
pub struct Ran {
    pub script: String,
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Uses files for all three streams, so that a process left in the background cannot hold the test up.
    pub(crate) fn of(script: &str, mut command: Command, input: &str) -> Self {
        let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().expect("a temporary file"));
        stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).expect("writing the input");
        let share = |file: &std::fs::File| file.try_clone().expect("a second handle");
        let status = command.stdin(stdin).stdout(share(&stdout)).stderr(share(&stderr)).status().expect("running bash");
        let [stdout, stderr] = [stdout, stderr].map(|mut file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).expect("reading the output");
            String::from_utf8_lossy(&bytes).trim().to_owned()
        });
        Self { script: script.into(), code: status.code().unwrap_or(-1), stdout, stderr }
    }

    /// The standard output, or a description of the failure.
    pub fn result(self) -> Result<String, String> {
        match self.code {
            0 => Ok(self.stdout),
            code => Err(format!("`{}` ended with {code}:\n{}\n{}", self.script, self.stdout, self.stderr)),
        }
    }

    #[track_caller]
    pub fn succeeded(self) -> String {
        match self.result() {
            Ok(stdout) => stdout,
            Err(failure) => panic!("{failure}"),
        }
    }

    /// The standard error of a command that had to fail.
    #[track_caller]
    pub fn failed(self) -> String {
        assert_ne!(self.code, 0, "`{}` should have failed, and printed:\n{}", self.script, self.stdout);
        self.stderr
    }
}
