//! Moves UDP flows off backends that have gone. Unlike TCP they would never notice, as long as they keep sending.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddrV4;
use std::sync::Arc;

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
        let (moved, socket) = (self.moved.clone(), Arc::new(socket));
        let forget = move |()| {
            let (moved, socket) = (std::mem::take(&mut *moved.lock()), socket.clone());
            let is_stale = move |to, by| moved.get(&to).is_some_and(|backends| !backends.contains(&by));
            async move {
                socket
                    .call(|socket| conntrack::forget_udp(socket, is_stale))
                    .await
                    .context("flushing stale UDP flows")?;
                Ok(Next::Idle)
            }
        };
        self.queue.run(context, 1, forget).await;
    }
}
