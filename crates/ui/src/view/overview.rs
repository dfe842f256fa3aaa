//! All workloads with their verdicts, worst first.

use coracle_why::{Hop, Report, Verdict, count};
use maud::{Markup, html};

use super::Scene;
use super::document::REPORTS_IN_A_FILE;
use super::parts::{anchor, badge, class_of, class_of_verdict, empty, icon, pager, search_box};
use crate::Place;

const ROWS_ON_A_PAGE: usize = 100;
const ROWS_IN_A_FILE: usize = 2000;
const VERDICTS: [(Verdict, &str); 4] = [
    (Verdict::Stopped, "stopped"),
    (Verdict::Unknown, "unknown"),
    (Verdict::Progressing, "progressing"),
    (Verdict::Serving, "serving"),
];
const HOPS: [Hop; 8] =
    [Hop::Api, Hop::Controller, Hop::Scheduler, Hop::Node, Hop::Container, Hop::Readiness, Hop::Service, Hop::Ingress];

fn matches(scene: &Scene, report: &Report, words: &[&str]) -> bool {
    let mut text = format!("{}/{} {}", report.namespace, report.title(), report.verdict_in_words());
    if !scene.hides_diagnosis() {
        text.extend(
            report
                .findings
                .iter()
                .map(|found| format!(" {} {} {}", found.hop.name(), found.cause.code(), found.summary)),
        );
    }
    let text = text.to_lowercase();
    words.iter().all(|word| text.contains(word))
}

/// `open` counts the reads that are still under way.
pub fn overview(scene: &Scene, reports: &[Report], open: usize) -> Markup {
    let place = scene.place.clone().unwrap_or_default();
    let search = place.search.to_lowercase();
    let words: Vec<_> = search.split_whitespace().collect();
    let found: Vec<_> = reports.iter().filter(|report| words.is_empty() || matches(scene, report, &words)).collect();
    let only = VERDICTS.into_iter().find(|(_, word)| *word == place.verdict).map(|(verdict, _)| verdict);
    let listed: Vec<_> = found.iter().filter(|report| only.is_none_or(|only| report.verdict == only)).collect();
    let on_a_page = if scene.place.is_some() { ROWS_ON_A_PAGE } else { ROWS_IN_A_FILE };
    html! {
        div.heading data-title="Workloads" {
            div {
                h1 { "Workloads" }
                p.aside {
                    (count(reports.len(), "object"))
                    @if !scene.scope.is_empty() { " in namespace " (scene.scope) }
                    ", worst first"
                    @if open > 0 { " · " (count(open, "check")) " to go" }
                }
            }
            @if scene.place.is_some() { (search_box("find-workloads", "Search by name or cause", &place)) }
        }
        nav.tallies aria-label="Verdicts" {
            @for (verdict, word) in VERDICTS {
                @let number = found.iter().filter(|report| report.verdict == verdict).count();
                @let is_chosen = only == Some(verdict);
                @let to = Place { verdict: if is_chosen { "" } else { word }.into(), page: 0, ..place.clone() };
                @let class = class_of_verdict(verdict);
                a id={ "tally-" (word) } class={ "card " (class) @if number == 0 { " none" } } href=[scene.link(to)] aria-current=[is_chosen.then_some("true")] {
                    (icon(class)) strong { (number) } " " span { (word) }
                }
            }
        }
        @if reports.is_empty() {
            (empty("Nothing runs here", "A workload shows up as soon as it is applied. Try `kubectl create deployment hello --image=coracle.local/hello` on Coracle."))
        } @else if listed.is_empty() {
            (empty("Nothing matches", "Try fewer words, or another verdict."))
        } @else {
            ol #rows .card.rows {
                @for (rank, report) in listed.iter().enumerate().skip(place.page * on_a_page).take(on_a_page) { (row(scene, rank, report)) }
            }
        }
        (pager(scene, listed.len(), on_a_page))
    }
}

fn row(scene: &Scene, rank: usize, report: &Report) -> Markup {
    let in_this_file = || (rank < REPORTS_IN_A_FILE).then(|| format!("#{}", anchor(report)));
    let link = scene.link_to(&report.kind, &report.namespace, &report.name).or_else(in_this_file);
    let summary = report.hops.iter().rfind(|step| !step.detail.is_empty()).map(|step| (None, step.detail.as_str()));
    html! {
        li data-key=(anchor(report)) {
            a.row data-stop href=[link.filter(|_| report.kind != "Namespace")] {
                (badge(class_of_verdict(report.verdict), report.verdict_in_words()))
                span.who {
                    strong { @if report.name.is_empty() { "All namespaces" } @else { (report.name) } }
                    small { (report.kind) @if !report.namespace.is_empty() { " in " (report.namespace) } }
                }
                @if scene.hides_diagnosis() {
                    span.why { "The diagnosis is hidden." }
                } @else {
                    span.track aria-hidden="true" {
                        @for hop in HOPS {
                            @let step = report.hops.iter().find(|step| step.hop == hop);
                            i class=[step.map(|step| class_of(step.state))] title=(hop.name()) {}
                        }
                    }
                    span.why {
                        @if let Some((hop, words)) = report.reason().or(summary) {
                            @if let Some(hop) = hop { b { (hop.name()) } " " }
                            (words)
                        }
                    }
                }
            }
        }
    }
}
