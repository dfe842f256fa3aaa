//! Finds out which APIServices answer, and says so in their status.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_auth::Credential;
use coracle_client::{Access, Client, Https, PatchKind, Request, Verb, ignore_not_found};
use coracle_model::json::{Edit, Read};
use coracle_model::service::SERVICE_NAME_LABEL;
use coracle_model::{Status, resource};
use coracle_store::{Key, Revision, Scope};
use futures::future::{FutureExt, join_all, select_all};
use serde_json::{Value, json};

use super::front_proxy::{self, FrontProxy};
use super::{Backend, Remote, Unavailable};
use crate::connect::endpoints;
use crate::connect::upstream::Tls;
use crate::fields::{condition, condition_of, has_true_condition, meta};
use crate::{Api, encoded};

const ANSWER_TIME: Duration = Duration::from_secs(5);
const LARGEST_DISCOVERY: usize = 8 << 20;
const ENDPOINTS_TRIED: usize = 3;
const NO_ANSWER: &str = "FailedDiscoveryCheck";
/// No event tells when a server starts or stops answering. With no aggregated API there is no timer.
const RECHECK_AVAILABLE: Duration = Duration::from_secs(30);
const RECHECK_FAILING: Duration = Duration::from_secs(3);

pub(crate) async fn keep_current(api: Arc<Api>) {
    let client = api.own_client();
    let mut front_proxy = None;
    loop {
        if let Err(cause) = round(&api, &client, &mut front_proxy).await {
            tracing::warn!("checking the aggregated APIs: {cause}");
            tokio::time::sleep(RECHECK_FAILING).await;
        }
    }
}

/// Checks every APIService, and returns when it is time to do so again.
async fn round(api: &Api, client: &Client, front_proxy: &mut Option<FrontProxy>) -> Result<(), Status> {
    let front_proxy = match front_proxy {
        Some(front_proxy) => front_proxy,
        None => front_proxy.insert(FrontProxy::publish(api, client).await?),
    };
    let collection = api.row(resource::API_SERVICES)?.collection.clone();
    let page = collection.list(&Scope::All);
    let mut services = page.objects.iter().map(|stored| encoded::parse(&stored.json)).collect::<Result<Vec<_>, _>>()?;
    services.retain(|service| service["spec"]["service"].is_object());
    let mut remotes = Vec::new();
    if !services.is_empty() {
        let credential = front_proxy.credential()?;
        remotes = join_all(services.iter().map(|service| check(api, service, credential))).await;
    }
    let judged = services.iter().zip(&remotes).filter(|(service, remote)| !is_overruled(api, service, remote));
    let reports: Vec<_> = judged.filter_map(|(service, remote)| report(service, remote)).collect();
    let recheck = remotes.iter().map(|remote| match &remote.backend {
        Err(unavailable) if unavailable.reason == NO_ANSWER => RECHECK_FAILING,
        _ => RECHECK_AVAILABLE,
    });
    let recheck = recheck.min();
    install(api, remotes);
    for report in reports {
        ignore_not_found(client.call(report).await)?;
    }

    let mut watcher = collection.watch(Scope::All, page.revision);
    let mut causes = vec![watcher.next(1).map(drop).boxed()];
    causes.extend(recheck.map(|wait| tokio::time::sleep(wait).boxed()));
    for backend in services.iter().map(|service| &service["spec"]["service"]) {
        causes.push(service_change(api, backend, page.revision).boxed());
        causes.push(endpoints_change(api, backend, page.revision).boxed());
    }
    select_all(causes).await;
    Ok(())
}

/// Whether another server has reached what this one has already reported as failing. They would otherwise take turns
/// writing the condition, without end.
fn is_overruled(api: &Api, service: &Value, remote: &Remote) -> bool {
    api.store.is_shared()
        && remote.backend.is_err()
        && has_true_condition(service, "Available")
        && api.remote(&remote.group, &remote.version).is_some_and(|earlier| earlier.backend.is_err())
}

fn is_built_in(api: &Api, group: &str, version: &str) -> bool {
    api.registry.load().rows_in(group, version).any(|row| row.is_builtin())
}

fn install(api: &Api, mut remotes: Vec<Remote>) {
    remotes.retain(|remote| !is_built_in(api, &remote.group, &remote.version));
    remotes.sort_by_key(|remote| Reverse(remote.priority));
    let same = |(old, new): (&Arc<Remote>, &Remote)| {
        (&old.group, &old.version, old.resources().ok()) == (&new.group, &new.version, new.resources().ok())
    };
    let old = api.remotes.load_full();
    let changes_discovery = old.len() != remotes.len() || !old.iter().zip(&remotes).all(same);
    api.remotes.store(Arc::new(remotes.into_iter().map(Arc::new).collect()));
    if changes_discovery {
        // A new registry starts with no documents.
        api.change_registry(|registry| registry.with_rows(Vec::new()));
    }
}

