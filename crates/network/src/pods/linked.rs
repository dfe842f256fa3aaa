//! The real [`PodNetwork`]: which pod has which address and host ports.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::links::{Links, delete_cut_off};
use super::pool::Pool;
use super::{Attachment, PodNetwork};
use crate::Error;
use crate::error::Doing;
use crate::frontend::Frontend;
use crate::kernel::Blocking;
use crate::kernel::netlink::{Family, Socket};
use crate::nodes::Tunnel;
use crate::policy::Enforcer;
use crate::ports::{Listening, Ports, Relay};

pub struct LinkedPods {
    book: Arc<Mutex<Book>>,
    links: Blocking<Links>,
    /// A socket of its own, so that no new pod waits for a deletion.
    sweeper: Arc<Blocking<Socket>>,
    ports: Arc<Ports>,
    enforcer: Option<Arc<Enforcer>>,
    tunnel: Option<Arc<Tunnel>>,
}

struct Book {
    pool: Pool,
    pods: HashMap<String, Pod>,
    /// Still taken, until their links are gone.
    cut_off: Vec<Ipv4Addr>,
}

struct Pod {
    address: Ipv4Addr,
    is_linked: bool,
    host_ports: Vec<Listening>,
}

impl LinkedPods {
    pub fn adopt(
        mut links: Links,
        ports: &Arc<Ports>,
        enforcer: Option<Arc<Enforcer>>,
        tunnel: Option<Arc<Tunnel>>,
    ) -> Result<Self, Error> {
        let mut book =
            Book { pool: Pool::new(ports.ranges.pod_addresses()), pods: HashMap::new(), cut_off: Vec::new() };
        for (address, uid) in links.list().doing("list the pods' links")? {
            book.pool.claim(address);
            if uid.is_empty() {
                links.cut_off(address).doing("cut off a half-made pod")?;
                book.cut_off.push(address);
                continue;
            }
            if let Some(enforcer) = &enforcer {
                enforcer.note(&uid, Some(address));
            }
            book.pods.insert(uid, Pod { address, is_linked: true, host_ports: Vec::new() });
        }
        let mut sweeper = ports.namespace.enter(|| Socket::open(Family::Route)).doing("open netlink")?;
        let book = Arc::new(Mutex::new(book));
        sweep(&book, &mut sweeper).doing("delete half-made pods' links")?;
        let (links, sweeper) = (Blocking::new(links), Arc::new(Blocking::new(sweeper)));
        Ok(Self { book, links, sweeper, ports: ports.clone(), enforcer, tunnel })
    }

    /// Gives the pod an address and its host ports, unless it has them.
    fn reserve(&self, wanted: &Attachment) -> Result<Ipv4Addr, Error> {
        let Book { pool, pods, .. } = &mut *self.book.lock();
        let pod = match pods.get_mut(&wanted.uid) {
            Some(pod) => pod,
            None => {
                let address = pool.take().ok_or(Error::NoFreeAddress(self.ports.ranges.own()))?;
                pods.entry(wanted.uid.clone()).or_insert(Pod { address, is_linked: false, host_ports: Vec::new() })
            }
        };
        for port in wanted.host_ports.iter().skip(pod.host_ports.len()) {
            let frontend = Frontend::new(port.host_address, port.host_port, port.protocol);
            let relay = Relay { to: SocketAddrV4::new(pod.address, port.container_port), sources: None };
            pod.host_ports.push(self.ports.relay(frontend, relay)?);
        }
        Ok(pod.address)
    }

    async fn link(&self, pod: &Attachment) -> std::io::Result<()> {
        let (book, pod) = (self.book.clone(), pod.clone());
        // All of it is one call, which runs to its end even if the caller stops waiting.
        let link = move |links: &mut Links| {
            let address = book.lock().pods.get(&pod.uid).filter(|known| !known.is_linked).map(|known| known.address);
            let Some(address) = address else { return Ok(()) };
            links.add(address, &pod.uid, &pod.network_namespace)?;
            book.lock().pods.entry(pod.uid).and_modify(|known| known.is_linked = true);
            Ok(())
        };
        self.links.call(link).await
    }
}

#[async_trait]
impl PodNetwork for LinkedPods {
    async fn attach(&self, pod: &Attachment) -> Result<Ipv4Addr, Error> {
        let address = self.reserve(pod)?;
        if let Some(enforcer) = &self.enforcer {
            enforcer.note(&pod.uid, Some(address));
            enforcer.apply().await.doing("apply the pod's network policies")?;
        }
        let linked = self.link(pod).await;
        if linked.is_err() {
            self.detach(&pod.uid).await?;
        }
        linked.doing("link the pod to the cluster's network").map(|()| address)
    }

    async fn detach(&self, uid: &str) -> Result<(), Error> {
        let Some(address) = self.book.lock().pods.get(uid).map(|pod| pod.address) else { return Ok(()) };
        self.links.call(move |links| links.cut_off(address)).await.doing("cut the pod off the cluster's network")?;
        let Some(pod) = self.book.lock().pods.remove(uid) else { return Ok(()) };
        if let Some(enforcer) = &self.enforcer {
            enforcer.note(uid, None);
        }
        self.book.lock().cut_off.push(address);
        let (book, sweeper) = (self.book.clone(), self.sweeper.clone());
        tokio::spawn(async move {
            if let Err(error) = sweeper.call(move |socket| sweep(&book, socket)).await {
                tracing::warn!("cannot delete the links of stopped pods: {error}");
            }
        });
        for port in pod.host_ports {
            port.close().await;
        }
        Ok(())
    }

    fn attached(&self) -> Vec<String> {
        self.book.lock().pods.keys().cloned().collect()
    }

    fn fault(&self) -> Option<String> {
        self.tunnel.as_ref()?.fault.lock().clone()
    }
}

fn sweep(book: &Mutex<Book>, socket: &mut Socket) -> std::io::Result<()> {
    let count = book.lock().cut_off.len();
    if count > 0 {
        delete_cut_off(socket)?;
        let Book { pool, cut_off, .. } = &mut *book.lock();
        cut_off.drain(..count).for_each(|address| pool.release(address));
    }
    Ok(())
}
