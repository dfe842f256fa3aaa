//! The `scale` subresource of an object of any kind.

use coracle_client::discovery::resource_of;
use coracle_client::{Client, Request, Verb};
use coracle_model::{Meta, Resource, Status};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Scale {
    pub metadata: Meta,
    pub spec: Replicas,
    pub status: Replicas,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Replicas {
    pub replicas: i32,
    /// Only the status has one.
    pub selector: String,
}

pub async fn read(
    client: &Client,
    namespace: &str,
    api_version: &str,
    kind: &str,
    name: &str,
) -> Result<(Resource, Scale), Status> {
    let resource = resource_of(client, api_version, kind).await?;
    let request = Request::new(Verb::Get, &resource, namespace, name).subresource("scale");
    Ok((resource, client.call(request).await?.decode()?))
}
