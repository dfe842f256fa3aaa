//! The controller hop: whether a workload has the pods that it wants.

use coracle_history::Named;
use coracle_model::json::Read;
use coracle_model::resource::{PODS, REPLICA_SETS};
use serde_json::{Value, json};

use super::{creation, deletion, job, pod, scheduling};
use crate::case::Case;
use crate::object::{condition, controller, created, holds, is_active, name, revision, title, uid, view};
use crate::remedy::{kubectl, kubectl_on, patch};
use crate::target::resource_of;
use crate::words::{count, seconds, some_of};
use crate::{Cause, Finding, Hop};

/// A controller that has not looked at a change after this many seconds is not running.
const CONTROLLER_PATIENCE: u64 = 15;

pub(super) fn judge<'a>(case: &mut Case<'a>, workload: &'a Value) {
    if !case.is_first_visit(workload) {
        return;
    }
    case.workload.get_or_insert_with(|| Named::new(workload["kind"].text(), name(workload)));
    match workload["kind"].text() {
        "Pod" => {
            let owner = top_owner(case, workload);
            pod::judge_all(case, owner, &[workload]);
            Some(())
        }
        "CronJob" => job::judge_cron_job(case, workload),
        "Job" => job::judge(case, workload),
        _ if !is_observed(case, workload) => None,
        "Deployment" => deployment(case, workload),
        "StatefulSet" => stateful_set(case, workload),
        "DaemonSet" => daemon_set(case, workload),
        _ => replica_set(case, workload),
    };
}

/// The workload whose template a fix must change: the highest owner that can be read.
pub(super) fn top_owner<'a>(case: &mut Case<'a>, object: &'a Value) -> &'a Value {
    let mut top = object;
    // No chain of the known kinds is longer, and a loop of owners must not be followed for ever.
    for _ in 0..2 {
        let Some((owner, resource)) =
            controller(top).and_then(|owner| Some((owner, resource_of(owner["kind"].text())?)))
        else {
            break;
        };
        match case.get_if_allowed(resource, owner["name"].text()).flatten() {
            Some(found) if resource.namespaced => top = found,
            _ => break,
        }
    }
    top
}

fn is_observed(case: &mut Case, workload: &Value) -> bool {
    let observed = workload.at("status.observedGeneration").int();
    if observed == 0 {
        never_acted_on(case, workload);
    } else if observed < workload.at("metadata.generation").int() {
        case.waiting(Hop::Controller, "has not yet seen the latest change");
    }
    observed >= workload.at("metadata.generation").int()
}

pub(super) fn never_acted_on(case: &mut Case, workload: &Value) {
    let age = case.age(created(workload));
    if age < CONTROLLER_PATIENCE {
        return case.waiting(Hop::Controller, "has not yet seen it");
    }
    let summary = format!("No {} controller has acted on {}.", workload["kind"].text(), title(workload));
    let fix = "Start the controller manager. On Coracle, start without --api-only and do not --disable this loop.";
    case.find(
        Finding::new(Cause::ControllerNotRunning, summary, fix)
            .shown_by([format!("It has had no status for {}.", seconds(age))]),
    );
}

/// The replica count, unless it is zero, which is a finding.
fn replicas(case: &mut Case, workload: &Value) -> Option<usize> {
    let wanted = workload.at("spec.replicas").int();
    if wanted == 0 {
        let fix = format!("Scale it up:{}", kubectl_on(workload, "scale", &["--replicas=1"]));
        case.find(Finding::new(Cause::ScaledToZero, format!("{} is scaled to zero replicas.", title(workload)), fix));
    }
    usize::try_from(wanted).ok().filter(|wanted| *wanted > 0)
}

/// Judges the current pods, and why there are fewer than `wanted`. `maker` is what creates them.
fn judge_pods<'a>(case: &mut Case<'a>, workload: &'a Value, maker: &'a Value, pods: &[&'a Value], wanted: usize) {
    let outlines = pods.iter().map(|pod| case.facts.outlines.of(pod));
    let births: Vec<_> = outlines.filter(|pod| pod.is_active()).map(|pod| pod.created).collect();
    let made = births.len();
    if made >= wanted {
        case.done(Hop::Controller, format!("made {}", count(made, "pod")), births.into_iter().max().flatten());
    } else if !creation::is_refused(case, workload, maker) {
        case.waiting(Hop::Controller, format!("has made {made} of {}", count(wanted, "pod")));
    }
    pod::judge_all(case, workload, pods);
}

