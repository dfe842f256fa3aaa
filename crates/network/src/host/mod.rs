//! What a cluster makes on the host: one link with two routes, one nftables table, and leave to forward.

mod docker;
mod forwarding;
mod table;
mod uplink;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use parking_lot::Mutex;

use self::uplink::LINK_PREFIX;

use crate::error::Doing;
use crate::frontend::Frontend;
use crate::kernel::netlink::{Family, Notifications, Request, Socket, Sockets};
use crate::kernel::nft::{Transaction, Word};
use crate::kernel::{Blocking, Namespace, as_unsupported, if_present};
use crate::{Config, Error, Ranges};

/// Addresses outside the cluster's ranges that lead from the host to a ClusterIP.
pub type External = BTreeMap<Frontend, SocketAddrV4>;

/// Keeps a repair from undoing a teardown in the same process.
static CHANGING: Mutex<()> = Mutex::new(());

pub struct Host {
    /// The index of the host's end of the uplink.
    pub link: u32,
    state: Blocking<State>,
}

struct State {
    config: Config,
    names: Names,
    sockets: Sockets,
    external: External,
    peers: BTreeSet<Ipv4Addr>,
    switched: BTreeSet<Word>,
}

struct Names {
    /// Also the comment on our rules in others' tables.
    table: String,
    link: String,
}

impl Names {
    fn of(cluster: &str) -> Self {
        Self { table: format!("coracle-{cluster}"), link: uplink::name(cluster) }
    }
}

impl Host {
    /// `inside` is a socket in the cluster's namespace.
    pub fn connect(config: &Config, namespace: &Namespace, inside: &mut Socket) -> Result<Self, Error> {
        let names = Names::of(&config.name);
        let mut sockets = Sockets::open().map_err(as_unsupported).doing("open netlink")?;
        uplink::check_routes(&config.ranges, &names.link, &mut sockets.route)?;
        let is_linked = uplink::exists(config, &names.link, &mut sockets.route, inside)?;
        // The guards come before the routes.
        let rules = table::rules(config, &names).commit(&mut sockets.filter);
        rules.map_err(as_unsupported).doing("add the cluster's nftables table to the host")?;
        if !is_linked {
            uplink::make(config, &names.link, namespace, &mut sockets.route)?;
        }
        let link =
            uplink::route(config, &names.link, &mut sockets.route, inside).doing("route the cluster's ranges")?;
        let state = State {
            config: config.clone(),
            names,
            sockets,
            external: External::new(),
            peers: BTreeSet::new(),
            switched: BTreeSet::new(),
        };
        Ok(Self { link, state: Blocking::new(state) })
    }

    pub async fn set_external(&self, external: External) -> io::Result<()> {
        let change = |state: &mut State| {
            state.external = external;
            state.write_external()
        };
        self.state.call(change).await
    }

    /// The machines that may send into the tunnel.
    pub async fn set_peers(&self, peers: BTreeSet<Ipv4Addr>) -> io::Result<()> {
        let change = |state: &mut State| {
            state.peers = peers;
            state.write_peers()
        };
        self.state.call(change).await
    }

    /// Keeps the way out open while links come and go, Docker starts and firewalls reload.
    pub async fn keep(self: Arc<Self>) {
        if let Err(error) = self.repair_on_change().await {
            tracing::error!("cannot watch the host's network: {error}");
        }
    }

    async fn repair_on_change(&self) -> io::Result<()> {
        let links = Notifications::subscribe(Family::Route, libc::RTNLGRP_IPV4_NETCONF)?;
        let rules = Notifications::subscribe(Family::Netfilter, libc::NFNLGRP_NFTABLES.cast_unsigned())?;
        loop {
            if let Err(error) = self.state.call(State::repair).await {
                tracing::warn!("pods may not reach other machines: cannot make the host forward for them: {error}");
            }
            tokio::select! {
                changed = links.changed() => changed?,
                changed = rules.changed() => changed?,
            }
        }
    }
}

impl State {
    fn write_external(&mut self) -> io::Result<()> {
        table::external(&self.names, &self.external).commit(&mut self.sockets.filter)
    }

    fn write_peers(&mut self) -> io::Result<()> {
        table::peers(&self.names, &self.peers).commit(&mut self.sockets.filter)
    }

    fn repair(&mut self) -> io::Result<()> {
        let _changing = CHANGING.lock();
        if self.sockets.route.link(&self.names.link)?.is_none() {
            return Ok(());
        }
        if !table::exists(&self.names, &mut self.sockets.filter)? {
            table::rules(&self.config, &self.names).commit(&mut self.sockets.filter)?;
            self.write_external()?;
            self.write_peers()?;
        }
        forwarding::switch_on(&self.names, &mut self.sockets, &mut self.switched)?;
        docker::let_through(&self.names, &mut self.sockets.filter)
    }
}

/// Whether the named cluster could route `ranges` without meeting a route of the host.
pub fn can_route(name: &str, ranges: &Ranges) -> Result<bool, Error> {
    match check_routes(name, ranges) {
        Err(Error::Collision { .. }) => Ok(false),
        checked => checked.map(|()| true),
    }
}

/// The same, with the route that is in the way as an error.
pub fn check_routes(name: &str, ranges: &Ranges) -> Result<(), Error> {
    let mut socket = Socket::open(Family::Route).map_err(as_unsupported).doing("open netlink")?;
    uplink::check_routes(ranges, &Names::of(name).link, &mut socket)
}

/// Removes all that the named cluster made on the host. It works with no daemon and no namespace, and twice.
pub fn tear_down(name: &str) -> Result<(), Error> {
    let _changing = CHANGING.lock();
    let names = Names::of(name);
    let mut sockets = Sockets::open().doing("open netlink")?;
    let deleted = if_present(sockets.route.send(Request::default().delete_link(&names.link)));
    deleted.doing(format!("delete the link {}", names.link))?;
    docker::remove(&names, &mut sockets.filter).doing("remove the cluster's rules from the host's filter table")?;
    forwarding::switch_back(&names, &mut sockets).doing("turn forwarding off again")?;
    let mut transaction = Transaction::new(&names.table);
    transaction.delete_table();
    transaction.commit(&mut sockets.filter).doing(format!("delete the nftables table {}", names.table))
}
