//! How much of the operator was tried: its kinds, its version pairs and its fault points.

use maud::{Markup, html};

use super::{cell, with_code};
use crate::report::{Coverage, Report, footprint};

pub fn section(report: &Report) -> Markup {
    let (coverage, tested) = (&report.coverage, footprint::summary(report));
    html! {
        @if !coverage.is_empty() || !tested.is_empty() {
            section {
                h2 { "Coverage" }
                @for line in &tested { p { (with_code(line)) } }
                .tables { (kinds(coverage)) (versions(coverage)) (fault_points(coverage)) }
            }
        }
    }
}

fn kinds(coverage: &Coverage) -> Markup {
    html! {
        @if !coverage.kinds_installed.is_empty() {
            ul.card.kinds {
                @for kind in &coverage.kinds_installed {
                    li {
                        code { (kind) } " "
                        @if coverage.kinds_exercised.contains(kind) {
                            span.pill.pass { "exercised" }
                        } @else {
                            span.pill.skipped { "not exercised" }
                        }
                    }
                }
            }
        }
    }
}

fn versions(coverage: &Coverage) -> Markup {
    let versions = coverage.versions();
    html! {
        @if !versions.is_empty() {
            .card.scroll {
                table {
                    tr { th { "From version" } @for to in &versions { th { "to " (to) } } }
                    @for from in &versions {
                        tr { td { b { (from) } } @for to in &versions { (cell(coverage.switch(from, to))) } }
                    }
                }
            }
        }
    }
}

fn fault_points(coverage: &Coverage) -> Markup {
    html! {
        @if !coverage.fault_points.is_empty() {
            .card.scroll {
                table {
                    tr { @for name in ["Fault points", "Existing", "Run", "Unreached", "Capped"] { th { (name) } } }
                    @for points in &coverage.fault_points {
                        tr { td { b { (points.scenario) } } @for count in points.counts() { td { (count) } } }
                    }
                }
            }
        }
    }
}
