//! One VXLAN link to all other nodes. It sits in the router, and its socket on the host, which so forwards nothing.

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use coracle_client::{Cache, Context, Next, Queue};
use ipnet::Ipv4Net;
use parking_lot::Mutex;

use super::{Roster, Underlay};
use crate::error::Doing;
use crate::host::Host;
use crate::kernel::netlink::{Family, Request, Socket};
use crate::kernel::nft::{Field, Rule};
use crate::kernel::route::{End, Route, Vxlan};
use crate::kernel::{Blocking, Namespace};
use crate::{Error, Protocol, Ranges};

pub const TUNNEL: &str = "tunnel";
const PORT: u16 = 4789;
const NETWORK_ID: u32 = 0x00c0_7ac1;
/// The kernel frees the link of a cluster that was just stopped in the background.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Each other node's range, with its machine's address.
type Peers = BTreeMap<Ipv4Net, Ipv4Addr>;

pub fn tunnel_packet() -> Rule {
    Rule::new().is(Field::Protocol, &[Protocol::Udp as u8]).ports(PORT, PORT)
}

pub struct Tunnel {
    /// Why other nodes cannot reach this one's pods.
    pub fault: Mutex<Option<String>>,
    ranges: Ranges,
    state: Blocking<State>,
}

struct State {
    socket: Socket,
    link: u32,
    /// `None` until the kernel's routes are known.
    routed: Option<Peers>,
}

impl Tunnel {
    /// Makes the link, unless an earlier run did.
    pub fn open(ranges: Ranges, underlay: Underlay, router: &Namespace) -> Result<Self, Error> {
        let open = || {
            let mut socket = router.enter(|| Socket::open(Family::Route))?;
            if socket.link(TUNNEL)?.is_none() {
                let end = End { name: TUNNEL, index: 0, address: ranges.gateway(), mtu: ranges.mtu() };
                make(&Vxlan { end, id: NETWORK_ID, local: underlay.address, port: PORT }, router)?;
            }
            let link = socket.index_of(TUNNEL)?;
            socket.send(Request::default().set_up(link))?;
            io::Result::Ok(State { socket, link, routed: None })
        };
        let action = format!("open VXLAN on UDP port {PORT} (one cluster per machine can, with the module vxlan)");
        Ok(Self { fault: Mutex::default(), ranges, state: Blocking::new(open().doing(action)?) })
    }

    pub async fn follow_nodes(
        self: Arc<Self>,
        rosters: Cache<Roster>,
        node: String,
        context: Context,
        host: Arc<Host>,
    ) {
        let queue = Queue::default();
        let changed = queue.clone();
        rosters.subscribe(move |old, new| {
            let [old, new] = [old, new].map(|roster| roster.map(|roster| (roster.data.range, roster.data.address)));
            if old != new {
                changed.add(());
            }
        });
        rosters.synced().await;
        queue.add(());
        let route = move |()| {
            let (ranges, all) = (self.ranges, rosters.all());
            let peers = all.iter().map(|roster| (roster.data.range.trunc(), roster.data.address));
            let peers: Peers = peers.filter(|(range, _)| ranges.is_another_nodes(*range)).collect();
            let moved = all.iter().find(|roster| roster.metadata.name == node && roster.data.range != ranges.own());
            *self.fault.lock() = moved.map(|roster| {
                format!("the Node's range is now {}: run `coracle down` on it, and start it again", roster.data.range)
            });
            let (tunnel, host) = (self.clone(), host.clone());
            async move {
                host.set_peers(peers.values().copied().collect()).await.context("letting the other nodes in")?;
                tunnel.state.call(move |state| state.route(ranges, peers)).await.context("routing to other nodes")?;
                Ok(Next::Idle)
            }
        };
        queue.run(&context, 1, route).await;
    }
}

fn make(link: &Vxlan, router: &Namespace) -> io::Result<()> {
    let (mut host, deadline) = (Socket::open(Family::Route)?, Instant::now() + LONGEST_WAIT);
    loop {
        match host.send(Request::default().add_vxlan(link, router)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(20));
            }
            made => return made,
        }
    }
}

impl State {
    fn route(&mut self, ranges: Ranges, peers: Peers) -> io::Result<()> {
        let link = self.link;
        let before = match self.routed.take() {
            Some(routed) => routed,
            None => {
                let found = self.socket.routes()?.into_iter().filter(|(_, on)| *on == link);
                found.map(|(range, _)| (range, Ipv4Addr::UNSPECIFIED)).collect()
            }
        };
        let gateway = |range| ranges.with_own(range).gateway();
        let route = |to| Route { to, link, via: Some(gateway(to)), source: Some(ranges.gateway()) };
        for range in before.keys().filter(|range| !peers.contains_key(range)) {
            self.socket.send(Request::default().delete_route(&route(*range)))?;
        }
        for (range, machine) in peers.iter().filter(|(range, machine)| before.get(range) != Some(machine)) {
            let mut request = Request::default();
            request.add_far_end(link, gateway(*range), *machine).add_neighbour(link, gateway(*range));
            self.socket.send(request.add_route(&route(*range)))?;
        }
        self.routed = Some(peers);
        Ok(())
    }
}
