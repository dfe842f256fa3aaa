//! Commands in containers, and other streams, over WebSocket.

use std::net::TcpStream;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::{ClientConnection, StreamOwned};
use tokio_tungstenite::tungstenite;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use super::{Test, eventually};

impl Test<'_> {
    /// Every message that the server sends before it closes.
    pub fn websocket(&self, path: &str, protocol: &str) -> Result<Vec<Vec<u8>>> {
        let access = &self.cluster.access;
        let server = access.server.trim_end_matches('/').replacen("https", "wss", 1);
        let mut request = (server + &self.url(path)).into_client_request()?;
        request.headers_mut().extend(access.headers()?);
        request.headers_mut().insert("sec-websocket-protocol", protocol.parse()?);
        let host = request.uri().host().context("the server has no host")?.trim_matches(['[', ']']).to_owned();
        let socket = TcpStream::connect((host.as_str(), request.uri().port_u16().unwrap_or(443)))?;
        socket.set_read_timeout(Some(coracle_testkit::patience()))?;
        let tls =
            ClientConnection::new(Arc::new(access.tls()?), access.server_name.clone().unwrap_or(host).try_into()?)?;
        let opened = tungstenite::client(request, StreamOwned::new(tls, socket));
        let (mut socket, _) = opened.map_err(|error| anyhow::anyhow!("opening {path}: {error}"))?;
        let messages = std::iter::from_fn(|| socket.read().ok()).take_while(|message| !message.is_close());
        Ok(messages
            .filter(|message| message.is_binary() || message.is_text())
            .map(|message| message.into_data().to_vec())
            .collect())
    }

    /// The trimmed output of a script in `POD` or `POD/CONTAINER`, or how it failed.
    pub fn try_sh(&self, place: &str, script: &str) -> Result<String, String> {
        let (pod, container) = place.split_once('/').unwrap_or((place, "c0"));
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs([("container", container), ("stdout", "true"), ("stderr", "true")]);
        query.extend_pairs(["sh", "-ec", &self.fill(script)].map(|word| ("command", word)));
        let messages = self.websocket(&format!("pods/{pod}/exec?{}", query.finish()), "v4.channel.k8s.io");
        let messages = messages.map_err(|error| format!("{error:#}"))?;
        let [output, errors, status] = [1, 2, 3].map(|channel| {
            let parts = messages.iter().filter_map(|message| message.strip_prefix(&[channel]));
            String::from_utf8_lossy(&parts.collect::<Vec<_>>().concat()).trim().to_owned()
        });
        if status.contains("\"Success\"") { Ok(output) } else { Err(format!("{output} {errors} {status}")) }
    }

    #[track_caller]
    pub fn sh(&self, place: &str, script: &str) -> String {
        self.try_sh(place, script).expect(script)
    }

    /// Repeats a script until it prints these words, however they are spaced.
    #[track_caller]
    pub fn prints(&self, place: &str, script: &str, expected: &str) {
        let expected = self.fill(expected);
        eventually(script, || {
            let output = self.try_sh(place, script)?;
            let is_it = output.split_whitespace().eq(expected.split_whitespace());
            if is_it { Ok(()) } else { Err(format!("it printed {output:?}, not {expected:?}")) }
        });
    }
}
