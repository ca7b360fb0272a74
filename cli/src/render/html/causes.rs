//! A card for each cause.

use maud::{Markup, html};

use super::{mark, pill, timeline, with_code};
use crate::report::{Cause, Report};

/// The most findings that a card lists. `report.json` has all.
const MOST_FINDINGS: usize = 200;

pub fn section(report: &Report) -> Markup {
    html! {
        @if !report.causes.is_empty() {
            section {
                h2 { "Causes" }
                @for (index, cause) in report.causes.iter().enumerate() { (card(report, cause, index)) }
            }
        }
    }
}

fn card(report: &Report, cause: &Cause, index: usize) -> Markup {
    let (simplest, level) = (&cause.simplest, cause.simplest.level());
    let findings: Vec<_> = report.findings().filter(|found| found.cause == cause.id).collect();
    html! {
        article class={ "card finding " (level) } id={ "cause-" (index) } {
            h3 { (pill(&level)) " " @if let Some(since) = cause.since { (mark(since)) " " } b { (with_code(&cause.title)) } }
            p.prose { (simplest.finding.message) }
            (timeline::lanes(&simplest.finding))
            dl {
                dt { "remedy" } dd { p.prose { (with_code(&cause.remedy)) } }
                @for (label, text) in cause.facts(report, 4) { dt { (label) } dd { p.prose { (text) } } }
                @if let Some(retain) = &cause.retain { dt { "to keep it" } dd { pre.prose { (retain) } } }
                dt { "reproduce" } dd { pre.prose { (simplest.reproduce) } }
                dt { "id" } dd { code { (cause.id) } }
            }
            @if findings.len() > 1 {
                details.story {
                    summary { "Its " (findings.len()) " findings" }
                    ul {
                        @for found in findings.iter().take(MOST_FINDINGS) {
                            li.prose {
                                (pill(&found.level())) " " b { (found.finding.rule) } " in "
                                code { (report.runs[found.run].key.qualify(&found.case)) } ": " (found.finding.message)
                            }
                        }
                        @if findings.len() > MOST_FINDINGS { li { code { "report.json" } " has the rest." } }
                    }
                }
            }
        }
    }
}
