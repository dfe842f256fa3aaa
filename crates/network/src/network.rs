//! A cluster's network, from set-up to teardown.

use std::sync::Arc;

use crate::{Config, Error, PodNetwork};

pub struct Network {}

impl Network {
    /// Makes the cluster's network, or adopts the one that an earlier run left in the namespace. It blocks for a few
    /// milliseconds and needs no async runtime. Afterwards [`crate::Ranges::node`] is an address of the host.
    pub fn set_up(_config: Config) -> Result<Self, Error> {
        todo!()
    }

    /// The node's side. `attach` waits until the loops run, since policies come before packets.
    pub fn pods(&self) -> Arc<dyn PodNetwork> {
        todo!()
    }

    // Follows once the client crate has `Context`; it runs every enabled loop and never returns:
    // pub async fn run(self, context: impl Fn(&'static str) -> Context)
}

/// Removes all that the named cluster made on the host. It works with no daemon and no namespace, and twice.
pub fn tear_down(_name: &str) -> Result<(), Error> {
    todo!()
}
