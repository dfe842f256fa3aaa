//! The records of the Kubernetes DNS specification, read straight from the caches.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::OnceLock;

use coracle_client::{Cache, Context, Index};
use coracle_model::resource::SERVICES;
use coracle_model::service::{Endpoint, EndpointSlice, Service, ServicePort};
use coracle_model::{ObjectKey, Str};
use hickory_proto::rr::rdata::{A, CNAME, PTR, SOA, SRV, TXT};
use hickory_proto::rr::{Name, RData, Record};

use crate::services::Slices;
use crate::{CLUSTER_DOMAIN, Ranges};

/// Short, since a lookup here is cheap and pods come and go fast.
pub const TTL: u32 = 5;
const SPECIFICATION: &str = "1.1.0";

pub enum Found {
    /// All that the name has, of any type. It may exist and have none.
    Records(Vec<RData>),
    NoSuchName,
    /// The name is not the cluster's.
    Elsewhere,
}

pub struct Zone {
    ranges: Ranges,
    services: Cache<Service>,
    slices: Slices,
    /// Made for the first reverse lookup.
    by_address: OnceLock<(Index<Service>, Index<EndpointSlice>)>,
}

impl Zone {
    pub fn new(context: &Context, ranges: Ranges) -> Self {
        Self { ranges, services: context.cache(SERVICES), slices: Slices::new(context), by_address: OnceLock::new() }
    }

    pub fn look_up(&self, name: &Name) -> Found {
        let text = name.to_ascii().to_ascii_lowercase();
        let text = text.strip_suffix('.').unwrap_or(&text);
        if text.ends_with(".in-addr.arpa") {
            return self.reverse(name);
        }
        let labels: Vec<&str> = match text.strip_suffix(CLUSTER_DOMAIN).map(|rest| (rest, rest.strip_suffix('.'))) {
            Some(("", _)) => Vec::new(),
            Some((_, Some(rest))) => rest.split('.').collect(),
            _ => return Found::Elsewhere,
        };
        self.in_domain(&labels).map_or(Found::NoSuchName, Found::Records)
    }

    fn in_domain(&self, labels: &[&str]) -> Option<Vec<RData>> {
        match labels {
            [] => Some(vec![authority()?.data]),
            ["dns-version"] => Some(vec![RData::TXT(TXT::try_new([SPECIFICATION.as_bytes()].into_iter()).ok()?)]),
            ["svc" | "pod"] => Some(Vec::new()),
            [namespace, "svc"] => (!self.services.in_namespace(namespace).is_empty()).then(Vec::new),
            [dashed, _, "pod"] => Some(vec![RData::A(A(dashed.replace('-', ".").parse().ok()?))]),
            [prefix @ .., service, namespace, "svc"] => {
                let records = self.of_service(&*self.services.named(namespace, service)?, prefix)?;
                (!records.is_empty()).then_some(records)
            }
            _ => None,
        }
    }

    fn of_service(&self, service: &Service, prefix: &[&str]) -> Option<Vec<RData>> {
        let addresses = |wanted: &dyn Fn(&Endpoint) -> bool| {
            let slices = self.slices.of(&service.metadata.key());
            let endpoints = slices.iter().flat_map(|slice| &slice.endpoints);
            let ready = endpoints.filter(|endpoint| endpoint.is_ready() && wanted(endpoint));
            let addresses: BTreeSet<_> = ready.filter_map(Endpoint::address).collect();
            addresses.into_iter().map(|address| RData::A(A(address)))
        };
        Some(match prefix {
            [] if service.spec.kind == "ExternalName" => vec![RData::CNAME(CNAME(name(&service.spec.external_name)?))],
            [] => {
                let mut records: Vec<_> = match service.cluster_ip() {
                    Some(address) => vec![RData::A(A(address))],
                    None => addresses(&|_| true).collect(),
                };
                // Many clients take the first.
                fastrand::shuffle(&mut records);
                records.extend(self.locations(service, |_| true));
                records
            }
            [host] => addresses(&|endpoint| host_label(endpoint).is_some_and(|label| label == host)).collect(),
            [port, protocol] => {
                let (port, protocol) = (port.strip_prefix('_')?, protocol.strip_prefix('_')?);
                let is_asked = |own: &ServicePort| own.name == port && own.protocol.eq_ignore_ascii_case(protocol);
                self.locations(service, |own| !port.is_empty() && is_asked(own))
            }
            _ => return None,
        })
    }

