//! Without root the host's network cannot be changed, so a namespace of the cluster's own stands in for it. That one
//! has the node's address and the link to the router. The daemon stays on the host, and opens sockets on both.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use coracle_model::service::UNPRIVILEGED_SHIFT;
use tokio::net::TcpSocket;

use crate::error::Doing;
use crate::frontend::Frontend;
use crate::kernel::{Namespace, set_sysctl};
use crate::{Config, Error, Ranges};

#[derive(Clone)]
pub struct StandIn {
    pub namespace: Arc<Namespace>,
    ranges: Ranges,
}

impl StandIn {
    /// From now on, the process's connections to the cluster's ranges start there.
    pub fn open(config: &Config) -> Result<Option<Self>, Error> {
        let Some(path) = &config.stand_in else { return Ok(None) };
        let namespace = Arc::new(Namespace::open(path).doing("open the node's network namespace")?);
        namespace.enter(|| set_sysctl("ipv4/ip_forward", "1")).doing("make the node's namespace forward")?;
        let stand_in = Self { namespace, ranges: config.ranges };
        let own = stand_in.clone();
        coracle_client::dial::set_detour(Box::new(move |address| {
            matches!(address, IpAddr::V4(address) if own.leads_to(address))
                .then(|| own.namespace.enter(TcpSocket::new_v4))
        }));
        Ok(Some(stand_in))
    }

    pub fn leads_to(&self, address: Ipv4Addr) -> bool {
        self.ranges.pods().contains(&address) || self.ranges.services().contains(&address)
    }

    /// Where the host listens in place of a port that it refuses to an ordinary user.
    pub fn shifted(frontend: Frontend) -> Frontend {
        Frontend::new(
            *frontend.address.ip(),
            frontend.address.port().saturating_add(UNPRIVILEGED_SHIFT),
            frontend.protocol,
        )
    }
}

/// Runs `call` on the network that has the node's address.
pub fn on_node<T: Send>(stand_in: Option<&StandIn>, call: impl FnOnce() -> T + Send) -> Result<T, Error> {
    let Some(stand_in) = stand_in else { return Ok(call()) };
    stand_in.namespace.enter(|| Ok(call())).doing("enter the node's network namespace")
}
