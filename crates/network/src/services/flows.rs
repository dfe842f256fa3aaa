//! Moves UDP flows off backends that have gone. Unlike TCP they would never notice, as long as they keep sending.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::{io, mem};

use anyhow::Context as _;
use coracle_client::{Context, Next, Queue};
use parking_lot::Mutex;

use crate::kernel::netlink::Socket;
use crate::kernel::{Blocking, conntrack};

/// Frontends, each with the backends that it has now.
pub type Moved = HashMap<SocketAddrV4, HashSet<SocketAddrV4>>;

/// Has a loop of its own, since the kernel takes milliseconds to list its flows.
#[derive(Clone, Default)]
pub struct Flows {
    moved: Arc<Mutex<Moved>>,
    queue: Queue<()>,
}

impl Flows {
    pub fn forget_others(&self, moved: Moved) {
        if !moved.is_empty() {
            self.moved.lock().extend(moved);
            self.queue.add(());
        }
    }

    pub async fn run(&self, context: &Context, socket: Blocking<Socket>) {
        let (pending, socket) = (self.moved.clone(), Arc::new(socket));
        let forget = move |()| {
            let (pending, socket) = (pending.clone(), socket.clone());
            let flush = move |socket: &mut Socket| work_off(&pending, |moved| forget_stale(socket, moved));
            async move { socket.call(flush).await.context("flushing stale UDP flows").map(|()| Next::Idle) }
        };
        self.queue.run(context, 1, forget).await;
    }
}

fn forget_stale(socket: &mut Socket, moved: &Moved) -> io::Result<()> {
    conntrack::forget_udp(socket, |to, by| moved.get(&to).is_some_and(|backends| !backends.contains(&by)))
}

/// After a failure all stays pending, except where a frontend has moved again meanwhile.
fn work_off(pending: &Mutex<Moved>, work: impl FnOnce(&Moved) -> io::Result<()>) -> io::Result<()> {
    let mut moved = mem::take(&mut *pending.lock());
    let outcome = work(&moved);
    if outcome.is_err() {
        let mut pending = pending.lock();
        moved.extend(pending.drain());
        *pending = moved;
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_flush_is_tried_again_with_the_newest_backends() {
        let at = |port| SocketAddrV4::new(1.into(), port);
        let moved = |frontend, backend| (at(frontend), HashSet::from([at(backend)]));
        let pending = Mutex::new(Moved::from([moved(1, 10), moved(2, 20)]));
        let fail = |_: &Moved| {
            pending.lock().extend([moved(2, 21)]);
            Err(io::Error::other("no buffer space"))
        };
        work_off(&pending, fail).unwrap_err();
        assert_eq!(*pending.lock(), Moved::from([moved(1, 10), moved(2, 21)]));
        work_off(&pending, |_| Ok(())).unwrap();
        assert!(pending.lock().is_empty());
    }
}