    /// SRV records: of the Service itself, or if it is headless of each endpoint.
    fn locations(&self, service: &Service, wanted: impl Fn(&ServicePort) -> bool) -> Vec<RData> {
        let key = service.metadata.key();
        let mut places = BTreeSet::new();
        for port in service.spec.ports.iter().filter(|port| wanted(port)) {
            if !service.is_headless() {
                places.insert((None, port.port));
                continue;
            }
            for slice in self.slices.of(&key) {
                let hosts = slice.endpoints.iter().filter(|endpoint| endpoint.is_ready()).filter_map(host_label);
                places.extend(hosts.filter_map(|host| Some((Some(host), slice.port_for(port)?))));
            }
        }
        let weight = (100 / places.len().max(1)).max(1) as u16;
        let record = |(host, port): (Option<Str>, _)| Some(SRV::new(0, weight, port, service_name(host, &key)?));
        places.into_iter().filter_map(record).map(RData::SRV).collect()
    }

    fn reverse(&self, name: &Name) -> Found {
        let whole = name.parse_arpa_name().ok().filter(|range| range.prefix_len() == 32);
        let Some(IpAddr::V4(address)) = whole.map(|range| range.addr()) else { return Found::Elsewhere };
        let names = self.names_of(address);
        if !names.is_empty() {
            return Found::Records(names.into_iter().map(|name| RData::PTR(PTR(name))).collect());
        }
        let is_ours = self.ranges.pods().contains(&address) || self.ranges.services().contains(&address);
        if is_ours { Found::NoSuchName } else { Found::Elsewhere }
    }

    fn names_of(&self, address: Ipv4Addr) -> BTreeSet<Name> {
        let (services, slices) = self.by_address.get_or_init(|| {
            let firsts = |slice: &EndpointSlice| {
                slice.endpoints.iter().filter_map(|endpoint| endpoint.addresses.first().cloned()).collect()
            };
            (self.services.index(|service| vec![service.spec.cluster_ip.clone()]), self.slices.cache.index(firsts))
        });
        let term = address.to_string();
        let mut names: BTreeSet<_> =
            services.get(&term).iter().filter_map(|service| service_name(None, &service.metadata.key())).collect();
        for slice in slices.get(&term) {
            let service = slice.service().and_then(|key| self.services.get(&key));
            let Some(key) = service.filter(|service| service.is_headless()).map(|own| own.metadata.key()) else {
                continue;
            };
            let found =
                slice.endpoints.iter().filter(|endpoint| endpoint.is_ready() && endpoint.address() == Some(address));
            names.extend(found.filter_map(|endpoint| service_name(host_label(endpoint), &key)));
        }
        names
    }
}

/// The zone's SOA record, which tells for how long a denial may be cached.
pub fn authority() -> Option<Record> {
    let [server, mailbox] = ["ns.dns", "hostmaster"].map(|label| name(&format!("{label}.{CLUSTER_DOMAIN}")));
    let soa = SOA::new(server?, mailbox?, 1, 7200, 1800, 86400, TTL);
    Some(Record::from_rdata(name(CLUSTER_DOMAIN)?, TTL, RData::SOA(soa)))
}

fn host_label(endpoint: &Endpoint) -> Option<Str> {
    let address = endpoint.address()?;
    Some(if endpoint.hostname.is_empty() {
        address.to_string().replace('.', "-").into()
    } else {
        endpoint.hostname.clone()
    })
}

fn service_name(host: Option<Str>, service: &ObjectKey) -> Option<Name> {
    let host = host.map(|host| host + ".").unwrap_or_default();
    name(&format!("{host}{}.{}.svc.{CLUSTER_DOMAIN}", service.name, service.namespace))
}

fn name(text: &str) -> Option<Name> {
    Name::from_labels(text.trim_end_matches('.').split('.').map(str::as_bytes)).ok()
}
