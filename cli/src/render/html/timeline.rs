//! A finding's timeline, with a lane for each object.
//!
//! Each moment gets a column of its own: on a scale of time, all but the deadline would overlap.

use maud::{Markup, html};
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_suites::outcome::{Finding, Moment, MomentKind};

use crate::report::Named;
use crate::words;

pub fn lanes(finding: &Finding) -> Markup {
    let moments = &finding.timeline;
    let mut objects = words::distinct(moments.iter().map(|moment| moment.object.as_ref()));
    objects.sort_by_key(Option::is_none);
    html! {
        @if !moments.is_empty() {
            .scroll {
                table.lanes {
                    tr { td {} @for moment in moments { th scope="col" { (words::duration(moment.at_ms)) } } }
                    @for object in objects { (lane(finding, object)) }
                }
            }
            @if let Some(moment) = finding.decisive.and_then(|at| moments.get(at)) {
                p.story { b { "Decisive: " } (in_words(moment)) }
            }
            details.story {
                summary { "The timeline in words" }
                ul { @for moment in moments { li { (in_words(moment)) } } }
            }
        }
    }
}

fn in_words(moment: &Moment) -> Markup {
    html! {
        small { (words::duration(moment.at_ms)) } " "
        @if let Some(object) = &moment.object { code { (object) } " " }
        (moment.text)
    }
}

fn lane(finding: &Finding, object: Option<&ObjectRef>) -> Markup {
    let is_own = |moment: &&Moment| moment.object.as_ref() == object;
    let mut state = match finding.timeline.iter().find(is_own).map(|first| first.kind) {
        _ if object.is_none() => "up",
        Some(MomentKind::Created) => "absent",
        _ => "alive",
    };
    let cell = |(at, moment): (usize, &Moment)| {
        let (before, own) = (state, Some(moment).filter(is_own));
        state = match own.map(|moment| moment.kind) {
            Some(MomentKind::Created) => "alive",
            Some(MomentKind::DeletionTimestamp) => "terminating",
            Some(MomentKind::Gone) => "absent",
            Some(MomentKind::ControllerDown) => "down",
            Some(MomentKind::ControllerUp) => "up",
            _ => state,
        };
        html! {
            td class={ "from-" (before) " to-" (state) @if moment.kind == MomentKind::Judged { " finish" } } {
                @if own.is_some() {
                    span class={ (moment.kind.name()) @if finding.decisive == Some(at) { " decisive" } } title=(moment.text) {
                        (moment.kind.name().replace('-', " "))
                    }
                }
            }
        }
    };
    let cells: Vec<_> = finding.timeline.iter().enumerate().map(cell).collect();
    html! {
        tr.blamed[object == Some(&finding.object)] {
            th scope="row" {
                @if let Some(object) = object { b { (object.kind) } " " code { (object.name) } } @else { b { "Controller and harness" } }
            }
            @for cell in cells { (cell) }
        }
    }
}
