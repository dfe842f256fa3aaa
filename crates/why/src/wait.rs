//! `--wait`: diagnoses again and again, until the outcome is certain.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::{Cluster, Inquiry, Reports, Verdict};

/// Requests and the passing of time change a verdict too, so a watch alone would not do.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// Objects that are applied together arrive one by one, so a missing one gets this long to appear.
const CONFIRMATION: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct Patience {
    pub timeout: Duration,
    /// How long it must serve with no restart.
    pub steady: Duration,
}

/// What must stay the same for a while before it is believed.
#[derive(PartialEq)]
enum Outlook {
    Serving { restarts: i64 },
    Lost,
    Open,
}

impl Outlook {
    fn of(reports: &Reports) -> Self {
        let mut findings = reports.0.iter().flat_map(|report| &report.findings);
        match reports.verdict() {
            Verdict::Serving => Self::Serving { restarts: reports.0.iter().map(|report| report.restarts).sum() },
            Verdict::Unknown => Self::Lost,
            Verdict::Stopped if findings.any(|finding| !finding.may_heal) => Self::Lost,
            Verdict::Stopped | Verdict::Progressing => Self::Open,
        }
    }
}

/// Calls `on_look` with each diagnosis, and returns the last. That is `serving` only if it has held steady.
pub async fn wait(
    cluster: &Cluster,
    inquiry: &Inquiry,
    patience: Patience,
    mut on_look: impl FnMut(&Reports),
) -> Result<Reports> {
    let began = Instant::now();
    let (mut outlook, mut since, mut pause) = (Outlook::Open, began, FIRST_PAUSE);
    loop {
        let mut reports = cluster.diagnose(inquiry).await?;
        on_look(&reports);
        let current = Outlook::of(&reports);
        if current != outlook {
            (outlook, since) = (current, Instant::now());
        }
        let is_certain = match outlook {
            Outlook::Serving { .. } => since.elapsed() >= patience.steady,
            Outlook::Lost => since.elapsed() >= CONFIRMATION,
            Outlook::Open => false,
        };
        if is_certain {
            return Ok(reports);
        }
        if began.elapsed() >= patience.timeout {
            for report in reports.0.iter_mut().filter(|_| matches!(outlook, Outlook::Serving { .. })) {
                report.verdict = Verdict::Progressing;
                report
                    .notes
                    .push(format!("It serves, but had not held steady for {:?} at the timeout.", patience.steady));
            }
            return Ok(reports);
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
    }
}
