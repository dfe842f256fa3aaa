//! One object: its path from apply to request, its findings, and all that bears them out.

use coracle_why::dossier::{Dossier, Tier};
use coracle_why::{Finding, Hop, HopState, Report, Verdict, count, some_of};
use maud::{Markup, html};

use super::parts::{anchor, badge, class_of, class_of_verdict, command, icon, linked, mark, prose, section};
use super::{Scene, nodes, records, waterfall};

const MOST_FINDINGS: usize = 10;
const MOST_EVIDENCE: usize = 20;

pub fn workload(scene: &Scene, dossier: &Dossier) -> Markup {
    let (report, is_hidden) = (&dossier.report, scene.hides_diagnosis());
    let outcome = if is_hidden { report.verdict_in_words().into() } else { report.outcome() };
    html! {
        article id=(anchor(report)) data-title={ (report.title()) ": " (outcome) } {
            div.heading {
                div {
                    p.kind { (report.kind) @if !report.namespace.is_empty() { " in " (report.namespace) } }
                    h1 { (report.name) }
                }
                div.verdict role="status" { (badge(class_of_verdict(report.verdict), &outcome)) }
            }
            @if !is_hidden {
                (path(report))
                @for (rank, found) in report.findings.iter().take(MOST_FINDINGS).enumerate() { (finding(scene, rank, found)) }
                @if report.findings.len() > MOST_FINDINGS {
                    p.aside { "and " (report.findings.len() - MOST_FINDINGS) " more, which " code { "coracle why -o json" } " lists" }
                }
                (remarks("unknown", "Not seen", report.unseen.iter()))
            }
            (remarks("note", "Notes", report.notes.iter().filter(|_| !is_hidden).chain(&dossier.unseen)))
            @if let Some(fleet) = dossier.fleet.as_ref().filter(|_| !is_hidden) { (nodes::beside_a_report(scene, fleet)) }
            @if dossier.is_full {
                (section("objects", "Objects", &count(dossier.pods, "pod"), true, &chain(scene, report, &dossier.chain)))
                @if !is_hidden && !dossier.waterfall.is_empty() { (waterfall::waterfall(scene, dossier)) }
                (records::all(scene, dossier))
            }
        }
    }
}

fn path(report: &Report) -> Markup {
    let has_service = report.hops.iter().any(|step| step.hop >= Hop::Service);
    let arrival = if report.verdict == Verdict::Serving { "done" } else { "unreached" };
    html! {
        ol.card.path data-key="path" aria-label="The path from apply to request" {
            li.end.done { span.station { (icon("apply")) } strong { "apply" } }
            @for step in &report.hops {
                li class=(class_of(step.state)) data-key=(step.hop.name()) aria-current=[(step.state == HopState::Stopped).then_some("step")] {
                    span.station { (mark(step.state)) }
                    strong { (step.hop.name()) }
                    span.time { (step.time_in_words()) }
                    span.detail { (step.detail) }
                }
            }
            li class={ "end " (arrival) } { span.station { (icon("request")) } strong { @if has_service { "request" } @else { "result" } } }
        }
    }
}

fn finding(scene: &Scene, rank: usize, finding: &Finding) -> Markup {
    let pods =
        (!finding.pods.is_empty()).then(|| format!("{}: {}", count(finding.pods.len(), "pod"), some_of(&finding.pods)));
    let evidence: Vec<_> = pods.iter().chain(&finding.evidence).take(MOST_EVIDENCE).collect();
    html! {
        section.card.finding data-key={ "finding-" (rank) } {
            p.kind {
                @if rank == 0 { "Cause" } @else { "Also" }
                code { (finding.cause.code()) }
                @if finding.may_heal { span.aside { "may pass by itself" } }
            }
            h2 { (finding.summary) }
            div.halves {
                @if !evidence.is_empty() { div { h3 { "Evidence" } ul.evidence { @for line in evidence { li { (line) } } } } }
                div {
                    h3 { "Fix" }
                    @for line in finding.fix.lines() {
                        @if let Some(line) = line.strip_prefix("  ") { (command(scene, line)) } @else { p { (prose(line)) } }
                    }
                }
            }
        }
    }
}

fn remarks<'a>(shape: &str, title: &str, lines: impl Iterator<Item = &'a String>) -> Markup {
    let lines: Vec<_> = lines.take(MOST_EVIDENCE).collect();
    html! {
        @if !lines.is_empty() {
            section.card.remarks data-key=(shape) { h2 { (icon(shape)) (title) } ul { @for line in lines { li { (line) } } } }
        }
    }
}

fn chain(scene: &Scene, report: &Report, tiers: &[Tier]) -> Markup {
    html! {
        ol.chain {
            @for tier in tiers {
                li data-key=(tier.kind) {
                    h3 { (tier.kind) }
                    ul {
                        @for link in &tier.links {
                            @let to = scene.link_to(&tier.kind, &report.namespace, &link.name).filter(|_| tier.kind != "EndpointSlice");
                            // Where the mark stands would give the hop away.
                            @let state = (!scene.hides_diagnosis()).then_some(link.state);
                            li class=[state.map(class_of)] data-key=(link.name) {
                                @if let Some(state) = state { (mark(state)) }
                                div { strong { (linked(to, &link.name)) } small { (link.detail) } }
                            }
                        }
                    }
                    @if tier.more > 0 { p.aside { "and " (tier.more) " more" } }
                }
            }
        }
    }
}
