//! Starts the control loops, each with its own identity and its own line in `/readyz`.

use std::sync::Arc;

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
    /// `account` names the loop's role, and `component` is the source of its Events.
    pub fn context(&self, account: &str, component: &str) -> Context {
        Context::new(component, self.api.client(coracle_auth::loop_user(account)), &self.caches)
    }

    /// Adds the lines of the network's loops to `/readyz`.
    pub fn list_network(&self, options: &Options) {
        for name in Feature::ALL.map(Feature::name) {
            let check = self.api.check(name);
            if options.disables(name) { check.disable() } else { check.pass() }
        }
    }

    /// Runs the controllers, `more` of them, and the scheduler. With a `candidate`, the name that this server has among
    /// several, they run only while it leads.
    pub fn start_controllers(
        &self,
        options: &Options,
        settings: coracle_controllers::Settings,
        more: Vec<Job>,
        candidate: Option<&str>,
    ) -> Leadership {
        let settings = Arc::new(settings);
        let controllers = LOOPS.iter().map(|row| {
            let settings = settings.clone();
            Job::new(row.name, row.account, row.component, move |context| (row.run)(context, &settings))
        });
        let scheduler = Job::new(SCHEDULER, "kube-scheduler", "default-scheduler", coracle_scheduler::run);
        let groups =
            [("kube-controller-manager", controllers.chain(more).collect()), ("kube-scheduler", vec![scheduler])];
        let mut leadership = Leadership::default();
        for (lease, mut jobs) in groups {
            jobs.retain(|job| {
                let (check, is_disabled) = (self.api.check(job.name), options.disables(job.name));
                if is_disabled {
                    check.disable()
                } else {
                    check.pass()
                };
                !is_disabled
            });
            // With upstream's program in their place, the Lease is left to it.
            let is_replaced = lease == "kube-controller-manager" && options.disables_controllers();
            let api = self.api.clone();
            match candidate.filter(|_| !jobs.is_empty()) {
                None => start(&jobs, &self.caches, |user| api.client(user)).detach_all(),
                Some(candidate) => {
                    let (admin, lease) = (self.caches.client().clone(), if is_replaced { "coracle" } else { lease });
                    let election = Election::new(admin.clone(), lease, candidate);
                    leadership.elections.push(election.clone());
                    // Caches of its own show each term all that the last leader did, and go with it.
                    leadership.running.spawn(election.run(move |term| {
                        start(&jobs, &Caches::new(term.limit(&admin)), |user| term.limit(&api.client(user))).join_all()
                    }));
                }
            }
        }
        leadership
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
#[derive(Default)]
pub struct Leadership {
    running: JoinSet<()>,
    elections: Vec<Election>,
}

impl Leadership {
    pub async fn resign(&mut self) {
        self.running.shutdown().await;
        // A Lease that is not given up runs out.
        join_all(self.elections.iter().map(Election::resign)).await;
    }
}
