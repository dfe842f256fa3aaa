//! Leader election by a Lease, with upstream's names and times, so that its programs can stand in the same election.
//! No server reads another's clock: a Lease has run out once it has been seen not to change for its duration.

use std::time::Duration;

use coracle_client::{Cache, Client, Scope, Whole};
use coracle_model::json::{Edit, Read};
use coracle_model::resource::LEASES;
use coracle_model::{MicroTime, ObjectKey, Status};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::term::Term;

const LEASE_SECONDS: u64 = 15;
/// How long a leader acts after it began a renewal. The rest of the Lease is for its last writes to land.
const TERM: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// A write that etcd lost with its leader must not take up the whole term.
const ATTEMPT: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Election {
    client: Client,
    key: ObjectKey,
    candidate: String,
}

fn holder(lease: &Value) -> &str {
    lease.at("spec.holderIdentity").text()
}

impl Election {
    pub fn new(client: Client, lease: &str, candidate: &str) -> Self {
        Self { client, key: ObjectKey::new("kube-system", lease), candidate: candidate.into() }
    }

    /// Runs what `lead` gives in each term that this server wins, and drops it when the term is over.
    pub async fn run<F: Future>(self, mut lead: impl FnMut(&Term) -> F) {
        loop {
            let term = self.win().await;
            tracing::info!("this server leads as {}", self.key.name);
            tokio::select! {
                _ = lead(&term) => {}
                () = self.keep(&term) => {}
                () = term.clone().over() => {}
            }
            term.move_end(Instant::now());
            tracing::warn!("this server has stopped leading as {}: it could not renew the Lease", self.key.name);
        }
    }

    async fn win(&self) -> Term {
        let leases = Cache::<Whole>::start(&self.client, LEASES, Scope::object(&self.key));
        leases.synced().await;
        let version = |leases: &Cache<Whole>| leases.get(&self.key).map(|lease| lease.metadata.resource_version);
        loop {
            let seen = leases.get(&self.key);
            if let Some(seen) = seen.as_ref().filter(|seen| !["", &self.candidate].contains(&holder(&seen.value))) {
                let seconds = seen.value.at("spec.leaseDurationSeconds").as_u64().unwrap_or(LEASE_SECONDS);
                let changed =
                    leases.wait_for(|now| (version(now) != Some(seen.metadata.resource_version)).then_some(()));
                if timeout(Duration::from_secs(seconds), changed).await.is_ok() {
                    continue;
                }
            }
            let began = Instant::now();
            match timeout(ATTEMPT, self.take(seen.map(|seen| seen.value.clone()))).await {
                Ok(Ok(())) => return Term::until(began + TERM),
                _ => sleep(RETRY).await,
            }
        }
    }

    /// Fails unless the Lease is still as it was seen.
    async fn take(&self, seen: Option<Value>) -> Result<(), Status> {
        let (exists, now) = (seen.is_some(), json!(MicroTime::now()));
        let mut lease = seen.unwrap_or_else(|| json!({"metadata": {"name": self.key.name}}));
        if holder(&lease) != self.candidate {
            let transitions = lease.at("spec.leaseTransitions").as_i64().map_or(0, |count| count + 1);
            lease.put("spec.leaseTransitions", json!(transitions.min(i32::MAX.into())));
            lease.put("spec.holderIdentity", json!(self.candidate));
            lease.put("spec.acquireTime", now.clone());
        }
        lease.put("spec.leaseDurationSeconds", json!(LEASE_SECONDS));
        lease.put("spec.renewTime", now);
        match exists {
            true => self.client.update(LEASES, &self.key, lease).await.map(drop),
            false => self.client.create(LEASES, &self.key.namespace, lease).await.map(drop),
        }
    }

    async fn held(&self) -> Result<Option<Value>, Status> {
        let lease = self.client.get_if_exists::<Value>(LEASES, &self.key).await?;
        Ok(lease.filter(|lease| holder(lease) == self.candidate))
    }

    /// Returns once the Lease is seen to be another's.
    async fn keep(&self, term: &Term) {
        let mut pause = RENEW_EVERY;
        loop {
            sleep(pause).await;
            let began = Instant::now();
            let renew = async {
                let Some(lease) = self.held().await? else { return Ok(false) };
                self.take(Some(lease)).await.map(|()| true)
            };
            pause = match timeout(ATTEMPT, renew).await {
                Ok(Ok(false)) => return,
                Ok(Ok(true)) => {
                    term.move_end(began + TERM);
                    RENEW_EVERY
                }
                _ => RETRY,
            };
        }
    }

    /// Lets another server lead at once. [`Self::run`] must have been dropped.
    pub async fn resign(&self) -> Result<(), Status> {
        let Some(mut lease) = self.held().await? else { return Ok(()) };
        lease.put("spec.holderIdentity", json!(""));
        self.client.update(LEASES, &self.key, lease).await.map(drop)
    }
}
