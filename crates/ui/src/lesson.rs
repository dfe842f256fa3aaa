//! What the page shows of a lab's exercise.

use coracle_why::Report;

use crate::Place;

#[derive(Clone, Debug, PartialEq)]
pub struct Lesson {
    pub title: String,
    /// A paragraph a line, with code in backticks.
    pub task: String,
    /// The command that points kubectl at the cluster.
    pub export: String,
    /// The page of the workload to mend.
    pub place: Place,
    pub standing: Standing,
    /// The diagnosis while the workload cannot even be applied.
    pub refusal: Option<Report>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// The fault has not shown yet.
    Starting,
    Broken,
    /// It serves, and must go on doing so for a moment.
    Settling,
    /// With the rule of the task that was broken.
    NotAccepted(String),
    /// With what there was to learn.
    Mended(String),
}

impl Standing {
    /// A headline, and what more there is to say.
    pub fn in_words(&self) -> (&'static str, &str) {
        match self {
            Self::Starting => ("Rolling out", ""),
            Self::Broken => ("Not serving", ""),
            Self::Settling => ("Serving", "Checking that it stays up."),
            Self::NotAccepted(rule) => ("Not accepted", rule),
            Self::Mended(moral) => ("Mended", moral),
        }
    }
}
