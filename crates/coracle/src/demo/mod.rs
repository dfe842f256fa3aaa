//! `coracle demo`: takes a Deployment to a served request on a throwaway cluster, then breaks it.

mod breakage;
mod hops;

use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use coracle_client::Client;
use coracle_model::resource::{DEPLOYMENTS, SERVICES};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::output::say;
use crate::throwaway;

const NAME: &str = "hello";
const NAMESPACE: &str = "default";
const REPLICAS: usize = 3;
const PORT: u16 = 8080;
const PATIENCE: Duration = Duration::from_secs(120);

pub fn run() -> Result<ExitCode> {
    let began = Instant::now();
    // So that the demo cannot meet the machine's routes, ports or other clusters.
    coracle_runtime::become_root(None)?;
    coracle_runtime::enter_empty_network().context("making a network namespace (see `coracle doctor`)")?;
    let status = throwaway::with(["--node-name", "demo"], async |cluster| {
        say(format!("A throwaway cluster is ready in {} ms.\n", began.elapsed().as_millis()));
        let client = cluster.client()?;
        let show = async {
            serve(&client).await?;
            breakage::break_and_explain(&client, cluster.access()?).await
        };
        tokio::time::timeout(PATIENCE, show).await.context("waiting for the rollout")?.map(|()| ExitCode::SUCCESS)
    })?;
    say("\nAll of it is gone again. `coracle up` starts a cluster that stays.");
    Ok(status)
}

async fn serve(client: &Client) -> Result<()> {
    say(format!("Applying a Deployment of {REPLICAS} replicas and a Service:"));
    let watches = hops::Watches::start(client).await;
    let applied = Instant::now();
    client.create(DEPLOYMENTS, NAMESPACE, deployment()).await.context("applying the Deployment")?;
    let service = json!({"metadata": {"name": NAME}, "spec": {"selector": {"app": NAME}, "ports": [{"port": 80, "targetPort": PORT}]}});
    let service: Value = client.create(SERVICES, NAMESPACE, service).await.context("applying the Service")?.decode()?;
    hops::report(applied, "api", "admitted, validated and stored both");
    watches.follow(applied).await;

    let address = SocketAddr::new(service["spec"]["clusterIP"].as_str().unwrap_or_default().parse()?, 80);
    // The rules follow the EndpointSlice by a moment, and refuse connections until then.
    let answer = loop {
        match request(address).await {
            Ok(answer) => break answer,
            Err(_) => tokio::time::sleep(Duration::from_millis(1)).await,
        }
    };
    hops::report(applied, "request", &format!("GET http://{}/ answered: {answer}", address.ip()));
    Ok(())
}

fn deployment() -> Value {
    let probe = json!({"httpGet": {"path": "/ready", "port": PORT}});
    let container = json!({"name": NAME, "image": coracle_runtime::BUILT_IN_IMAGE, "readinessProbe": probe});
    json!({
        "metadata": {"name": NAME},
        "spec": {
            "replicas": REPLICAS,
            "selector": {"matchLabels": {"app": NAME}},
            "template": {"metadata": {"labels": {"app": NAME}}, "spec": {"containers": [container]}},
        },
    })
}

async fn request(address: SocketAddr) -> Result<String> {
    let mut connection = TcpStream::connect(address).await?;
    connection.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
    let mut response = String::new();
    connection.read_to_string(&mut response).await?;
    Ok(response.split_once("\r\n\r\n").context("the answer has no body")?.1.trim().into())
}
