//! CronJob.

use coracle_model::cron::{self, Schedule};

use super::job;
use crate::pod;
use crate::prelude::*;

/// Leaves room for the suffix of each Job's name.
const LONGEST_NAME: usize = 52;

pub(crate) static CRON_JOBS: Row = Row {
    short_names: &["cj"],
    categories: &["all"],
    habits: Habits { generation: Generation::Content, ..Habits::USUAL },
    defaults,
    prepare: |cron_job, _| pod::prepare_template(cron_job.place("spec.jobTemplate.spec.template")),
    validate,
    cells: &[
        NAME,
        Cell::new("Schedule", Text("spec.schedule")),
        Cell::new("Timezone", TextOr("spec.timeZone", NONE)),
        Cell::new("Suspend", With(|cron_job| if cron_job.at("spec.suspend").flag() { "True" } else { "False" }.into()))
            .typed("boolean"),
        Cell::new("Active", Count("status.active")),
        Cell::new("Last Schedule", Since("status.lastScheduleTime", NONE)),
        AGE,
        Cell::new("Containers", Each("spec.jobTemplate.spec.template.spec.containers", "name")).wide(),
        Cell::new("Images", Each("spec.jobTemplate.spec.template.spec.containers", "image")).wide(),
        Cell::new("Selector", SelectorAt("spec.jobTemplate.spec.selector")).wide(),
    ],
    ..Row::with_status(resource::CRON_JOBS, "{}")
};

fn defaults(cron_job: &mut Value) {
    let spec = cron_job.place("spec");
    spec.fill("concurrencyPolicy", "Allow");
    spec.fill("suspend", false);
    spec.fill("successfulJobsHistoryLimit", 3);
    spec.fill("failedJobsHistoryLimit", 1);
    job::spec_defaults(spec.place("jobTemplate.spec"));
}

fn validate(cron_job: Field, _: &Write) {
    pod::warn_of_host_name(cron_job);
    let spec = cron_job.at("spec");
    spec.at("schedule").required().then(|schedule| {
        if let Err(fault) = Schedule::new(schedule.text(), Some("UTC")) {
            schedule.invalid(fault);
        }
        schedule
            .must(!schedule.text().contains("TZ"), "cannot use TZ or CRON_TZ in schedule, use timeZone field instead");
    });
    spec.counts(&["startingDeadlineSeconds"]);
    spec.at("timeZone").then(|zone| match (zone.text(), cron::time_zone(zone.text())) {
        ("", _) => zone.invalid("timeZone must be nil or non-empty string"),
        ("Local" | "local", _) => {
            zone.invalid("timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones")
        }
        (_, Err(fault)) => zone.invalid(fault),
        _ => {}
    });
    spec.at("concurrencyPolicy").one_of(&["Allow", "Forbid", "Replace"]);
    let job = spec.at("jobTemplate.spec");
    job::validate_spec(job);
    job.at("selector").must(false, "`selector` will be auto-generated");
    if job.at("manualSelector").flag() {
        job.at("manualSelector").unsupported(&["nil", "false"]);
    }
    spec.counts(&["successfulJobsHistoryLimit", "failedJobsHistoryLimit"]);
    let name = cron_job.at("metadata.name");
    name.must(name.text().len() <= LONGEST_NAME, format_args!("must be no more than {LONGEST_NAME} characters"));
}
