//! The API server: HTTP, then authenticate → authorize → decode → admit → validate → store. Each verb is written once.
//!
//! `server` and `in_process` are the two ways in. Both make a [`call::Call`] on a row of the [`registry`], `verbs` answers
//! it, and `render` writes the answer in the format that the client asked for.

mod admit;
mod aggregation;
mod bootstrap;
mod call;
mod cohort;
mod computed;
mod config;
mod connect;
mod custom;
mod encoded;
mod fields;
mod history;
mod in_process;
mod params;
mod paths;
mod refusals;
mod registry;
mod render;
mod served;
mod server;
mod services;
mod shared;
mod subresources;
mod turnstile;
mod verbs;

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use coracle_admission::Admission;
use coracle_client::{Caches, Client, Context, NodeGateway};
use coracle_history::Journal;
use coracle_model::{Status, User};
use coracle_store::{Limits, OpenError, Store};
use tokio_util::sync::CancellationToken;

pub use config::{Config, Options};
pub use paths::health::Check;

use registry::Registry;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] OpenError),
    #[error("cannot create the system objects: {0}")]
    Bootstrap(#[from] Status),
    #[error("cannot set up admission: {0}")]
    Admission(String),
}

pub struct Api {
    config: Config,
    store: Store,
    registry: ArcSwap<Registry>,
    definitions: custom::InForce,
    /// They take the place of any row of their group version.
    remotes: ArcSwap<Vec<Arc<aggregation::Remote>>>,
    /// Unset while the system objects are first made, which no plugin may stop.
    admission: OnceLock<Admission>,
    gateway: OnceLock<Arc<dyn NodeGateway>>,
    history: OnceLock<Arc<Journal>>,
    checks: paths::health::Checks,
    seats: server::seats::Seats,
    creates: cohort::Cohort,
    turnstile: Arc<turnstile::Turnstile>,
    closed: CancellationToken,
}

impl Api {
    /// Opens the store and makes the system namespaces and the other objects that every cluster has.
    pub async fn start(config: Config) -> Result<Arc<Self>, StartError> {
        let limits = Limits { after_ageing: config.give_back_memory, ..Limits::default() };
        let store = match &config.etcd {
            Some(etcd) => Store::connect(etcd, limits).await?,
            None => Store::open(&config.store_dir, limits)?,
        };
        let closed = CancellationToken::new();
        let api = Arc::new(Self {
            registry: ArcSwap::from_pointee(Registry::builtin(&store, &closed)),
            seats: server::seats::Seats::new(&config.options),
            creates: Default::default(),
            turnstile: Arc::default(),
            definitions: Default::default(),
            remotes: ArcSwap::default(),
            admission: OnceLock::new(),
            gateway: OnceLock::new(),
            history: OnceLock::new(),
            checks: Default::default(),
            config,
            store,
            closed,
        });
        tokio::spawn(api.closed.clone().run_until_cancelled_owned(api.turnstile.clone().run()));
        bootstrap::start(&api).await?;
        let client = api.own_client();
        let context = Context::new("kube-apiserver", client.clone(), &Caches::new(client));
        let admission = Admission::new(context, &api.config.options.admission()).map_err(StartError::Admission)?;
        api.admission.get_or_init(|| admission);
        custom::start(&api)?;
        shared::start(&api).await?;
        api.spawn_loop("aggregation", aggregation::keep_current);
        Ok(api)
    }

    /// Runs a loop until the server closes, and again after a panic.
    fn spawn_loop<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        name: &'static str,
        mut run: impl FnMut(Arc<Self>) -> F + Send + 'static,
    ) {
        let api = self.clone();
        let kept = coracle_client::keep_alive(name, move || run(api.clone()));
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(kept));
    }

    /// A client in this process. Its calls skip TLS and HTTP, and nothing else.
    pub fn client(self: &Arc<Self>, user: User) -> Client {
        Client::new(Arc::new(in_process::InProcess::new(self.clone(), user)))
    }

    fn own_client(self: &Arc<Self>) -> Client {
        self.client(User::new(in_process::OWN_USER, &[User::MASTERS]))
    }

    /// Gives the API its way to the nodes, for logs, streams and metrics. Only the first call counts.
    pub fn set_gateway(&self, gateway: Arc<dyn NodeGateway>) {
        if self.gateway.set(gateway).is_ok() {
            self.change_registry(|registry| registry.with_rows(computed::usage::rows(self)));
        }
    }

    /// Serves the history of `coracle why`. Only the first call counts.
    pub fn set_history(&self, journal: Arc<Journal>) {
        self.history.get_or_init(|| journal);
    }

    /// Swaps what is served. Requests under way finish on the rows that they started with.
    fn change_registry(&self, change: impl Fn(&Registry) -> Registry) {
        self.registry.rcu(|registry| change(registry));
    }

    /// Adds a line to `/readyz` and `/healthz`, which fails until it is told to pass.
    pub fn check(&self, name: &str) -> Check {
        self.checks.add(name)
    }

    /// Stops the listeners, ends the watches, and finishes the writes that are queued.
    pub fn close(&self) {
        self.closed.cancel();
        self.store.close();
        if let Some(journal) = self.history.get() {
            journal.flush();
        }
    }
}
