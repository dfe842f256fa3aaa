//! What a server does only when others share its store: it catches up before it answers, and it keeps the `kubernetes`
//! Service leading to every server that is alive.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use coracle_client::{Client, Verb};
use coracle_model::{ObjectKey, Status, resource};
use coracle_store::{Collection, CommitError, Draft, Key, Revision, Scope, Write};
use futures::future::select_all;

use crate::fields::{meta, set_meta};
use crate::params::Params;
use crate::refusals::store_failure;
use crate::{Api, bootstrap, custom};

const HEARTBEAT: Duration = Duration::from_secs(3);
/// A server that has been silent for this long is taken off the list.
const SILENCE: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_secs(1);

impl Api {
    /// Makes sure that a request sees all that any server had acknowledged when it came. A read that names a version
    /// asks only for that one, and so is answered while etcd is away.
    pub(crate) async fn catch_up_for(&self, verb: Verb, params: &Params) -> Result<(), Status> {
        let version = params.text("resourceVersion").parse::<Revision>();
        let is_reached = version.is_ok_and(|version| version <= self.store.revision());
        if !(is_reached && matches!(verb, Verb::Get | Verb::List | Verb::Watch)) {
            self.store.catch_up().await.map_err(store_failure)?;
        }
        Ok(())
    }

    /// The same for a request from outside, which may name a kind that another server has just been given. The
    /// follower of the definitions calls in-process, and must not wait for itself.
    pub(crate) async fn catch_up_with_kinds(&self, verb: Verb, params: &Params) -> Result<(), Status> {
        self.catch_up_for(verb, params).await?;
        custom::catch_up(self).await;
        Ok(())
    }

    /// Takes this server off the list at once. It must stop soon after, or its next heartbeat puts it back.
    pub async fn withdraw(&self) {
        if let Some(own) = self.servers().get(&self.own_key()) {
            self.store.commit(Write::delete(&self.servers(), &own, None), Vec::new()).await.ok();
        }
    }

    /// Not served. Each key is the address of a server.
    fn servers(&self) -> Collection {
        self.store.collection("live servers")
    }

    fn own_key(&self) -> Key {
        Key::new("", &self.config.advertise.to_string())
    }

    /// It also keeps `/readyz` true on a server that nobody calls.
    async fn beat(&self) -> Result<(), CommitError> {
        self.store.catch_up().await?;
        let (servers, draft) = (self.servers(), Draft { time_to_live: Some(SILENCE), ..Draft::default() });
        let write = match servers.get(&self.own_key()) {
            Some(own) => Write::replace(&servers, &own, draft),
            None => Write::create(&servers, self.own_key(), draft),
        };
        match self.store.commit(write, Vec::new()).await {
            Ok(_) | Err(CommitError::Conflict { .. }) => Ok(()),
            Err(cause) => Err(cause),
        }
    }
}

pub(crate) async fn start(api: &Arc<Api>) -> Result<(), Status> {
    if !api.store.is_shared() {
        return Ok(());
    }
    // A full etcd must not keep a server from starting, and answering reads.
    api.beat().await.ok();
    let check = Arc::new(api.check("heartbeat"));
    check.pass();
    api.spawn_loop("heartbeat", move |api| {
        let check = check.clone();
        async move {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                api.beat().await.map_or_else(|cause| check.fail(cause), |()| check.pass());
            }
        }
    });
    let row = |resource| Ok::<_, Status>(api.row(resource)?.collection.clone());
    let own = Scope::Key(Key::new("default", "kubernetes"));
    let sources =
        [(api.servers(), Scope::All), (row(resource::ENDPOINTS)?, own.clone()), (row(resource::ENDPOINT_SLICES)?, own)];
    api.spawn_loop("servers", move |api| keep_listed(api, sources.clone()));
    Ok(())
}

async fn keep_listed(api: Arc<Api>, sources: [(Collection, Scope); 3]) {
    let client = api.own_client();
    loop {
        let mut watchers = sources.clone().map(|(collection, scope)| collection.watch(scope, api.store.revision()));
        match list_servers(&api, &client).await {
            // A watch that expired has missed a change, which is as good as seeing it.
            Ok(()) => drop(select_all(watchers.iter_mut().map(|watcher| Box::pin(watcher.next(1)))).await),
            Err(refusal) => {
                tracing::debug!("cannot list the servers in the kubernetes Service: {refusal}");
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

/// Every server works out the same lists, and the first to write them wins.
async fn list_servers(api: &Api, client: &Client) -> Result<(), Status> {
    let records = api.servers().list(&Scope::All).objects;
    let servers = records.iter().filter_map(|record| record.key.as_str().parse::<SocketAddr>().ok());
    let servers: Vec<_> = servers.filter(|server| crate::connect::is_routable(server.ip())).collect();
    let Some(first) = servers.first() else { return Ok(()) };
    // A slice has one port and one family.
    let alike = servers.iter().filter(|server| server.port() == first.port() && server.is_ipv4() == first.is_ipv4());
    let addresses: Vec<_> = alike.map(SocketAddr::ip).collect();
    let key = ObjectKey::new("default", "kubernetes");
    for (resource, pinned, mut wanted) in bootstrap::endpoints(&addresses, first.port()) {
        set_meta(&mut wanted, "name", &*key.name);
        let written = match api.parsed(resource, &key.namespace, &key.name)? {
            Some(found) if bootstrap::agree_on(pinned, &found, &wanted) => continue,
            Some(found) => {
                set_meta(&mut wanted, "resourceVersion", meta(&found, "resourceVersion"));
                client.update(resource, &key, wanted).await
            }
            None => client.create(resource, &key.namespace, wanted).await,
        };
        // After a conflict, the change that won is on its way.
        written.map(drop).or_else(|status| if status.code == 409 { Ok(()) } else { Err(status) })?;
    }
    Ok(())
}
