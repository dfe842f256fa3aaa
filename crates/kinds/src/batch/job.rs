//! Job.

use coracle_model::{Str, human_duration};

use super::policy;
use crate::apps::{self, CONTAINERS, IMAGES, SELECTOR};
use crate::pod;
use crate::prelude::*;

const UID_LABEL: &str = "batch.kubernetes.io/controller-uid";
/// The labels that the server puts on a Job's pods, and the field of its metadata that each holds.
const OWN_LABELS: [(&str, &str); 4] =
    [("controller-uid", "uid"), ("job-name", "name"), (UID_LABEL, "uid"), ("batch.kubernetes.io/job-name", "name")];
/// A Job with no labels of its own also gets those that the server adds to its template. A zero here, which no decoded
/// object has, no manager owns and every write replaces, says so between the two steps.
const LABELS_FOLLOW_TEMPLATE: &str = "metadata.generation";
const MOST_INDEXES: i64 = 100_000;

pub(crate) static JOBS: Row = Row {
    subresources: &[Subresource::STATUS],
    habits: Habits { generation: Generation::Content, orphans_by_default: true, ..Habits::USUAL },
    defaults,
    prepare,
    validate,
    validate_change,
    validate_status,
    cells: &[
        NAME,
        Cell::new("Status", With(status)).reading(&["metadata.deletionTimestamp", "status.conditions"]),
        Cell::new("Completions", With(completions)).reading(&[
            "spec.completions",
            "spec.parallelism",
            "status.succeeded",
        ]),
        Cell::new("Duration", Timed(duration)).reading(&["status.completionTime", "status.startTime"]),
        AGE,
        CONTAINERS,
        IMAGES,
        SELECTOR,
    ],
    fields: &["status.successful"],
    other_field_paths: &["status.succeeded"],
    field_value: |job, field| {
        (field == "status.successful").then(|| Str::from(job.at("status.succeeded").int().to_string()))
    },
    ..apps::workload(resource::JOBS, "{}")
};

fn defaults(job: &mut Value) {
    if job.at("metadata.labels").is_null() {
        job.put("metadata.labels", job.at("spec.template.metadata.labels").clone());
        job.put(LABELS_FOLLOW_TEMPLATE, 0);
    }
    let spec = job.place("spec");
    if spec["parallelism"].is_null() {
        spec.fill("completions", 1);
        spec.put("parallelism", 1);
    }
    spec.fill("backoffLimit", if spec["backoffLimitPerIndex"].is_set() { i32::MAX } else { 6 });
    spec.fill("completionMode", "NonIndexed");
    spec.fill("suspend", false);
    spec.fill("manualSelector", false);
    spec.fill("podReplacementPolicy", if spec["podFailurePolicy"].is_set() { "Failed" } else { "TerminatingOrFailed" });
    spec_defaults(spec);
}

/// The defaults that a CronJob's template also gets.
pub(super) fn spec_defaults(spec: &mut Value) {
    for rule in spec.items_mut("podFailurePolicy.rules") {
        rule.items_mut("onPodConditions").iter_mut().for_each(|pattern| pattern.fill_blank("status", "True"));
    }
    pod::template_defaults(spec.place("template"));
}

fn prepare(job: &mut Value, write: &Write) {
    pod::prepare_template(job.place("spec.template"));
    if write.old.is_some() || job.at("spec.manualSelector").flag() {
        return;
    }
    for (label, field) in OWN_LABELS {
        let value = job["metadata"][field].clone();
        job.place("spec.template.metadata.labels").map_mut().entry(label).or_insert(value);
    }
    let uid = job.at("metadata.uid").clone();
    job.place("spec.selector.matchLabels").map_mut().entry(UID_LABEL).or_insert(uid);
    if job.at(LABELS_FOLLOW_TEMPLATE) == 0 {
        job.put("metadata.labels", job.at("spec.template.metadata.labels").clone());
    }
}

fn validate(job: Field, write: &Write) {
    let spec = job.at("spec");
    if write.old.is_none() {
        pod::warn_of_host_name(job);
    }
    if !spec.at("manualSelector").flag() && spec.has("selector") {
        generated_selector(job);
    }
    validate_spec(spec);
    let errors = spec.error_count();
    if spec.at("selector").present("").label_selector().is_set() && spec.error_count() > errors {
        return;
    }
    apps::selects_template(spec);
    if spec.value["completionMode"] == "Indexed" && spec.at("completions").int() > 0 {
        let name = job.at("metadata.name");
        let last_host = format!("{}-{}", name.text(), spec.at("completions").int() - 1);
        name.must(
            Label.accepts(&last_host),
            format_args!("will not able to create pod with invalid DNS label: {last_host}"),
        );
    }
}

fn generated_selector(job: Field) {
    let (labels, metadata) = (job.at("spec.template.metadata.labels"), &job.value["metadata"]);
    for (label, field) in OWN_LABELS {
        let (own, detail) = (labels.key(label), format!("must be '{}'", metadata[field].text()));
        own.present(&detail).must(*own.value == metadata[field], &detail);
    }
    let own = |key: &str| OWN_LABELS.iter().find(|(label, _)| *label == key).map(|(_, field)| metadata[field].text());
    let selector = job.at("spec.selector");
    let parsed: Result<coracle_model::Selector, _> = serde::Deserialize::deserialize(selector.value);
    selector.must(parsed.ok().is_none_or(|parsed| parsed.matches_with(own)), "`selector` not auto-generated");
}

