//! Drives whole lives with a world that answers every action at once.

use std::time::{Duration, UNIX_EPOCH};

use coracle_runtime::Container;
use serde_json::{Value, json};

use super::*;
use crate::retry::BackOff;
use crate::spec::{Phase, PodStatus, ProbeKind};

struct World {
    pod: Pod,
    life: Life,
    now: SystemTime,
    wake_at: Option<SystemTime>,
    /// What was done since the last look, such as `start app`.
    log: Vec<String>,
    refusal: Option<Refusal>,
    start_error: Option<String>,
    /// How many milliseconds each run had to stay up.
    settling: Vec<u128>,
}

fn container(name: &str) -> Value {
    json!({"name": name, "image": "app:1"})
}

fn with(mut value: Value, key: &str, field: Value) -> Value {
    value[key] = field;
    value
}

fn sidecar(name: &str) -> Value {
    with(container(name), "restartPolicy", json!("Always"))
}

fn sandbox() -> Sandbox {
    let (pod, created_at) = (Default::default(), UNIX_EPOCH);
    Sandbox { id: "s".into(), pod, created_at, network_namespace: None, addresses: Vec::new(), ready: true }
}

impl World {
    fn unstarted(spec: Value) -> Self {
        let pod = serde_json::from_value(json!({"metadata": {"name": "p"}, "spec": spec})).unwrap();
        let now = UNIX_EPOCH + Duration::from_secs(1000);
        let (wake_at, log, refusal, start_error, settling) = Default::default();
        Self { life: Life::begin(&pod, Found::default(), now), pod, now, wake_at, log, refusal, start_error, settling }
    }

    fn new(spec: Value) -> Self {
        let mut world = Self::unstarted(spec);
        world.settle(Vec::new());
        world
    }

    fn settle(&mut self, mut outcomes: Vec<Outcome>) {
        for _ in 0..100 {
            let mut plan = Plan::default();
            for outcome in outcomes {
                self.life.apply(&self.pod, outcome, BackOff::millis(10_000, 40_000), self.now, &mut plan);
            }
            self.life.decide(&self.pod, self.now, &mut plan);
            self.wake_at = plan.wake_at;
            outcomes = plan.actions.into_iter().filter_map(|action| self.answer(action)).collect();
            if outcomes.is_empty() {
                let node = Surroundings { host_ip: [10, 0, 0, 1].into(), runtime: "test" };
                self.pod.status = self.life.status(&self.pod, node, self.now);
                return;
            }
        }
        panic!("the pod never comes to rest");
    }

    fn answer(&mut self, action: Action) -> Option<Outcome> {
        let spec = |index| self.pod.members().nth(index).unwrap().spec;
        let (index, news) = match action {
            Action::Prepare { .. } => {
                let (sandbox, ip) = (Some(sandbox().into()), Some([10, 0, 0, 2].into()));
                return Some(Outcome::Prepared { sandbox, ip, ready: true, renew_at: None });
            }
            Action::Release => return Some(Outcome::Released),
            Action::Fetch { index } => {
                (index, self.refusal.clone().map_or(News::Fetched(Box::default()), News::Refused))
            }
            Action::Start { index, attempt, resources, .. } => {
                let (name, image) = (&spec(index).name, spec(index).image.clone());
                self.log.push(format!("start {name}"));
                let id = format!("{name}{attempt}").into();
                let launch = Launch { id, image, image_id: "id".into(), started_at: self.now, resources };
                let failure = self.start_error.clone().map(|error| Exit {
                    start_error: Some(error),
                    finished_at: self.now,
                    ..Exit::now(128)
                });
                (index, News::Started { launch, failure })
            }
            Action::Tend { index, task: Task::Resize(wanted), .. } => {
                (index, News::Tended(Tended::Resized(Ok(wanted))))
            }
            Action::Tend { index, task: Task::Settle(duration), .. } => {
                self.settling.push(duration.as_millis());
                (index, News::Tended(Tended::Probed { kind: ProbeKind::Readiness, passing: true }))
            }
            Action::Tend { index, task, .. } => {
                let name = &spec(index).name;
                self.log.extend(match task {
                    Task::Signal { grace } => Some(format!("signal {name} {}", grace.as_secs())),
                    Task::PreStop => Some(format!("preStop {name}")),
                    Task::Probe { kind, early, .. } => {
                        Some(format!("{kind:?} {name}{}", if early { " early" } else { "" }))
                    }
                    _ => None,
                });
                return None;
            }
            Action::Forget { id } => {
                self.log.push(format!("forget {id}"));
                return None;
            }
            Action::Note { .. } => return None,
        };
        Some(Outcome::Container { index, news })
    }

    fn tell(&mut self, name: &str, news: News) {
        self.settle(vec![Outcome::Container { index: self.pod.member(name).unwrap().index, news }]);
    }

