//! The loop that turns Ingresses into routes, certificates, listeners and a status.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Instant;

use coracle_client::{Cache, Context, Next, PatchKind, Queue};
use coracle_model::resource::{INGRESS_CLASSES, INGRESSES};
use coracle_model::{ObjectKey, Str};
use futures::future::join_all;
use serde_json::json;
use socket2::Socket;

use super::addresses::Addresses;
use super::backends::Backends;
use super::certificates::{Certificates, Secrets};
use super::proxy::{Proxy, Target};
use super::routes::{ByHost, PathKind, Routes};
use super::views::{Backend, Ingress, IngressClass};
use super::{class, server};
use crate::Protocol;
use crate::frontend::Frontend;
use crate::ports::{HTTP, HTTPS, Listening, Ports};
use crate::problems::{PORT_IN_USE, Problem, port_retry_delay, report};

/// Some of these guard a path, so ignoring them must not go unsaid.
const FOREIGN_ANNOTATIONS: [&str; 3] =
    ["nginx.ingress.kubernetes.io/", "traefik.ingress.kubernetes.io/", "ingress.kubernetes.io/"];

struct Controller {
    context: Context,
    /// A key is a Service whose endpoints changed. `None` stands for all else.
    queue: Queue<Option<ObjectKey>>,
    ingresses: Cache<Ingress>,
    classes: Cache<IngressClass>,
    /// Made for the first Ingress.
    backends: Option<Backends>,
    addresses: Addresses,
    secrets: Secrets,
    proxy: Arc<Proxy>,
    certificates: Arc<Certificates>,
    listeners: HashMap<Frontend, Listening>,
    /// The ports that it holds on a host which has no route to its own address.
    local_ports: BTreeSet<u16>,
    waiting_since: Option<Instant>,
    /// By the Ingress's uid.
    problems: HashMap<Str, Vec<Problem>>,
}

pub async fn serve(context: Context, ports: Arc<Ports>) {
    let (queue, ingresses, classes) = (Queue::default(), context.cache(INGRESSES), context.cache(INGRESS_CLASSES));
    queue.follow(&ingresses, |_| [None]);
    queue.follow(&classes, |_| [None]);
    queue.add(None);
    let policies_changed = ports.policies_changed.clone();
    let controller = Arc::new(tokio::sync::Mutex::new(Controller {
        context: context.clone(),
        queue: queue.clone(),
        ingresses,
        classes,
        backends: None,
        addresses: Addresses::new(&context, ports.ranges, &queue),
        secrets: Secrets::default(),
        proxy: Arc::new(Proxy { routes: Default::default(), ports }),
        certificates: Arc::default(),
        listeners: HashMap::new(),
        local_ports: BTreeSet::new(),
        waiting_since: None,
        problems: HashMap::new(),
    }));
    let shared = controller.clone();
    let follow_policies = async move {
        loop {
            policies_changed.notified().await;
            shared.lock().await.backends.iter().for_each(Backends::reconnect);
        }
    };
    let reconcile = move |key: Option<ObjectKey>| {
        let controller = controller.clone();
        async move {
            let controller = &mut *controller.lock().await;
            let Some(service) = key else { return controller.sync().await };
            controller.backends.iter().for_each(|backends| backends.refresh(&service));
            Ok(Next::Idle)
        }
    };
    tokio::join!(queue.run(&context, 1, reconcile), follow_policies);
}

