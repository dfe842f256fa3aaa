//! Probes that kill a container, or keep it from being ready.

use coracle_model::ending::EndedBy;
use coracle_model::json::Read;
use serde_json::{Value, json};

use super::listener;
use super::logs::Log;
use crate::case::Case;
use crate::container::Container;
use crate::facts::Reach;
use crate::remedy::change_container;
use crate::words::{between, seconds};
use crate::{Cause, Finding, Hop};

const USUAL_PATHS: [&str; 5] = ["/ready", "/healthz", "/readyz", "/health", "/"];
/// How long after its first probe a container may take to become ready before that is a finding.
const READINESS_PATIENCE: u64 = 20;
/// A status such as 404 will not change by waiting, so it needs less.
const PATH_PATIENCE: u64 = 3;
/// How much later than by its probe's numbers a busy node may kill a container that never listened.
const REFUSAL_SLACK: u64 = 30;

struct Probe<'a> {
    container: Container<'a>,
    /// `liveness`, `startup` or `readiness`.
    role: &'static str,
    spec: &'a Value,
    /// What its latest failure said.
    failure: String,
}

impl<'a> Probe<'a> {
    fn of(case: &mut Case<'a>, container: Container<'a>, role: &'static str) -> Option<Self> {
        let spec = Some(&container.spec[format!("{role}Probe")]).filter(|spec| spec.is_set())?;
        let is_ours = |event: &&Value| {
            event["reason"] == "Unhealthy"
                && container.is_subject_of(event)
                && event["message"].text().to_lowercase().contains(&format!("{role} probe"))
        };
        let failures: Vec<_> =
            case.events(container.pod).into_iter().filter(is_ours).map(|event| event["message"].text()).collect();
        // A probe of a container that is starting or stopping is refused, which says less than an answer does.
        let telling = failures.iter().find(|message| !is_refusal(message)).or(failures.first());
        let mut probe = Self { container, role, spec, failure: telling.copied().unwrap_or_default().into() };
        if probe.failure.is_empty() && container.is_running() {
            probe.failure = probe.try_now(case).unwrap_or_default();
        }
        Some(probe)
    }

    /// Its Events may have expired, or been dropped as repeats. This gives a failure in their words.
    fn try_now(&self, case: &mut Case) -> Option<String> {
        let (kind, settings) = self.handler();
        match case.knock(self.container.pod, self.port()?, settings["scheme"] == "HTTPS", settings["path"].as_str())? {
            Reach::Refused => Some("Tried just now: connection refused".into()),
            Reach::Answered(Some(status @ 400..)) if kind == "httpGet" => {
                Some(format!("Tried just now, with statuscode: {status}"))
            }
            _ => None,
        }
    }

    fn handler(&self) -> (&'a str, &'a Value) {
        let mut handlers = self.spec.entries().filter(|(_, settings)| settings.is_object());
        handlers.next().unwrap_or(("", &Value::Null))
    }

    fn port(&self) -> Option<u16> {
        listener::port_number(self.container.pod, &self.handler().1["port"])
    }

    fn action(&self) -> String {
        match self.handler() {
            ("httpGet", get) => format!("GET {} on port {}", get["path"].text(), get["port"].plain_text()),
            ("exec", exec) => format!("running {}", exec["command"].texts().collect::<Vec<_>>().join(" ")),
            (_, settings) => format!("connecting to port {}", settings["port"].plain_text()),
        }
    }

    fn number(&self, field: &str) -> u64 {
        self.spec[field].as_u64().unwrap_or_default()
    }

    fn status(&self) -> Option<u16> {
        between(&self.failure, "statuscode: ", "\n")?.trim().parse().ok()
    }

    fn change(&self, workload: &Value, fields: Value) -> String {
        change_container(workload, self.container.name(), json!({format!("{}Probe", self.role): fields}))
    }

