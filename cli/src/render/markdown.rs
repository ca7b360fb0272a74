//! `report.md`, for a release note or a job summary.

use std::fmt::{Formatter, Result};

use orphanproof_suites::outcome::Verdict;

use super::sections::{self, Block, Cell, Section};
use super::{DISCLAIMER, cause, split_at_code, written};
use crate::report::{Named, Report};

/// A job summary may not exceed a megabyte.
const MOST_CAUSES: usize = 50;

pub fn render(report: &Report) -> String {
    written(|f| {
        writeln!(f, "## Cleanup conformance of {}\n", text(&report.title()))?;
        let (verdict, platform) = (report.verdict.name(), text(&report.platform()));
        writeln!(f, "**{verdict}**: {}. {platform}.\n", report.tally())?;
        for (label, value) in report.scope() {
            writeln!(f, "- **{label}:** {}", text(&value))?;
        }
        writeln!(f)?;
        for concern in &report.concerns {
            writeln!(f, "{}\n", block(&concern.reason))?;
        }
        section(f, sections::since(report))?;
        causes(f, report)?;
        section(f, profiles(report))?;
        for part in [sections::scenarios, sections::tested, sections::coverage, sections::notes] {
            section(f, part(report))?;
        }
        writeln!(f, "### Provenance\n")?;
        for (label, value) in report.provenance() {
            writeln!(f, "- {label}: {}", code(&value))?;
        }
        writeln!(f, "\n_{DISCLAIMER}_")
    })
}

/// Text that makes no markup, link or mention.
fn text(raw: &str) -> String {
    escape(raw.trim())
}

/// Like [`text`], but backticks mark code, in which nothing is markup either. Not for a table, where `|` would be.
fn prose(raw: &str) -> String {
    let pieces = split_at_code(raw.trim()).into_iter().enumerate();
    pieces.map(|(at, piece)| if at % 2 == 1 { code(&piece.replace('\n', " ")) } else { escape(piece) }).collect()
}

fn escape(raw: &str) -> String {
    let mut escaped = String::new();
    for c in raw.chars() {
        match c {
            '\n' => escaped.push(' '),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '@' | '#' => escaped.extend(['\\', c].into_iter().chain("&#8288;".chars())),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped.replace("://", "\\://").replace("www.", "www\\.")
}

/// A run of backticks that `raw` cannot close.
fn fence(raw: &str, least: usize) -> String {
    let longest = raw.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn code(raw: &str) -> String {
    let fence = fence(raw, 1);
    let pad = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{pad}{raw}{pad}{fence}")
}

fn block(raw: &str) -> String {
    let fence = fence(raw, 3);
    format!("{fence}text\n{}\n{fence}", raw.trim_end())
}

fn section(f: &mut Formatter, section: Option<Section>) -> Result {
    let Some(Section { title, blocks }) = section else { return Ok(()) };
    writeln!(f, "### {}\n", text(&title))?;
    let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let cell = |cell: &Cell| match cell {
        Cell::Text(raw) => text(raw),
        Cell::Verdict(Some(Verdict::Fail)) => "**fail**".to_owned(),
        Cell::Verdict(verdict) => verdict.map_or("-".to_owned(), |verdict| verdict.name()),
    };
    for block in blocks {
        let lines: Vec<String> = match block {
            Block::Paragraph(raw) => vec![prose(&raw)],
            Block::List(items) => items.iter().map(|item| format!("- {}", prose(item))).collect(),
            Block::Changes(all) => {
                all.iter().map(|(since, it)| format!("- **{}** {}", since.word(), prose(it))).collect()
            }
            Block::Table(head, rows) => {
                let head = [head.iter().map(|name| text(name)).collect(), vec!["---".to_owned(); head.len()]];
                head.into_iter().chain(rows.iter().map(|cells| cells.iter().map(cell).collect())).map(row).collect()
            }
        };
        writeln!(f, "{}\n", lines.join("\n"))?;
    }
    Ok(())
}

fn profiles(report: &Report) -> Option<Section> {
    let rows = report.profiles.iter().map(|profile| {
        [profile.id.clone(), profile.result.name(), profile.summary.clone().unwrap_or_default()].map(Cell::Text).into()
    });
    Section::new("Results", [Block::Table(["Profile", "Result", "Why"].map(String::from).into(), rows.collect())])
}

fn causes(f: &mut Formatter, report: &Report) -> Result {
    for cause in report.causes.iter().take(MOST_CAUSES) {
        writeln!(f, "### {}: {}\n", cause.simplest.level(), prose(&cause.title))?;
        writeln!(f, "{}\n", prose(&cause.simplest.finding.message))?;
        for (label, fact) in cause.facts(report, 3).into_iter().chain([("remedy", cause.remedy.clone())]) {
            writeln!(f, "- **{label}:** {}", prose(&fact))?;
        }
        writeln!(f, "\n<details><summary>Timeline, and how to reproduce it</summary>\n")?;
        writeln!(f, "{}\n\n</details>\n", block(&cause::plain(report, cause)))?;
    }
    match report.causes.len().checked_sub(MOST_CAUSES) {
        Some(rest @ 1..) => writeln!(f, "`report.html` has {rest} more.\n"),
        _ => Ok(()),
    }
}
