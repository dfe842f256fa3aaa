//! The Ingress has the first claim on the host's ports 80 and 443. A load balancer there would take the requests for
//! every host name, and it has an address of its own.

use std::net::Ipv4Addr;

use tokio::sync::watch;

use crate::Protocol;
use crate::frontend::Frontend;

pub const HTTP: u16 = 80;
pub const HTTPS: u16 = 443;

#[derive(Clone, Copy, Default, PartialEq)]
enum Claim {
    #[default]
    None,
    Made,
    Granted,
}

#[derive(Default)]
pub struct RightOfWay(watch::Sender<Claim>);

impl RightOfWay {
    pub fn covers(port: &Frontend) -> bool {
        [HTTP, HTTPS].map(|number| Frontend::new(Ipv4Addr::UNSPECIFIED, number, Protocol::Tcp)).contains(port)
    }

    /// Returns once no Service has the ports.
    pub async fn claim(&self) {
        self.advance(Claim::None, Claim::Made);
        // The Service proxy may be turned off. If it starts later, it sees the claim.
        if self.0.receiver_count() > 0 {
            let _ = self.0.subscribe().wait_for(|claim| *claim == Claim::Granted).await;
        }
    }

    pub fn give_up(&self) {
        self.0.send_if_modified(|claim| std::mem::take(claim) != Claim::None);
    }

    pub fn is_claimed(&self) -> bool {
        *self.0.borrow() != Claim::None
    }

    pub fn grant(&self) {
        self.advance(Claim::Made, Claim::Granted);
    }

    /// For the Service proxy, which must answer a claim with [`Self::grant`]. It listens from this call on.
    pub fn on_change<F: Fn()>(&self, wake: F) -> impl Future<Output = ()> + use<F> {
        let mut changes = self.0.subscribe();
        async move {
            while changes.changed().await.is_ok() {
                wake();
            }
        }
    }

    fn advance(&self, from: Claim, to: Claim) {
        self.0.send_if_modified(|claim| {
            let is_due = *claim == from;
            if is_due {
                *claim = to;
            }
            is_due
        });
    }
}
