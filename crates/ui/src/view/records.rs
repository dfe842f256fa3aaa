//! What the cluster wrote down: Events, history, logs and annotations.

use coracle_why::dossier::{ContainerLog, Dossier, Event};
use coracle_why::{Page, count};
use jiff::Timestamp;
use maud::{Markup, html};

use super::Scene;
use super::parts::{icon, mark, section};

const NEWEST_ENTRIES: usize = 100;

pub fn all(scene: &Scene, dossier: &Dossier) -> Markup {
    let history = match &dossier.history {
        Some(page) => history(page, NEWEST_ENTRIES),
        None => none("No history could be read. Only Coracle keeps one."),
    };
    let annotations = html! { dl.pairs { @for (key, value) in &dossier.annotations { dt { (key) } dd { (value) } } } };
    html! {
        (section("events", "Events", &format!("{}, oldest first, in UTC", dossier.events.len()), true, &events(&dossier.events)))
        @if dossier.pods > 0 { (section("logs", "Logs", "the last lines, with Secrets taken out", true, &logs(&dossier.logs))) }
        @if !scene.hides_diagnosis() { (section("history", "History", "also of pods that are gone", false, &history)) }
        @if !dossier.annotations.is_empty() {
            (section("annotations", "Annotations", &dossier.annotations.len().to_string(), false, &annotations))
        }
    }
}

fn none(words: &str) -> Markup {
    html! { p.aside { (words) } }
}

/// With its day, if that is not today.
fn moment(at: Timestamp) -> Markup {
    let day = |at: Timestamp| at.strftime("%F").to_string();
    html! { time datetime=(at) { @if day(at) != day(Timestamp::now()) { (day(at)) " " } (at.strftime("%T%.3f")) } }
}

fn events(events: &[Event]) -> Markup {
    if events.is_empty() {
        return none("There are none. They expire after about an hour.");
    }
    html! {
        div.tail tabindex="0" { ol.timeline {
            @for event in events {
                li.warned[event.is_warning] {
                    (moment(event.at))
                    strong {
                        @if event.is_warning { (icon("warning")) span.unseen { "warning: " } } @else { (icon("dot")) }
                        (event.reason)
                    }
                    span.object { (event.object) }
                    div {
                        (event.message)
                        @if let Some(last) = event.last { " " span.tag { (count(event.count, "time")) ", last at " (last.strftime("%T")) } }
                    }
                }
            }
        } }
    }
}

pub fn history(page: &Page, newest: usize) -> Markup {
    let skipped = page.items.len().saturating_sub(newest);
    html! {
        @if page.items.is_empty() { (none("Nothing has happened here.")) }
        @if page.more || skipped > 0 { p.aside { "For earlier entries, use " code { "coracle why --history --tail" } "." } }
        ol.timeline {
            @for entry in page.items.iter().skip(skipped) {
                li {
                    (moment(entry.at))
                    strong { (mark(entry.state)) (entry.hop.name()) }
                    span.object title=(entry.namespace) { (entry.object) }
                    div { (entry.detail) @if !entry.log.is_empty() { pre { (entry.log.join("\n")) } } }
                }
            }
        }
        @for refusal in &page.unseen { (none(refusal)) }
    }
}

fn logs(logs: &[ContainerLog]) -> Markup {
    html! {
        @if logs.is_empty() { (none("No container has run yet.")) }
        @for log in logs {
            @let run = if log.previous { "previous" } else { "current" };
            @let is_first_pod = logs.first().is_some_and(|first| first.pod == log.pod);
            details.log data-key={ (log.pod) "/" (log.container) "/" (run) } open[is_first_pod] {
                summary { strong { (log.container) } " " span.object { (log.pod) } " " span.tag { (run) } }
                @match &log.lines {
                    Some(lines) if lines.is_empty() => (none("It has printed nothing.")),
                    Some(lines) => div.tail tabindex="0" { pre { (lines.join("\n")) } },
                    None => (none("This log is not available.")),
                }
            }
        }
    }
}