/// Says so when pods of an earlier revision hide a rollout that has stopped.
fn mention_old(case: &mut Case, old: &[&Value], workload: &Value) {
    let answering = old.iter().filter(|pod| is_active(pod) && holds(pod, "Ready")).count();
    let still = format!("{} still {}", count(answering, "old pod"), if answering == 1 { "answers" } else { "answer" });
    match case.report.findings.iter_mut().min_by_key(|finding| finding.hop) {
        Some(root) if answering > 0 => {
            root.summary = format!("{}; {still}.", root.summary.trim_end_matches('.'));
            if root.hop > Hop::Controller {
                root.fix += &format!("\nOr go back:{}", kubectl_on(workload, "rollout undo", &[]));
            }
        }
        None if old.iter().any(|pod| is_active(pod)) => {
            case.waiting(Hop::Controller, format!("is replacing old pods; {still}"))
        }
        _ => {}
    }
}

fn replica_set<'a>(case: &mut Case<'a>, set: &'a Value) -> Option<()> {
    let (owner, pods) = (top_owner(case, set), case.owned_by(PODS, set));
    let wanted = replicas(case, set)?;
    judge_pods(case, owner, set, &pods?, wanted);
    Some(())
}

fn deployment<'a>(case: &mut Case<'a>, deployment: &'a Value) -> Option<()> {
    let selector = view(deployment.at("spec.selector"))?;
    let (sets, pods) = (case.owned_by(REPLICA_SETS, deployment), case.selected(PODS, &selector));
    let (sets, pods, wanted) = (sets?, pods?, replicas(case, deployment)?);
    let is_behind = deployment.at("status.updatedReplicas").int() < wanted as i64
        || deployment.at("status.replicas").int() > wanted as i64;
    let is_paused = deployment.at("spec.paused").flag();
    if is_paused && is_behind {
        case.find(paused(deployment, wanted));
    } else if is_paused {
        case.note("The Deployment is paused, so a change to its template will not roll out.".into());
    }

    let Some(newest) = sets.iter().copied().max_by_key(|set| revision(set)) else {
        if !creation::is_refused(case, deployment, deployment) {
            case.waiting(Hop::Controller, "has made no ReplicaSet yet");
        }
        return None;
    };
    // While it is paused, or recreates, the latest template may have no ReplicaSet yet.
    let asked = usize::try_from(newest.at("spec.replicas").int()).unwrap_or_default();
    let is_unmade = deployment.at("status.updatedReplicas").int() == 0 && (is_paused || asked == 0);
    let (mut current, mut old) = (Vec::new(), Vec::new());
    for pod in pods {
        match controller(pod).map(|owner| owner["uid"].text()) {
            Some(owner) if owner == uid(newest) && !is_unmade => current.push(pod),
            Some(owner) if sets.iter().any(|set| uid(set) == owner) => old.push(pod),
            _ => {}
        }
    }
    if is_unmade {
        case.waiting(Hop::Controller, "has made no pod of the new template yet");
    } else {
        judge_pods(case, deployment, newest, &current, asked);
    }
    // With the Recreate strategy nothing new is made while an old pod lingers.
    if is_behind && current.is_empty() {
        deletion::find_stuck(case, &old);
    }
    deletion::note_slow_stops(case, &old);

    let is_unavailable = deployment.at("status.availableReplicas").int() < wanted as i64;
    if case.report.findings.is_empty() && (is_behind || is_unavailable) {
        if let Some(finding) = past_deadline(deployment) {
            case.find(finding);
        } else if case.is_clear() && !old.iter().any(|pod| is_active(pod)) {
            case.waiting(Hop::Controller, "is waiting for the replicas to count as available");
        }
    }
    mention_old(case, &old, deployment);
    Some(())
}

