//! What the cluster's namespace needs to route between the pods and the host.
//!
//! Pods are routed, not bridged. That way traffic between two of them passes the IP hooks without `br_netfilter`,
//! which would change how the host treats its own bridges, and the reverse-path filter stops forged addresses.

use std::io;

use ipnet::Ipv4Net;

use crate::error::Doing;
use crate::kernel::netlink::{Request, Sockets};
use crate::kernel::nft::Field::{Constant, Destination, InName, Mark, OutName, Source};
use crate::kernel::nft::{Hook, Rule, Set, Transaction, Type, Verdict};
use crate::kernel::route::{LOOPBACK, Route};
use crate::kernel::{as_unsupported, if_present, set_sysctl};
use crate::nodes::{TUNNEL, tunnel_packet};
use crate::pods::LINK_PREFIX;
use crate::{Config, Error, Feature};

pub const TABLE: &str = "coracle-router";
/// The router's end of the pair that leads to the host.
pub const UPLINK: &str = "uplink";
/// Each pod's address, twice. A rule cannot compare two fields, but it can look them up.
pub const HAIRPINS: Set = Set::of("hairpins", &[Type::Address, Type::Address]);

/// Call it inside the namespace, before any link is made.
pub fn tune() -> io::Result<()> {
    for (name, value) in [
        ("ipv4/ip_forward", "1"),
        ("ipv4/conf/all/rp_filter", "1"),
        ("ipv4/conf/default/rp_filter", "1"),
        ("ipv4/conf/all/send_redirects", "0"),
        ("ipv4/conf/default/send_redirects", "0"),
        // Every refused datagram gets its answer.
        ("ipv4/icmp_ratemask", "0"),
    ] {
        set_sysctl(name, value)?;
    }
    // The rules see only IPv4.
    if_present(set_sysctl("ipv6/conf/default/disable_ipv6", "1")).map(drop)
}

pub fn set_up(config: &Config, sockets: &mut Sockets) -> Result<(), Error> {
    let ranges = &config.ranges;
    let link = sockets.route.index_of(UPLINK).doing("find the cluster's link to the host")?;
    let default = Route { to: Ipv4Net::default(), link, via: Some(ranges.node()), source: Some(ranges.gateway()) };
    let mut request = Request::default();
    request.set_up(LOOPBACK).add_address(link, ranges.gateway()).add_address(link, ranges.ingress());
    request.add_neighbour(link, ranges.node()).add_route(&default);
    sockets.route.send(&request).doing("route the cluster's namespace to the host")?;
    rules(config).commit(&mut sockets.filter).map_err(as_unsupported).doing("add the cluster's nftables rules")
}

fn rules(config: &Config) -> Transaction {
    let ranges = &config.ranges;
    let to_host = || Rule::new().named(OutName, UPLINK);
    let to_nodes = || Rule::new().named(OutName, TUNNEL);
    let from_gateway = |rule: Rule| rule.push(&[Constant(ranges.gateway().octets())]).snat();
    let sources = [
        // An answer that could go straight back to the client would miss the reverse translation.
        from_gateway(Rule::new().push(&[Source, Destination]).found_in(&HAIRPINS)),
        from_gateway(to_host().named(InName, UPLINK)),
        // Another node would send its answer to a client outside the cluster by its own way out.
        to_nodes().within(Source, ranges.pods()).then(Verdict::Accept),
        from_gateway(to_nodes()),
        // A relay marks its socket with its client's address, which the pod then sees.
        Rule::new().push(&[Mark, Destination]).found_in(&HAIRPINS).then(Verdict::Accept),
        Rule::new().unless(Mark, &[0; 4]).is(OutName, LINK_PREFIX.as_bytes()).push(&[Mark]).snat(),
    ];
    // With our own rules off, a proxy on the host may know the Service.
    let no_such_service = config.has(Feature::ServiceProxy).then(|| to_host().within(Destination, ranges.services()));
    let no_such_pod = to_host().within(Destination, ranges.routed_pods()).unless(Destination, &ranges.node().octets());
    let forward = no_such_service.into_iter().flat_map(Rule::refuse).chain(no_such_pod.refuse());
    // Left untranslated, such a packet would draw a reset that ends its connection.
    let forward = forward.chain([Rule::new().invalid().then(Verdict::Drop)]);

    let mut transaction = Transaction::new(TABLE);
    transaction.start_table().set(&HAIRPINS).chain("sources", Some(Hook::NatPostrouting), sources);
    transaction.chain("forwarded", Some(Hook::Forward), forward);
    if ranges.is_tunnelled() {
        // From a pod or a relay, it would leave with this machine's address, which the other nodes trust.
        transaction.chain("leaving", Some(Hook::Leaving), [tunnel_packet().named(OutName, UPLINK).then(Verdict::Drop)]);
    }
    transaction
}
