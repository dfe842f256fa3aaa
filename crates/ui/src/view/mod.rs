//! The page's markup, for the file and the live page alike.

mod document;
mod lesson;
mod nodes;
mod overview;
mod parts;
mod records;
mod waterfall;
mod workload;

use coracle_why::Report;

pub(crate) use self::document::{ICON, STYLE, frame, live_document};
pub use self::document::{history_file, report_file};
pub(crate) use self::nodes::{NODES_ON_A_PAGE, nodes};
pub(crate) use self::overview::overview;
pub(crate) use self::parts::{failure, loading};
pub(crate) use self::workload::workload;
use crate::{Lesson, Place, Standing};

/// What a view is drawn in.
#[derive(Default)]
pub(crate) struct Scene {
    /// `None` in a file, which leads nowhere.
    pub place: Option<Place>,
    pub server: String,
    /// The one namespace that is watched, or nothing for all.
    pub scope: String,
    /// Why the cluster cannot be watched just now.
    pub outage: Option<String>,
    pub lesson: Option<Lesson>,
}

impl Scene {
    fn link(&self, to: Place) -> Option<String> {
        self.place.as_ref().map(|here| Place { reveals: here.reveals, ..to }.query())
    }

    fn link_to(&self, kind: &str, namespace: &str, name: &str) -> Option<String> {
        self.link(Place::object(kind, namespace, name))
    }

    /// A hidden diagnosis is left out of the markup, and not only out of sight.
    fn hides_diagnosis(&self) -> bool {
        self.lesson.as_ref().is_some_and(|lesson| !matches!(lesson.standing, Standing::Mended(_)))
            && self.place.as_ref().is_some_and(|place| !place.reveals)
    }

    /// The report on this page's workload, if that is a lesson's and could not be applied.
    pub fn refusal(&self) -> Option<&Report> {
        let (lesson, here) = (self.lesson.as_ref()?, self.place.clone()?);
        lesson.refusal.as_ref().filter(|_| lesson.place == Place { reveals: false, ..here })
    }
}