impl Controller {
    async fn sync(&mut self) -> anyhow::Result<Next> {
        class::ensure(&self.context.client, &self.classes).await?;
        let (mut ours, others): (Vec<_>, Vec<_>) =
            self.ingresses.all().into_iter().partition(|ingress| class::is_ours(ingress, &self.classes));
        // Of two that ask for the same, the older gets it.
        ours.sort_by_key(|ingress| ingress.metadata.creation_timestamp);
        if !ours.is_empty() && self.backends.is_none() {
            self.backends = Some(Backends::new(&self.context, &self.queue));
            self.context.caught_up().await;
        }
        let secrets = ours.iter().flat_map(|ingress| secrets_of(ingress)).map(|(key, _)| key).collect();
        self.secrets.watch(secrets, &self.context.client, &self.queue).await;

        let mut problems: Vec<Vec<Problem>> = ours.iter().map(|ingress| ignored_annotations(ingress)).collect();
        self.set_routes(&ours, &mut problems);
        self.set_certificates(&ours, &mut problems);
        let unopened = self.set_listeners(!ours.is_empty()).await;
        self.waiting_since = (!unopened.is_empty()).then(|| self.waiting_since.unwrap_or_else(Instant::now));
        problems.iter_mut().for_each(|problems| problems.extend(unopened.iter().cloned()));
        problems.extend(others.iter().map(|ingress| Vec::from_iter(class::missing(ingress, &self.classes))));
        let before = mem::take(&mut self.problems);
        for (ingress, mut problems) in ours.iter().chain(&others).zip(problems) {
            let (meta, mut seen) = (&ingress.metadata, HashSet::new());
            problems.retain(|problem| seen.insert(problem.message.clone()));
            let told = before.get(&meta.uid).map_or(&[][..], Vec::as_slice);
            report(&self.context.recorder, &meta.object_ref(INGRESSES), told, &problems);
            self.problems.insert(meta.uid.clone(), problems);
        }
        self.write_statuses(&ours, &others).await?;
        Ok(self.waiting_since.map(port_retry_delay).into())
    }

    fn set_routes(&mut self, ingresses: &[Arc<Ingress>], problems: &mut [Vec<Problem>]) {
        let Some(backends) = &mut self.backends else { return };
        let (mut routes, mut resolver) = (Routes::default(), backends.resolver());
        let mut last_resorts = Vec::new();
        for (ingress, problems) in ingresses.iter().zip(problems) {
            let (key, spec) = (ingress.metadata.key(), &ingress.spec);
            let mut target = |backend: &Backend, problems: &mut Vec<Problem>| Target {
                ingress: key.clone(),
                upstream: resolver.resolve(&ingress.metadata, backend, problems),
            };
            for rule in &spec.rules {
                for path in &rule.http.paths {
                    let kind = if path.path_type == "Exact" { PathKind::Exact } else { PathKind::Prefix };
                    let earlier = routes.add(&rule.host, &path.path, kind, target(&path.backend, problems));
                    problems.extend(earlier.filter(|earlier| earlier.ingress != key).map(|earlier| {
                        let message = format!("Ingress {} already serves {}{}", earlier.ingress, rule.host, path.path);
                        Problem::new("PathConflict", message)
                    }));
                }
            }
            if let Some(backend) = &spec.default_backend {
                for rule in &spec.rules {
                    routes.add(&rule.host, "", PathKind::Fallback, target(backend, problems));
                }
                last_resorts.push((!spec.rules.is_empty(), target(backend, problems)));
            }
        }
        // For hosts that no rule names, an Ingress that has nothing but a default backend comes first.
        if let Some((_, target)) = last_resorts.into_iter().min_by_key(|(has_rules, _)| *has_rules) {
            routes.add("", "", PathKind::Fallback, target);
        }
        resolver.finish();
        self.proxy.routes.store(Arc::new(routes));
    }

    fn set_certificates(&mut self, ingresses: &[Arc<Ingress>], problems: &mut [Vec<Problem>]) {
        let mut by_host = ByHost::default();
        for (ingress, problems) in ingresses.iter().zip(problems) {
            for (secret, hosts) in secrets_of(ingress) {
                match self.secrets.certificate(&secret) {
                    Ok(found) => hosts.iter().for_each(|host| _ = by_host.get_or_insert_with(host, || found.clone())),
                    Err(problem) => problems.push(problem),
                }
            }
        }
        self.certificates.0.store(Arc::new(by_host));
    }