async fn service_change(api: &Api, backend: &Value, after: Revision) {
    let Ok(services) = api.row(resource::SERVICES) else { return };
    let key = Key::new(backend["namespace"].text(), backend["name"].text());
    services.collection.watch(Scope::Key(key), after).next(1).await.ok();
}

async fn endpoints_change(api: &Api, backend: &Value, after: Revision) {
    let Ok(slices) = api.row(resource::ENDPOINT_SLICES) else { return };
    let mut watcher = slices.collection.watch(Scope::Namespace(backend["namespace"].text().into()), after);
    while let Ok(changes) = watcher.next(1).await {
        let mut owners = changes.iter().map(|change| slices.header(&change.object).labels.get(SERVICE_NAME_LABEL));
        if owners.any(|owner| owner == backend["name"].as_str()) {
            return;
        }
    }
}

async fn check(api: &Api, service: &Value, credential: &Credential) -> Remote {
    let spec = &service["spec"];
    Remote {
        group: spec["group"].text().into(),
        version: spec["version"].text().into(),
        priority: (spec["groupPriorityMinimum"].int(), spec["versionPriority"].int()),
        backend: find_backend(api, spec, credential).await,
    }
}

async fn find_backend(api: &Api, spec: &Value, credential: &Credential) -> Result<Backend, Unavailable> {
    let (namespace, name, port) =
        (spec["service"]["namespace"].text(), spec["service"]["name"].text(), &spec["service"]["port"]);
    let unavailable = |reason, message| Unavailable { reason, message };
    if is_built_in(api, spec["group"].text(), spec["version"].text()) {
        return Err(unavailable("BuiltIn", "a built-in API cannot be handed to another server".into()));
    }
    let endpoints = match external_name(api, namespace, name) {
        Some(host) => tokio::net::lookup_host(format!("{host}:{port}"))
            .await
            .map_err(|cause| unavailable(NO_ANSWER, format!("looking up {host}: {cause}")))?
            .collect(),
        None => endpoints::of_service(api, namespace, name, |candidate| *port == candidate.port)
            .map_err(|_| unavailable("ServiceNotFound", format!("service/{name} in {namespace:?} is not present")))?,
    };
    let mut failure =
        unavailable("MissingEndpoints", format!("service/{name} in {namespace:?} has no endpoints for port {port}"));
    for address in endpoints.into_iter().take(ENDPOINTS_TRIED) {
        let answer =
            tokio::time::timeout(ANSWER_TIME, discover(spec, format!("{name}.{namespace}.svc"), address, credential));
        match answer.await.unwrap_or_else(|elapsed| Err(Status::timeout(elapsed))) {
            Ok(backend) => return Ok(backend),
            Err(cause) => {
                failure = unavailable(NO_ANSWER, format!("failing or missing response from https://{address}: {cause}"))
            }
        }
    }
    Err(failure)
}

fn external_name(api: &Api, namespace: &str, name: &str) -> Option<String> {
    let spec = &api.parsed(resource::SERVICES, namespace, name).ok()??["spec"];
    (spec["type"] == "ExternalName").then(|| spec["externalName"].text().into())
}

async fn discover(spec: &Value, host: String, address: SocketAddr, credential: &Credential) -> Result<Backend, Status> {
    let refuse = |cause: &dyn std::fmt::Display| Status::unavailable(format!("{cause:#}"));
    let name = host.clone().try_into().map_err(|cause| refuse(&cause))?;
    let access = Access {
        server: format!("https://{address}"),
        authority: spec["caBundle"].as_str().map(|bundle| BASE64_STANDARD.decode(bundle).unwrap_or_default()),
        trust_any_server: spec["insecureSkipTLSVerify"] == true,
        server_name: Some(host),
        certificate: Some(credential.certificate_pem.clone().into()),
        key: Some(credential.key_pem.clone().into()),
        ..Access::default()
    };
    let tls = Tls { config: Arc::new(access.tls().map_err(|cause| refuse(&cause))?), name };
    let path = format!("/apis/{}/{}", spec["group"].text(), spec["version"].text());
    let resources = front_proxy::get(address, &tls, &path, LARGEST_DISCOVERY).await?;
    Ok(Backend { address, tls, resources, https: Https::new(&access).map_err(|cause| refuse(&cause))? })
}

/// The write that brings the Available condition up to date, if it is not.
fn report(service: &Value, remote: &Remote) -> Option<Request> {
    let mut wanted = match &remote.backend {
        Ok(_) => condition("Available", true, "Passed", "all checks passed"),
        Err(unavailable) => condition("Available", false, unavailable.reason, &unavailable.message),
    };
    let known = condition_of(service, "Available");
    if known["status"] == wanted["status"] {
        wanted.copy_from(known, "lastTransitionTime");
    }
    // A message may differ each time, and every write starts another round.
    (known["status"] != wanted["status"] || known["reason"] != wanted["reason"]).then(|| {
        let patch = Request::new(Verb::Patch(PatchKind::Merge), resource::API_SERVICES, "", meta(service, "name"));
        patch.subresource("status").body(json!({"status": {"conditions": [wanted]}}))
    })
}