    /// What is wrong with the probe itself: its cause, a clause for the summary, and the fix.
    fn fault(&self, case: &mut Case<'a>, workload: &Value) -> Option<(Cause, String, String)> {
        let (pod, (kind, settings)) = (self.container.pod, self.handler());
        if let Some(name) = settings["port"].as_str().filter(|_| self.port().is_none()) {
            let fix = match listener::declared_ports(self.container.spec).next() {
                Some(port) => format!("Probe port {port}:{}", self.change(workload, json!({kind: {"port": port}}))),
                None => "Declare that port in the container, or use its number.".into(),
            };
            return Some((Cause::ProbeWrongPort, format!("cannot run, since no port is named {name}"), fix));
        }
        if kind == "exec" && self.failure.contains("exec: \"") {
            let fix = "Use a program that the image has, or an httpGet or tcpSocket probe.".into();
            return Some((Cause::ProbeFailing, "cannot start its program".into(), fix));
        }
        if settings["scheme"] == "HTTPS"
            && self.status().is_none()
            && let Some(Reach::Answered(Some(200..400))) =
                case.knock(pod, self.port()?, false, settings["path"].as_str())
        {
            let fix = format!("Probe with HTTP:{}", self.change(workload, json!({"httpGet": {"scheme": "HTTP"}})));
            return Some((Cause::ProbeWrongPort, "uses HTTPS, while the port speaks plain HTTP".into(), fix));
        }
        if let Some(status @ 400..=499) = self.status() {
            let (port, https) = (self.port()?, settings["scheme"] == "HTTPS");
            let answers = USUAL_PATHS
                .map(|path| matches!(case.knock(pod, port, https, Some(path)), Some(Reach::Answered(Some(200..400)))));
            let fix = match USUAL_PATHS.into_iter().zip(answers).find(|(_, answers)| *answers) {
                Some((path, _)) => {
                    format!("Probe {path}, which answers:{}", self.change(workload, json!({"httpGet": {"path": path}})))
                }
                None => "Probe a path that answers from 200 to 399 with no login.".into(),
            };
            return Some((Cause::ProbeWrongPath, format!("gets {status}"), fix));
        }
        if ["deadline exceeded", "timed out", "imeout"].iter().any(|words| self.failure.contains(words)) {
            let timeout = self.number("timeoutSeconds");
            let fix = format!(
                "Make the check cheaper, or allow longer:{}",
                self.change(workload, json!({"timeoutSeconds": timeout.saturating_mul(5)}))
            );
            return Some((Cause::ProbeTimeout, format!("takes longer than its timeoutSeconds of {timeout}"), fix));
        }
        let port = self.port().filter(|_| is_refusal(&self.failure))?;
        let found = self.container.is_running().then(|| listener::search(case, pod, port)).flatten();
        if found == Some(listener::Found::OnLoopback) {
            return Some((
                Cause::ListensOnLoopback,
                "is refused, because the process listens on 127.0.0.1 only".into(),
                listener::bind_widely(port),
            ));
        }
        // With no running container to try, a port that the container does not declare is the best hint.
        let declared: Vec<_> = listener::declared_ports(self.container.spec).collect();
        let (other, why) = match found {
            Some(listener::Found::OnPort(other)) => (other, "answers"),
            _ => (*declared.first().filter(|_| !declared.contains(&port) && found.is_none())?, "is the declared one"),
        };
        let fix = format!("Probe port {other}:{}", self.change(workload, json!({kind: {"port": other}})));
        Some((Cause::ProbeWrongPort, format!("is refused, while port {other} {why}"), fix))
    }
}

fn is_refusal(failure: &str) -> bool {
    failure.to_lowercase().contains("connection refused") || failure.contains("failed to connect service")
}