fn paused(deployment: &Value, wanted: usize) -> Finding {
    let updated = deployment.at("status.updatedReplicas").int();
    let summary = format!("{} is paused, with {updated} of {wanted} replicas updated.", title(deployment));
    Finding::new(Cause::Paused, summary, format!("Resume it:{}", kubectl_on(deployment, "rollout resume", &[])))
}

fn past_deadline(deployment: &Value) -> Option<Finding> {
    let progress = condition(deployment, "Progressing");
    if progress["reason"] != "ProgressDeadlineExceeded" {
        return None;
    }
    let deadline = deployment.at("spec.progressDeadlineSeconds").int();
    let summary = format!("{} has made no progress within its deadline of {deadline}s.", title(deployment));
    let longer = patch(deployment, "spec.progressDeadlineSeconds", json!(2 * deadline));
    let fix = format!("If its pods are only slow, allow longer:{longer}");
    Some(Finding::new(Cause::DeadlineExceeded, summary, fix).shown_by([progress["message"].text()]))
}

fn stateful_set<'a>(case: &mut Case<'a>, set: &'a Value) -> Option<()> {
    let (pods, wanted) = (case.owned_by(PODS, set)?, replicas(case, set)?);
    let partition = set.at("spec.updateStrategy.rollingUpdate.partition").int() + set.at("spec.ordinals.start").int();
    let is_outdated = |pod: &&Value| {
        let ordinal = name(pod).rsplit('-').next().and_then(|ordinal| ordinal.parse::<i64>().ok());
        pod.at("metadata.labels")["controller-revision-hash"] != set["status"]["updateRevision"]
            && ordinal >= Some(partition)
    };
    let old: Vec<_> = pods.iter().copied().filter(is_outdated).collect();
    deletion::find_stuck(case, &pods);
    judge_pods(case, set, set, &pods, wanted);

    let broken = old.iter().find(|pod| case.report.blames(name(pod)));
    if let Some(blocker) = broken.filter(|_| set.at("spec.podManagementPolicy") == "OrderedReady") {
        let summary = format!(
            "The template has changed, but the StatefulSet waits for the broken pod {} of the earlier revision.",
            name(blocker)
        );
        case.find(Finding::new(
            Cause::RolloutBlocked,
            summary,
            format!("Delete it, and it comes back updated:{}", kubectl_on(blocker, "delete", &[])),
        ));
    }
    finish_update(case, set, &old);
    Some(())
}

fn finish_update(case: &mut Case, workload: &Value, old: &[&Value]) {
    if workload.at("spec.updateStrategy.type") == "OnDelete" && old.iter().any(|pod| is_active(pod)) {
        let names = || old.iter().map(|pod| name(pod));
        let summary = format!(
            "{} has the OnDelete strategy, so the new template has not reached {}.",
            title(workload),
            some_of(names())
        );
        let delete: Vec<_> = ["delete", "pod"].into_iter().chain(names().take(1)).collect();
        case.find(Finding::new(
            Cause::UpdateOnDelete,
            summary,
            format!("Delete them, one at a time:{}", kubectl(case.namespace, &delete)),
        ));
    }
    mention_old(case, old, workload);
}

fn daemon_set<'a>(case: &mut Case<'a>, set: &'a Value) -> Option<()> {
    let wanted = usize::try_from(set.at("status.desiredNumberScheduled").int()).ok()?;
    if wanted == 0 {
        return scheduling::explain_unwanted(case, set);
    }
    let pods = case.owned_by(PODS, set)?;
    judge_pods(case, set, set, &pods, wanted);
    let generation = &set.at("metadata.annotations")["deprecated.daemonset.template.generation"];
    let is_outdated = |pod: &&Value| pod.at("metadata.labels")["pod-template-generation"] != *generation;
    let is_behind = set.at("status.updatedNumberScheduled").int() < wanted as i64;
    finish_update(case, set, &pods.into_iter().filter(|pod| is_behind && is_outdated(pod)).collect::<Vec<_>>());
    Some(())
}
