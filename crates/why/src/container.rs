//! One container of a pod: its spec beside its status.

use coracle_model::Time;
use coracle_model::ending::{self, Ending};
use coracle_model::json::Read;
use serde_json::Value;

use crate::object::{is_finished, name};
use crate::remedy::kubectl;
use crate::words::between;

#[derive(Clone, Copy)]
pub(crate) struct Container<'a> {
    pub pod: &'a Value,
    pub spec: &'a Value,
    pub status: &'a Value,
    pub is_listed_as_init: bool,
}

impl<'a> Container<'a> {
    /// Init containers come first.
    pub fn all(pod: &'a Value) -> impl Iterator<Item = Self> {
        let lists = [("initContainers", "initContainerStatuses", true), ("containers", "containerStatuses", false)];
        lists.into_iter().flat_map(move |(specs, statuses, is_listed_as_init)| {
            let status_of = move |spec: &Value| pod["status"][statuses].find("name", spec["name"].text());
            pod["spec"][specs].items().iter().map(move |spec| Self {
                pod,
                spec,
                status: status_of(spec),
                is_listed_as_init,
            })
        })
    }

    pub fn name(self) -> &'a str {
        self.spec["name"].text()
    }

    pub fn is_init(self) -> bool {
        self.is_listed_as_init && self.spec["restartPolicy"] != "Always"
    }

    /// `Init container migrate`.
    pub fn title(self) -> String {
        let role = if self.is_init() {
            "Init container"
        } else if self.is_listed_as_init {
            "Sidecar"
        } else {
            "Container"
        };
        format!("{role} {}", self.name())
    }

    pub fn state_name(self) -> &'a str {
        self.status["state"].entries().next().map_or("", |(name, _)| name)
    }

    pub fn waiting_reason(self) -> &'a str {
        self.status.at("state.waiting.reason").text()
    }

    pub fn restarts(self) -> i64 {
        self.status["restartCount"].int()
    }

    pub fn is_ready(self) -> bool {
        self.status["ready"].flag()
    }

    pub fn is_running(self) -> bool {
        self.state_name() == "running"
    }

    pub fn started(self) -> Option<Time> {
        self.status.at("state.running.startedAt").time()
    }

    pub fn has_run(self) -> bool {
        self.is_running() || self.last_end().is_set()
    }

    pub fn is_meant_to_finish(self) -> bool {
        self.is_init() || (!self.is_listed_as_init && self.pod.at("spec.restartPolicy") != "Always")
    }

    /// A sidecar is stopped once the pod's work is over, and how it takes that is of no account.
    pub fn has_finished_well(self) -> bool {
        let is_dismissed = self.is_listed_as_init && !self.is_init() && is_finished(self.pod);
        is_dismissed || (self.is_meant_to_finish() && self.status.at("state.terminated.exitCode") == 0)
    }

    pub fn last_end(self) -> &'a Value {
        Some(self.status.at("state.terminated"))
            .filter(|end| end.is_set())
            .unwrap_or(self.status.at("lastState.terminated"))
    }

    /// How long the run that ended last had lasted.
    pub fn lasted(self) -> u64 {
        let [started, finished] = ["startedAt", "finishedAt"].map(|field| self.last_end()[field].time());
        started
            .filter(|started| started.unix() > 0)
            .zip(finished)
            .map_or(0, |(started, finished)| (finished - started).as_secs())
    }

    /// Whether an Event of the pod is about this container.
    pub fn is_subject_of(self, event: &Value) -> bool {
        between(event.at("involvedObject.fieldPath").text(), "{", "}") == Some(self.name())
    }

    /// What Coracle's node noted about the last end.
    pub fn ending(self) -> Option<Ending> {
        let ending =
            ending::parse(self.pod.at("metadata.annotations")[ending::ANNOTATION].text()).remove(self.name())?;
        (self.last_end()["containerID"] == ending.container_id.as_str()).then_some(ending)
    }

    pub fn logs_command(self) -> String {
        let previous = (self.state_name() != "terminated" && self.last_end().is_set()).then_some("--previous");
        let words: Vec<_> = ["logs", name(self.pod), "-c", self.name()].into_iter().chain(previous).collect();
        kubectl(self.pod.at("metadata.namespace").text(), &words)
    }
}
