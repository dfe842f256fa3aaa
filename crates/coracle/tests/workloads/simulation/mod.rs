//! Random edits against the real API, loops, scheduler and nodes, while the loops' caches lag, their writes are
//! refused and they restart. It opens no socket. `CORACLE_SEEDS=FIRST-LAST` tries other seeds.

mod faults;
mod referee;
mod world;

use std::time::Duration;

use coracle_client::{PatchKind, Request, Verb};
use coracle_model::json::Read;
use coracle_model::resource::{
    DAEMON_SETS, DEPLOYMENTS, JOBS, POD_DISRUPTION_BUDGETS, PODS, REPLICA_SETS, STATEFUL_SETS,
};
use coracle_model::{ObjectKey, Resource};
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::objects::{Manifest, budget, deployment, job, workload};
use referee::{Limits, Referee};
use world::World;

const ROUNDS: usize = 6;
const COMPLETIONS: i32 = 4;

#[test]
fn random_edits_converge_and_break_no_limit() {
    let seeds = std::env::var("CORACLE_SEEDS").unwrap_or("1-3".into());
    let (first, last) = seeds.split_once('-').unwrap();
    for seed in first.parse().unwrap()..=last.parse().unwrap() {
        println!("seed {seed}");
        tokio::runtime::Runtime::new().unwrap().block_on(simulate(seed));
    }
}

struct Simulation {
    world: World,
    referee: Referee,
    rng: Rng,
    /// The replicas, `maxSurge` and `maxUnavailable` of the Deployment `web`.
    web: (i32, i32, i32),
}

fn key(name: &str) -> ObjectKey {
    ObjectKey::new("default", name)
}

async fn simulate(seed: u64) {
    let world = World::start(seed).await;
    let mut simulation =
        Simulation { referee: Referee::new(&world.pods), world, rng: Rng::with_seed(seed), web: (4, 1, 0) };
    let asking = |manifest: Manifest, cpu| manifest.with_container("resources.requests.cpu", cpu);
    for (resource, manifest) in [
        (
            DEPLOYMENTS,
            asking(deployment("web", 4), "200m")
                .with("spec.strategy.rollingUpdate", json!({"maxSurge": 1, "maxUnavailable": 0})),
        ),
        (DEPLOYMENTS, asking(deployment("solo", 2), "200m").with("spec.strategy.type", "Recreate")),
        (DEPLOYMENTS, asking(deployment("guarded", 4), "200m")),
        (DEPLOYMENTS, asking(deployment("hog", 0), "700m")),
        (POD_DISRUPTION_BUDGETS, budget("guarded", referee::BUDGET)),
        (STATEFUL_SETS, asking(workload("StatefulSet", "db"), "200m")),
        (DAEMON_SETS, workload("DaemonSet", "agent")),
    ] {
        simulation.world.admin.create(resource, "default", manifest.0).await.expect("creating a workload");
    }
    simulation.converge().await;
    for round in 0..ROUNDS {
        simulation.play(round).await;
    }
}

impl Simulation {
    async fn play(&mut self, round: usize) {
        self.referee.begin(self.limits());
        let name = format!("job-{round}");
        let job =
            job(&name).simulating("exit-code", "0").with("spec.completions", COMPLETIONS).with("spec.parallelism", 2);
        self.world.admin.create(JOBS, "default", job.0).await.expect("creating a Job");
        // Resizing loosens the limits, so every other round goes without.
        let kinds_of_edit = if round.is_multiple_of(2) { 13 } else { 16 };
        for _ in 0..14 {
            let edit = self.rng.usize(..kinds_of_edit);
            self.edit(edit).await;
            sleep(Duration::from_millis(self.rng.u64(..60))).await;
        }
        self.patch(DEPLOYMENTS, "hog", json!({"replicas": 0})).await;
        self.patch(DEPLOYMENTS, "web", json!({"paused": false, "template": {"metadata": {"annotations": null}}})).await;
        self.converge().await;
        let status = self.world.admin.get::<Value>(JOBS, &key(&name)).await.expect("reading the Job")["status"].clone();
        let ran = self.referee.pods_of(&name).len();
        assert_eq!(
            (status["succeeded"].int(), status["failed"].int(), ran),
            (COMPLETIONS.into(), 0, COMPLETIONS as usize)
        );
    }

    fn limits(&self) -> Limits {
        let (replicas, surge, unavailable) = self.web;
        Limits { most: replicas + surge, fewest_ready: replicas - unavailable }
    }

    async fn patch(&self, resource: &Resource, name: &str, spec: Value) {
        println!("{name}: {spec}");
        self.world
            .admin
            .patch(resource, &key(name), PatchKind::Merge, json!({"spec": spec}))
            .await
            .expect("editing a workload");
    }

