//! Small pieces that the views share. A state always has a shape and a word, besides its colour.

use coracle_why::{HopState, Report, Verdict};
use maud::{Markup, html};

use super::Scene;
use crate::Place;

pub fn icon(shape: &str) -> Markup {
    html! { svg class={ "icon " (shape) } aria-hidden="true" { use href={ "#shape-" (shape) } {} } }
}

/// Also the name of its shape.
pub fn class_of(state: HopState) -> &'static str {
    match state {
        HopState::Done => "done",
        HopState::Waiting => "waiting",
        HopState::Stopped => "stopped",
        HopState::NotReached => "unreached",
    }
}

pub fn mark(state: HopState) -> Markup {
    let word = if state == HopState::NotReached { "not reached" } else { class_of(state) };
    html! { (icon(class_of(state))) span.unseen { (word) ": " } }
}

pub fn class_of_verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Serving => "done",
        Verdict::Progressing => "waiting",
        Verdict::Unknown => "unknown",
        Verdict::Stopped => "stopped",
    }
}

pub fn badge(class: &str, words: &str) -> Markup {
    html! { span class={ "badge " (class) } { (icon(class)) (words) } }
}

/// For an object's part of a page.
pub fn anchor(report: &Report) -> String {
    format!("{}.{}.{}", report.kind, report.namespace, report.name)
}

/// A link where there is somewhere to go, and else only its text.
pub fn linked(link: Option<String>, text: &str) -> Markup {
    html! { @if let Some(link) = link { a href=(link) { (text) } } @else { (text) } }
}

/// Sets what is between backticks as code.
pub fn prose(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub fn command(scene: &Scene, command: &str) -> Markup {
    html! { div.command { pre { (command) } @if scene.place.is_some() { button data-action="copy" { "Copy" } } } }
}

/// A section that can be folded away, and stays so through updates.
pub fn section(id: &str, title: &str, aside: &str, is_open: bool, body: &Markup) -> Markup {
    html! {
        details class={ "card " (id) } data-key=(id) open[is_open] {
            summary data-stop { h2 { (title) } span.aside { (aside) } }
            (body)
        }
    }
}

pub fn empty(title: &str, advice: &str) -> Markup {
    html! { div.empty { (icon("unreached")) h2 { (title) } p { (prose(advice)) } } }
}

pub fn loading() -> Markup {
    html! { div.empty.loading role="status" { (icon("waiting")) h2 { "Reading the cluster…" } } }
}

pub fn failure(title: &str, error: &anyhow::Error) -> Markup {
    html! { div.empty role="alert" data-title=(title) { (icon("unknown")) h1 { (title) } p { (format!("{error:#}")) } } }
}

pub fn search_box(id: &str, label: &str, place: &Place) -> Markup {
    html! {
        label.search {
            (icon("search"))
            input id=(id) type="search" value=(place.search) placeholder=(label) aria-label=(label) autocomplete="off" spellcheck="false";
            kbd aria-hidden="true" { "/" }
        }
    }
}

/// Nothing if all fit on the first page.
pub fn pager(scene: &Scene, total: usize, on_a_page: usize) -> Markup {
    let page = scene.place.as_ref().map_or(0, |place| place.page);
    let turn = |page| scene.place.clone().and_then(|place| scene.link(Place { page, ..place }));
    let (first, last) = ((page * on_a_page + 1).min(total), ((page + 1) * on_a_page).min(total));
    html! {
        @if total > on_a_page || page > 0 {
            nav.pager aria-label="Pages" {
                span { (first) "–" (last) " of " (total) }
                @if let Some(link) = page.checked_sub(1).and_then(turn) { a.button href=(link) { "Previous" } }
                @if let Some(link) = turn(page + 1).filter(|_| last < total) { a.button href=(link) { "Next" } }
            }
        }
    }
}

/// A length in a drawing, as a share of its width.
pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}%", if whole > 0.0 { (100.0 * part / whole).clamp(0.0, 100.0) } else { 0.0 })
}
