//! Netlink's framing, and a socket for requests.
//!
//! The kernel handles a request within `send`, so its errors are queued when that returns, and nothing here waits
//! for an acknowledgement.

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub const DUMP: u16 = libc::NLM_F_DUMP as u16;
pub const CREATE: u16 = libc::NLM_F_CREATE as u16;
pub const EXCLUSIVE: u16 = libc::NLM_F_EXCL as u16;
pub const REPLACE: u16 = libc::NLM_F_REPLACE as u16;
pub const APPEND: u16 = libc::NLM_F_APPEND as u16;

const HEADER_LEN: usize = 16;
/// The kernel fills no datagram of a dump beyond this.
const DATAGRAM_LEN: usize = 32 * 1024;
/// What any socket's default buffer can send.
const SMALL_REQUEST_LEN: usize = 64 * 1024;

#[derive(Clone, Copy)]
pub enum Family {
    Route,
    Netfilter,
}

/// One or more messages, to be sent together.
#[derive(Clone, Default)]
pub struct Request(Vec<u8>);

impl Request {
    pub fn message(&mut self, kind: u16, flags: u16, header: &[u8], attributes: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.0.len();
        self.raw(&[0; 4]).raw(&kind.to_ne_bytes()).raw(&(flags | libc::NLM_F_REQUEST as u16).to_ne_bytes());
        attributes(self.raw(&[0; 8]).raw(header));
        let len = (self.0.len() - start) as u32;
        self.0[start..start + 4].copy_from_slice(&len.to_ne_bytes());
        self
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn bytes(&mut self, kind: u16, value: &[u8]) -> &mut Self {
        self.attribute(kind, |request| request.raw(value))
    }

    pub fn text(&mut self, kind: u16, value: &str) -> &mut Self {
        self.attribute(kind, |request| request.raw(value.as_bytes()).raw(&[0]))
    }

    pub fn u32(&mut self, kind: u16, value: u32) -> &mut Self {
        self.bytes(kind, &value.to_ne_bytes())
    }

    pub fn be32(&mut self, kind: u16, value: u32) -> &mut Self {
        self.bytes(kind, &value.to_be_bytes())
    }

    /// The content must stay under 64 KiB.
    pub fn nested(&mut self, kind: u16, content: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.attribute(kind | libc::NLA_F_NESTED as u16, content)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    fn attribute(&mut self, kind: u16, content: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.0.len();
        content(self.raw(&[0; 2]).raw(&kind.to_ne_bytes()));
        let len = (self.0.len() - start) as u16;
        self.0[start..start + 2].copy_from_slice(&len.to_ne_bytes());
        self.0.resize(self.0.len().next_multiple_of(4), 0);
        self
    }
}

/// The attributes of a reply, as pairs of kind and value.
#[derive(Clone, Copy)]
pub struct Attributes<'a>(pub &'a [u8]);

impl<'a> Attributes<'a> {
    /// Those that follow a message's fixed header.
    pub fn after(header_len: usize, message: &'a [u8]) -> Self {
        Self(message.get(header_len..).unwrap_or_default())
    }

    pub fn iter(self) -> impl Iterator<Item = (u16, &'a [u8])> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let len = usize::from(u16::from_ne_bytes(array(rest, 0)?));
            let kind = u16::from_ne_bytes(array(rest, 2)?) & libc::NLA_TYPE_MASK as u16;
            let value = rest.get(4..len)?;
            rest = rest.get(len.next_multiple_of(4)..).unwrap_or_default();
            Some((kind, value))
        })
    }

    pub fn nested(self, kind: u16) -> Option<Self> {
        self.iter().find(|attribute| attribute.0 == kind).map(|(_, value)| Self(value))
    }

    pub fn array<const N: usize>(self, kind: u16) -> Option<[u8; N]> {
        array(self.nested(kind)?.0, 0)
    }

    pub fn text(self, kind: u16) -> Option<String> {
        Some(String::from_utf8_lossy(self.nested(kind)?.0).trim_end_matches('\0').to_owned())
    }
}

