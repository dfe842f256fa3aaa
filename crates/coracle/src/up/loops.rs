//! Starts the control loops, each with its own identity and its own line in `/readyz`.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::Api;
use coracle_client::{Caches, Context};
use coracle_controllers::LOOPS;
use coracle_network::Feature;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::Options;

const SCHEDULER: &str = "scheduler";
const RESTART_PAUSE: Duration = Duration::from_secs(1);

/// What `--disable` accepts.
pub fn names() -> Vec<&'static str> {
    LOOPS.iter().map(|row| row.name).chain([SCHEDULER]).chain(Feature::ALL.map(Feature::name)).collect()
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

    pub fn start_controllers(&self, options: &Options, settings: coracle_controllers::Settings) {
        let settings = Arc::new(settings);
        for row in LOOPS {
            let (context, settings) = (self.context(row.account, row.component), settings.clone());
            self.start(options, row.name, Box::new(move || (row.run)(context.clone(), &settings)));
        }
        let context = self.context("kube-scheduler", "default-scheduler");
        self.start(options, SCHEDULER, Box::new(move || coracle_scheduler::run(context.clone()).boxed()));
    }

    /// Keeps one loop running: a panic restarts it alone.
    fn start(&self, options: &Options, name: &'static str, run: Box<dyn Fn() -> BoxFuture<'static, ()> + Send>) {
        let check = self.api.check(name);
        if options.disables(name) {
            return check.disable();
        }
        check.pass();
        tokio::spawn(async move {
            while let Err(panic) = tokio::spawn(run()).await {
                check.fail(format!("restarting: {panic}"));
                tokio::time::sleep(RESTART_PAUSE).await;
                check.pass();
            }
        });
    }
}
