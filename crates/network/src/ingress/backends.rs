//! The Services that Ingresses name, each kept in step with its endpoints.

use std::collections::HashMap;
use std::sync::Arc;

use coracle_client::{Cache, Context, Queue, Recorder};
use coracle_model::resource::{INGRESSES, SERVICES};
use coracle_model::service::{Service, ServicePort, backends};
use coracle_model::{Meta, ObjectKey, ObjectRef};
use parking_lot::Mutex;

use super::member::Wire;
use super::upstream::Upstream;
use super::views::{Backend, BackendPort};
use crate::problems::Problem;
use crate::services::Slices;

type InUse = HashMap<ObjectKey, HashMap<BackendPort, Arc<Upstream>>>;

pub struct Backends {
    services: Cache<Service>,
    slices: Slices,
    recorder: Recorder,
    in_use: Arc<Mutex<InUse>>,
}

/// One pass over all Ingresses. The upstreams that it does not meet are dropped at its end.
pub struct Resolver<'a> {
    backends: &'a Backends,
    users: HashMap<(ObjectKey, BackendPort), Vec<ObjectRef>>,
}

impl Backends {
    pub fn new(context: &Context, queue: &Queue<Option<ObjectKey>>) -> Self {
        let (services, slices) = (context.cache::<Service>(SERVICES), Slices::new(context));
        let in_use = Arc::<Mutex<InUse>>::default();
        let shared = in_use.clone();
        let if_used = move |service: ObjectKey| shared.lock().contains_key(&service).then_some(service);
        let for_slices = if_used.clone();
        queue.follow(&services, move |service| if_used(service.metadata.key()).map(|_| None));
        queue.follow(&slices.cache, move |slice| for_slices(slice.service()?).map(Some));
        Self { services, slices, recorder: context.recorder.clone(), in_use }
    }

    pub fn resolver(&self) -> Resolver<'_> {
        Resolver { backends: self, users: HashMap::new() }
    }

    pub fn refresh(&self, key: &ObjectKey) {
        let upstreams = self.in_use.lock().get(key).cloned().unwrap_or_default();
        let slices = self.slices.of(key);
        for (wanted, upstream) in upstreams {
            match self.port(key, &wanted) {
                Ok(port) => upstream.set_members(wire(&port), &backends(slices.iter().map(Arc::as_ref), &port, None)),
                Err(_) => upstream.set_members(Wire::default(), &[]),
            }
        }
    }

    pub fn reconnect(&self) {
        self.in_use.lock().values().flat_map(HashMap::values).for_each(|upstream| upstream.reconnect());
    }

    fn port(&self, key: &ObjectKey, wanted: &BackendPort) -> Result<ServicePort, Problem> {
        let missing = |what: String| Problem::new("BackendNotFound", format!("Service {:?} {what}", key.name));
        let service = self.services.get(key).ok_or_else(|| missing("not found".into()))?;
        if service.spec.kind == "ExternalName" {
            let message = format!("Service {:?} is an ExternalName, which is not followed", key.name);
            return Err(Problem::new("UnsupportedBackend", message));
        }
        let is_wanted = |port: &&ServicePort| match wanted.number {
            0 => port.name == wanted.name,
            number => port.port == number,
        };
        let port = service.spec.ports.iter().filter(|port| port.protocol == "TCP").find(is_wanted);
        port.cloned().ok_or_else(|| missing(format!("has no TCP {}", describe(wanted))))
    }
}

impl Resolver<'_> {
    pub fn resolve(&mut self, ingress: &Meta, backend: &Backend, problems: &mut Vec<Problem>) -> Option<Arc<Upstream>> {
        let Some(backend) = &backend.service else {
            problems.push(Problem::new("UnsupportedBackend", "only a Service can be a backend"));
            return None;
        };
        let (key, user) = (ObjectKey::new(&ingress.namespace, &backend.name), ingress.object_ref(INGRESSES));
        let users = self.users.entry((key.clone(), backend.port.clone())).or_default();
        if users.last() != Some(&user) {
            users.push(user);
        }
        let new = || {
            let description = format!("Service {:?} {}", key.name, describe(&backend.port));
            Arc::new(Upstream::new(description, self.backends.recorder.clone()))
        };
        // It is in use before the Service is read, so that no change in between is missed.
        let mut in_use = self.backends.in_use.lock();
        let upstream = in_use.entry(key.clone()).or_default().entry(backend.port.clone()).or_insert_with(new).clone();
        drop(in_use);
        problems.extend(self.backends.port(&key, &backend.port).err());
        Some(upstream)
    }

    pub fn finish(mut self) {
        let mut in_use = self.backends.in_use.lock();
        in_use.retain(|service, upstreams| {
            upstreams.retain(|port, upstream| {
                let users = self.users.remove(&(service.clone(), port.clone()));
                users.map(|users| *upstream.ingresses.lock() = users).is_some()
            });
            !upstreams.is_empty()
        });
        let services: Vec<_> = in_use.keys().cloned().collect();
        drop(in_use);
        services.iter().for_each(|service| self.backends.refresh(service));
    }
}

fn describe(port: &BackendPort) -> String {
    if port.number == 0 { format!("port {:?}", port.name) } else { format!("port {}", port.number) }
}

fn wire(port: &ServicePort) -> Wire {
    let protocol = port.app_protocol.to_ascii_lowercase();
    let protocol = protocol.trim_start_matches("kubernetes.io/");
    Wire { http2: matches!(protocol, "h2c" | "grpc" | "grpcs"), tls: matches!(protocol, "https" | "wss" | "grpcs") }
}
