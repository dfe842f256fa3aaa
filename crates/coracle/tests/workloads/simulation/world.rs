//! A cluster in this process, whose loops run on a runtime of their own so that they can be cut off at any point.

use std::sync::Arc;

use clap::Parser;
use coracle_api::Api;
use coracle_auth::{Auth, Pki, loop_user};
use coracle_client::{Cache, Caches, Client, Context, Scope};
use coracle_controllers::{LOOPS, Settings};
use coracle_model::User;
use coracle_model::pod::Pod;
use coracle_model::resource::{CONFIG_MAPS, PODS};
use coracle_network::Ranges;
use coracle_node::{Flags, Nodes, Setup};
use fastrand::Rng;
use serde_json::json;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use super::faults::unreliable;

pub const NODES: i64 = 3;
pub const NODE_MILLICORES: i64 = 2000;

pub struct World {
    pub admin: Client,
    /// Fed without faults.
    pub pods: Cache<Pod>,
    api: Arc<Api>,
    loops: Option<Runtime>,
    rng: Rng,
    _folder: TempDir,
}

impl World {
    pub async fn start(seed: u64) -> Self {
        Self::try_start(seed).await.expect("starting the cluster")
    }

    async fn try_start(seed: u64) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir()?;
        let ranges = Ranges::new("10.244.0.0/16".parse()?, "10.96.0.0/16".parse()?)?;
        let api = Api::start(coracle_api::Config {
            etcd: None,
            give_back_memory: || {},
            store_dir: folder.path().join("store"),
            auth: Auth::new(Arc::new(Pki::open(&folder.path().join("pki"))?), &Default::default())?,
            service_cidr: ranges.services().into(),
            advertise: (ranges.node(), 6443).into(),
            options: Default::default(),
        })
        .await?;
        let admin = api.client(User::new("admin", &[User::MASTERS]));
        let size = [format!("--simulated-nodes={NODES}"), format!("--simulated-node-size=cpu={NODE_MILLICORES}m")];
        let setup = Setup {
            flags: Flags::parse_from(["nodes", &size[0], &size[1]]),
            ranges,
            caches: Caches::new(admin.clone()),
            client_for: &|_| admin.clone(),
            local: None,
        };
        Nodes::default().start(setup).await?;
        let pods = Cache::start(&admin, PODS, Scope::default());
        let mut world = Self { admin, pods, api, loops: None, rng: Rng::with_seed(seed), _folder: folder };
        world.restart_loops().await;
        Ok(world)
    }

    pub async fn restart_loops(&mut self) {
        println!("restart");
        let stopped = self.loops.take();
        tokio::task::spawn_blocking(move || drop(stopped)).await.expect("stopping the loops");
        // Writes are stored in order, so this one is behind any that the old loops left in the queue.
        let barrier = json!({"metadata": {"generateName": "barrier-"}});
        self.admin.create(CONFIG_MAPS, "default", barrier).await.expect("writing a ConfigMap");

        let loops = Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("making a runtime");
        let entered = loops.enter();
        let caches = Caches::new(unreliable(&self.admin, self.rng.fork()));
        let mut context =
            |account| Context::new(account, unreliable(&self.api.client(loop_user(account)), self.rng.fork()), &caches);
        for row in LOOPS {
            loops.spawn((row.run)(context(row.account), &Settings::default()));
        }
        loops.spawn(coracle_scheduler::run(context("kube-scheduler")));
        drop(entered);
        self.loops = Some(loops);
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.loops.take().into_iter().for_each(Runtime::shutdown_background);
        self.api.close();
    }
}
