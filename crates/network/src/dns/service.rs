//! Keeps the `kube-dns` Service and its EndpointSlice, which leads to the built-in server.

use coracle_client::{Cache, Client, Context, Next, PatchKind, Queue};
use coracle_model::pod::Spec;
use coracle_model::resource::{ENDPOINT_SLICES, SERVICES};
use coracle_model::service::{EndpointSlice, SERVICE_NAME_LABEL, Service};
use coracle_model::{Meta, ObjectKey};
use serde_json::{Value, json};

use super::PORT;
use crate::Ranges;

const NAMESPACE: &str = "kube-system";
const NAME: &str = "kube-dns";

fn ports(number_field: &str) -> Value {
    json!([
        {"name": "dns", "protocol": "UDP", number_field: PORT},
        {"name": "dns-tcp", "protocol": "TCP", number_field: PORT},
    ])
}

/// The server as a pod's spec, for policies that name its ports.
pub fn as_pod() -> Spec {
    serde_json::from_value(json!({"containers": [{"name": "dns", "ports": ports("containerPort")}]}))
        .unwrap_or_default()
}

pub async fn keep_dns_service(context: Context, ranges: Ranges) {
    let (services, slices) = (context.cache::<Service>(SERVICES), context.cache::<EndpointSlice>(ENDPOINT_SLICES));
    let is_ours = |meta: &Meta| (meta.name == NAME && meta.namespace == NAMESPACE).then_some(());
    let queue = Queue::default();
    queue.follow(&services, move |service| is_ours(&service.metadata));
    queue.follow(&slices, move |slice| is_ours(&slice.metadata));
    queue.add(());
    let client = context.client.clone();
    queue.run(&context, 1, move |()| reconcile(client.clone(), services.clone(), slices.clone(), ranges)).await;
}

async fn reconcile(
    client: Client,
    services: Cache<Service>,
    slices: Cache<EndpointSlice>,
    ranges: Ranges,
) -> anyhow::Result<Next> {
    let key = ObjectKey::new(NAMESPACE, NAME);
    let Some(service) = services.get(&key) else {
        let service = json!({
            "metadata": {"name": NAME, "labels": {"k8s-app": NAME, "kubernetes.io/cluster-service": "true"}},
            "spec": {"clusterIP": ranges.dns_service(), "ports": ports("port")},
        });
        client.create(SERVICES, NAMESPACE, service).await?;
        return Ok(Next::Idle);
    };
    let slice = json!({
        "metadata": {
            "name": NAME,
            "labels": {SERVICE_NAME_LABEL: NAME, "endpointslice.kubernetes.io/managed-by": "coracle-dns"},
        },
        "addressType": "IPv4",
        "endpoints": [{"addresses": [ranges.dns_endpoint()], "conditions": {"ready": true}}],
        "ports": ports("port"),
    });
    // With a selector, the Service has been given to a DNS server in pods.
    let is_wanted = service.spec.selector.is_empty();
    let leads_here =
        |slice: &EndpointSlice| slice.endpoints.iter().map(|own| own.address()).eq([Some(ranges.dns_endpoint())]);
    match slices.get(&key) {
        _ if is_wanted && service.cluster_ip() != Some(ranges.dns_service()) => {
            client.delete(SERVICES, &service.metadata).await?
        }
        None if is_wanted => client.create(ENDPOINT_SLICES, NAMESPACE, slice).await?,
        Some(found) if !is_wanted => client.delete(ENDPOINT_SLICES, &found.metadata).await?,
        Some(found) if !leads_here(&found) => client.patch(ENDPOINT_SLICES, &key, PatchKind::Merge, slice).await?,
        _ => return Ok(Next::Idle),
    };
    Ok(Next::Idle)
}
