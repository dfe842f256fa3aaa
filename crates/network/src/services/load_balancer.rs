//! Gives each Service of type LoadBalancer an address of its own, so that any number can use one port.

use std::net::Ipv4Addr;
use std::sync::Arc;

use coracle_client::{Context, Index, Next, PatchKind, Queue};
use coracle_model::resource::SERVICES;
use coracle_model::service::Service;
use serde_json::json;

use crate::Ranges;

pub async fn assign_addresses(context: Context, ranges: Ranges) {
    let services = context.cache::<Service>(SERVICES);
    let holders = services.index(|service| service.status.addresses().map(|ip| ip.to_string().into()).collect());
    let queue = Queue::default();
    // One with a class is some other controller's.
    let is_ours = |service: &Service| service.is_load_balancer() && service.spec.load_balancer_class.is_empty();
    queue.follow(&services, move |service| is_ours(service).then(|| service.metadata.key()));
    let shared = context.clone();
    let reconcile = move |key| {
        let (service, context, holders) = (services.get(&key), shared.clone(), holders.clone());
        async move {
            let Some(service) = service.filter(|service| is_ours(service)) else { return Ok(Next::Idle) };
            assign(&context, &holders, ranges, service).await
        }
    };
    // With one worker, each choice sees the one before.
    queue.run(&context, 1, reconcile).await;
}

async fn assign(
    context: &Context,
    holders: &Index<Service>,
    ranges: Ranges,
    service: Arc<Service>,
) -> anyhow::Result<Next> {
    let (meta, range) = (&service.metadata, ranges.load_balancers());
    let is_free = |address: &Ipv4Addr| {
        range.contains(address)
            && !(ranges.has_foreign_pods() && ranges.own().contains(address))
            && holders.get(&address.to_string()).iter().all(|holder| holder.metadata.uid == meta.uid)
    };
    let (asked, current) = (&service.spec.load_balancer_ip, service.status.addresses().next());
    let Some(address) = asked.parse().into_iter().chain(current).chain(range.hosts()).find(is_free) else {
        let message = format!("no address is free in {range}: start the cluster with a larger --pod-cidr");
        context.recorder.warning(meta.object_ref(SERVICES), "SyncLoadBalancerFailed", &message);
        anyhow::bail!(message);
    };
    if current != Some(address) {
        let status = json!({"loadBalancer": {"ingress": [{"ip": address, "ipMode": "VIP"}]}});
        context.client.patch_status(SERVICES, meta, PatchKind::Merge, status).await?;
        context.recorder.normal(meta.object_ref(SERVICES), "EnsuredLoadBalancer", "Ensured load balancer");
        if !asked.is_empty() && asked.parse() != Ok(address) {
            let message = format!("loadBalancerIP {asked} is not a free address in {range}, so it has {address}");
            context.recorder.warning(meta.object_ref(SERVICES), "LoadBalancerIPUnavailable", message);
        }
    }
    Ok(Next::Idle)
}
