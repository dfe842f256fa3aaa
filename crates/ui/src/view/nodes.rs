//! Each node's requested, used and allocatable amounts as bars, with a Pending pod's request beside them.

use coracle_why::dossier::{Fleet, Gauge, Machine};
use coracle_why::{amount, count};
use maud::{Markup, html};

use super::Scene;
use super::parts::{badge, empty, linked, pager, percent, search_box, section};
use crate::Place;

pub const NODES_ON_A_PAGE: usize = 48;
/// A request far past the node's size would leave the node a sliver.
const MOST_OVERHANG: f64 = 2.0;

pub fn nodes(scene: &Scene, fleet: &Fleet) -> Markup {
    let place = scene.place.clone().unwrap_or_default();
    html! {
        div.heading data-title="Nodes" {
            div { h1 { "Nodes" } p.aside { (count(fleet.matching, "node")) ". The scheduler counts what is requested, not what is used." } }
            (search_box("find-nodes", "Search by name", &place))
        }
        @if !fleet.pending.is_empty() {
            nav.pending aria-label="Pending pods" {
                span { "Pending pod to compare" }
                @for pod in &fleet.pending {
                    @let to = Place { pod: pod.to_string(), ..place.clone() };
                    a.button href=[scene.link(to)] aria-current=[(fleet.chosen.as_ref() == Some(pod)).then_some("true")] { (pod) }
                }
            }
        }
        @if !fleet.machines.is_empty() {
            (machines(scene, fleet))
        } @else if place.search.is_empty() && place.page == 0 {
            (empty("There are no nodes", "Pods stay Pending until one joins."))
        } @else {
            (empty("Nothing matches", "Try a shorter part of the name."))
        }
        (pager(scene, fleet.matching, NODES_ON_A_PAGE))
    }
}

pub fn beside_a_report(scene: &Scene, fleet: &Fleet) -> Markup {
    let pod = fleet.chosen.as_ref().map(ToString::to_string).unwrap_or_default();
    let aside = if pod.is_empty() { String::new() } else { format!("beside the Pending pod {pod}") };
    let body = html! {
        (machines(scene, fleet))
        @if fleet.matching > fleet.machines.len() {
            p.aside { (linked(scene.link(Place { pod, ..Place::nodes() }), &format!("There are {} nodes in all.", fleet.matching))) }
        }
    };
    section("room", "Room on the nodes", &aside, true, &body)
}

fn machines(scene: &Scene, fleet: &Fleet) -> Markup {
    let compares = fleet.chosen.is_some() && !scene.hides_diagnosis();
    html! {
        ul.machines { @for node in &fleet.machines { (machine(scene, node, compares)) } }
        p.legend {
            @for (class, words) in [("requested", "requested"), ("used", if fleet.has_metrics { "used" } else { "use is not reported" }), ("allocatable", "allocatable")] {
                span { svg aria-hidden="true" { rect class=(class) width="100%" height="100%" rx="2" {} } (words) }
            }
            @if compares { span { svg aria-hidden="true" { rect.asked width="100%" height="100%" rx="2" {} } "the Pending pod's request" } }
        }
    }
}

fn machine(scene: &Scene, node: &Machine, compares: bool) -> Markup {
    html! {
        li.card data-key=(node.name) {
            header {
                h3 { @if let Some(link) = scene.link_to("Node", "", &node.name) { a data-stop href=(link) { (node.name) } } @else { (node.name) } }
                @if !node.is_ready { (badge("stopped", "not ready")) }
                @else if !compares { (badge("done", "ready")) }
                @else if node.obstacles.is_empty() { (badge("done", "fits")) }
                @else { (badge("stopped", "does not fit")) }
            }
            @for one in &node.gauges { (gauge(one, if compares { one.asked } else { 0 })) }
            @if compares && !node.obstacles.is_empty() {
                ul.obstacles { @for obstacle in &node.obstacles { li { (obstacle) } } }
            } @else if !node.taints.is_empty() {
                p.aside { "Taints: " (node.taints.join(", ")) }
            }
        }
    }
}

fn gauge(gauge: &Gauge, asked: i64) -> Markup {
    let Gauge { resource, allocatable, requested, used, .. } = gauge;
    let (all, taken, wanted) = (*allocatable as f64, *requested as f64, asked as f64);
    let width = if all > 0.0 { (taken + wanted).clamp(all, all * MOST_OVERHANG) } else { wanted };
    let short = requested.saturating_add(asked).saturating_sub(*allocatable).min(asked).max(0);
    html! {
        div.gauge {
            strong { (resource) }
            span.figures {
                (amount(resource, *requested)) " of " (amount(resource, *allocatable)) @if resource != "pods" { " requested" }
                @if let Some(used) = used { ", " (amount(resource, *used)) " used" }
                @if short > 0 { b.short { (amount(resource, short)) " short" } }
                @else if asked > 0 { b { "+" (amount(resource, asked)) } }
            }
            svg aria-hidden="true" {
                rect.allocatable width=(percent(all, width)) y="3" height="14" rx="3" {}
                rect.requested width=(percent(taken, width)) y="3" height="14" rx="3" {}
                @if asked > short { rect.asked x=(percent(taken, width)) width=(percent((asked - short) as f64, width)) y="3" height="14" {} }
                @if short > 0 { rect.asked.short x=(percent(all, width)) width=(percent(width - all, width)) y="3" height="14" {} }
                @if let Some(used) = used { rect.used width=(percent(*used as f64, width)) y="8" height="4" rx="2" {} }
                @if short > 0 { line.brim x1=(percent(all, width)) x2=(percent(all, width)) y1="-1" y2="21" {} }
            }
        }
    }
}
