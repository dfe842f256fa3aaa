//! A kubeconfig's credential plugin, which is run again when its token has expired or is refused.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use base64::prelude::*;
use coracle_model::Time;
use coracle_model::json::Read;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Access;

/// Locked while it runs, so that requests which come together share one new token.
pub struct Plugin(Mutex<LastRun>);

struct LastRun {
    command: Command,
    /// The status of its ExecCredential.
    issued: Value,
}

impl Plugin {
    /// Runs the plugin that `exec` describes, and gives its credential to `access`.
    pub(crate) fn sign_in(exec: &Value, folder: &Path, access: &mut Access) -> Result<()> {
        let mut command = command(exec, folder, access)?;
        let issued = run(&mut command)?;
        let field = |name: &str| issued[name].as_str().map(String::from);
        access.token = field("token");
        access.certificate = field("clientCertificateData").map(Vec::from);
        access.key = field("clientKeyData").map(Vec::from);
        access.plugin = access.token.is_some().then(|| Arc::new(Self(Mutex::new(LastRun { command, issued }))));
        Ok(())
    }

    /// The last token, unless it has expired or is the `refused` one.
    pub(crate) async fn token(self: Arc<Self>, refused: Option<String>) -> Result<String> {
        let renew = move || -> Result<String> {
            let last = &mut *self.0.lock();
            let has_expired = last.issued["expirationTimestamp"].time().is_some_and(|end| end <= Time::now());
            if has_expired || refused.as_deref() == Some(last.issued["token"].text()) {
                last.issued = run(&mut last.command).context("running the credential plugin again")?;
            }
            Ok(last.issued["token"].text().to_owned())
        };
        tokio::task::spawn_blocking(renew).await?
    }
}

fn command(exec: &Value, folder: &Path, access: &Access) -> Result<Command> {
    let program = exec["command"].as_str().context("it names no command")?;
    let mut question =
        json!({"apiVersion": exec["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": false}});
    if exec["provideClusterInfo"] == true {
        let authority = access.authority.as_ref().map(|pem| BASE64_STANDARD.encode(pem));
        question["spec"]["cluster"] = json!({"server": access.server, "certificate-authority-data": authority});
    }
    let variables = exec["env"].items().iter();
    let mut command = Command::new(if program.contains('/') { folder.join(program) } else { program.into() });
    command
        .args(exec["args"].texts())
        .envs(variables.filter_map(|variable| Some((variable["name"].as_str()?, variable["value"].as_str()?))))
        .env("KUBERNETES_EXEC_INFO", question.to_string())
        .stderr(Stdio::inherit());
    Ok(command)
}

fn run(command: &mut Command) -> Result<Value> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("starting {program}"))?;
    ensure!(output.status.success(), "{program} ended with {}", output.status);
    let answer: Value = serde_json::from_slice(&output.stdout).context("reading its answer")?;
    Ok(answer["status"].clone())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use http::Method;

    use super::*;
    use crate::Https;
    use crate::kubeconfig::tests::access_as;

    /// Has a server answer with `codes` in turn. Gives the code that each of `calls` got, and for each request the
    /// number of the plugin's run whose token it had.
    async fn exchange(expiry: &str, calls: usize, codes: &'static [u16]) -> (Vec<u16>, Vec<usize>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let script = format!(r#"printf '{{"status": {{"token": "%s", "expirationTimestamp": "{expiry}"}}}}' $$"#);
        let user = json!({"exec": {"command": "sh", "args": ["-c", script]}});
        let access = access_as(user, &format!("http://{}", listener.local_addr().unwrap())).unwrap();
        let (seen, tokens) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            for code in codes {
                let (mut socket, _) = listener.accept().unwrap();
                for line in BufReader::new(&socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty()) {
                    if let Some(token) = line.strip_prefix("authorization: Bearer ") {
                        seen.send(token.to_owned()).unwrap();
                    }
                }
                let answer = format!("HTTP/1.1 {code} -\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
                socket.write_all(answer.as_bytes()).unwrap();
            }
        });
        let (https, mut answers) = (Https::new(&access).unwrap(), Vec::new());
        for _ in 0..calls {
            answers.push(https.send(Method::GET, "/", "text/plain", Vec::new()).await.unwrap().status().as_u16());
        }
        let (mut issued, mut runs) = (vec![access.token.unwrap()], Vec::new());
        for token in tokens.try_iter() {
            issued.push(token);
            issued.dedup();
            runs.push(issued.len());
        }
        (answers, runs)
    }

    #[tokio::test]
    async fn an_expired_token_is_not_sent() {
        assert_eq!(exchange("2001-01-01T00:00:00Z", 2, &[200, 200]).await, (vec![200, 200], vec![2, 3]));
    }

    #[tokio::test]
    async fn a_token_is_kept_until_it_is_refused_and_a_call_is_repeated_once() {
        let (answers, runs) = exchange("2999-01-01T00:00:00Z", 4, &[200, 401, 200, 403, 401, 401]).await;
        assert_eq!(answers, [200, 200, 403, 401]);
        assert_eq!(runs, [1, 1, 2, 2, 2, 3]);
    }
}
