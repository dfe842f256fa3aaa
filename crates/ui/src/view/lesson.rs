//! A lab's task, and how the learner stands.

use maud::{Markup, html};

use super::Scene;
use super::parts::{badge, command, linked, prose};
use crate::{Place, Standing};

pub fn task(scene: &Scene) -> Markup {
    let Some((lesson, here)) = scene.lesson.as_ref().zip(scene.place.clone()) else { return html! {} };
    let class = match lesson.standing {
        Standing::Starting | Standing::Settling => "waiting",
        Standing::Broken | Standing::NotAccepted(_) => "stopped",
        Standing::Mended(_) => "done",
    };
    let (headline, more) = lesson.standing.in_words();
    html! {
        section #lesson .card.lesson aria-label="The exercise" {
            div {
                p.kind { "Exercise" }
                h2 { (linked(scene.link(lesson.place.clone()), &lesson.title)) }
                @for paragraph in lesson.task.lines() { p { (prose(paragraph)) } }
                (command(scene, &lesson.export))
            }
            div.standing {
                div #standing role="status" { (badge(class, headline)) p { (prose(more)) } }
                @if class != "done" {
                    a #reveal .button href=(Place { reveals: !here.reveals, ..here.clone() }.query()) {
                        @if here.reveals { "Hide the diagnosis" } @else { "Show the diagnosis" }
                    }
                }
            }
        }
    }
}
