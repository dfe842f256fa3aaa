//! One rule: conditions, then an action.
//!
//! The kernel's registers are used as a stack. [`Rule::push`] loads fields onto it, and lookups and actions read
//! from its top.

use std::time::Duration;

use ipnet::Ipv4Net;

use super::{DATA_VALUE, LIST_ELEM, Set, Word};
use crate::kernel::netlink::Request;

const FIRST_REGISTER: u32 = libc::NFT_REG32_00 as u32;
const VERDICT_REGISTER: u32 = libc::NFT_REG_VERDICT as u32;
const META_IIFKIND: i32 = 26;
const DYNSET_DELETE: i32 = 2;
const ICMP_PORT_UNREACHABLE: u8 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Source,
    Destination,
    Protocol,
    DestinationPort,
    Mark,
    InLink,
    OutLink,
    InName,
    OutName,
    InKind,
    ConnectionMark,
    ConnectionState,
    ConnectionStatus,
    /// A number below this one.
    Random(u32),
    Constant(Word),
}

#[derive(Clone, Copy)]
pub enum Verdict<'a> {
    Accept,
    Drop,
    Return,
    Jump(&'a str),
    Goto(&'a str),
}

impl Verdict<'_> {
    pub(super) fn write(self, data: &mut Request) -> &mut Request {
        let (code, chain) = match self {
            Self::Accept => (libc::NF_ACCEPT, None),
            Self::Drop => (libc::NF_DROP, None),
            Self::Return => (libc::NFT_RETURN, None),
            Self::Jump(chain) => (libc::NFT_JUMP, Some(chain)),
            Self::Goto(chain) => (libc::NFT_GOTO, Some(chain)),
        };
        data.nested(2, |verdict| {
            verdict.be32(1, code.cast_unsigned());
            chain.into_iter().fold(verdict, |verdict, chain| verdict.text(2, chain))
        })
    }
}

/// An expression's attributes are numbered from 1 in the order of its enum in the header; the comments name them.
#[derive(Default, Clone)]
pub struct Rule {
    expressions: Request,
    depth: u32,
}

impl Rule {
    pub fn new() -> Self {
        Self::default()
    }

    /// The field starts with these bytes.
    pub fn is(self, field: Field, value: &[u8]) -> Self {
        self.load(field).compare(libc::NFT_CMP_EQ, value)
    }

    pub fn unless(self, field: Field, value: &[u8]) -> Self {
        self.load(field).compare(libc::NFT_CMP_NEQ, value)
    }

    pub fn named(self, field: Field, name: &str) -> Self {
        self.is(field, &[name.as_bytes(), &[0]].concat())
    }

    pub fn within(self, field: Field, range: Ipv4Net) -> Self {
        self.load(field).mask(range.netmask().octets()).compare(libc::NFT_CMP_EQ, &range.network().octets())
    }

    pub fn ports(self, first: u16, last: u16) -> Self {
        let port = self.load(Field::DestinationPort);
        port.compare(libc::NFT_CMP_GTE, &first.to_be_bytes()).compare(libc::NFT_CMP_LTE, &last.to_be_bytes())
    }

    /// The packet belongs or relates to a connection that has had an answer.
    pub fn established(self) -> Self {
        self.any_bit(Field::ConnectionState, 0b110)
    }

    pub fn invalid(self) -> Self {
        self.any_bit(Field::ConnectionState, 0b1)
    }

    /// The connection's destination was changed.
    pub fn redirected(self) -> Self {
        self.any_bit(Field::ConnectionStatus, 1 << 5)
    }

    /// Only for fields of one word, so not names.
    pub fn push(self, fields: &[Field]) -> Self {
        fields.iter().fold(self, |rule, field| rule.load(*field).grow(1))
    }

    pub fn found_in(self, set: &Set) -> Self {
        self.look_up(set, None)
    }

    /// Pushes the map's value for the key on top, or follows it if it is a verdict.
    pub fn mapped_by(self, map: &Set) -> Self {
        let to = if map.holds_verdicts() { VERDICT_REGISTER } else { self.top(0) };
        self.look_up(map, Some(to)).grow(map.value.len())
    }

    /// Maps the key at the bottom of the stack to the value on top, unless it has one, and restarts its time.
    pub fn remember(self, map: &Set, time: Duration) -> Self {
        self.change_map(map, libc::NFT_DYNSET_OP_UPDATE, time)
    }

    /// Removes the key at the bottom of the stack. The kernel wants some value on top.
    pub fn forget(self, map: &Set) -> Self {
        self.change_map(map, DYNSET_DELETE, Duration::ZERO)
    }

    /// To the word on top, and empties the stack. `nft` cannot print a rule that uses a map's value in another key.
    pub fn set_connection_mark(mut self) -> Self {
        let from = self.top(1);
        self.depth = 0;
        // key, source register
        self.expression("ct", |ct| ct.be32(2, libc::NFT_CT_MARK as u32).be32(4, from))
    }

    /// To the address and port on top.
    pub fn dnat(self) -> Self {
        let (address, port) = (self.top(2), self.top(1));
        // type, family, address register, port register
        self.expression("nat", |nat| {
            nat.be32(1, libc::NFT_NAT_DNAT as u32).be32(2, libc::NFPROTO_IPV4 as u32).be32(3, address).be32(5, port)
        })
    }

