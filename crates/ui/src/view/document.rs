//! What surrounds a view: the document, its header and its banners.

use coracle_why::Page;
use coracle_why::dossier::Dossier;
use coracle_why::render::printable;
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::parts::icon;
use super::{Scene, lesson, loading, overview, records, workload};
use crate::Place;

pub(crate) const STYLE: &str = concat!(
    include_str!("../../assets/base.css"),
    include_str!("../../assets/overview.css"),
    include_str!("../../assets/workload.css"),
    include_str!("../../assets/charts.css"),
);
pub(crate) const ICON: &str = include_str!("../../assets/icon.svg");
const SHAPES: &str = include_str!("../../assets/shapes.svg");
/// A file runs no script and loads nothing.
const FILE_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";
/// So that a file about a whole cluster stays one that can be attached.
pub(super) const REPORTS_IN_A_FILE: usize = 50;

const KEYS: [(&str, &str); 7] = [
    ("/", "Search"),
    ("j k", "Next and previous row or section"),
    ("Enter", "Open it"),
    ("w", "Workloads"),
    ("n", "Nodes"),
    ("t", "Light or dark"),
    ("?", "These keys"),
];

/// As in the terminal, control characters and those that reorder a line are replaced.
fn finished(markup: &Markup) -> String {
    printable(&markup.0)
}

fn document(title: &str, head: &Markup, body: &Markup) -> String {
    finished(&html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Coracle" }
                (head)
            }
            body { (PreEscaped(SHAPES)) (body) }
        }
    })
}

fn brand() -> Markup {
    html! { span.brand { (PreEscaped(ICON)) "coracle" } }
}

fn file(title: &str, server: &str, main: &Markup) -> String {
    let head = html! {
        meta http-equiv="Content-Security-Policy" content=(FILE_POLICY);
        style { (PreEscaped(STYLE)) }
    };
    let body = html! {
        header.top { (brand()) span.source { (server) } span.stamp { (Timestamp::now().strftime("%F %T UTC")) } }
        main { (main) }
    };
    document(title, &head, &body) + "\n"
}

/// One self-contained document. With `is_about_one` unset, it opens with a line for each object.
pub fn report_file(dossiers: &[Dossier], is_about_one: bool, server: &str) -> String {
    let scene = Scene::default();
    if let ([only], true) = (dossiers, is_about_one) {
        return file(&format!("{}: {}", only.report.title(), only.report.outcome()), server, &workload(&scene, only));
    }
    let reports: Vec<_> = dossiers.iter().map(|dossier| dossier.report.clone()).collect();
    let main = html! {
        (overview(&scene, &reports, 0))
        @for dossier in dossiers.iter().take(REPORTS_IN_A_FILE) { (workload(&scene, dossier)) }
    };
    file("Workloads", server, &main)
}

pub fn history_file(page: &Page, server: &str) -> String {
    file("History", server, &html! { h1 { "History" } section.card { (records::history(page, usize::MAX)) } })
}

pub(crate) fn live_document(scene: &Scene) -> String {
    let head = html! {
        link rel="stylesheet" href="page.css";
        link rel="icon" href="icon.svg";
        script type="module" src="page.js" {}
    };
    let body = html! {
        div #app { (app(scene, &loading())) }
        noscript { p.banner { "This page needs JavaScript. " code { "coracle why -o html" } " writes one that does not." } }
        dialog #keys aria-labelledby="keys-title" {
            h2 #keys-title { "Keys" }
            dl { @for (keys, effect) in KEYS { dt { @for key in keys.split(' ') { kbd { (key) } } } dd { (effect) } } }
            button data-action="keys" { "Close" }
        }
    };
    document("Loading", &head, &body)
}

pub(crate) fn frame(scene: &Scene, main: Markup) -> String {
    finished(&app(scene, &main))
}

fn app(scene: &Scene, main: &Markup) -> Markup {
    let on_nodes = scene.place.as_ref().is_some_and(Place::is_about_nodes);
    let tabs = [("workloads", "Workloads", Place::default(), !on_nodes), ("nodes", "Nodes", Place::nodes(), on_nodes)];
    html! {
        header.top {
            (brand())
            nav aria-label="Views" {
                @for (id, label, place, is_here) in tabs {
                    a id={ "to-" (id) } href=[scene.link(place)] aria-current=[is_here.then_some("page")] { (label) }
                }
            }
            span.source { (scene.server) }
            span.link.cut[scene.outage.is_some()] {
                span.is-live { (icon("done")) "Live" }
                span.is-loading { (icon("waiting")) "Loading" }
                span.is-lost { (icon("stopped")) "Disconnected" }
            }
            button.tool data-action="theme" aria-label="Light or dark" title="Light or dark (t)" { (icon("theme")) }
            button.tool data-action="keys" aria-label="Keys" title="Keys (?)" { (icon("keys")) }
        }
        p #lost .banner role="alert" {
            (icon("stopped"))
            span { strong { "Disconnected from coracle." } " This view is no longer updated. If the command has ended, run it again and open its new link." }
        }
        @if let Some(outage) = &scene.outage {
            p #outage .banner role="alert" {
                (icon("stopped"))
                span { strong { "The cluster does not answer." } " This is what was last seen, and it is being tried again. " small { (outage) } }
            }
        }
        main #main .stale[scene.outage.is_some()] { (lesson::task(scene)) (main) }
    }
}
