//! Footprints as graphs. The style sheet draws the edges, so a narrow screen can fold them.

use maud::{Markup, html};
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_suites::outcome::{Fate, FootprintItem};

use crate::report::footprint::{self, Node};
use crate::report::{Named, Report};
use crate::words;

pub fn section(report: &Report) -> Markup {
    html! {
        @for footprint in footprint::of(report) {
            @let having = |fate| footprint.case.footprint.iter().filter(|item| item.fate == fate).count();
            section {
                h2 { "Footprint of " (footprint.sample) }
                p.soft.lead {
                    "What existed because of it in "
                    code { (report.runs[footprint.case.run].key.qualify(&footprint.case.id)) } ": "
                    (having(Fate::Removed)) " removed, " (having(Fate::Retained)) " retained, "
                    (having(Fate::Left)) " left behind."
                }
                .card.scroll.graph { (branches(&footprint.roots, None)) }
            }
        }
    }
}

fn branches(nodes: &[Node], parent: Option<&ObjectRef>) -> Markup {
    html! {
        @if !nodes.is_empty() {
            ul { @for Node { item, children } in nodes { li { (node(item, parent)) (branches(children, Some(&item.object))) } } }
        }
    }
}

fn node(item: &FootprintItem, parent: Option<&ObjectRef>) -> Markup {
    let (object, is_shared) = (&item.object, !item.entries.is_empty());
    html! {
        div class={ "node " (item.fate.name()) @if is_shared { " shared" } } title=(object) {
            b { (object.kind) } " " code { (object.name) }
            // The garbage collector cannot follow an edge that leaves a namespace.
            @if parent.is_some_and(|parent| parent.namespace != object.namespace) {
                " " span { @if let Some(namespace) = &object.namespace { "in " (namespace) } @else { "cluster-scoped" } }
            }
            @match item.fate {
                Fate::Left if is_shared => { " " em { "entry left behind" } }
                Fate::Left => { " " em { "left behind" } }
                Fate::Retained => { " " em { "retained" } }
                Fate::Removed => {}
            }
            @if is_shared { " " small { "shared: " (words::some_of(&item.entries, 3)) } }
        }
    }
}
