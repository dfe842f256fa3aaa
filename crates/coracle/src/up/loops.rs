//! Starts the control loops, each with its own identity and its own line in `/readyz`.

use std::sync::Arc;

use anyhow::Result;
use coracle_api::Api;
use coracle_client::{Caches, Client, Context, keep_alive};
use coracle_controllers::LOOPS;
use coracle_model::User;
use coracle_network::Feature;
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio::task::JoinSet;

use super::Options;
use super::election::Election;
use crate::identity::random_text;

const SCHEDULER: &str = "scheduler";

/// What `--disable` accepts.
pub fn names() -> Vec<&'static str> {
    LOOPS
        .iter()
        .map(|row| row.name)
        .chain([SCHEDULER])
        .chain(super::machines::LOOPS)
        .chain(Feature::ALL.map(Feature::name))
        .collect()
}

#[derive(Clone)]
pub struct Loops {
    pub api: Arc<Api>,
    pub caches: Caches,
}

impl Loops {
    /// For a loop whose role and whose Events have the same name.
    pub fn context(&self, name: &str) -> Context {
        Context::new(name, self.api.client(coracle_auth::loop_user(name)), &self.caches)
    }

    /// Adds a loop's line to `/readyz`, and returns whether it is to run.
    fn list(&self, options: &Options, name: &str) -> bool {
        let (check, is_disabled) = (self.api.check(name), options.disables(name));
        if is_disabled {
            check.disable();
        } else {
            check.pass();
        }
        !is_disabled
    }

    pub fn list_network(&self, options: &Options) {
        for feature in Feature::ALL {
            self.list(options, feature.name());
        }
    }

    /// Runs the controllers, `more` of them, and the scheduler. With a `leadership`, they run only while it leads.
    pub fn start_controllers(
        &self,
        options: &Options,
        settings: coracle_controllers::Settings,
        more: Vec<Job>,
        mut leadership: Option<&mut Leadership>,
    ) {
        let settings = Arc::new(settings);
        let controllers = LOOPS.iter().map(|row| {
            let settings = settings.clone();
            Job::new(row.name, row.account, row.component, move |context| (row.run)(context, &settings))
        });
        let scheduler = Job::new(SCHEDULER, "kube-scheduler", "default-scheduler", coracle_scheduler::run);
        let groups =
            [("kube-controller-manager", controllers.chain(more).collect()), ("kube-scheduler", vec![scheduler])];
        for (lease, mut jobs) in groups {
            jobs.retain(|job| self.list(options, job.name));
            // With upstream's program in their place, the Lease is left to it.
            let is_replaced = lease == "kube-controller-manager" && options.disables_controllers();
            let api = self.api.clone();
            match leadership.as_deref_mut().filter(|_| !jobs.is_empty()) {
                None => start(&jobs, &self.caches, |user| api.client(user)).detach_all(),
                Some(leadership) => {
                    let (admin, lease) = (self.caches.client().clone(), if is_replaced { "coracle" } else { lease });
                    let election = Election::new(admin.clone(), lease, &leadership.candidate);
                    leadership.elections.push(election.clone());
                    // Caches of its own show each term all that the last leader did, and go with it.
                    leadership.running.spawn(election.run(move |term| {
                        start(&jobs, &Caches::new(term.limit(&admin)), |user| term.limit(&api.client(user))).join_all()
                    }));
                }
            }
        }
    }
}

/// A loop that must run once in the cluster.
#[derive(Clone)]
pub struct Job {
    name: &'static str,
    account: &'static str,
    component: &'static str,
    run: Arc<dyn Fn(Context) -> BoxFuture<'static, ()> + Send + Sync>,
}

impl Job {
    pub fn new<F: Future<Output = ()> + Send + 'static>(
        name: &'static str,
        account: &'static str,
        component: &'static str,
        run: impl Fn(Context) -> F + Send + Sync + 'static,
    ) -> Self {
        Self { name, account, component, run: Arc::new(move |context| run(context).boxed()) }
    }
}

/// A panic restarts that loop alone.
fn start(jobs: &[Job], caches: &Caches, client_for: impl Fn(User) -> Client) -> JoinSet<()> {
    let run = |Job { name, account, component, run }| {
        let context = Context::new(component, client_for(coracle_auth::loop_user(account)), caches);
        keep_alive(name, move || run(context.clone()))
    };
    jobs.iter().cloned().map(run).collect()
}

/// The elections that this server stands in.
pub struct Leadership {
    /// The name that it has among the servers.
    candidate: String,
    running: JoinSet<()>,
    elections: Vec<Election>,
}

impl Leadership {
    pub fn new(node_name: &str) -> Result<Self> {
        let candidate = format!("{node_name}_{}", random_text::<8>()?);
        Ok(Self { candidate, running: JoinSet::new(), elections: Vec::new() })
    }

    pub async fn resign(&mut self) {
        self.running.shutdown().await;
        // A Lease that is not given up runs out.
        join_all(self.elections.iter().map(Election::resign)).await;
    }
}