    fn exit(&mut self, name: &str, code: i32) {
        self.tell(
            name,
            News::Exited { exit: Exit { finished_at: self.now, ..Exit::now(code) }, message: String::new() },
        );
    }

    fn probed(&mut self, name: &str, kind: ProbeKind, passing: bool) {
        self.tell(name, News::Tended(Tended::Probed { kind, passing }));
    }

    fn pass(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.settle(Vec::new());
    }

    /// Moves to the next deadline, and returns how far that was.
    fn sleep(&mut self) -> u64 {
        let seconds = self.wake_at.unwrap().duration_since(self.now).unwrap().as_secs();
        self.pass(seconds);
        seconds
    }

    fn delete(&mut self, grace: i64) {
        self.pod.metadata.deletion_timestamp = Some(Default::default());
        self.pod.metadata.deletion_grace_period_seconds = Some(grace);
        self.pass(0);
    }

    fn did(&mut self) -> Vec<String> {
        std::mem::take(&mut self.log)
    }

    fn status(&self) -> &PodStatus {
        &self.pod.status
    }

    fn waiting(&self) -> &str {
        &self.status().container_statuses[0].state.waiting.as_ref().unwrap().reason
    }
}

#[test]
fn containers_start_in_order_and_sidecars_stop_last_in_reverse() {
    let init = [container("a"), sidecar("b"), sidecar("c")];
    let mut world =
        World::new(json!({"initContainers": init, "containers": [container("app")], "restartPolicy": "Never"}));
    assert_eq!((world.did(), world.waiting()), (vec!["start a".into()], "PodInitializing"));
    world.exit("a", 0);
    assert_eq!(world.did(), ["start b", "start c", "start app"]);
    assert!(world.status().holds(READY) && world.wake_at.is_none());

    world.exit("app", 0);
    assert_eq!((world.did(), world.status().phase), (vec!["signal c 30".into()], Phase::Running));
    world.pass(10);
    world.exit("c", 143);
    assert_eq!(world.did(), ["signal b 20"]);
    world.exit("b", 143);
    assert_eq!(world.status().phase, Phase::Succeeded);
}

#[test]
fn a_failed_init_container_fails_a_pod_that_never_restarts() {
    let mut world = World::new(
        json!({"initContainers": [container("a")], "containers": [container("app")], "restartPolicy": "Never"}),
    );
    world.exit("a", 3);
    assert_eq!((world.status().phase, world.waiting()), (Phase::Failed, "PodInitializing"));
    assert!(!world.status().holds("Initialized"));
}

#[test]
fn crashes_back_off_until_a_run_is_steady() {
    let mut world = World::new(json!({"containers": [container("app")]}));
    world.exit("app", 1);
    assert_eq!(world.did(), ["start app", "start app"]);
    let delays = [(); 4].map(|()| {
        world.exit("app", 1);
        assert_eq!(world.status().container_statuses[0].state.terminated.as_ref().unwrap().reason, "Error");
        let shown = world.sleep();
        assert_eq!((shown, world.waiting(), world.status().phase), (2, "CrashLoopBackOff", Phase::Running));
        shown + world.sleep()
    });
    assert_eq!((delays, world.status().container_statuses[0].restart_count), ([10, 20, 40, 40], 5));
    assert_eq!(world.did()[..2], ["start app", "forget app0"]);
    world.pass(601);
    world.exit("app", 1);
    assert_eq!(world.did()[0], "start app");
    assert_eq!(world.settling, [30, 1000, 1000, 1000, 1000, 1000, 30]);
}

#[test]
fn a_failed_start_shows_before_its_back_off() {
    let mut world = World::unstarted(json!({"containers": [container("app")]}));
    world.start_error = Some("no such file".into());
    world.pass(0);
    assert_eq!(world.waiting(), "RunContainerError");
    assert_eq!((world.sleep(), world.waiting()), (2, "CrashLoopBackOff"));
}

#[test]
fn a_container_is_not_running_until_its_post_start_hook_ends() {
    let mut world = World::new(json!({"containers": [with(container("app"), "lifecycle", json!({"postStart": {}}))]}));
    assert_eq!((world.waiting(), world.status().phase), ("ContainerCreating", Phase::Pending));
    world.tell("app", News::Tended(Tended::PostStarted { succeeded: true }));
    assert!(world.status().holds(READY) && world.status().phase == Phase::Running);

    for _ in 0..2 {
        world.life = Life::begin(&world.pod, Found::default(), world.now);
        world.pass(0);
    }
    assert_eq!((world.waiting(), world.status().container_statuses[0].restart_count), ("ContainerCreating", 2));
    for _ in 0..2 {
        world.tell("app", News::Tended(Tended::PostStarted { succeeded: false }));
        world.exit("app", 137);
    }
    assert_eq!(world.waiting(), "PostStartHookError");
}

