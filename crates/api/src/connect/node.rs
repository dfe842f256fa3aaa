//! The way to a node in another process: the kubelet's paths over HTTPS, with a certificate on both sides.

use std::net::SocketAddr;
use std::sync::Arc;

use coracle_client::{Body, NodeGateway};
use coracle_model::node::Node;
use coracle_model::{Status, resource};
use coracle_streams::Tunnel;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Request, Response};
use serde::Deserialize;

use super::is_routable;
use super::upstream::{self, Tls};
use crate::Api;

struct AllNodes {
    api: Arc<Api>,
    local: Arc<dyn NodeGateway>,
}

impl Api {
    /// A gateway to every node: `local` for those that it runs, and the network for the others.
    pub fn all_nodes(self: &Arc<Self>, local: Arc<dyn NodeGateway>) -> Arc<dyn NodeGateway> {
        Arc::new(AllNodes { api: self.clone(), local })
    }
}

impl NodeGateway for AllNodes {
    fn serve<'a>(&'a self, node: &'a str, request: Request<Body>) -> BoxFuture<'a, Result<Response<Body>, Status>> {
        if self.local.reaches(node) { self.local.serve(node, request) } else { self.call(node, request).boxed() }
    }
}

impl AllNodes {
    async fn call(&self, node: &str, mut request: Request<Body>) -> Result<Response<Body>, Status> {
        let (address, config) = (self.address_of(node)?, &self.api.config);
        let expected = Some(node).filter(|_| !config.options.kubelet_insecure_tls);
        let tls = config.auth.node_client(expected).map_err(|error| Status::internal(format_args!("{error:#}")))?;
        let (tls, tunnel) =
            (Tls { config: Arc::new(tls), name: address.ip().into() }, Tunnel::unwrap_from(&mut request));
        let mut response = upstream::send(address, Some(tls), None, request).await?;
        if let Some(tunnel) = tunnel {
            tunnel.join(&mut response);
        }
        Ok(response)
    }

    fn address_of(&self, name: &str) -> Result<SocketAddr, Status> {
        let node = self.api.parsed(resource::NODES, "", name)?;
        let node = node.ok_or_else(|| Status::not_found(resource::NODES, name))?;
        let port = node["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"].as_u64();
        let port = port.and_then(|port| u16::try_from(port).ok()).filter(|port| *port != 0);
        let address = Node::deserialize(&node).ok().and_then(|node| node.internal_ip()).filter(|ip| is_routable(*ip));
        address.zip(port).map(Into::into).ok_or_else(|| Status::unavailable(format!("no kubelet runs node {name:?}")))
    }
}