pub(super) fn validate_spec(spec: Field) {
    spec.counts(&[
        "parallelism",
        "completions",
        "activeDeadlineSeconds",
        "backoffLimit",
        "ttlSecondsAfterFinished",
        "backoffLimitPerIndex",
        "maxFailedIndexes",
    ]);
    if spec.has("maxFailedIndexes") {
        spec.at("backoffLimitPerIndex").present("when maxFailedIndexes is specified");
    }
    spec.at("managedBy").then(|manager| manager.required().max_bytes(63).domain_prefixed_path());
    if spec.at("completionMode").one_of(&["NonIndexed", "Indexed"]).text() == "Indexed" {
        indexed(spec);
    } else {
        for field in ["backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"] {
            spec.at(field).must(false, "requires indexed completion mode");
        }
    }
    spec.at("podFailurePolicy").then(|rules| policy::failure(rules, spec.value));
    let has_failure_policy = spec.has("podFailurePolicy");
    spec.at("podReplacementPolicy").one_of(if has_failure_policy {
        &["Failed"]
    } else {
        &["Failed", "TerminatingOrFailed"]
    });
    pod::validate_template(spec.at("template"));
    let restart = spec.at("template.spec.restartPolicy");
    match restart.text() {
        "Always" => restart.missing(r#"valid values: "OnFailure", "Never""#),
        "OnFailure" if has_failure_policy => {
            restart.invalid(r#"only "Never" is supported when podFailurePolicy is specified"#)
        }
        _ => _ = restart.one_of(&["OnFailure", "Never"]),
    }
}

fn indexed(spec: Field) {
    let completions = spec.at("completions").present("when completion mode is Indexed");
    let (parallelism, failed) = (spec.at("parallelism"), spec.at("maxFailedIndexes"));
    parallelism.must(
        parallelism.int() <= MOST_INDEXES,
        "must be less than or equal to 100000 when completion mode is Indexed",
    );
    failed
        .must(!completions.is_set() || failed.int() <= completions.int(), "must be less than or equal to completions")
        .must(failed.int() <= MOST_INDEXES, "must be less than or equal to 100000");
    if completions.int() > MOST_INDEXES && spec.has("backoffLimitPerIndex") {
        failed.present("must be specified when completions is above 100000");
        for field in [parallelism, failed] {
            field.must(field.int() <= 10_000, "must be less than or equal to 10000 when completions are above 100000 and used with backoff limit per index");
        }
    }
    spec.at("successPolicy").then(|rules| policy::success(rules, completions.int()));
}

fn validate_change(job: Field, old: &Value) {
    let (spec, was) = (job.at("spec"), &old["spec"]);
    if was["completionMode"] == "Indexed" {
        let in_step = spec.value["completions"] == spec.value["parallelism"];
        spec.changed(was, &["completions"], |count| {
            _ = count.must(in_step, "can only be modified in tandem with spec.parallelism")
        });
    } else {
        spec.immutable(was, &["completions"]);
    }
    spec.immutable(was, &["selector"]);
    let mut template = was["template"].clone();
    // Where a Job's pods go may change until it first starts.
    if was["suspend"].flag() && old.at("status.startTime").is_null() {
        for path in [
            "metadata.labels",
            "metadata.annotations",
            "spec.nodeSelector",
            "spec.tolerations",
            "spec.schedulingGates",
            "spec.affinity.nodeAffinity",
        ] {
            template.copy_from(&spec.value["template"], path);
        }
        if template.at("spec.affinity").is_blank() {
            template.copy_from(&spec.value["template"], "spec.affinity");
        }
    }
    spec.at("template").must(spec.value["template"] == template, "field is immutable");
    spec.immutable(was, &["completionMode", "podFailurePolicy", "backoffLimitPerIndex", "managedBy", "successPolicy"]);
}

fn validate_status(job: Field, old: &Value) {
    let status = job.at("status");
    status.counts(&["active", "succeeded", "failed", "ready", "terminating"]);
    let mut uids = Seen::default();
    for list in ["uncountedTerminatedPods.succeeded", "uncountedTerminatedPods.failed"] {
        status.at(list).each(|uid| _ = uid.must(!uid.is_blank(), "must not be empty").optional().unique(&mut uids));
    }
    let conditions = status.at("conditions");
    conditions.must(
        !(holds(job.value, "Complete") && holds(job.value, "Failed")),
        "cannot set Complete=True and Failed=true conditions",
    );
    for ending in ["Complete", "Failed", "FailureTarget"]
        .into_iter()
        .filter(|ending| holds(old, ending) && !holds(job.value, ending))
    {
        conditions.invalid(format_args!("cannot disable the terminal {ending}=True condition"));
    }
    if old.at("status.completionTime").is_set() {
        status.immutable(&old["status"], &["completionTime"]);
    }
}

fn status(job: &Value) -> String {
    let first = |conditions: &[&'static str]| conditions.iter().copied().find(|condition| holds(job, condition));
    let terminating = job.at("metadata.deletionTimestamp").is_set().then_some("Terminating");
    first(&["Complete", "Failed"])
        .or(terminating)
        .or(first(&["Suspended", "FailureTarget", "SuccessCriteriaMet"]))
        .unwrap_or("Running")
        .into()
}

fn completions(job: &Value) -> String {
    let succeeded = job.at("status.succeeded").int();
    match (job.at("spec.completions").as_i64(), job.at("spec.parallelism").int()) {
        (None, parallelism @ 2..) => format!("{succeeded}/1 of {parallelism}"),
        (wanted, _) => format!("{succeeded}/{}", wanted.unwrap_or(1)),
    }
}

fn duration(job: &Value, now: Time) -> String {
    let end = job.at("status.completionTime").time().unwrap_or(now);
    job.at("status.startTime").time().map(|start| human_duration(end - start)).unwrap_or_default()
}