    /// To the address on top.
    pub fn snat(self) -> Self {
        let address = self.top(1);
        self.expression("nat", |nat| {
            nat.be32(1, libc::NFT_NAT_SNAT as u32).be32(2, libc::NFPROTO_IPV4 as u32).be32(3, address)
        })
    }

    pub fn masquerade(self) -> Self {
        self.expression("masq", |masquerade| masquerade)
    }

    /// Refuses at once: TCP with a reset, the rest with ICMP.
    pub fn refuse(self) -> [Self; 2] {
        let tcp = self.clone().is(Field::Protocol, &[libc::IPPROTO_TCP as u8]);
        // type, ICMP code
        [
            tcp.expression("reject", |reject| reject.be32(1, libc::NFT_REJECT_TCP_RST as u32)),
            self.expression("reject", |reject| {
                reject.be32(1, libc::NFT_REJECT_ICMP_UNREACH as u32).bytes(2, &[ICMP_PORT_UNREACHABLE])
            }),
        ]
    }

    pub fn then(self, verdict: Verdict) -> Self {
        self.immediate(VERDICT_REGISTER, |data| verdict.write(data))
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        self.expressions.as_bytes()
    }

    /// The register of the first of the top `words` words; with 0, the first free one.
    fn top(&self, words: usize) -> u32 {
        FIRST_REGISTER + self.depth - words as u32
    }

    fn grow(mut self, words: usize) -> Self {
        self.depth += words as u32;
        self
    }

    /// Loads a field into the first free register, and leaves that free.
    fn load(self, field: Field) -> Self {
        let to = self.top(0);
        let (name, arguments): (_, &[i32]) = match field {
            Field::Constant(word) => return self.immediate(to, |data| data.bytes(DATA_VALUE, &word)),
            // header, offset, length
            Field::Source => ("payload", &[libc::NFT_PAYLOAD_NETWORK_HEADER, 12, 4]),
            Field::Destination => ("payload", &[libc::NFT_PAYLOAD_NETWORK_HEADER, 16, 4]),
            Field::DestinationPort => ("payload", &[libc::NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2]),
            Field::Protocol => ("meta", &[libc::NFT_META_L4PROTO]),
            Field::Mark => ("meta", &[libc::NFT_META_MARK]),
            Field::InLink => ("meta", &[libc::NFT_META_IIF]),
            Field::OutLink => ("meta", &[libc::NFT_META_OIF]),
            Field::InName => ("meta", &[libc::NFT_META_IIFNAME]),
            Field::OutName => ("meta", &[libc::NFT_META_OIFNAME]),
            Field::InKind => ("meta", &[META_IIFKIND]),
            Field::ConnectionMark => ("ct", &[libc::NFT_CT_MARK]),
            Field::ConnectionState => ("ct", &[libc::NFT_CT_STATE]),
            Field::ConnectionStatus => ("ct", &[libc::NFT_CT_STATUS]),
            Field::Random(modulus) => ("numgen", &[modulus.cast_signed(), libc::NFT_NG_RANDOM]),
        };
        self.expression(name, |load| {
            (2..).zip(arguments).fold(load.be32(1, to), |load, (kind, value)| load.be32(kind, value.cast_unsigned()))
        })
    }

    fn any_bit(self, field: Field, bits: u32) -> Self {
        self.load(field).mask(bits.to_ne_bytes()).compare(libc::NFT_CMP_NEQ, &[0; 4])
    }

    fn mask(self, mask: Word) -> Self {
        let register = self.top(0);
        // source register, destination register, length, mask, xor
        self.expression("bitwise", |bitwise| {
            bitwise.be32(1, register).be32(2, register).be32(3, 4);
            bitwise.nested(4, |data| data.bytes(DATA_VALUE, &mask)).nested(5, |data| data.bytes(DATA_VALUE, &[0; 4]))
        })
    }

    fn compare(self, operator: i32, value: &[u8]) -> Self {
        let register = self.top(0);
        self.expression("cmp", |compare| {
            compare.be32(1, register).be32(2, operator.cast_unsigned()).nested(3, |data| data.bytes(DATA_VALUE, value))
        })
    }

    fn look_up(self, set: &Set, to: Option<u32>) -> Self {
        let key = self.top(set.key.len());
        // set, source register, destination register
        self.expression("lookup", |lookup| {
            to.into_iter().fold(lookup.text(1, set.name).be32(2, key), |lookup, to| lookup.be32(3, to))
        })
    }

    fn change_map(self, map: &Set, operation: i32, time: Duration) -> Self {
        let value = self.top(map.value.len());
        // set, operation, key register, value register, timeout
        self.expression("dynset", |change| {
            change.text(1, map.name).be32(3, operation.cast_unsigned()).be32(4, FIRST_REGISTER).be32(5, value);
            change.bytes(6, &(time.as_millis() as u64).to_be_bytes())
        })
    }

    fn immediate(self, to: u32, data: impl FnOnce(&mut Request) -> &mut Request) -> Self {
        self.expression("immediate", |immediate| immediate.be32(1, to).nested(2, data))
    }

    fn expression(mut self, name: &str, attributes: impl FnOnce(&mut Request) -> &mut Request) -> Self {
        self.expressions.nested(LIST_ELEM, |expression| expression.text(1, name).nested(2, attributes));
        self
    }
}
