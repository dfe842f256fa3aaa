//! Tries the kernel's features that a cluster's network needs.

use std::path::Path;

use crate::error::Doing;
use crate::kernel::netlink::{Request, Sockets};
use crate::kernel::nft::{Hook, Rule, Transaction};
use crate::kernel::route::End;
use crate::kernel::{Namespace, as_unsupported};
use crate::{Error, Ranges};

/// It leaves a link and rules behind, so the calling thread must be in a network namespace made for it.
pub fn try_kernel() -> Result<(), Error> {
    let here = Namespace::open(Path::new("/proc/thread-self/ns/net")).doing("open the network namespace")?;
    let mut sockets = Sockets::open().map_err(as_unsupported).doing("open netlink")?;
    let ranges = Ranges::default();
    let [one, other] = ["one", "other"].map(|name| End { name, index: 0, address: ranges.node(), mtu: ranges.mtu() });
    sockets
        .route
        .send(Request::default().add_veth(&one, &other, &here))
        .map_err(as_unsupported)
        .doing("make a link")?;
    let mut rules = Transaction::new("trial");
    rules.start_table().chain("translated", Some(Hook::NatPostrouting), [Rule::new().masquerade()]);
    rules.chain("refused", Some(Hook::Forward), Rule::new().established().refuse());
    rules.commit(&mut sockets.filter).map_err(as_unsupported).doing("add nftables rules")
}
