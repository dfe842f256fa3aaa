//! Stands in for etcd. It stores nothing itself, but tells the API server of its folder, so that objects last as long
//! as they would in etcd: through a restart of the API server, and until envtest deletes the folder.

use std::convert::Infallible;
use std::path::PathBuf;

use anyhow::{Context, Result};
use coracle_client::{Access, Https};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;

use super::Flags;

const FOLDER_PATH: &str = "/coracle/folder";

#[tokio::main(flavor = "current_thread")]
pub async fn run(flags: &Flags<'_>) -> Result<()> {
    let folder = std::path::absolute(flags.required("data-dir")?)?.join("coracle");
    let folder = serde_json::to_string(&folder).context("reading --data-dir")?;
    let url = flags.required("listen-client-urls")?;
    let address = url.strip_prefix("http://").context("--listen-client-urls must start with http://")?;
    let listener =
        TcpListener::bind(address.trim_end_matches('/')).await.with_context(|| format!("listening on {url}"))?;
    loop {
        let (connection, _) = listener.accept().await.context("accepting a connection")?;
        let folder = folder.clone();
        let answer = service_fn(move |request: hyper::Request<_>| {
            let (status, body) = match request.uri().path() {
                "/health" => (hyper::StatusCode::OK, json!({"health": "true"}).to_string()),
                FOLDER_PATH => (hyper::StatusCode::OK, folder.clone()),
                _ => (hyper::StatusCode::NOT_FOUND, "Coracle stands in for etcd here, and has none of its API".into()),
            };
            let mut response = hyper::Response::new(body);
            *response.status_mut() = status;
            std::future::ready(Ok::<_, Infallible>(response))
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(connection), answer));
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn folder_of(url: &str) -> Result<PathBuf> {
    let client = Https::new(&Access { server: url.into(), trust_any_server: true, ..Access::default() })?.client();
    let asked = client.get_path(FOLDER_PATH).await;
    asked.with_context(|| format!("{url} is not the etcd of `coracle envtest`: take both programs from its folder"))
}
