//! An address, port and protocol on which something answers.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};

use crate::kernel::nft::{self, Field, Type, Word};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum Protocol {
    #[default]
    Tcp = 6,
    Udp = 17,
    Sctp = 132,
}

impl Protocol {
    /// Reads the API's `protocol` field, where empty means TCP.
    pub fn from_name(name: &str) -> Self {
        match name {
            "UDP" => Self::Udp,
            "SCTP" => Self::Sctp,
            _ => Self::Tcp,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Frontend {
    pub address: SocketAddrV4,
    pub protocol: Protocol,
}

impl Frontend {
    /// The fields of a packet that make up [`Self::key`], and their types.
    pub const FIELDS: &[Field] = &[Field::Destination, Field::Protocol, Field::DestinationPort];
    pub const TYPES: &[Type] = &[Type::Address, Type::Protocol, Type::Port];

    pub fn new(address: Ipv4Addr, port: u16, protocol: Protocol) -> Self {
        Self { address: SocketAddrV4::new(address, port), protocol }
    }

    pub fn key(&self) -> [Word; 3] {
        [self.address.ip().octets(), [self.protocol as u8, 0, 0, 0], nft::port(self.address.port())]
    }
}

impl fmt::Display for Frontend {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} port {}", format!("{:?}", self.protocol).to_uppercase(), self.address.port())?;
        if self.address.ip().is_unspecified() { Ok(()) } else { write!(out, " of {}", self.address.ip()) }
    }
}
