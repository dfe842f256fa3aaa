//! Services, their endpoints, and the kinds of `networking.k8s.io`.

pub(crate) mod address;
pub(crate) mod endpoints;
pub(crate) mod ingress;
pub(crate) mod policy;
pub(crate) mod service;
mod service_update;

use std::collections::BTreeSet;

use crate::check::parse_ip;
use crate::prelude::*;

const NO_LOAD_BALANCER: &str = r#"{"loadBalancer":{}}"#;

/// A host name that is not an address in disguise.
fn host_name(name: Field) {
    name.is(Subdomain).must(parse_ip(name.text()).is_none(), "must be a DNS name, not an IP address");
}

/// A lone port needs no name.
fn port_name<'v, 'p>(name: Field<'v, 'p>, ports: usize) -> Field<'v, 'p> {
    let name = if ports > 1 { name.required() } else { name };
    name.is(Label)
}

fn load_balancer_status(object: Field, _: &Value) {
    object.at("status.loadBalancer.ingress").each(|ingress| {
        ingress.at("ip").ip();
        let mode = ingress.at("ipMode").one_of(&["Proxy", "VIP"]);
        if !ingress.has("ip") {
            mode.absent("may not be specified when `ip` is not set");
        }
        host_name(ingress.at("hostname"));
    });
}

fn load_balancer_addresses(object: &Value) -> BTreeSet<&str> {
    let ingresses = object.at("status.loadBalancer.ingress").items().iter();
    ingresses.filter_map(|ingress| ingress["ip"].as_str().or(ingress["hostname"].as_str())).collect()
}
