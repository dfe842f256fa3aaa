//! `coracle join`: runs a worker, which is a node and its network with no API of its own.

mod enrol;
mod membership;
mod worker;

use std::net::SocketAddrV4;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser};
use coracle_auth::nodes::JoinToken;
use coracle_client::{Https, tls};
use coracle_model::service::{EndpointSlice, ServicePort, backends};
use coracle_model::{ObjectKey, Time};

use self::membership::Membership;
use crate::folder::{Folder, Location};
use crate::output::say;
use crate::up::background::{self, Role};
use crate::up::welcome::Description;
use crate::up::{self, Machine};

#[derive(Args)]
#[group(id = "join")]
pub struct Options {
    /// A server, such as https://10.0.0.5:6443. Later starts remember it
    #[arg(value_parser = server_url)]
    url: Option<String>,
    /// From `coracle token create`. Only the first start needs it
    #[arg(long, env = "CORACLE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    #[command(flatten)]
    location: Location,
    /// Return once the node has joined, and leave it running in the background
    #[arg(short, long)]
    detach: bool,
    #[arg(long = "started-as", hide = true)]
    role: Option<Role>,
    /// The name of this machine's Node, fixed at the first start [default: the host name]
    #[arg(long, value_name = "NAME")]
    node_name: Option<String>,
    #[command(flatten)]
    machines: up::machines::Flags,
    #[command(flatten, next_help_heading = "Node")]
    node: coracle_node::Flags,
    #[command(flatten)]
    registries: crate::image::Registries,
}

fn server_url(text: &str) -> Result<String, &'static str> {
    let url = url::Url::parse(&if text.contains("://") { text.into() } else { format!("https://{text}") }).ok();
    let url = url.filter(|url| url.scheme() == "https" && url.path() == "/" && url.username().is_empty());
    url.map(|url| url.origin().ascii_serialization()).ok_or("give it as https://ADDRESS:PORT")
}

pub fn run(options: Options) -> Result<()> {
    let Options { url, token, location, detach, role, node_name, mut machines, node, registries } = options;
    // clap would quote the token in its message.
    let token = token.map(|text| JoinToken::parse(&text).context("--token is not one from `coracle token create`"));
    let token = token.transpose()?;
    ensure!(!node.simulates(), "only a server runs simulated nodes: pass --simulated-nodes to `coracle up`");
    ensure!(coracle_runtime::owns_network(), up::machines::NEEDS_ROOT);
    let folder = Folder::create(&location.path()?)?;
    let path = folder.path().display();
    ensure!(!folder.settings().exists(), "{path} holds a server: choose another --name or --data-dir");
    if detach && role.is_none() {
        return background::detach(&folder, "join")
            .map(|()| say(format!("Joined. The log is {}", folder.log().display())));
    }
    role.map(|_| background::leave_terminal(&folder)).transpose()?;
    machines.recall(&folder)?;
    machines.host_network = true;
    let mut options =
        up::Options { location, node_name, machines, node, registries, ..up::Options::parse_from(["up"]) };
    options.start.detach = detach;
    let prepare = || Ok((Machine::enter(&folder, &options)?, options));
    up::as_daemon(&folder, role, true, prepare, async |(machine, options)| {
        let membership = membership(&folder, &options, url, token).await?;
        worker::run(&folder, options, machine, membership).await
    })
}

async fn membership(
    folder: &Folder,
    options: &up::Options,
    url: Option<String>,
    token: Option<JoinToken>,
) -> Result<Membership> {
    let stored = Membership::stored(folder)?.filter(|stored| stored.certificate.is_some());
    let node_name = up::node_name(options, stored.as_ref().map(|stored| stored.node_name.clone()))?;
    let Some(mut stored) = stored else {
        let (url, token) =
            url.zip(token).context("this machine has not joined yet: pass a server's URL and --token")?;
        return enrol::with_token(folder, &url, &token, node_name).await;
    };
    let authority = tls::certificates(stored.authority.as_bytes())?;
    ensure!(
        token.as_ref().is_none_or(|token| token.pinned(&authority).is_some()),
        "this machine has joined another cluster: run `coracle down --purge` first"
    );
    stored.prefer(Vec::from_iter(url.clone()));
    match url.zip(token) {
        Some((url, token)) if has_lapsed(&stored).await? => enrol::with_token(folder, &url, &token, node_name).await,
        _ => Ok(stored),
    }
}

/// Whether the worker was off until its certificate expired. The server's clock decides.
async fn has_lapsed(membership: &Membership) -> Result<bool> {
    if Time::now() < Time::from(membership.credential()?.renew_at) {
        return Ok(false);
    }
    let client = Https::new(&membership.access())?.client();
    let asked = tokio::time::timeout(enrol::CONNECT_PATIENCE, Description::read(&client)).await;
    Ok(matches!(asked, Ok(Err(refusal)) if refusal.code == 401))
}

pub fn is_workers(folder: &Folder) -> Result<bool> {
    Ok(Membership::stored(folder)?.is_some_and(|stored| stored.certificate.is_some()))
}

/// Keeps what only a server does out of a worker's folder.
pub fn refuse_worker(folder: &Folder) -> Result<()> {
    ensure!(
        !is_workers(folder)?,
        "{} holds a worker, which `coracle join` starts: this needs a server's folder",
        folder.path().display()
    );
    Ok(())
}

/// The EndpointSlice that lists the live servers.
pub fn api_slice() -> ObjectKey {
    ObjectKey::new("default", "kubernetes")
}

pub fn servers_in(slice: &EndpointSlice) -> Vec<SocketAddrV4> {
    let port = ServicePort { name: "https".into(), protocol: "TCP".into(), ..ServicePort::default() };
    backends([slice].into_iter(), &port, None)
}
