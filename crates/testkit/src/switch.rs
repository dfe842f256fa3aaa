//! Several test hosts on one network, which a test can split and mend.

use std::ops::Deref;
use std::sync::Mutex;

use crate::Host;
use crate::host::Namespaces;

/// No host has it, so what is sent there is lost with no answer, as on a broken cable.
const NOWHERE: &str = "02:00:00:00:00:01";

/// It is also a host, at [`Host::ADDRESS`], where the test's thread runs. That one always reaches all others.
pub struct Switch {
    host: Host,
    plugged: Mutex<Vec<(String, Namespaces)>>,
}

impl Deref for Switch {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl Switch {
    /// Moves the calling thread for good. Needs root.
    pub fn sealed() -> Self {
        let host = Host::sealed();
        // The bridge answers for the host's address too. Left alone, it takes a new port's MAC, and strands
        // whoever knew the old one.
        host.sh("ip link add switch up address 02:00:00:00:00:02 type bridge; ip link set void master switch");
        Self { host, plugged: Mutex::default() }
    }

    /// A new host with this host name. Addresses are given in turn from 10.200.0.11.
    pub fn host(&self, name: &str) -> Host {
        let mut plugged = self.plugged.lock().expect("the list of hosts");
        let number = 11 + plugged.len();
        let address = format!("10.200.0.{number}");
        let (host, namespaces) = Host::apart(name, &address);
        host.sh(&format!("ip link set void name port{number} netns {}", rustix::thread::gettid().as_raw_nonzero()));
        self.sh(&format!("ip link set port{number} up master switch"));
        plugged.push((address, namespaces));
        host
    }

    /// From now on, nothing passes between these hosts and the others.
    pub fn partition(&self, side: &[&Host]) {
        let is_inside = |address: &str| side.iter().any(|host| host.address() == address);
        let plugged = self.plugged.lock().expect("the list of hosts");
        for (address, namespaces) in plugged.iter() {
            let across = plugged.iter().filter(|(other, _)| is_inside(other) != is_inside(address));
            let lose = across.map(|(other, _)| format!("ip neigh replace {other} lladdr {NOWHERE} dev eth0\n"));
            let script: String = lose.collect();
            namespaces.on_network(|| self.sh(&script));
        }
    }

    pub fn cut(&self, host: &Host) {
        self.partition(&[host]);
    }

    /// Undoes every cut and partition.
    pub fn heal(&self) {
        for (_, namespaces) in self.plugged.lock().expect("the list of hosts").iter() {
            namespaces.on_network(|| self.sh("ip neigh flush dev eth0 nud permanent"));
        }
    }
}