    /// Returns what kept a port from opening.
    async fn set_listeners(&mut self, is_needed: bool) -> Vec<Problem> {
        let (ports, mut problems) = (&self.proxy.ports, Vec::new());
        if !is_needed {
            join_all(self.listeners.drain().map(|(_, listening)| listening.close())).await;
            self.local_ports.clear();
            ports.right_of_way.give_up();
            return problems;
        }
        ports.right_of_way.claim().await;
        let own_address = ports.ranges.ingress();
        for (address, port) in [own_address, Ipv4Addr::UNSPECIFIED].into_iter().flat_map(|ip| [(ip, HTTP), (ip, HTTPS)])
        {
            let frontend = Frontend::new(address, port, Protocol::Tcp);
            if self.listeners.contains_key(&frontend) {
                continue;
            }
            let tls = (port == HTTPS).then(|| server::acceptor(self.certificates.clone()));
            let bound_port = Cell::new(None);
            let listen = |socket: Socket| {
                bound_port.set(socket.local_addr()?.as_socket().map(|bound| bound.port()));
                server::listen(socket, self.proxy.clone(), tls.clone())
            };
            let opened = if address == own_address {
                ports.in_cluster(frontend, listen)
            } else {
                ports.on_host(frontend, listen)
            };
            if opened.is_ok() && address != own_address && ports.stand_in.is_some() {
                self.local_ports.extend(bound_port.get());
            }
            match opened {
                Ok(listening) => _ = self.listeners.insert(frontend, listening),
                Err(error) => problems.push(Problem::new(PORT_IN_USE, format!("{error}; use {own_address} meanwhile"))),
            }
        }
        problems
    }

    async fn write_statuses(&self, ours: &[Arc<Ingress>], others: &[Arc<Ingress>]) -> anyhow::Result<()> {
        let wanted = self.addresses.wanted();
        let ports: Vec<_> = self.local_ports.iter().map(|port| json!({"port": port, "protocol": "TCP"})).collect();
        let local = (!ports.is_empty()).then(|| json!({"hostname": "localhost", "ports": ports}));
        let listed: serde_json::Value = wanted.iter().map(|address| json!({"ip": address})).chain(local).collect();
        let shows_ports =
            |ingress: &Ingress| ingress.status.ports().eq(self.local_ports.iter().map(|port| i32::from(*port)));
        let shows = |ingress: &Ingress| ingress.status.addresses().eq(wanted.iter().copied());
        let is_open = |ingress: &Ingress| ingress.status.addresses().all(|shown| self.addresses.may_be_ours(shown));
        let to_set = ours.iter().filter(|ingress| !(shows(ingress) && shows_ports(ingress)) && is_open(ingress));
        let to_set = to_set.map(|ingress| (ingress, listed.clone()));
        let to_clear = others.iter().filter(|ingress| !wanted.is_empty() && shows(ingress));
        let to_clear = to_clear.map(|ingress| (ingress, json!(null)));
        let writes = to_set.chain(to_clear).map(|(ingress, addresses)| {
            let status = json!({"loadBalancer": {"ingress": addresses}});
            self.context.client.patch_status(INGRESSES, &ingress.metadata, PatchKind::Merge, status)
        });
        let writes: Vec<_> = writes.collect();
        Ok(join_all(writes).await.into_iter().try_for_each(|written| written.map(drop))?)
    }
}

/// Each TLS Secret with its hosts. One that lists none is for the hosts of the Ingress's rules.
fn secrets_of(ingress: &Ingress) -> Vec<(ObjectKey, Vec<&str>)> {
    let named = ingress.spec.tls.iter().filter(|tls| !tls.secret_name.is_empty());
    named
        .map(|tls| {
            let hosts = match (&tls.hosts[..], &ingress.spec.rules[..]) {
                ([], []) => vec![""],
                ([], rules) => rules.iter().map(|rule| rule.host.as_str()).collect(),
                (hosts, _) => hosts.iter().map(Str::as_str).collect(),
            };
            (ObjectKey::new(&ingress.metadata.namespace, &tls.secret_name), hosts)
        })
        .collect()
}

fn ignored_annotations(ingress: &Ingress) -> Vec<Problem> {
    let keys = ingress.metadata.annotations.iter().map(|(key, _)| key);
    let foreign = keys.filter(|key| FOREIGN_ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix)));
    foreign
        .map(|key| Problem::new("AnnotationIgnored", format!("{key} is another controller's and has no effect")))
        .collect()
}
