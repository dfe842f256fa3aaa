//! Draws a view again whenever what it shows has changed.

use std::sync::Arc;

use anyhow::Result;
use coracle_model::ObjectKey;
use coracle_why::dossier::FleetQuery;
use coracle_why::live::{Look, Lookout, Mirror};
use coracle_why::{Inquiry, Reports, Subject, Target};
use futures::Stream;
use maud::Markup;
use tokio::sync::{Notify, watch};

use crate::view::{self, Scene};
use crate::{Lesson, Place};

type Overview = Option<Look<Result<Reports>>>;

pub(crate) struct Site {
    mirror: Arc<Mirror>,
    sends_requests: bool,
    lesson: Option<watch::Receiver<Lesson>>,
    /// Judged once for all who look, whatever they search for.
    overview: watch::Sender<Overview>,
    overview_is_wanted: Notify,
}

/// Where a view gets its facts.
enum Source {
    Overview(watch::Receiver<Overview>),
    Nodes(Lookout),
    Object(Lookout),
    Mistake(anyhow::Error),
}

/// One open page.
struct Viewer {
    site: Arc<Site>,
    place: Place,
    source: Source,
    lesson: Option<watch::Receiver<Lesson>>,
    shown: String,
}

impl Site {
    pub fn new(mirror: Arc<Mirror>, sends_requests: bool, lesson: Option<watch::Receiver<Lesson>>) -> Self {
        Self { mirror, sends_requests, lesson, overview: watch::Sender::default(), overview_is_wanted: Notify::new() }
    }

    pub fn scene(&self, place: &Place) -> Scene {
        Scene {
            place: Some(place.clone()),
            server: self.mirror.server().into(),
            scope: self.mirror.scope().into(),
            outage: self.mirror.outage().map(|status| status.to_string()),
            lesson: self.lesson.as_ref().map(|lesson| lesson.borrow().clone()),
        }
    }

    fn lookout(&self, subject: Subject, namespace: &str) -> Lookout {
        Lookout::new(
            &self.mirror,
            Inquiry { sends_requests: self.sends_requests, ..Inquiry::quiet(subject, namespace) },
        )
    }

    /// Looks once before the browser has come, and then only while someone is looking.
    pub async fn keep_overview(self: Arc<Self>) {
        let mut lookout = self.lookout(Subject::Everything, self.mirror.scope());
        loop {
            self.overview.send_replace(Some(lookout.reports().await));
            lookout.changed().await;
            while self.overview.receiver_count() == 0 {
                self.overview_is_wanted.notified().await;
            }
        }
    }

    /// Each frame is the whole of the page's body, and differs from the one before it.
    pub fn frames(self: Arc<Self>, place: Place) -> impl Stream<Item = String> + Send {
        let source = if !place.name.is_empty() {
            match format!("{}/{}", place.kind, place.name).parse::<Target>() {
                Ok(target) => Source::Object(self.lookout(Subject::Target(target), &place.namespace)),
                Err(mistake) => Source::Mistake(mistake),
            }
        } else if place.is_about_nodes() {
            Source::Nodes(self.lookout(Subject::Everything, ""))
        } else {
            let overview = self.overview.subscribe();
            self.overview_is_wanted.notify_one();
            Source::Overview(overview)
        };
        let viewer = Viewer { lesson: self.lesson.clone(), site: self, place, source, shown: String::new() };
        futures::stream::unfold(viewer, |mut viewer| async move { Some((viewer.next().await, viewer)) })
    }
}

impl Viewer {
    async fn next(&mut self) -> String {
        loop {
            if !self.shown.is_empty() {
                self.changed().await;
            }
            let frame = self.draw().await;
            if frame != self.shown {
                self.shown.clone_from(&frame);
                return frame;
            }
        }
    }

    async fn changed(&mut self) {
        let facts = async {
            match &mut self.source {
                // The site keeps the sender.
                Source::Overview(overview) => drop(overview.changed().await),
                Source::Nodes(lookout) | Source::Object(lookout) => lookout.changed().await,
                Source::Mistake(_) => std::future::pending().await,
            }
        };
        let lesson = async { self.lesson.as_mut()?.changed().await.ok() };
        tokio::select! {
            () = facts => {}
            Some(()) = lesson => {}
        }
    }

    async fn draw(&mut self) -> String {
        let (site, place) = (&self.site, &self.place);
        let framed = |main: &dyn Fn(&Scene) -> Markup| {
            let scene = site.scene(place);
            view::frame(&scene, main(&scene))
        };
        match &mut self.source {
            Source::Overview(overview) => {
                let look = overview.borrow_and_update();
                framed(&|scene| match &*look {
                    Some(Look { seen: Ok(reports), open }) if !reports.0.is_empty() || *open == 0 => {
                        view::overview(scene, &reports.0, *open)
                    }
                    Some(Look { seen: Err(error), .. }) => view::failure("The workloads cannot be listed", error),
                    _ => view::loading(),
                })
            }
            Source::Nodes(lookout) => {
                let query = FleetQuery {
                    search: place.search.trim().to_lowercase(),
                    pod: place.pod.split_once('/').map(|(namespace, name)| ObjectKey::new(namespace, name)),
                    skip: place.page * view::NODES_ON_A_PAGE,
                    limit: view::NODES_ON_A_PAGE,
                };
                let seen = lookout.fleet(&query).await.seen;
                framed(&|scene| match &seen {
                    Ok(fleet) => fleet.as_ref().map_or_else(view::loading, |fleet| view::nodes(scene, fleet)),
                    Err(error) => view::failure("The nodes and their pods cannot be read", error),
                })
            }
            Source::Object(lookout) => {
                let seen = lookout.dossier().await.seen;
                framed(&|scene| match (scene.refusal(), &seen) {
                    (Some(report), _) => view::workload(scene, &report.clone().into()),
                    (_, Ok(dossier)) => {
                        dossier.as_ref().map_or_else(view::loading, |found| view::workload(scene, found))
                    }
                    (_, Err(error)) => view::failure("It cannot be shown", error),
                })
            }
            Source::Mistake(mistake) => framed(&|_| view::failure("This link leads nowhere", mistake)),
        }
    }
}
