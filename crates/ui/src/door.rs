//! The listener on loopback, and who is let in.

use std::io::Write;
use std::net::Ipv4Addr;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use http::header::{HOST, ORIGIN};
use http::{Method, Request, StatusCode};
use maud::html;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::process::Command;

use crate::Place;

const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

pub struct Door {
    pub(crate) listener: TcpListener,
    /// It is the first part of every path. A cookie would also be sent to every other port of this machine.
    token: String,
    port: u16,
    /// Leads a browser to the link. On a command line, other users could read the token.
    signpost: NamedTempFile,
}

impl Door {
    /// Port 0 picks a free one.
    pub async fn open(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("listening on 127.0.0.1:{port}"))?;
        let random = generate::<[u8; 16]>(&SystemRandom::new()).map_err(|_| anyhow!("making a random token"))?;
        let signpost = tempfile::Builder::new().prefix("coracle-ui.").suffix(".html").tempfile();
        Ok(Self {
            port: listener.local_addr().context("reading the page's port")?.port(),
            listener,
            token: hex::encode(random.expose()),
            signpost: signpost.context("making a temporary file")?,
        })
    }

    pub fn link(&self, place: &Place) -> String {
        format!("http://127.0.0.1:{}/{}/{}", self.port, self.token, place.query().trim_end_matches('?'))
    }

    /// Starts `$BROWSER`, or else `xdg-open`. It ends when that does, which may be long after the page has opened.
    pub async fn show(&self, place: &Place) -> Result<()> {
        let page = html! { meta http-equiv="refresh" content={ "0;url=" (self.link(place)) }; };
        self.signpost.as_file().write_all(page.0.as_bytes()).context("writing a temporary file")?;
        let browser = std::env::var_os("BROWSER").filter(|name| !name.is_empty()).unwrap_or_else(|| "xdg-open".into());
        let mut command = Command::new(&browser);
        // In a group of its own, a browser outlives the Ctrl-C that ends us.
        command
            .arg(self.signpost.path())
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let status = command.status().await.with_context(|| format!("running {}", browser.display()))?;
        ensure!(status.success(), "{} ended with {status}", browser.display());
        Ok(())
    }

    /// The path after the token, or why the request is refused.
    pub(crate) fn admit<'r, B>(&self, request: &'r Request<B>) -> Result<&'r str, (StatusCode, &'static str)> {
        let refusal = |why| Err((StatusCode::FORBIDDEN, why));
        // Another site can point its own name at 127.0.0.1. Any port will do, so that a tunnel may change it.
        let host = request.headers().get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        if !LOOPBACK_NAMES.contains(&with_port.map_or(host, |(name, _)| name)) {
            return refusal("This page answers only to 127.0.0.1 and localhost.");
        }
        if request.headers().get(ORIGIN).is_some_and(|origin| *origin != format!("http://{host}")) {
            return refusal("This page does not answer other sites.");
        }
        let (token, rest) = request.uri().path().trim_start_matches('/').split_once('/').unwrap_or_default();
        // Digests are compared, so that the time it takes tells nothing of the token.
        if digest(&SHA256, token.as_bytes()).as_ref() != digest(&SHA256, self.token.as_bytes()).as_ref() {
            return refusal("Open the link that coracle printed. It is new each time.");
        }
        if request.method() != Method::GET {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "This page only reads."));
        }
        Ok(rest)
    }
}