pub fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// Keep one open: closing a netfilter socket waits until the kernel has freed what it deleted.
pub struct Socket(OwnedFd);

impl Socket {
    pub fn open(family: Family) -> io::Result<Self> {
        let protocol = match family {
            Family::Route => None,
            Family::Netfilter => Some(net::netlink::NETFILTER),
        };
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        Ok(Self(net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, protocol)?))
    }

    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        self.ask(request, |_| ())
    }

    /// Hands each reply to `reply`, without its netlink header, and returns the first error.
    pub fn ask(&mut self, request: &Request, mut reply: impl FnMut(&[u8])) -> io::Result<()> {
        if request.0.len() > SMALL_REQUEST_LEN {
            // Without root, `net.core.wmem_max` caps it.
            sockopt::set_socket_send_buffer_size_force(&self.0, request.0.len())
                .or_else(|_| sockopt::set_socket_send_buffer_size(&self.0, request.0.len()))?;
        }
        net::send(&self.0, &request.0, SendFlags::empty())?;
        let mut outcome = Ok(());
        let mut datagram = Vec::with_capacity(DATAGRAM_LEN);
        loop {
            datagram.clear();
            match net::recv(&self.0, rustix::buffer::spare_capacity(&mut datagram), RecvFlags::empty()) {
                Err(Errno::AGAIN) => return outcome,
                Err(Errno::NOBUFS) => outcome = outcome.and(Err(Errno::NOBUFS.into())),
                received => drop(received?),
            }
            for (kind, payload) in messages(&datagram) {
                if !matches!(i32::from(kind), libc::NLMSG_ERROR | libc::NLMSG_DONE) {
                    reply(payload);
                } else if let Some(code @ ..0) = array(payload, 0).map(i32::from_ne_bytes) {
                    outcome = outcome.and(Err(io::Error::from_raw_os_error(code.saturating_neg())));
                }
            }
        }
    }

    /// Collects what `read` makes of each reply.
    pub fn list<T>(&mut self, request: &Request, read: impl Fn(&[u8]) -> Option<T>) -> io::Result<Vec<T>> {
        let mut found = Vec::new();
        self.ask(request, |reply| found.extend(read(reply)))?;
        Ok(found)
    }
}

fn messages(mut rest: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let len = u32::from_ne_bytes(array(rest, 0)?) as usize;
        // An error quotes the whole request, and so may be cut short.
        let message = (u16::from_ne_bytes(array(rest, 4)?), rest.get(HEADER_LEN..len.min(rest.len()))?);
        rest = rest.get(len.next_multiple_of(4)..).unwrap_or_default();
        Some(message)
    })
}

/// A socket for links and routes and one for nftables, both in the namespace where they were opened.
pub struct Sockets {
    pub route: Socket,
    pub filter: Socket,
}

impl Sockets {
    pub fn open() -> io::Result<Self> {
        Ok(Self { route: Socket::open(Family::Route)?, filter: Socket::open(Family::Netfilter)? })
    }
}

/// Tells that something changed in one of the kernel's notification groups, but not what.
pub struct Notifications(AsyncFd<OwnedFd>);

impl Notifications {
    /// `group` is from 1 to 32.
    pub fn subscribe(family: Family, group: u32) -> io::Result<Self> {
        let Socket(socket) = Socket::open(family)?;
        net::bind(&socket, &SocketAddrNetlink::new(0, 1 << (group - 1)))?;
        // SAFETY: the `AsyncFd` owns the descriptor, and nothing replaces it.
        Ok(Self(unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?))
    }

    pub async fn changed(&self) -> io::Result<()> {
        let mut ready = self.0.readable().await?;
        while matches!(net::recv(&self.0, &mut [0_u8; 1], RecvFlags::empty()), Ok(_) | Err(Errno::NOBUFS)) {}
        ready.clear_ready();
        Ok(())
    }
}
