//! The cluster's DNS server. It listens in the cluster's namespace, behind the `kube-dns` Service.

mod forward;
mod server;
mod service;
mod zone;

use std::sync::Arc;

use coracle_client::Context;

pub use service::{as_pod, keep_dns_service};

use crate::ports::Ports;

const PORT: u16 = 53;

pub async fn serve(context: Context, ports: Arc<Ports>) {
    let zone = zone::Zone::new(&context, ports.ranges);
    // An empty cache would deny names that exist.
    context.caught_up().await;
    match server::listen(zone, &ports) {
        // Among several machines, the leading server keeps the Service.
        Ok(_listening) if ports.ranges.underlay().is_some() => std::future::pending().await,
        Ok(_listening) => keep_dns_service(context, ports.ranges).await,
        Err(error) => tracing::error!("DNS will not answer: {error}"),
    }
}
