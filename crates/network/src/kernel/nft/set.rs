//! Sets and maps, whose keys and values are rows of four-byte words.

use std::net::SocketAddrV4;

/// One field of a key or value: an address in network order, a number in the machine's order, or a port or protocol
/// followed by zeros.
pub type Word = [u8; 4];

pub fn port(port: u16) -> Word {
    let [high, low] = port.to_be_bytes();
    [high, low, 0, 0]
}

pub fn endpoint(address: SocketAddrV4) -> [Word; 2] {
    [address.ip().octets(), port(address.port())]
}

/// The kernel only stores these. They are `nft`'s numbers, so that it can print our tables.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Address = 7,
    Protocol = 12,
    Port = 13,
    Number = 19,
    Link = 20,
    /// Only as a map's whole value.
    Verdict = 0,
}

pub struct Set {
    pub name: &'static str,
    pub key: &'static [Type],
    /// Empty for a plain set.
    pub value: &'static [Type],
    /// If rules add the elements: how many there may be.
    pub capacity: Option<u32>,
}

impl Set {
    pub const fn of(name: &'static str, key: &'static [Type]) -> Self {
        Self::map(name, key, &[])
    }

    pub const fn map(name: &'static str, key: &'static [Type], value: &'static [Type]) -> Self {
        Self { name, key, value, capacity: None }
    }

    pub(super) fn holds_verdicts(&self) -> bool {
        self.value == [Type::Verdict]
    }
}

pub(super) fn type_number(fields: &[Type]) -> u32 {
    fields.iter().fold(0, |number, field| number << 6 | *field as u32)
}
