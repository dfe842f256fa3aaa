//! The router's Service rules.
//!
//! A Service has no chain of its own, only elements in plain maps. The kernel neither walks nor validates those when
//! it commits, so a change costs the same with ten Services as with ten thousand. A frontend maps to a *picker*, a
//! chain shared by all frontends with as many backends and the same affinity, which draws a backend's index.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;
use std::net::SocketAddrV4;
use std::time::Duration;

use ipnet::Ipv4Net;

use super::plan::Target;
use crate::frontend::Frontend;
use crate::host::External;
use crate::kernel::nft::Field::{ConnectionMark, Destination, Mark, Protocol, Random, Source};
use crate::kernel::nft::Type::{self, Address, Number, Port};
use crate::kernel::nft::{Hook, Rule, Set, Transaction, Verdict, Word, endpoint};

pub const TABLE: &str = "coracle-services";
const FRONTENDS: Set = Set::map("frontends", Frontend::TYPES, &[Number]);
const PICKERS: Set = Set::map("pickers", &[Number], &[Type::Verdict]);
const BACKENDS: Set = Set::map("backends", &[Address, Type::Protocol, Port, Number], &[Address, Port]);
/// From a client and a frontend to a backend's [`ticket`]. A client is its source and, if it was relayed, the mark
/// that holds its real address.
const AFFINITY: Set = Set {
    capacity: Some(65_535),
    ..Set::map("affinity", &[Address, Number, Address, Type::Protocol, Port], &[Number])
};
/// For frontends with affinity: from an index to a ticket, and from a ticket to its backend while that is in service.
const TICKETS: Set = Set::map("tickets", BACKENDS.key, &[Number]);
const HOLDERS: Set = Set::map("holders", BACKENDS.key, BACKENDS.value);
const SERVICES: &str = "services";
const FENCES: &str = "fences";
/// How many pickers may be out of use before the table is written afresh.
const SPARE_PICKERS: usize = 1024;

pub struct Table {
    /// The backends of each are in the order of their indexes.
    targets: HashMap<Frontend, Target>,
    pickers: HashMap<(usize, Option<u32>), u32>,
    fences: BTreeMap<Frontend, Vec<Ipv4Net>>,
    fences_changed: bool,
    pub external: External,
    pending: Transaction,
    /// The kernel holds what an earlier run left, or missed a transaction.
    pub is_stale: bool,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            targets: HashMap::new(),
            pickers: HashMap::new(),
            fences: BTreeMap::new(),
            fences_changed: true,
            external: External::new(),
            pending: Transaction::new(TABLE),
            is_stale: true,
        }
    }
}

impl Table {
    pub fn backends(&self, frontend: &Frontend) -> Option<&[SocketAddrV4]> {
        self.targets.get(frontend).map(|target| target.backends.as_slice())
    }

    pub fn set(&mut self, frontend: Frontend, mut new: Option<Target>) {
        let old = self.targets.remove(&frontend);
        if let Some((old, new)) = old.as_ref().zip(new.as_mut()) {
            new.backends = keeping_places(&old.backends, &new.backends);
        }
        if old != new {
            self.write(frontend, old.as_ref(), new.as_ref());
        }
        self.targets.extend(new.map(|new| (frontend, new)));
    }

    /// All changes since the last call. Set [`Self::is_stale`] if they do not commit.
    pub fn take_changes(&mut self) -> Transaction {
        if self.is_stale || self.pickers.len() > self.targets.len() + SPARE_PICKERS {
            self.rewrite();
        }
        if mem::take(&mut self.fences_changed) {
            let rules = self.fences.iter().flat_map(|(frontend, sources)| fence(frontend, sources));
            self.pending.flush_chain(FENCES).chain(FENCES, None, rules);
        }
        mem::replace(&mut self.pending, Transaction::new(TABLE))
    }

    /// Replaces all but the clients' affinity, in one transaction, so that no connection is refused meanwhile.
    fn rewrite(&mut self) {
        let targets = mem::replace(self, Self { is_stale: false, ..Self::default() }).targets;
        self.pending.start_table().set(&AFFINITY);
        for set in [&FRONTENDS, &PICKERS, &BACKENDS, &TICKETS, &HOLDERS] {
            self.pending.set(set).flush_set(set);
        }
        let pick = Rule::new().push(Frontend::FIELDS).mapped_by(&FRONTENDS).set_connection_mark();
        let jump = |chain| Rule::new().then(Verdict::Jump(chain));
        self.pending.chain(FENCES, None, []).chain(SERVICES, None, [pick.push(&[ConnectionMark]).mapped_by(&PICKERS)]);
        self.pending.chain("arriving", Some(Hook::NatPrerouting), [jump(FENCES), jump(SERVICES)]);
        self.pending.chain("relayed", Some(Hook::NatOutput), [jump(SERVICES)]);
        // A new picker makes the kernel walk the maps that it reads, so make them all while those are empty.
        targets.values().for_each(|target| _ = self.picker(target));
        targets.into_iter().for_each(|(frontend, target)| self.set(frontend, Some(target)));
    }

