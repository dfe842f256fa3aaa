//! Turns policies into rules about numbered groups of pods. A pod that comes, goes or is relabelled then only changes
//! its memberships.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use coracle_model::network_policy::{Direction, NetworkPolicy, PodFacts, PolicyRule};
use coracle_model::{Meta, Str};

use crate::frontend::Frontend;
use crate::kernel::nft::Field::{self, Constant, Destination, Source};
use crate::kernel::nft::Type::{self, Address, Number, Port};
use crate::kernel::nft::Verdict::{Accept, Drop, Jump, Return};
use crate::kernel::nft::{Hook, Rule, Set, Transaction, Word};
use crate::{Protocol, Ranges};

pub const TABLE: &str = "coracle-policies";
const GROUPS: Set = Set::of("groups", &[Number, Address]);
const NAMED_PORTS: Set = Set::of("named-ports", &[Number, Address, Type::Protocol, Port]);
/// The address of each pod that a policy selects, twice: no policy keeps a pod from itself.
const SELVES: Set = Set::of("selves", &[Address, Address]);
/// The groups below this one are those of the pods isolated in each [`Direction`].
const FIRST_GROUP: u32 = 2;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Membership {
    Group(u32, Ipv4Addr),
    NamedPort(u32, Frontend),
    Itself(Ipv4Addr),
}

impl Membership {
    /// For a pod of which nothing is known yet.
    pub fn isolated(address: Ipv4Addr) -> BTreeSet<Self> {
        [Direction::Ingress, Direction::Egress].map(|direction| Self::Group(direction as u32, address)).into()
    }

    pub fn add(&self, transaction: &mut Transaction) {
        let (set, key) = self.element();
        transaction.add(set, &key, &[]);
    }

    pub fn remove(&self, transaction: &mut Transaction) {
        let (set, key) = self.element();
        transaction.remove(set, &key);
    }

    fn element(&self) -> (&'static Set, Vec<Word>) {
        match self {
            Self::Group(group, address) => (&GROUPS, vec![group.to_ne_bytes(), address.octets()]),
            Self::NamedPort(group, port) => (&NAMED_PORTS, [&[group.to_ne_bytes()], &port.key()[..]].concat()),
            Self::Itself(address) => (&SELVES, vec![address.octets(); 2]),
        }
    }
}

#[derive(Default)]
pub struct Filter {
    /// Each policy with the group of the pods that it selects.
    subjects: Vec<(u32, Arc<NetworkPolicy>)>,
    /// Each rule with its policy's namespace, and the group of its peers and named ports.
    rules: Vec<(u32, Str, PolicyRule)>,
}

impl Filter {
    /// Adds the table, with no pod in any group, to `transaction`.
    pub fn new(policies: &[Arc<NetworkPolicy>], ranges: &Ranges, transaction: &mut Transaction) -> Self {
        let mut filter = Self::default();
        transaction.start_table().set(&GROUPS).set(&NAMED_PORTS).set(&SELVES);
        let from = |address: Ipv4Addr| Rule::new().is(Source, &address.octets()).then(Accept);
        // The gateway stands for the host's loopback, and for a pod that reaches itself through a Service.
        transaction.chain(
            chain(Direction::Ingress),
            None,
            [ranges.node(), ranges.internal_ip(), ranges.gateway()].map(from),
        );
        let to_itself = Rule::new().push(&[Source, Destination]).found_in(&SELVES);
        transaction.chain(chain(Direction::Egress), None, [to_itself.then(Accept)]);

        for policy in policies {
            let subjects = filter.next_group();
            filter.subjects.push((subjects, policy.clone()));
            for (direction, rules) in policy.directions() {
                for rule in rules {
                    let group = filter.next_group();
                    filter.rules.push((group, policy.metadata.namespace.clone(), rule.clone()));
                    allow(transaction, direction, subjects, group, rule);
                }
            }
        }

        // Both come after a Service has picked its endpoint, and ingress also after a relay's source is restored.
        for (name, hook, direction) in [
            ("forwarded", Hook::Forward, Direction::Egress),
            ("received", Hook::Input, Direction::Egress),
            ("leaving", Hook::Leaving, Direction::Ingress),
        ] {
            let isolated = in_group(Rule::new(), direction as u32, ends(direction).0);
            let judge = [isolated.clone().then(Jump(chain(direction))), isolated.then(Drop)];
            transaction.chain(name, Some(hook), [Rule::new().established().then(Accept)].into_iter().chain(judge));
        }
        filter
    }

