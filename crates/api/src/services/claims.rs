//! The records of which addresses and node ports are in use.

use std::net::IpAddr;

use bytes::Bytes;
use coracle_model::json::Read;
use coracle_model::{FieldError, Status, resource};
use coracle_store::{Collection, Draft, Key, Write};
use serde_json::{Value, json};

use super::family;
use crate::call::Call;
use crate::verbs::create::stamp;
use crate::{Api, encoded};

const TAKEN: &str = "is already allocated";
/// The one transaction that removes a Service must be able to release them all.
const MOST_PORTS_IN_ETCD: usize = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Claim {
    Address(IpAddr),
    Port(i64),
}

impl Claim {
    fn key(self) -> Key {
        match self {
            Self::Address(address) => Key::new("", &address.to_string()),
            Self::Port(port) => Key::new("", &port.to_string()),
        }
    }
}

pub(super) struct Claims {
    /// Not served, so that nobody can free what is in use.
    records: Collection,
    /// An IPAddress shows each claimed address, and one that a user makes reserves it.
    addresses: Collection,
}

impl Claims {
    pub fn new(api: &Api) -> Result<Self, Status> {
        let addresses = api.row(resource::IP_ADDRESSES)?.collection.clone();
        Ok(Self { records: api.store.collection("service claims"), addresses })
    }

    pub fn is_free(&self, claim: Claim) -> bool {
        self.records.get(&claim.key()).is_none() && self.addresses.get(&claim.key()).is_none()
    }
}

/// What a Service holds, with the field that names each.
pub(super) fn held(service: &Value) -> Vec<(String, Claim)> {
    let spec = &service["spec"];
    let address =
        spec["clusterIP"].text().parse().ok().map(|address| ("spec.clusterIPs".into(), Claim::Address(address)));
    let ports = spec["ports"].items().iter().enumerate().filter_map(|(index, port)| {
        Some((format!("spec.ports[{index}].nodePort"), Claim::Port(port["nodePort"].as_i64()?)))
    });
    let check = spec["healthCheckNodePort"].as_i64().map(|port| ("spec.healthCheckNodePort".into(), Claim::Port(port)));
    address.into_iter().chain(ports).chain(check).collect()
}

/// The writes that release what only `old` holds and claim what only `new` does. If one of `picked` has been taken
/// meanwhile, that is no fault of the caller's: the commit fails, and the write picks again.
pub(crate) fn claims(
    call: Call<'_>,
    old: Option<&Value>,
    new: Option<&Value>,
    picked: &[Claim],
) -> Result<Vec<Write>, Status> {
    let claims = Claims::new(call.api)?;
    let mut unused: foldhash::HashSet<_> = old.map(held).into_iter().flatten().map(|(_, claim)| claim).collect();
    let (mut writes, mut seen) = (Vec::new(), foldhash::HashSet::default());
    for (field, claim) in new.map(held).into_iter().flatten() {
        let repeated = !seen.insert(claim);
        if (repeated && field != "spec.healthCheckNodePort") || unused.remove(&claim) {
            continue;
        }
        if let Some(error) =
            objection(call, field, claim, !repeated && (claims.is_free(claim) || picked.contains(&claim)))
        {
            return Err(call.kind().refusal(call.name, &[error]));
        }
        writes.push(Write::create(&claims.records, claim.key(), Draft::default()));
        if let Claim::Address(address) = claim {
            writes.push(Write::create(&claims.addresses, claim.key(), ip_address(call, address)));
        }
    }
    if call.api.store.is_shared() && !writes.is_empty() && seen.len() > MOST_PORTS_IN_ETCD + 1 {
        return Err(Status::too_large(format_args!("in etcd, a Service may have {MOST_PORTS_IN_ETCD} node ports")));
    }
    for (claim, collection) in unused.iter().flat_map(|claim| [(claim, &claims.records), (claim, &claims.addresses)]) {
        writes.extend(collection.get(&claim.key()).map(|record| Write::delete(collection, &record, None)));
    }
    Ok(writes)
}

fn objection(call: Call<'_>, field: String, claim: Claim, is_free: bool) -> Option<FieldError> {
    let (addresses, ports) = (call.api.config.service_cidr, &call.api.config.options.service_node_port_range);
    // Upstream's dry run checks only the address's range, and manifests that pass there must pass here.
    let is_free = is_free || call.dry_run;
    match claim {
        Claim::Port(_) if call.dry_run => None,
        Claim::Address(address) => {
            let why = if !addresses.contains(&address)
                || [addresses.network(), addresses.broadcast()].contains(&address)
            {
                format!("the provided IP ({address}) is not in the valid range. The range of valid IPs is {addresses}")
            } else {
                (!is_free).then(|| format!("provided IP {TAKEN}"))?
            };
            Some(FieldError::invalid(field, json!([address]), format!("failed to allocate IP {address}: {why}")))
        }
        Claim::Port(port) if !u16::try_from(port).is_ok_and(|port| ports.contains(&port)) => {
            let (first, last) = (ports.start(), ports.end());
            let why = format!("provided port is not in the valid range. The range of valid ports is {first}-{last}");
            Some(FieldError::invalid(field, port, why))
        }
        Claim::Port(port) => (!is_free).then(|| FieldError::invalid(field, port, format!("provided port {TAKEN}"))),
    }
}

/// Whether a write was refused because its address or one of its ports is in use.
pub(crate) fn is_taken(refusal: &Status) -> bool {
    refusal.code == 422 && refusal.message.ends_with(TAKEN)
}

fn ip_address(call: Call<'_>, address: IpAddr) -> Draft {
    let mut object = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "IPAddress",
        "metadata": {"labels": {
            "ipaddress.kubernetes.io/ip-family": family(address),
            "ipaddress.kubernetes.io/managed-by": "ipallocator.k8s.io",
        }},
        "spec": {"parentRef": {"resource": "services", "namespace": call.namespace, "name": call.name}},
    });
    stamp(&mut object, &address.to_string());
    encoded::draft(&object, Bytes::new())
}
