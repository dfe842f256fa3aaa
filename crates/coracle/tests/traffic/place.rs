//! Network namespaces from which a test sends packets: the host, another machine and pods.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use coracle_testkit::{Host, eventually, patience, towards};
use rustix::thread::move_into_link_name_space;

/// A packet with no answer in this time was dropped. On a slow machine that can hide a fault, but not invent one.
pub const SILENCE: Duration = Duration::from_millis(250);
/// The other machine, which is also the host's default gateway.
pub const OUTSIDE: &str = "10.200.0.1";

pub struct Place {
    network: File,
    is_host: bool,
}

/// What an echo server said: its name, and the client's address as it saw it.
#[derive(Debug, PartialEq)]
pub struct Answer {
    pub by: String,
    pub saw: String,
}

impl Answer {
    fn read(text: &[u8]) -> io::Result<Self> {
        let text = String::from_utf8_lossy(text);
        let (by, saw) = text.split_once(' ').ok_or(ErrorKind::UnexpectedEof)?;
        Ok(Self { by: by.into(), saw: saw.into() })
    }
}

pub fn address(text: &str) -> SocketAddr {
    text.parse().expect(text)
}

impl Place {
    pub fn at(path: &str) -> Self {
        Self { network: File::open(path).expect(path), is_host: false }
    }

    pub fn host() -> Self {
        Self { is_host: true, ..Self::at("/proc/thread-self/ns/net") }
    }

    /// Puts a machine at the other end of the host's `eth0`.
    pub fn outside(host: &Host) -> Self {
        host.sh(&format!(
            "ip netns add outside; ip link set void netns outside
            ip -n outside addr add {OUTSIDE}/24 dev void; ip -n outside link set void up; ip -n outside link set lo up"
        ));
        Self::at("/run/netns/outside")
    }

    pub fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let moved = || {
            move_into_link_name_space(self.network.as_fd(), None).expect("entering a network namespace");
            work()
        };
        std::thread::scope(|scope| scope.spawn(moved).join().expect("the work to succeed"))
    }

    /// Goes before a command, to run it here.
    pub fn prefix(&self) -> String {
        format!("nsenter --net=/proc/{}/fd/{}", std::process::id(), self.network.as_raw_fd())
    }

    fn towards<T: Send>(&self, to: &str, open: impl FnOnce() -> T + Send) -> T {
        self.inside(|| if self.is_host { towards(address(to).ip(), open) } else { open() })
    }

    pub fn connect(&self, to: &str, within: Duration) -> io::Result<TcpStream> {
        let stream = self.towards(to, || TcpStream::connect_timeout(&address(to), within))?;
        stream.set_read_timeout(Some(patience()))?;
        Ok(stream)
    }

    fn try_ask(&self, to: &str, within: Duration) -> io::Result<Answer> {
        let mut text = Vec::new();
        self.connect(to, within)?.read_to_end(&mut text)?;
        Answer::read(&text)
    }

    /// One connection, which must work.
    #[track_caller]
    pub fn ask(&self, to: &str) -> Answer {
        self.try_ask(to, patience()).expect(to)
    }

    #[track_caller]
    pub fn reaches(&self, to: &str) -> Answer {
        eventually(to, || self.try_ask(to, SILENCE).map_err(|error| error.to_string()))
    }

    /// Waits until many connections in a row are answered by these servers, and by each of them.
    #[track_caller]
    pub fn is_served_by(&self, to: &str, expected: &[&str]) {
        eventually(to, || {
            let answers = (0..40).map(|_| self.try_ask(to, SILENCE).map(|answer| answer.by));
            let found = answers.collect::<io::Result<BTreeSet<_>>>().map_err(|error| error.to_string())?;
            if found.iter().eq(expected) { Ok(()) } else { Err(format!("served by {found:?}")) }
        });
    }

    #[track_caller]
    pub fn is_refused(&self, to: &str) {
        self.fails_with(to, ErrorKind::ConnectionRefused);
    }

    #[track_caller]
    pub fn is_dropped(&self, to: &str) {
        self.fails_with(to, ErrorKind::TimedOut);
    }

    #[track_caller]
    pub fn fails_with(&self, to: &str, kind: ErrorKind) {
        eventually(&format!("{kind} from {to}"), || match self.try_ask(to, SILENCE) {
            Err(error) if error.kind() == kind => Ok(()),
            other => Err(format!("{other:?}")),
        });
    }

    pub fn flow(&self, to: &str) -> Flow {
        let socket = self.towards(to, || UdpSocket::bind("0.0.0.0:0")).expect("a UDP socket");
        socket.connect(to).and_then(|()| socket.set_read_timeout(Some(SILENCE))).expect(to);
        Flow(socket)
    }
}

/// UDP from one port, which takes answers only from the address that it asks.
pub struct Flow(pub UdpSocket);

impl Flow {
    pub fn try_ask(&self) -> io::Result<Answer> {
        let mut text = [0; 512];
        self.0.send(b"?")?;
        let len = self.0.recv(&mut text)?;
        Answer::read(&text[..len])
    }

    #[track_caller]
    pub fn reaches(&self, server: &str) -> Answer {
        eventually(server, || match self.try_ask() {
            Ok(answer) if answer.by == server => Ok(answer),
            other => Err(format!("{other:?}")),
        })
    }
}
