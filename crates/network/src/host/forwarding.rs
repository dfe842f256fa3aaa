//! Lets answers from outside reach the pods, without making the host a router for anyone else.
//!
//! `ip_forward` stays as it is. Where it is off, each link gets its own switch turned on, and a place in a set whose
//! new connections the host's table drops. The set also tells teardown what to turn off again.

use std::collections::BTreeSet;
use std::io;

use super::{LINK_PREFIX, Names};
use crate::kernel::netlink::Sockets;
use crate::kernel::nft::{Set, Transaction, Type, Word};
use crate::kernel::route::{LOOPBACK, Link};
use crate::kernel::{if_present, set_sysctl, sysctl_is_on};

/// The index of each link that we switched, twice.
pub const SWITCHED: Set = Set::of("switched", &[Type::Link, Type::Link]);
const EVERYWHERE: &str = "ipv4/ip_forward";

fn switch(link: &Link) -> String {
    format!("ipv4/conf/{}/forwarding", link.name)
}

/// `switched` is our own copy of the set, which a firewall reload may empty.
pub fn switch_on(names: &Names, sockets: &mut Sockets, switched: &mut BTreeSet<Word>) -> io::Result<()> {
    let guarded = BTreeSet::from_iter(sockets.filter.first_words(&names.table, &SWITCHED)?);
    let mut guard = Transaction::new(&names.table);
    let mut off = Vec::new();
    if sysctl_is_on(EVERYWHERE)? {
        // Someone wants a router, and answers for it. The guard would only be in their way.
        switched.clear();
    } else {
        let before = &guarded | &std::mem::take(switched);
        for link in sockets.route.links()? {
            let is_foreign = link.index != LOOPBACK && !link.name.starts_with(LINK_PREFIX);
            let is_needed = is_foreign || link.name == names.link;
            let is_off = is_needed && if_present(sysctl_is_on(&switch(&link)))? == Some(false);
            let index = link.index.to_ne_bytes();
            switched.extend((is_foreign && (is_off || before.contains(&index))).then_some(index));
            off.extend(is_off.then_some(link));
        }
    }
    switched.difference(&guarded).for_each(|index| _ = guard.add(&SWITCHED, &[*index; 2], &[]));
    guarded.difference(switched).for_each(|index| _ = guard.remove(&SWITCHED, &[*index; 2]));
    guard.commit(&mut sockets.filter)?;
    off.iter().try_for_each(|link| if_present(set_sysctl(&switch(link), "1")).map(drop))
}

/// Another cluster that relies on these links hears of the change, and takes them over.
pub fn switch_back(names: &Names, sockets: &mut Sockets) -> io::Result<()> {
    if sysctl_is_on(EVERYWHERE)? {
        return Ok(());
    }
    let switched = sockets.filter.first_words(&names.table, &SWITCHED)?;
    let mut links = sockets.route.links()?.into_iter().filter(|link| switched.contains(&link.index.to_ne_bytes()));
    links.try_for_each(|link| if_present(set_sysctl(&switch(&link), "0")).map(drop))
}