/// `by` is what Coracle's node noted. Elsewhere the Killing Event tells.
pub(super) fn explain_kill<'a>(
    case: &mut Case<'a>,
    workload: &Value,
    container: Container<'a>,
    by: Option<EndedBy>,
    log: &Log,
) -> Option<Finding> {
    let role = match by {
        Some(EndedBy::LivenessProbe) => "liveness",
        Some(EndedBy::StartupProbe) => "startup",
        Some(_) => return None,
        None => {
            let is_kill = |event: &Value| {
                container.is_subject_of(event) && event["message"].text().contains(" probe, will be restarted")
            };
            if case.event(container.pod, &["Killing"], is_kill)?.contains("startup") { "startup" } else { "liveness" }
        }
    };
    let probe = Probe::of(case, container, role)?;
    let (title, action) = (container.title(), probe.action());
    let allowed = probe.number("initialDelaySeconds")
        + probe.number("periodSeconds").saturating_mul(probe.number("failureThreshold"));
    let grace = container.pod.at("spec.terminationGracePeriodSeconds").as_u64().unwrap_or_default();
    let grace = if container.last_end()["exitCode"] == 137 { grace } else { 0 };
    // Killed at about the first chance, so it never passed. A process that has listened seldom stops and lives on.
    let slack = if is_refusal(&probe.failure) { REFUSAL_SLACK } else { probe.number("periodSeconds") };
    let never_passed = container.lasted() <= allowed + grace + slack && container.spec["startupProbe"].is_null();
    let finding = match probe.fault(case, workload) {
        Some((_, clause, fix)) => {
            Finding::new(Cause::ProbeKills, format!("{title} is killed by its {role} probe: {action} {clause}."), fix)
        }
        None if (role == "startup" || never_passed) && probe.status().is_none_or(|status| status == 503) => {
            let (kind, settings) = probe.handler();
            let period = if role == "startup" { probe.number("periodSeconds").max(1) } else { 5 };
            let tries = allowed.saturating_mul(5).max(300) / period;
            let startup = json!({kind: settings, "periodSeconds": period, "failureThreshold": tries});
            let change = change_container(workload, container.name(), json!({"startupProbe": startup}));
            let summary = format!(
                "{title} is killed by its {role} probe before it has started: {action} must work within {}.",
                seconds(allowed)
            );
            let advice = if role == "startup" {
                "Lengthen the startupProbe"
            } else {
                "Add a startupProbe, which holds liveness off until it passes"
            };
            Finding::new(
                Cause::ProbeKillsSlowStart,
                summary,
                format!("{advice}. If it never listens there, correct the probe instead:{change}"),
            )
        }
        None => {
            let summary =
                format!("{title} is killed by its {role} probe after {}: {action} fails.", seconds(container.lasted()));
            Finding::new(
                Cause::ProbeKills,
                summary,
                "Find why it stops answering; a liveness probe should not depend on other services. If it is only slow to start, add a startupProbe.",
            )
        }
    };
    let said = if finding.cause == Cause::ProbeKills { Vec::from_iter(log.alarm()) } else { log.evidence().collect() };
    Some(finding.shown_by([log.redact(&probe.failure)]).shown_by(said))
}

pub(super) fn explain_unready<'a>(case: &mut Case<'a>, workload: &Value, container: Container<'a>) -> Option<Finding> {
    if !container.is_running() || container.is_ready() {
        return None;
    }
    let is_starting = container.status["started"] == false;
    let probe = Probe::of(case, container, if is_starting { "startup" } else { "readiness" })?;
    let (running_for, delay) = (case.age(container.started()), probe.number("initialDelaySeconds"));
    let first_verdict = delay
        + if probe.failure.is_empty() { READINESS_PATIENCE + probe.number("periodSeconds") } else { PATH_PATIENCE };
    if running_for < first_verdict {
        let next = if running_for < delay { format!("initialDelaySeconds is {delay}") } else { probe.action() };
        case.waiting(Hop::Readiness, format!("{} is not ready yet: {next}", container.name()));
        return None;
    }
    // A startup probe has a patience of its own, and ends in a kill.
    let is_overdue = !is_starting && running_for >= delay + READINESS_PATIENCE;
    let prefix = format!("{} runs but is not ready: its {} probe ({})", container.title(), probe.role, probe.action());
    let fault = probe
        .fault(case, workload)
        .filter(|(cause, ..)| is_overdue || matches!(cause, Cause::ProbeWrongPath | Cause::ListensOnLoopback));
    if fault.is_none() && !is_overdue {
        return None;
    }
    let log = Log::of_this_run(case, container);
    let (cause, clause, fix) = fault.unwrap_or_else(|| {
        let clause = match probe.status() {
            Some(status) => format!("gets {status}"),
            None if is_refusal(&probe.failure) => "is refused: nothing listens there".into(),
            None => "fails".into(),
        };
        (
            Cause::ProbeFailing,
            clause,
            "See in its log what it is waiting for. If it is healthy, correct the probe.".into(),
        )
    });
    let finding = Finding::new(cause, format!("{prefix} {clause}."), fix).at(Hop::Readiness).about(container.name());
    Some(finding.shown_by([log.redact(&probe.failure)]).shown_by(log.alarm().filter(|_| cause == Cause::ProbeFailing)))
}