    fn next_group(&self) -> u32 {
        FIRST_GROUP + (self.subjects.len() + self.rules.len()) as u32
    }

    pub fn as_subject(&self, address: Ipv4Addr, pod: &Meta) -> impl Iterator<Item = Membership> {
        self.subjects.iter().filter(|(_, policy)| policy.selects(pod)).flat_map(move |(group, policy)| {
            let groups = policy.directions().map(|(direction, _)| direction as u32).chain([*group]);
            groups.map(move |group| Membership::Group(group, address)).chain([Membership::Itself(address)])
        })
    }

    pub fn as_peer(&self, address: Ipv4Addr, pod: PodFacts) -> impl Iterator<Item = Membership> {
        self.rules.iter().flat_map(move |(group, namespace, rule)| {
            let named_ports = rule.ports.iter().filter_map(move |port| {
                let frontend = Frontend::new(address, port.named_on(pod.spec)?, Protocol::from_name(&port.protocol));
                Some(Membership::NamedPort(*group, frontend))
            });
            let is_peer = rule.peers.iter().any(|peer| peer.selects(namespace, pod));
            named_ports.chain(is_peer.then_some(Membership::Group(*group, address)))
        })
    }
}

fn allow(transaction: &mut Transaction, direction: Direction, subjects: u32, group: u32, rule: &PolicyRule) {
    let ports_chain = format!("ports-{group}");
    let mut allowed = Accept;
    if !rule.ports.is_empty() {
        let numbered = rule.ports.iter().filter_map(|port| {
            let (protocol, numbers) = (Protocol::from_name(&port.protocol), port.numbers()?);
            Some(Rule::new().is(Field::Protocol, &[protocol as u8]).ports(*numbers.start(), *numbers.end()))
        });
        let named = Rule::new().push(&[Constant(group.to_ne_bytes())]).push(Frontend::FIELDS).found_in(&NAMED_PORTS);
        transaction.chain(&ports_chain, None, numbered.chain([named]).map(|rule| rule.then(Accept)));
        allowed = Jump(&ports_chain);
    }

    let (subject, peer) = ends(direction);
    let selected = in_group(Rule::new(), subjects, subject);
    let pods = if rule.peers.is_empty() { selected.clone() } else { in_group(selected.clone(), group, peer) };
    let mut rules = vec![pods.then(allowed)];
    for (index, (range, except)) in rule.peers.iter().filter_map(|peer| peer.block()).enumerate() {
        let block_chain = format!("block-{group}-{index}");
        let mut verdict = allowed;
        if !except.is_empty() {
            let excepted = except.into_iter().map(|range| Rule::new().within(peer, range).then(Return));
            transaction.chain(&block_chain, None, excepted.chain([Rule::new().then(allowed)]));
            verdict = Jump(&block_chain);
        }
        rules.push(selected.clone().within(peer, range).then(verdict));
    }
    transaction.chain(chain(direction), None, rules);
}

fn in_group(rule: Rule, group: u32, address: Field) -> Rule {
    rule.push(&[Constant(group.to_ne_bytes()), address]).found_in(&GROUPS)
}

/// The fields that hold the address of the selected pod, and of its peer.
fn ends(direction: Direction) -> (Field, Field) {
    match direction {
        Direction::Ingress => (Destination, Source),
        Direction::Egress => (Source, Destination),
    }
}

fn chain(direction: Direction) -> &'static str {
    match direction {
        Direction::Ingress => "to-pods",
        Direction::Egress => "from-pods",
    }
}
