//! The kubectl on the `PATH`, in the test's namespace.

use std::io::Write;
use std::process::{Command, Stdio};

use super::{Test, eventually};

impl Test<'_> {
    /// `arguments` are separated by spaces. Each test has a cache of its own, as discovery changes under it.
    pub fn kubectl_command(&self, arguments: &str) -> Command {
        let mut command = Command::new("kubectl");
        command.env("KUBECONFIG", &self.cluster.kubeconfig).env("KUBECACHEDIR", self.folder.path());
        command.args(["--namespace", &self.namespace]).args(self.fill(arguments).split(' '));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The standard output, or both outputs if it failed.
    pub fn try_kubectl(&self, arguments: &str, input: &str) -> Result<String, String> {
        let mut kubectl = self.kubectl_command(arguments).spawn().expect("starting kubectl");
        kubectl.stdin.take().expect("a pipe").write_all(input.as_bytes()).expect("writing to kubectl");
        let ended = kubectl.wait_with_output().expect("waiting for kubectl");
        let [output, errors] = [&ended.stdout, &ended.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        if ended.status.success() { Ok(output) } else { Err(output + &errors) }
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.try_kubectl(arguments, "").expect(arguments)
    }

    /// Repeats a command until its output has each phrase, however that is spaced.
    #[track_caller]
    pub fn kubectl_says(&self, arguments: &str, phrases: &[&str]) {
        eventually(arguments, || {
            let output = self.try_kubectl(arguments, "")?.split_whitespace().collect::<Vec<_>>().join(" ");
            let missing = phrases.iter().find(|phrase| !output.contains(&self.fill(phrase)));
            missing.map_or(Ok(()), |phrase| Err(format!("{phrase:?} is not in: {output}")))
        });
    }
}
