//! The cluster's nftables table on the host.

use std::collections::BTreeSet;
use std::io;
use std::net::Ipv4Addr;

use super::forwarding::SWITCHED;
use super::{External, LINK_PREFIX, Names};
use crate::Config;
use crate::frontend::Frontend;
use crate::kernel::netlink::Socket;
use crate::kernel::nft::Field::{Destination, InKind, InLink, InName, OutLink, OutName, Source};
use crate::kernel::nft::Verdict::{Accept, Drop};
use crate::kernel::nft::{Chain, Hook, Rule, Set, Transaction, Type, endpoint};
use crate::kernel::route::LOOPBACK;
use crate::nodes::tunnel_packet;

const EXTERNAL: Set = Set::map("external", Frontend::TYPES, &[Type::Address, Type::Port]);
/// The machines of the other nodes.
const PEERS: Set = Set::of("peers", &[Type::Address]);
const FORWARDED: &str = "forwarded";

pub fn exists(names: &Names, socket: &mut Socket) -> io::Result<bool> {
    Ok(socket.chain(&names.table, FORWARDED)? != Chain::Absent)
}

pub fn rules(config: &Config, names: &Names) -> Transaction {
    let ranges = &config.ranges;
    let to_cluster = || Rule::new().named(OutName, &names.link);
    let mut forward = vec![Rule::new().established().then(Accept), Rule::new().redirected().then(Accept)];
    if config.expose {
        forward.push(to_cluster().within(Destination, ranges.load_balancers()).then(Accept));
        forward.push(to_cluster().is(Destination, &ranges.ingress().octets()).then(Accept));
    }
    if ranges.has_foreign_pods() {
        forward.push(to_cluster().within(Destination, ranges.services()).then(Accept));
    }
    forward.extend([
        to_cluster().then(Drop),
        // With `br_netfilter`, what a bridge passes between its ports comes by here too.
        Rule::new().named(InKind, "bridge").push(&[InLink, OutLink]).found_in(&SWITCHED).then(Accept),
        Rule::new().push(&[InLink, InLink]).found_in(&SWITCHED).then(Drop),
    ]);

    // These let any cluster's link pass, so that the table of one that crashed does no harm to the next.
    let any_cluster = LINK_PREFIX.as_bytes();
    let from_outside = Rule::new().unless(InLink, &LOOPBACK.to_ne_bytes()).unless(InName, any_cluster);
    let to_node = from_outside.is(Destination, &ranges.node().octets());
    let astray = Rule::new().within(Destination, ranges.services()).unless(OutName, any_cluster);

    let mut received = vec![to_node.then(Drop)];
    if ranges.is_tunnelled() {
        // Whoever can send into the tunnel can pass for any pod.
        received.extend([tunnel_packet().push(&[Source]).found_in(&PEERS).then(Accept), tunnel_packet().then(Drop)]);
    }

    let outbound = Rule::new().within(Source, ranges.pods()).named(InName, &names.link).masquerade();
    let external = Rule::new().push(Frontend::FIELDS).mapped_by(&EXTERNAL).dnat();
    let mut transaction = Transaction::new(&names.table);
    transaction.start_table().set(&SWITCHED).set(&EXTERNAL).set(&PEERS);
    transaction.chain(FORWARDED, Some(Hook::Forward), forward).chain("received", Some(Hook::Input), received);
    transaction.chain("leaving", Some(Hook::Leaving), [astray.then(Drop)]);
    transaction.chain("outbound", Some(Hook::NatPostrouting), [outbound]);
    transaction.chain("external-from-here", Some(Hook::NatOutput), [external.clone()]);
    if config.expose {
        transaction.chain("external-from-others", Some(Hook::NatPrerouting), [external]);
    }
    transaction
}

pub fn external(names: &Names, external: &External) -> Transaction {
    let mut transaction = Transaction::new(&names.table);
    transaction.flush_set(&EXTERNAL);
    for (frontend, cluster_ip) in external {
        transaction.add(&EXTERNAL, &frontend.key(), &endpoint(*cluster_ip));
    }
    transaction
}

pub fn peers(names: &Names, peers: &BTreeSet<Ipv4Addr>) -> Transaction {
    let mut transaction = Transaction::new(&names.table);
    transaction.flush_set(&PEERS);
    peers.iter().for_each(|peer| _ = transaction.add(&PEERS, &[peer.octets()], &[]));
    transaction
}
