//! The objects that every cluster has. Each is made at start, and made again whenever it is deleted or made wrong.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use coracle_client::{Client, PatchKind, Request, Verb, ignore_not_found};
use coracle_model::{ObjectKey, Resource, Status, Time, resource};
use coracle_store::{Key, Scope};
use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};

use crate::fields::{condition, meta, set_meta};
use crate::{Api, services};

const RETRY: Duration = Duration::from_secs(5);

struct Seed {
    resource: &'static Resource,
    key: ObjectKey,
    object: Value,
    /// JSON pointers to what follows from the flags. An object that differs there is replaced.
    pinned: &'static [&'static str],
}

impl Seed {
    fn new(resource: &'static Resource, name: &str, pinned: &'static [&'static str], mut object: Value) -> Self {
        set_meta(&mut object, "name", name);
        Self { resource, key: ObjectKey::new(if resource.namespaced { "default" } else { "" }, name), object, pinned }
    }

    async fn ensure(&self, client: &Client) -> Result<(), Status> {
        if let Some(found) = client.get_if_exists::<Value>(self.resource, &self.key).await? {
            if agree_on(self.pinned, &found, &self.object) || !meta(&found, "deletionTimestamp").is_empty() {
                return Ok(());
            }
            ignore_not_found(client.delete_with(self.resource, &self.key, json!({})).await)?;
        }
        if let Err(refusal) = client.create(self.resource, &self.key.namespace, self.object.clone()).await {
            // Another server may have got there first.
            return client.get_if_exists::<Value>(self.resource, &self.key).await?.map(drop).ok_or(refusal);
        }
        if let Some(status) = self.object.get("status") {
            let request =
                Request::new(Verb::Patch(PatchKind::Merge), self.resource, &self.key.namespace, &self.key.name);
            client.call(request.subresource("status").body(json!({"status": status}))).await?;
        }
        Ok(())
    }

    async fn keep(&self, api: &Api, client: &Client, mut seen: u64) {
        let Ok(row) = api.row(self.resource) else { return };
        let scope = Scope::Key(Key::new(&self.key.namespace, &self.key.name));
        loop {
            // A watch that expired has missed a change, which is as good as seeing it.
            row.collection.watch(scope.clone(), seen).next(1).await.ok();
            seen = api.store.revision();
            while let Err(refusal) = self.ensure(client).await {
                tracing::warn!("cannot restore {} {}: {refusal}", self.resource, self.key);
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

pub(crate) fn agree_on(pointers: &[&str], found: &Value, wanted: &Value) -> bool {
    pointers.iter().all(|pointer| found.pointer(pointer) == wanted.pointer(pointer))
}

pub(crate) async fn start(api: &Arc<Api>) -> Result<(), Status> {
    let (client, seeds) = (api.own_client(), seeds(api));
    try_join_all(seeds.iter().map(|seed| seed.ensure(&client))).await?;
    let seen = api.store.revision();
    api.spawn_loop("seeds", move |api| async move {
        let (client, seeds) = (api.own_client(), self::seeds(&api));
        join_all(seeds.iter().map(|seed| seed.keep(&api, &client, seen))).await;
    });
    Ok(())
}

fn seeds(api: &Api) -> Vec<Seed> {
    let (range, advertise) = (api.config.service_cidr, api.config.advertise);
    let (port, is_alone) = (advertise.port(), !api.store.is_shared());
    // Several servers would each put back their own port.
    let pinned: &[_] = if is_alone { &["/spec/clusterIP", "/spec/ports/0/targetPort"] } else { &["/spec/clusterIP"] };
    let namespace = |name| Seed::new(resource::NAMESPACES, name, &[], json!({}));
    let priority = |name, value: i32, description| {
        Seed::new(resource::PRIORITY_CLASSES, name, &[], json!({"value": value, "description": description}))
    };
    let ready = condition("Ready", true, "Configured", "Services get their addresses from this range");
    let service_cidr = json!({"spec": {"cidrs": [range.trunc()]}, "status": {"conditions": [ready]}});
    let service = json!({
        "metadata": {"labels": {"component": "apiserver", "provider": "kubernetes"}},
        "spec": {"clusterIP": services::address_at(range, 1), "ports": [{"name": "https", "port": 443, "targetPort": port}]},
    });
    // Tells upstream's controller manager since when legacy tokens have been labelled with their last use.
    let name = "kube-apiserver-legacy-service-account-token-tracking";
    let tracking = Seed::new(resource::CONFIG_MAPS, name, &[], json!({"data": {"since": Time::now().date()}}));
    let mut seeds = Vec::from(["default", "kube-system", "kube-public", "kube-node-lease"].map(namespace));
    seeds.extend([
        priority("system-node-critical", 2_000_001_000, "For system pods that their node cannot do without."),
        priority("system-cluster-critical", 2_000_000_000, "For system pods that the cluster needs on some node."),
        Seed { key: ObjectKey::new("kube-system", name), ..tracking },
        Seed::new(resource::SERVICE_CIDRS, "kubernetes", &["/spec/cidrs"], service_cidr),
        Seed::new(resource::SERVICES, "kubernetes", pinned, service),
    ]);
    seeds.extend(api.registry.load().group_versions().into_iter().map(|(group, version)| {
        let service = json!({
            "metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": "onstart"}},
            "spec": {"group": group, "version": version, "groupPriorityMinimum": 17000, "versionPriority": 15},
        });
        Seed::new(resource::API_SERVICES, &format!("{version}.{group}"), &[], service)
    }));
    // No pod can reach a server on loopback, and such an endpoint is not valid.
    if is_alone && crate::connect::is_routable(advertise.ip()) {
        let lists = endpoints(&[advertise.ip()], port);
        seeds.extend(lists.map(|(resource, pinned, object)| Seed::new(resource, "kubernetes", pinned, object)));
    }
    seeds
}

/// The two objects that lead the `kubernetes` Service to the servers, each with pointers to the parts that do so.
pub(crate) fn endpoints(addresses: &[IpAddr], port: u16) -> [(&'static Resource, &'static [&'static str], Value); 2] {
    let ports = json!([{"name": "https", "protocol": "TCP", "port": port}]);
    let each = |entry: fn(&IpAddr) -> Value| addresses.iter().map(entry).collect::<Value>();
    let endpoints = json!({
        "metadata": {"labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}},
        "subsets": [{"addresses": each(|address| json!({"ip": address})), "ports": ports}],
    });
    let slice = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": "kubernetes"}},
        "addressType": if addresses.iter().all(IpAddr::is_ipv4) { "IPv4" } else { "IPv6" },
        "endpoints": each(|address| json!({"addresses": [address], "conditions": {"ready": true}})),
        "ports": ports,
    });
    [(resource::ENDPOINTS, &["/subsets"], endpoints), (resource::ENDPOINT_SLICES, &["/endpoints", "/ports"], slice)]
}
