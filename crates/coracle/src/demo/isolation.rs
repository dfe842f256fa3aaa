//! Gives the demo a network of its own, so that it cannot meet the machine's routes, ports or other clusters.

use std::io;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use rustix::net::{AddressFamily, SocketType, socket};
use rustix::thread::{UnshareFlags, unshare_unsafe};

pub fn enter() -> Result<()> {
    // SAFETY: only unsharing the table of file descriptors is unsafe, and this flag leaves it shared.
    unsafe { unshare_unsafe(UnshareFlags::NEWNET) }
        .context("making a network namespace, which needs root: use sudo")?;
    raise_loopback().context("bringing up the loopback link")
}

fn raise_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    let request =
        libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short } };
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`, which lives until the call returns.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