#[test]
fn a_changed_secret_retries_only_a_pull_that_could_use_it() {
    for (secrets, starts) in [(json!([{"name": "login"}]), 1), (json!([]), 0)] {
        let mut world = World::unstarted(json!({"containers": [container("app")], "imagePullSecrets": secrets}));
        world.refusal = Some(Refusal::new("ErrImagePull", "401 Unauthorized"));
        world.pass(0);
        world.refusal = None;
        world.settle(vec![Outcome::SourcesChanged]);
        assert_eq!(world.did().len(), starts);
    }
}

#[test]
fn probes_take_turns_and_a_kill_is_attributed() {
    let probes = ["startupProbe", "livenessProbe", "readinessProbe"];
    let app = probes.into_iter().fold(container("app"), |app, probe| with(app, probe, json!({})));
    let mut world = World::new(json!({"containers": [app], "restartPolicy": "OnFailure"}));
    assert_eq!(world.did(), ["start app", "Startup app early"]);
    world.probed("app", ProbeKind::Startup, true);
    assert_eq!(world.did(), ["Liveness app", "Readiness app early"]);
    world.probed("app", ProbeKind::Readiness, true);
    assert!(world.status().holds(READY));
    world.probed("app", ProbeKind::Readiness, false);
    assert_eq!(world.did(), ["Readiness app", "Readiness app"]);

    world.probed("app", ProbeKind::Liveness, false);
    world.exit("app", 0);
    assert_eq!(world.did(), ["signal app 30", "start app", "Startup app early"]);
    assert_eq!(world.life.endings(&world.pod, "test")["app"].by, EndedBy::LivenessProbe);
}

#[test]
fn a_slow_hook_leaves_two_seconds_and_a_second_deletion_shortens_the_grace() {
    let hooked = with(container("app"), "lifecycle", json!({"preStop": {}}));
    let mut world = World::new(json!({"containers": [hooked, container("b")]}));
    world.did();
    world.delete(30);
    assert_eq!(world.did(), ["preStop app", "signal b 30"]);
    world.delete(5);
    assert_eq!((world.sleep(), world.did()), (5, vec!["signal b 5".into(), "signal app 2".into()]));
    world.exit("app", 137);
    world.exit("b", 0);
    assert!(world.life.is_over(&world.pod) && world.status().phase == Phase::Failed);
}

#[test]
fn a_wait_ends_when_its_cause_may_have() {
    let mut world = World::unstarted(json!({"containers": [container("app")]}));
    world.refusal = Some(Refusal::new("ErrImagePull", "not found"));
    world.pass(0);
    assert_eq!(world.waiting(), "ErrImagePull");
    assert_eq!((world.sleep(), world.waiting()), (2, "ImagePullBackOff"));
    assert_eq!([world.sleep(), world.sleep(), world.sleep()], [8, 2, 18]);

    world.refusal = Some(Refusal::new("CreateContainerConfigError", "no key"));
    world.pod.spec.containers[0].image = "app:2".into();
    world.pass(0);
    assert_eq!(world.waiting(), "CreateContainerConfigError");
    world.refusal = None;
    world.settle(vec![Outcome::SourcesChanged]);
    assert_eq!(world.did(), ["start app"]);
}

#[test]
fn the_active_deadline_fails_the_pod_even_on_a_clean_exit() {
    let mut world = World::new(json!({"containers": [container("app")], "activeDeadlineSeconds": 7}));
    assert_eq!(world.sleep(), 7);
    world.exit("app", 0);
    assert_eq!((world.status().phase, world.status().reason.as_str()), (Phase::Failed, "DeadlineExceeded"));
}

#[test]
fn a_restart_of_the_daemon_changes_nothing_and_a_lost_sandbox_starts_over() {
    let app = with(container("app"), "readinessProbe", json!({}));
    let mut world = World::new(json!({"initContainers": [container("init")], "containers": [app]}));
    world.exit("init", 0);
    world.exit("app", 1);
    world.probed("app", ProbeKind::Readiness, true);
    let (before, _) = (world.status().clone(), world.did());

    let found = json!({
        "id": "app1", "sandbox": "s", "name": "app", "attempt": 1, "image": "id", "started_at": world.now,
        "uid": 0, "gid": 0, "groups": [], "annotations": {},
    });
    let containers = vec![serde_json::from_value::<Container>(found).unwrap()];
    world.life = Life::begin(&world.pod, Found { sandbox: Some(sandbox()), containers }, world.now);
    world.pass(60);
    assert_eq!((world.did(), world.status()), (vec!["Readiness app".into()], &before));

    world.life = Life::begin(&world.pod, Found::default(), world.now);
    world.pass(0);
    assert_eq!(world.did(), ["start init"]);
    world.exit("init", 0);
    assert_eq!(world.status().container_statuses[0].restart_count, 2);
    assert_eq!(world.life.endings(&world.pod, "test")["app"].by, EndedBy::NodeRestart);
}
