//! `report.html`: one page with no script and no link to anything that it needs.

mod causes;
mod graph;
mod matrix;
mod timeline;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use orphanproof_suites::outcome::Verdict;

use super::sections::{self, Block, Cell, Section};
use super::{DISCLAIMER, split_at_code};
use crate::report::{Named, Report, Since};
use crate::words;

pub fn render(report: &Report) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (report.title()) ": " (report.verdict.name()) " - orphanproof" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (header(report))
                main {
                    (section(sections::since(report)))
                    (causes::section(report))
                    (matrix::section(report))
                    (graph::section(report))
                    (section(sections::tested(report)))
                    (section(sections::coverage(report)))
                    (section(sections::notes(report)))
                    (provenance(report))
                }
                footer { (DISCLAIMER) }
            }
        }
    };
    page.into_string() + "\n"
}

/// A word in a coloured pill. The word is also the class that picks the colour.
fn pill(word: &str) -> Markup {
    html! { span class={ "pill " (word) } { (word) } }
}

fn mark(since: Since) -> Markup {
    html! { span class={ "pill " (since.name()) } { (since.word()) } }
}

/// Text in which backticks mark code.
fn with_code(text: &str) -> Markup {
    let pieces = split_at_code(text);
    html! { @for (at, piece) in pieces.iter().enumerate() { @if at % 2 == 1 { code { (piece) } } @else { (piece) } } }
}

fn cell(verdict: Option<Verdict>) -> Markup {
    html! { td { @if let Some(verdict) = verdict { (pill(&verdict.name())) } @else { "-" } } }
}

fn header(report: &Report) -> Markup {
    html! {
        header {
            p.brand { "orphanproof " span { "cleanup conformance report" } }
            h1 { (report.title()) " " (pill(&report.verdict.name())) }
            p.soft { (report.tally()) " · " (report.platform()) " · " (words::duration(report.duration_ms())) }
            (figures(report))
            .profiles {
                @for profile in &report.profiles {
                    div class={ "card " (profile.result.name()) } {
                        b { (profile.id) } " " strong { (profile.result.name()) }
                        p.soft { (profile.summary.as_deref().unwrap_or("every scenario that applies passed")) }
                    }
                }
            }
            dl.card.scope { @for (label, value) in report.scope() { dt { (label) } dd { (value) } } }
            @for concern in &report.concerns {
                p class={ "card prose concern " (concern.verdict.name()) } { (concern.reason) }
            }
        }
    }
}

fn figures(report: &Report) -> Markup {
    let (scenarios, coverage) = (&report.scenarios, &report.coverage);
    let (pairs, points) = (&coverage.version_pairs, &coverage.fault_points);
    let passed = |verdicts: Vec<Verdict>| (verdicts.iter().filter(|v| **v == Verdict::Pass).count(), verdicts.len());
    let exercised = coverage.kinds_installed.intersection(&coverage.kinds_exercised).count();
    let figures = [
        ("scenarios passed", passed(scenarios.iter().map(|scenario| scenario.verdict).collect())),
        ("cases passed", passed(report.cases().map(|(_, case)| case.verdict).collect())),
        ("version pairs passed", passed(pairs.iter().map(|pair| pair.verdict).collect())),
        ("fault points run", (points.iter().map(|p| p.run).sum(), points.iter().map(|p| p.existing).sum())),
        ("custom kinds exercised", (exercised, coverage.kinds_installed.len())),
    ];
    html! {
        ul.figures {
            @for (label, (some, all)) in figures { @if all > 0 { li { b { (some) } " of " (all) " " small { (label) } } } }
        }
    }
}

fn section(section: Option<Section>) -> Markup {
    let Some(Section { title, blocks }) = section else { return html! {} };
    html! { section.blocks { h2 { (title) } @for own in blocks { (block(own)) } } }
}

fn block(block: Block) -> Markup {
    let cell = |own: Cell| match own {
        Cell::Text(text) => html! { td { (text) } },
        Cell::Verdict(verdict) => cell(verdict),
    };
    match block {
        Block::Paragraph(text) => html! { p.soft { (with_code(&text)) } },
        Block::List(items) => html! { ul.card.notes { @for item in items { li.prose { (with_code(&item)) } } } },
        Block::Changes(causes) => html! {
            ul.card.changes { @for (since, text) in causes { li { (mark(since)) span { (with_code(&text)) } } } }
        },
        Block::Table(head, rows) => html! {
            .card.scroll {
                table {
                    tr { @for name in head { th { (name) } } }
                    @for row in rows { tr { @for own in row { (cell(own)) } } }
                }
            }
        },
    }
}

fn provenance(report: &Report) -> Markup {
    html! {
        section {
            h2 { "Provenance" }
            dl.card { @for (label, value) in report.provenance() { dt { (label) } dd { code { (value) } } } }
        }
    }
}
