//! Failures, each worded as one line that says what to do.

use std::io;

use ipnet::Ipv4Net;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action}: {cause}{}", advice(.cause))]
    System { action: String, cause: io::Error },
    #[error("the {what} range {range} collides with the host's route to {route} on {link}: choose another with {flag}")]
    Collision { what: &'static str, flag: &'static str, range: Ipv4Net, route: Ipv4Net, link: String },
    #[error("the {what} range {range} is not usable: give {flag} a prefix from /8 to /26")]
    RangeSize { what: &'static str, flag: &'static str, range: Ipv4Net },
    #[error("the pod range {pods} overlaps the Service range {services}: change --pod-cidr or --service-cidr")]
    RangesOverlap { pods: Ipv4Net, services: Ipv4Net },
    #[error("the cluster's pods still run with other addresses ({0}): run `coracle down` before you change them")]
    RangesChanged(String),
    #[error("no address is free in the pod range {0}: start the cluster with a larger --pod-cidr")]
    NoFreeAddress(Ipv4Net),
    #[error("this machine has no default route to take its address from: pass --node-ip")]
    NoAddress,
    #[error("{0} is not an address at which other machines reach this one: choose another with --node-ip")]
    ForeignAddress(std::net::Ipv4Addr),
    #[error("{0}")]
    Plugin(String),
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.raw_os_error() {
        Some(libc::EPERM | libc::EACCES | libc::EROFS) => "; run as root, and in a container use --privileged",
        _ if cause.kind() == io::ErrorKind::Unsupported => {
            "; this needs Linux 5.10 or later with the modules veth, nf_tables, nft_chain_nat, nft_ct, nft_masq, \
             nft_nat, nft_numgen and nft_reject_ipv4"
        }
        _ => "",
    }
}

/// Names the operation that an I/O error belongs to.
pub(crate) trait Doing<T> {
    fn doing(self, action: impl Into<String>) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: impl Into<String>) -> Result<T, Error> {
        self.map_err(|cause| Error::System { action: action.into(), cause: cause.into() })
    }
}
