//! A network that only hands out addresses, for simulated nodes.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use async_trait::async_trait;
use ipnet::Ipv4Net;
use parking_lot::Mutex;

use super::pool::Pool;
use super::{Attachment, PodNetwork};
use crate::Error;

/// Any number of simulated nodes can share one.
pub struct SimulatedNetwork {
    range: Ipv4Net,
    state: Mutex<(Pool, HashMap<String, Ipv4Addr>)>,
}

impl SimulatedNetwork {
    pub fn new(range: Ipv4Net) -> Self {
        Self { range, state: Mutex::new((Pool::new(range.network()..=range.broadcast()), HashMap::new())) }
    }
}

#[async_trait]
impl PodNetwork for SimulatedNetwork {
    async fn attach(&self, pod: &Attachment) -> Result<Ipv4Addr, Error> {
        let (pool, addresses) = &mut *self.state.lock();
        if let Some(address) = addresses.get(&pod.uid) {
            return Ok(*address);
        }
        let address = pool.take().ok_or(Error::NoFreeAddress(self.range))?;
        addresses.insert(pod.uid.clone(), address);
        Ok(address)
    }

    async fn detach(&self, uid: &str) -> Result<(), Error> {
        let (pool, addresses) = &mut *self.state.lock();
        if let Some(address) = addresses.remove(uid) {
            pool.release(address);
        }
        Ok(())
    }

    fn attached(&self) -> Vec<String> {
        self.state.lock().1.keys().cloned().collect()
    }
}