    fn write(&mut self, frontend: Frontend, old: Option<&Target>, new: Option<&Target>) {
        let key = frontend.key();
        let pickers = [old, new].map(|target| target.map(|target| [self.picker(target)]));
        self.replace(&FRONTENDS, &key, pickers);

        let none = Target::default();
        let [old, new] = [old, new].map(|target| target.unwrap_or(&none));
        let with = |number: Word| [key[0], key[1], key[2], number];
        for index in 0..old.backends.len().max(new.backends.len()) {
            let key = with((index as u32).to_ne_bytes());
            self.replace(&BACKENDS, &key, [old, new].map(|target| target.backends.get(index).copied().map(endpoint)));
            self.replace(&TICKETS, &key, [old, new].map(|target| sticky(target).get(index).map(|own| [ticket(own)])));
        }
        let holders: [HashMap<_, _>; 2] =
            [old, new].map(|target| sticky(target).iter().map(|own| (ticket(own), endpoint(*own))).collect());
        for ticket in holders.iter().flat_map(HashMap::keys).collect::<HashSet<_>>() {
            self.replace(&HOLDERS, &with(*ticket), holders.each_ref().map(|holders| holders.get(ticket).copied()));
        }

        if old.sources != new.sources {
            self.fences_changed = true;
            self.fences.remove(&frontend);
            self.fences.extend(new.sources.clone().map(|sources| (frontend, sources)));
        }
        self.external.remove(&frontend);
        self.external.extend(new.from_host.map(|cluster_ip| (frontend, cluster_ip)));
    }

    fn replace<const N: usize>(&mut self, set: &Set, key: &[Word], [old, new]: [Option<[Word; N]>; 2]) {
        if old != new && old.is_some() {
            self.pending.remove(set, key);
        }
        if let Some(value) = new.filter(|_| old != new) {
            self.pending.add(set, key, &value);
        }
    }

    fn picker(&mut self, target: &Target) -> Word {
        let (count, next_id) = (target.backends.len(), self.pickers.len() as u32 + 1);
        let id = self.pickers.entry((count, target.affinity_seconds)).or_insert_with(|| {
            let chain = format!("pick-{next_id}");
            self.pending.chain(&chain, None, picker_rules(count as u32, target.affinity_seconds));
            self.pending.add_verdict(&PICKERS, &[next_id.to_ne_bytes()], Verdict::Goto(&chain));
            next_id
        });
        id.to_ne_bytes()
    }
}

fn sticky(target: &Target) -> &[SocketAddrV4] {
    if target.affinity_seconds.is_some() { &target.backends } else { &[] }
}

/// Names a backend in one word that, unlike its index, never changes. Two that shared one would both lead to the later.
fn ticket(backend: &SocketAddrV4) -> Word {
    (backend.ip().to_bits() ^ u32::from(backend.port()) << 16).to_ne_bytes()
}

fn picker_rules(count: u32, affinity_seconds: Option<u32>) -> Vec<Rule> {
    let mut rules = Vec::new();
    let draw = |among| Rule::new().push(Frontend::FIELDS).push(&[Random(among)]);
    if count > 0 {
        if let Some(time) = affinity_seconds.map(|seconds| Duration::from_secs(seconds.into())) {
            let client = |rule: Rule| rule.push(&[Source, Mark]).push(Frontend::FIELDS);
            let with_ticket = |rule: Rule| client(rule.set_connection_mark()).push(&[ConnectionMark]);
            let known = with_ticket(client(Rule::new()).mapped_by(&AFFINITY));
            let fresh = with_ticket(draw(count).mapped_by(&TICKETS)).forget(&AFFINITY);
            rules.extend([known, fresh].map(|rule| rule.remember(&AFFINITY, time).mapped_by(&HOLDERS).dnat()));
        }
        // A packet that meets a commit between two lookups can draw an index that has just gone.
        rules.extend([count, 1].map(|among| draw(among).mapped_by(&BACKENDS).dnat()));
    }
    rules.extend(Rule::new().refuse());
    rules
}

fn fence(frontend: &Frontend, sources: &[Ipv4Net]) -> impl Iterator<Item = Rule> {
    let (address, port) = (frontend.address.ip().octets(), frontend.address.port());
    let aimed = Rule::new().is(Destination, &address).is(Protocol, &[frontend.protocol as u8]).ports(port, port);
    let drop = aimed.clone().then(Verdict::Drop);
    sources.iter().map(move |range| aimed.clone().within(Source, *range).then(Verdict::Return)).chain([drop])
}

/// Orders `new` so that as few backends as possible change their index.
fn keeping_places(old: &[SocketAddrV4], new: &[SocketAddrV4]) -> Vec<SocketAddrV4> {
    let mut unplaced: HashSet<_> = new.iter().collect();
    let kept: Vec<_> = (0..new.len()).map(|index| old.get(index).filter(|backend| unplaced.remove(backend))).collect();
    let mut others = new.iter().filter(|backend| unplaced.contains(backend));
    kept.into_iter().filter_map(|backend| backend.or_else(|| others.next())).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_change_moves_at_most_one_backend() {
        let backends = |ports: &[u16]| ports.iter().map(|port| SocketAddrV4::new(1.into(), *port)).collect::<Vec<_>>();
        let after = |new| keeping_places(&backends(&[4, 1, 2, 3]), &backends(new));
        assert_eq!(after(&[2, 3, 4]), backends(&[4, 3, 2]));
        assert_eq!(after(&[0, 1, 2, 3, 4]), backends(&[4, 1, 2, 3, 0]));
        assert_eq!(after(&[1, 3, 4, 9]), backends(&[4, 1, 9, 3]));
        assert_eq!(after(&[]), []);
    }
}