    async fn edit(&mut self, edit: usize) {
        // Few versions, so that some edits go back to an earlier one.
        let version = json!({"template": {"metadata": {"labels": {"version": self.rng.u8(..3).to_string()}}}});
        let broken = self.rng.bool().then(|| json!({"coracle.local/simulate-pull-error": "not-found"}));
        let (size, flag) = (self.rng.i32(1..=6), self.rng.bool());
        match edit {
            0..=2 => self.patch(DEPLOYMENTS, "web", version).await,
            3 => self.patch(DEPLOYMENTS, "web", json!({"template": {"metadata": {"annotations": broken}}})).await,
            4 => self.patch(DEPLOYMENTS, "web", json!({"paused": flag})).await,
            5 => self.patch(DEPLOYMENTS, "solo", version).await,
            6 => self.patch(DEPLOYMENTS, "hog", json!({"replicas": size})).await,
            7 => self.patch(STATEFUL_SETS, "db", if flag { version } else { json!({"replicas": size - 1}) }).await,
            8 => self.patch(DAEMON_SETS, "agent", version).await,
            9 => self.delete_pod().await,
            10 | 11 => self.evict().await,
            12 => self.world.restart_loops().await,
            13 | 14 => {
                let (surge, unavailable) = [(1, 0), (0, 1), (2, 1), (3, 0)][self.rng.usize(..4)];
                self.web = (size, surge, unavailable);
                self.referee.widen(self.limits());
                let strategy = json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
                self.patch(DEPLOYMENTS, "web", json!({"replicas": size, "strategy": strategy})).await;
            }
            _ => self.delete_replica_sets().await,
        }
    }

    async fn delete_pod(&mut self) {
        let pods = self.referee.pods_of(["web", "solo", "db", "agent"][self.rng.usize(..4)]);
        if let Some(pod) = self.rng.choice(pods) {
            println!("delete {}", pod.metadata.name);
            self.referee.excuse(&pod);
            // A loop may have deleted it first.
            let _ = self.world.admin.delete(PODS, &pod.metadata).await;
        }
    }

    async fn evict(&self) {
        for pod in self.referee.pods_of("guarded") {
            let request = Request::new(Verb::Create, PODS, "default", &pod.metadata.name).subresource("eviction");
            let answer = self.world.admin.call(request.body(json!({"metadata": {"name": pod.metadata.name}}))).await;
            assert!(answer.as_ref().err().is_none_or(|refusal| matches!(refusal.code, 404 | 429)), "{answer:?}");
        }
    }

    async fn delete_replica_sets(&self) {
        let scope = coracle_client::Scope::namespace("default").labels("app=hog");
        self.world.admin.call(scope.request(Verb::DeleteCollection, REPLICA_SETS)).await.expect("deleting ReplicaSets");
    }

    async fn converge(&self) {
        self.world.pods.reached(self.world.admin.last_write(PODS)).await;
        let deadline = Instant::now() + coracle_testkit::patience();
        while let Some(unsettled) = self.unsettled().await {
            self.referee.check();
            assert!(Instant::now() < deadline, "never settled: {unsettled}");
            sleep(Duration::from_millis(20)).await;
        }
        self.referee.check();
    }

    /// An object whose status or pods are not yet as its spec asks.
    async fn unsettled(&self) -> Option<Value> {
        for resource in [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, JOBS] {
            for object in
                self.world.admin.list::<Value>(resource, &Default::default()).await.expect("listing workloads")
            {
                let pods = self.referee.pods_of(object.at("metadata.name").text());
                let wanted = object.at("spec.replicas").as_i64().unwrap_or(world::NODES);
                let version = object.at("spec.template.metadata.labels.version").as_str();
                let counted =
                    |fields: [&str; 2]| fields.iter().map(|field| object["status"][field].int()).sum::<i64>() == wanted;
                let is_settled = if resource == JOBS {
                    object.at("status.completionTime").is_set() && pods.len() >= COMPLETIONS as usize
                } else {
                    object.at("status.observedGeneration") == object.at("metadata.generation")
                        && counted(["replicas", "currentNumberScheduled"])
                        && counted(["updatedReplicas", "updatedNumberScheduled"])
                        && counted(["availableReplicas", "numberAvailable"])
                        && pods.len() as i64 == wanted
                        && pods.iter().all(|pod| {
                            pod.is_active() && pod.is_ready() && pod.metadata.labels.get("version") == version
                        })
                };
                if !is_settled {
                    return Some(object);
                }
            }
        }
        None
    }
}
