//! Gets a node its certificates: the first with a token, and each later one with the one before.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_auth::nodes::{JoinToken, new_key, signing_request};
use coracle_client::{Access, Cache, Client, Https, MetaOnly, Scope, Whole, tls};
use coracle_model::Status;
use coracle_model::json::Read;
use coracle_model::resource::CERTIFICATE_SIGNING_REQUESTS as REQUESTS;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::membership::{Membership, SERVER_NAME};
use crate::folder::Folder;

pub const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const SIGNING_PATIENCE: Duration = Duration::from_secs(120);

pub async fn with_token(folder: &Folder, url: &str, token: &JoinToken, node_name: String) -> Result<Membership> {
    let authority = pinned_authority(url, token).await?;
    // An expired certificate stays until it is replaced, so that the folder remains that node's.
    let earlier = Membership::stored(folder)?.map(|earlier| Ok((earlier.key, earlier.certificate)));
    let (key, certificate) = earlier.unwrap_or_else(|| new_key().map(|key| (key, None)))?;
    let mut membership = Membership { node_name, servers: vec![url.into()], authority, key, certificate };
    membership.store(folder)?;
    let joiner =
        Https::new(&Access { token: Some(token.bearer()), certificate: None, ..membership.access() })?.client();
    let certified = certify(&joiner, &membership.node_name, &membership.key).await;
    let certificate = certified.map_err(|error| match error.downcast_ref::<Status>().map(|status| status.code) {
        Some(401) => anyhow!("the token has expired or was deleted: make another with `coracle token create`"),
        Some(403) => error.context("the server takes no worker: start it with --host-network"),
        _ => error,
    })?;
    membership.certificate = Some(certificate);
    membership.store(folder)?;
    Ok(membership)
}

pub async fn addresses_of(url: &str) -> Result<Vec<SocketAddr>> {
    let url = url::Url::parse(url)?;
    Ok(tokio::task::spawn_blocking(move || url.socket_addrs(|| None)).await??)
}

/// Sends nothing but a handshake, since the server is not yet known to be the right one.
async fn pinned_authority(url: &str, token: &JoinToken) -> Result<String> {
    let greet = async {
        let socket = TcpStream::connect(&addresses_of(url).await?[..]).await?;
        let connector = TlsConnector::from(Arc::new(tls::trusting_any().with_no_client_auth()));
        anyhow::Ok(connector.connect(SERVER_NAME.try_into()?, socket).await?)
    };
    let stream = timeout(CONNECT_PATIENCE, greet).await.unwrap_or_else(|_| bail!("it did not answer"));
    let stream = stream.with_context(|| format!("reaching {url} (a server takes workers only with --host-network)"))?;
    let pinned = token.pinned(stream.get_ref().1.peer_certificates().unwrap_or_default());
    pinned.with_context(|| format!("{url} does not have the certificate authority that the token pins: check both"))
}

/// Returns the certificate, as PEM.
pub async fn certify(client: &Client, node: &str, key: &str) -> Result<String> {
    let made: MetaOnly = client.create(REQUESTS, "", signing_request(node, key)?).await?.decode()?;
    let name = made.metadata.key();
    let requests = Cache::<Whole>::start(client, REQUESTS, Scope::object(&name));
    let settled = requests.wait_for(|requests| {
        let request = requests.get(&name)?;
        let (certificate, conditions) = (request.value.at("status.certificate"), request.value.at("status.conditions"));
        match conditions.items().iter().find(|condition| condition["type"] == "Denied" || condition["type"] == "Failed")
        {
            Some(refusal) => Some(Err(anyhow!("the server refused: {}", refusal["message"].text()))),
            None => certificate.as_str().map(|text| Ok(String::from_utf8(BASE64_STANDARD.decode(text)?)?)),
        }
    });
    let settled = timeout(SIGNING_PATIENCE, settled).await;
    settled.unwrap_or_else(|_| bail!("nothing approved and signed the node's request: see `kubectl get csr {name}`"))
}
