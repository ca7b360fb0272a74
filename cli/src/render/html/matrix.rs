//! The table of scenarios and their cases.

use maud::{Markup, html};

use super::{cell, pill, with_code};
use crate::render::sections::reasons;
use crate::report::{Named, Report, ScenarioReport};
use crate::words;

pub fn section(report: &Report) -> Markup {
    let runs = if report.runs.len() > 1 { &report.runs[..] } else { &[] };
    html! {
        section {
            h2 { "Scenarios" }
            .card.scroll {
                table.matrix {
                    tr {
                        th { "Scenario" }
                        @if runs.is_empty() { th { "Verdict" } }
                        @for run in runs { th { (run.key.label()) } }
                        th.cases { "Cases" }
                    }
                    @for scenario in &report.scenarios {
                        tr {
                            td { b { (scenario.id) } " " small { (scenario.profile) } p.soft.about { (scenario.description) } }
                            @if runs.is_empty() { (cell(Some(scenario.verdict))) }
                            @for run in 0..runs.len() { (cell(scenario.verdict_in(run))) }
                            td.cases { (cases(report, scenario)) }
                        }
                    }
                }
            }
        }
    }
}

fn cases(report: &Report, scenario: &ScenarioReport) -> Markup {
    html! {
        @if !scenario.cases.is_empty() {
            details {
                summary {
                    span.dots {
                        @for case in &scenario.cases {
                            i class=(case.verdict.name()) title={ (case.id) ": " (case.verdict.name()) } {}
                        }
                    }
                    " " (scenario.tally())
                }
                ul {
                    @for case in &scenario.cases {
                        li {
                            (pill(&case.verdict.name())) " " code { (report.runs[case.run].key.qualify(&case.id)) } " "
                            small { (words::duration(case.duration_ms)) }
                        }
                    }
                }
            }
        }
        @for (index, cause) in report.causes.iter().enumerate() {
            @if scenario.findings.iter().any(|found| found.cause == cause.id) {
                a class=(cause.simplest.level()) href={ "#cause-" (index) } { (cause.title) } " "
            }
        }
        @for reason in reasons(report, [scenario], |_, _| true) { p.soft.prose { (with_code(&reason.text)) } }
    }
}
