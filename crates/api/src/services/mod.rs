//! A Service's address and node ports. Each is claimed in the transaction that stores the Service and released in the
//! one that removes it, so none is handed out twice and none leaks.

mod claims;

use std::net::IpAddr;
use std::ops::RangeInclusive;

use coracle_model::json::{Edit, Read};
use coracle_model::{FieldError, Status};
use ipnet::IpNet;
use serde_json::{Value, json};

pub(crate) use claims::{claims, is_taken};

use crate::call::Call;
use claims::{Claim, Claims};

/// Fills in the families, the address and the node ports that the Service needs and does not name. Returns the
/// address and ports that it picked.
pub(crate) fn allocate(call: Call<'_>, service: &mut Value) -> Result<Vec<Claim>, Status> {
    if service["spec"]["type"] == "ExternalName" {
        return Ok(Vec::new());
    }
    let named: foldhash::HashSet<_> = claims::held(service).into_iter().map(|(_, claim)| claim).collect();
    let (claims, range) = (Claims::new(call.api)?, call.api.config.service_cidr);
    set_families(service, range).map_err(|error| call.kind().refusal(call.name, &[error]))?;
    if service["spec"]["clusterIP"].text().is_empty() {
        let offsets = usable_offsets(range);
        let kept = (offsets.end() / 16 + 1).clamp(16, 256);
        let offset = pick(offsets, kept, |offset| claims.is_free(Claim::Address(address_at(range, offset))));
        let full = || Status::internal(format_args!("failed to allocate a serviceIP: range is full ({range})"));
        let address = address_at(range, offset.ok_or_else(full)?);
        service.put("spec.clusterIP", json!(address));
        service.put("spec.clusterIPs", json!([address]));
    }
    set_node_ports(service, &claims, &call.api.config.options.service_node_port_range)?;
    Ok(claims::held(service).into_iter().map(|(_, claim)| claim).filter(|claim| !named.contains(claim)).collect())
}

fn family(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "IPv4" } else { "IPv6" }
}

/// The cluster has one family. Only a headless Service with no selector, which needs no address, may have both.
fn set_families(service: &mut Value, range: IpNet) -> Result<(), FieldError> {
    let (spec, ours) = (&service["spec"], family(range.addr()));
    let manual = spec["clusterIP"] == "None" && spec["selector"].as_object().is_none_or(|labels| labels.is_empty());
    let policy = spec["ipFamilyPolicy"].as_str().unwrap_or(if manual { "RequireDualStack" } else { "SingleStack" });
    let mut families: Vec<_> = spec["ipFamilies"].texts().collect();
    if policy == "SingleStack" && (families.len() > 1 || spec["clusterIPs"].items().len() > 1) {
        let rule = "must be 'RequireDualStack' or 'PreferDualStack' when multiple IP families are specified";
        return Err(FieldError::invalid("spec.ipFamilyPolicy", policy, rule));
    }
    let named = spec["clusterIPs"].items().iter().skip(families.len());
    for address in named.filter_map(|address| address.text().parse().ok()) {
        families.push(family(address));
    }
    if families.is_empty() {
        families.push(ours);
    }
    let is_foreign = |family: &&str| *family != ours && ["IPv4", "IPv6"].contains(family);
    if manual {
        if policy != "SingleStack" && families.len() == 1 {
            families.push(if families[0] == "IPv4" { "IPv6" } else { "IPv4" });
        }
    } else if policy == "RequireDualStack" {
        let rule = "this cluster is not configured for dual-stack services";
        return Err(FieldError::invalid("spec.ipFamilyPolicy", policy, rule));
    } else if let Some(index) = families.iter().position(is_foreign) {
        let field = format!("spec.ipFamilies[{index}]");
        return Err(FieldError::invalid(field, families[index], "not configured on this cluster"));
    }
    let (policy, families) = (json!(policy), json!(families));
    service.put("spec.ipFamilyPolicy", policy);
    service.put("spec.ipFamilies", families);
    Ok(())
}

fn set_node_ports(service: &mut Value, claims: &Claims, range: &RangeInclusive<u16>) -> Result<(), Status> {
    let spec = &service["spec"];
    let is_balancer = spec["type"] == "LoadBalancer";
    let needs_ports = spec["type"] == "NodePort" || (is_balancer && spec["allocateLoadBalancerNodePorts"] != false);
    let needs_check = is_balancer && spec["externalTrafficPolicy"] == "Local" && spec["healthCheckNodePort"].is_null();
    let mut mine: foldhash::HashSet<_> = claims::held(service).into_iter().map(|(_, claim)| claim).collect();
    let mut take_free_port = || {
        let is_free = |port| !mine.contains(&Claim::Port(port as i64)) && claims.is_free(Claim::Port(port as i64));
        let kept = (range.len() as u128 / 32).clamp(16, 128);
        let port = pick(u128::from(*range.start())..=u128::from(*range.end()), kept, is_free).ok_or_else(|| {
            Status::internal(format_args!("failed to allocate a nodePort: range is full ({range:?})"))
        })?;
        mine.insert(Claim::Port(port as i64));
        Ok::<_, Status>(json!(port as i64))
    };
    if needs_ports {
        let ports = service.items_mut("spec.ports");
        // One port over several protocols gets one node port.
        let allocated = ports.iter().filter(|port| !port["nodePort"].is_null());
        let mut by_port: foldhash::HashMap<_, _> =
            allocated.map(|port| (port["port"].as_i64(), port["nodePort"].clone())).collect();
        for port in ports.iter_mut().filter(|port| port["nodePort"].is_null()) {
            let node_port = by_port.get(&port["port"].as_i64()).cloned().map_or_else(&mut take_free_port, Ok)?;
            by_port.insert(port["port"].as_i64(), node_port.clone());
            port.put("nodePort", node_port);
        }
    }
    if needs_check {
        service.put("spec.healthCheckNodePort", take_free_port()?);
    }
    Ok(())
}

/// A free number at random. The first `kept` are for those who ask for one by name, and go last.
fn pick(range: RangeInclusive<u128>, kept: u128, is_free: impl Fn(u128) -> bool) -> Option<u128> {
    let (first, last) = range.into_inner();
    if first > last {
        return None;
    }
    let dynamic = (first + kept).min(last);
    let start = fastrand::u128(dynamic..=last);
    (start..=last).chain(dynamic..start).chain((first..dynamic).rev()).find(|number| is_free(*number))
}

/// All but the range's first and last address.
fn usable_offsets(range: IpNet) -> RangeInclusive<u128> {
    let host_bits = (range.max_prefix_len() - range.prefix_len()).min(64);
    1..=(1u128 << host_bits).saturating_sub(2)
}

pub(crate) fn address_at(range: IpNet, offset: u128) -> IpAddr {
    match range.network() {
        IpAddr::V4(base) => IpAddr::V4(base.to_bits().wrapping_add(offset as u32).into()),
        IpAddr::V6(base) => IpAddr::V6(base.to_bits().wrapping_add(offset).into()),
    }
}
