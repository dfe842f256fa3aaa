//! Where each pod's time went, as bars on one scale.

use coracle_why::dossier::{Dossier, Journey};
use coracle_why::{Hop, HopState, count, span_in_words};
use maud::{Markup, html};

use super::Scene;
use super::parts::{class_of, linked, mark, percent, section};

const COLUMNS: [Hop; 4] = [Hop::Scheduler, Hop::Node, Hop::Container, Hop::Readiness];
/// A wait that has not ended would dwarf all that came before it. So it runs off the scale, which takes this share.
const SHARE_OF_THE_SCALE: f64 = 0.7;

fn finished(journey: &Journey) -> u64 {
    let done = journey.legs.iter().filter(|leg| leg.state == HopState::Done);
    journey.delay + done.map(|leg| leg.milliseconds).sum::<u64>()
}

pub fn waterfall(scene: &Scene, dossier: &Dossier) -> Markup {
    let journeys = &dossier.waterfall;
    let legs = || journeys.iter().flat_map(|journey| &journey.legs);
    let (longest, is_exact) = (journeys.iter().map(finished).max().unwrap_or_default(), legs().any(|leg| leg.exact));
    let share = if legs().all(|leg| leg.state == HopState::Done) { 1.0 } else { SHARE_OF_THE_SCALE };
    let width = longest.max(1) as f64 / share;
    let table = html! {
        table {
            thead {
                tr {
                    th scope="col" { "Pod" }
                    @for hop in COLUMNS { th.number scope="col" { i class={ "swatch " (hop.name()) } {} (hop.name()) } }
                    th.bars scope="col" {
                        svg role="img" aria-label="Time" {
                            text x="0" y="12" { "0" }
                            text x=(percent(share, 1.0)) y="12" text-anchor="end" { (span_in_words(longest, is_exact)) }
                            @if share < 1.0 { text x="100%" y="12" text-anchor="end" { "now" } }
                        }
                    }
                }
            }
            tbody {
                @for journey in journeys {
                    tr data-key=(journey.pod) {
                        th scope="row" { (linked(scene.link_to("Pod", &dossier.report.namespace, &journey.pod), &journey.pod)) }
                        @for hop in COLUMNS {
                            td.number {
                                @if let Some(leg) = journey.legs.iter().find(|leg| leg.hop == hop) {
                                    @if leg.state != HopState::Done { (mark(leg.state)) }
                                    (span_in_words(leg.milliseconds, leg.exact))
                                } @else { span.aside { "–" } }
                            }
                        }
                        td.bars { (bars(journey, width)) }
                    }
                }
            }
        }
    };
    let of_all = if dossier.pods > journeys.len() { format!("{} of ", journeys.len()) } else { String::new() };
    let aside = format!("{of_all}{}{}", count(dossier.pods, "pod"), if is_exact { "" } else { ", in whole seconds" });
    section("waterfall", "Where the time went", &aside, true, &table)
}

fn bars(journey: &Journey, width: f64) -> Markup {
    let starts =
        journey.legs.iter().scan(journey.delay, |at, leg| Some(std::mem::replace(at, *at + leg.milliseconds) as f64));
    html! {
        svg aria-hidden="true" {
            line.delay x1="0" x2=(percent(journey.delay as f64, width)) y1="50%" y2="50%" {}
            @for (leg, start) in journey.legs.iter().zip(starts) {
                @let (class, length) = match leg.state {
                    HopState::Done => (leg.hop.name(), (leg.milliseconds as f64).max(width / 200.0)),
                    state => (format!("open {}", class_of(state)), width - start),
                };
                rect class=(class) x=(percent(start, width)) width=(percent(length, width)) height="100%" rx="3" { title { (leg.hop.name()) } }
            }
        }
    }
}
