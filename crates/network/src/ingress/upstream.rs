//! One port of one Service behind the Ingress: its endpoints, taken in turn, and the Event when none is left.

use std::collections::HashMap;
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arc_swap::ArcSwap;
use coracle_client::Recorder;
use coracle_model::ObjectRef;
use parking_lot::Mutex;

use super::member::{Member, Wire};

pub struct Upstream {
    /// Names the Service and its port.
    description: String,
    recorder: Recorder,
    pub ingresses: Mutex<Vec<ObjectRef>>,
    members: ArcSwap<(Wire, Vec<Arc<Member>>)>,
    turn: AtomicUsize,
    is_out: AtomicBool,
}

impl Upstream {
    pub fn new(description: String, recorder: Recorder) -> Self {
        let (ingresses, members, turn, is_out) = Default::default();
        Self { description, recorder, ingresses, members, turn, is_out }
    }

    /// Endpoints that stay keep their connections, and requests under way on the others finish.
    pub fn set_members(&self, wire: Wire, addresses: &[SocketAddrV4]) {
        let (old_wire, old) = &**self.members.load();
        let kept: HashMap<_, _> = old.iter().filter(|_| *old_wire == wire).map(|own| (own.address, own)).collect();
        let member = |address| kept.get(address).map_or_else(|| Arc::new(Member::new(*address)), |own| Arc::clone(own));
        self.members.store(Arc::new((wire, addresses.iter().map(member).collect())));
        if addresses.is_empty() && !old.is_empty() {
            self.report_outage(None);
        } else if old.is_empty() && !addresses.is_empty() {
            self.report_answer();
        }
    }

    /// Later requests open new connections, and those under way finish.
    pub fn reconnect(&self) {
        let (wire, old) = &**self.members.load();
        self.members.store(Arc::new((*wire, old.iter().map(|own| Arc::new(Member::new(own.address))).collect())));
    }

    /// The next healthy endpoint that is not in `tried`, or else any that is not.
    pub fn pick(&self, tried: &[SocketAddrV4]) -> Option<(Wire, Arc<Member>)> {
        let (wire, members) = &**self.members.load();
        let (before, after) = members.split_at(self.turn.fetch_add(1, Relaxed).checked_rem(members.len())?);
        let mut untried = after.iter().chain(before).filter(|member| !tried.contains(&member.address));
        let member = untried.clone().find(|member| member.is_healthy()).or_else(|| untried.next())?;
        Some((*wire, member.clone()))
    }

    pub fn report_answer(&self) {
        if self.is_out.load(Relaxed) {
            self.is_out.store(false, Relaxed);
        }
    }

    /// Tells each Ingress, once for each outage. `failure` is that of the last connection tried, if any was.
    pub fn report_outage(&self, failure: Option<String>) {
        if self.is_out.swap(true, Relaxed) {
            return;
        }
        let message = match failure {
            Some(failure) => format!("no endpoint of {} accepts connections: {failure}", self.description),
            None => format!("{} has no ready endpoint", self.description),
        };
        for ingress in self.ingresses.lock().iter() {
            self.recorder.warning(ingress.clone(), "NoHealthyBackend", &message);
        }
    }
}
