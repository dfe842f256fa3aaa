//! What `why` concludes. Its JSON form is a public interface.

use coracle_history::{Hop, HopState};
use jiff::Timestamp;
use serde::Serialize;

use crate::Cause;
use crate::words::seconds;

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    #[default]
    Serving,
    Progressing,
    /// Something that matters could not be seen.
    Unknown,
    Stopped,
}

impl Verdict {
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Serving => 0,
            Self::Stopped => 1,
            Self::Unknown => 2,
            Self::Progressing => 3,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    pub hop: Hop,
    pub state: HopState,
    pub detail: String,
    /// When it completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    /// How long it took, or has taken so far. For the `api` hop, how long ago it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub milliseconds: Option<u64>,
    /// Whether the times come from Coracle's history. Other times are in whole seconds.
    pub exact: bool,
}

impl Step {
    /// `14ms`, `52s ago` or nothing.
    pub fn time_in_words(&self) -> String {
        match self.milliseconds {
            None => String::new(),
            Some(age) if (self.hop, self.state) == (Hop::Api, HopState::Done) => format!("{} ago", seconds(age / 1000)),
            Some(took) => span_in_words(took, self.exact),
        }
    }
}

/// Claims no more precision than the clocks that it came from.
pub fn span_in_words(milliseconds: u64, exact: bool) -> String {
    match milliseconds {
        0 if exact => "<1ms".into(),
        ..10_000 if exact => format!("{milliseconds}ms"),
        ..1000 => "<1s".into(),
        _ => seconds(milliseconds / 1000),
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub hop: Hop,
    pub cause: Cause,
    /// One sentence.
    pub summary: String,
    /// What to do. Lines that start with two spaces are commands to paste.
    pub fix: String,
    pub evidence: Vec<String>,
    /// The pods that it holds for, by name.
    pub pods: Vec<String>,
    /// Whether it may pass with nobody acting.
    #[serde(rename = "mayHeal")]
    pub may_heal: bool,
    /// Tells apart findings of one cause that are about different things.
    #[serde(skip)]
    pub(crate) about: String,
}

impl Finding {
    pub(crate) fn new(cause: Cause, summary: impl Into<String>, fix: impl Into<String>) -> Self {
        let summary = summary.into();
        Self {
            hop: cause.hop(),
            may_heal: cause.may_heal(),
            about: summary.clone(),
            cause,
            summary,
            fix: fix.into(),
            evidence: Vec::new(),
            pods: Vec::new(),
        }
    }

    pub(crate) fn shown_by(mut self, evidence: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let adds_something = |line: &String| !self.summary.contains(line);
        self.evidence.extend(evidence.into_iter().map(Into::into).filter(adds_something));
        self
    }

    pub(crate) fn at(self, hop: Hop) -> Self {
        Self { hop, ..self }
    }

    pub(crate) fn about(self, thing: &str) -> Self {
        Self { about: thing.into(), ..self }
    }

    pub(crate) fn for_pod(self, pod: &str) -> Self {
        Self { pods: vec![pod.into()], ..self }
    }

    pub(crate) fn healing(self, may_heal: bool) -> Self {
        Self { may_heal, ..self }
    }
}

/// The diagnosis of one object.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub verdict: Verdict,
    pub hops: Vec<Step>,
    /// The root cause comes first.
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    /// What could not be read, and why.
    pub unseen: Vec<String>,
    /// Over all of its current containers.
    pub restarts: i64,
    /// It is about a manifest, and says what would happen.
    #[serde(skip)]
    pub is_preview: bool,
}

impl Report {
    pub fn verdict_in_words(&self) -> &'static str {
        match (self.verdict, self.is_preview) {
            (Verdict::Serving, false) => "serving",
            (Verdict::Serving, true) => "would pass",
            (Verdict::Progressing, _) => "progressing",
            (Verdict::Unknown, _) => "cannot tell",
            (Verdict::Stopped, false) => "stopped",
            (Verdict::Stopped, true) => "would stop",
        }
    }

    /// Whether the pod itself is at fault, and not only what leads to it.
    pub(crate) fn blames(&self, pod: &str) -> bool {
        let holds = |finding: &Finding| finding.pods.binary_search_by(|other| other.as_str().cmp(pod)).is_ok();
        self.findings.iter().any(|finding| finding.hop < Hop::Service && holds(finding))
    }

    /// `stopped at readiness`.
    pub fn outcome(&self) -> String {
        let stop = self.findings.first().map(|root| format!(" at {}", root.hop.name())).unwrap_or_default();
        format!("{}{stop}", self.verdict_in_words())
    }

    /// One line on why it does not serve, with the hop if that is known.
    pub fn reason(&self) -> Option<(Option<Hop>, &str)> {
        let waiting = self.hops.iter().find(|step| step.state == HopState::Waiting);
        let root = self.findings.first().map(|root| (Some(root.hop), root.summary.as_str()));
        root.or(waiting.map(|step| (Some(step.hop), step.detail.as_str())))
            .or(self.unseen.first().map(|refusal| (None, refusal.as_str())))
    }

    /// `deployment/web`.
    pub fn title(&self) -> String {
        format!("{}/{}", self.kind.to_lowercase(), self.name)
    }
}

/// Diagnoses, worst first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reports(pub Vec<Report>);

impl Reports {
    pub fn verdict(&self) -> Verdict {
        self.0.iter().map(|report| report.verdict).max().unwrap_or_default()
    }
}
