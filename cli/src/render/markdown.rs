//! `report.md`, for a release note or a job summary.

use std::collections::BTreeSet;
use std::fmt::{Formatter, Result};

use orphanproof_suites::identity::gist;
use orphanproof_suites::outcome::Verdict;

use super::{DISCLAIMER, cause, split_at_code, written};
use crate::report::{Named, Report, footprint};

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
        changes(f, report)?;
        causes(f, report)?;
        results(f, report)?;
        coverage(f, report)?;
        limits(f, report)?;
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

fn cell(verdict: Option<Verdict>) -> String {
    match verdict {
        Some(Verdict::Fail) => "**fail**".to_owned(),
        Some(other) => other.name(),
        None => "-".to_owned(),
    }
}

fn table(f: &mut Formatter, head: &[String], rows: impl Iterator<Item = Vec<String>>) -> Result {
    writeln!(f, "| {} |\n|{}", head.join(" | "), " --- |".repeat(head.len()))?;
    for row in rows {
        writeln!(f, "| {} |", row.join(" | "))?;
    }
    writeln!(f)
}

fn results(f: &mut Formatter, report: &Report) -> Result {
    writeln!(f, "### Results\n")?;
    let rows = report.profiles.iter().map(|profile| {
        let summary = text(profile.summary.as_deref().unwrap_or_default());
        vec![text(&profile.id), profile.result.name(), summary]
    });
    table(f, &["Profile", "Result", "Why"].map(String::from), rows)?;

    let runs = if report.runs.len() > 1 { &report.runs[..] } else { &[] };
    let mut head = ["Scenario", "Verdict"].map(String::from).to_vec();
    head.extend(runs.iter().map(|run| text(&run.key.label())));
    head.push("Cases".to_owned());
    let rows = report.scenarios.iter().map(|scenario| {
        let mut row = vec![text(&scenario.id), cell(Some(scenario.verdict))];
        row.extend((0..runs.len()).map(|run| cell(scenario.verdict_in(run))));
        row.push(scenario.tally());
        row
    });
    table(f, &head, rows)?;

    let mut said = BTreeSet::new();
    for (scenario, (reason, _)) in
        report.scenarios.iter().flat_map(|it| it.reasons().into_iter().take(3).map(move |reason| (it, reason)))
    {
        for line in reason.lines().filter(|line| said.insert(gist(line))) {
            writeln!(f, "- {}: {}", text(&scenario.id), prose(line))?;
        }
    }
    if said.is_empty() { Ok(()) } else { writeln!(f) }
}

fn changes(f: &mut Formatter, report: &Report) -> Result {
    let Some((version, comparison)) = report.previous_version().zip(report.comparison()) else { return Ok(()) };
    writeln!(f, "### Since {}\n\n{}\n", text(version), text(&comparison))?;
    let changes = report.changes();
    for (since, cause) in changes.iter().take(MOST_CAUSES) {
        writeln!(f, "- **{}** {}: {}", since.word(), cause.severity.name(), prose(&cause.title))?;
    }
    if changes.is_empty() { Ok(()) } else { writeln!(f) }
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

fn coverage(f: &mut Formatter, report: &Report) -> Result {
    let coverage = &report.coverage;
    let versions = coverage.versions();
    let tested = footprint::summary(report);
    if !coverage.is_empty() || !tested.is_empty() {
        writeln!(f, "### Coverage\n")?;
    }
    tested.iter().try_for_each(|line| writeln!(f, "{}\n", prose(line)))?;
    if let Some(kinds) = coverage.kinds() {
        writeln!(f, "{}.\n", text(&kinds))?;
    }
    if !versions.is_empty() {
        let head = ["From, to"].iter().chain(&versions).map(|name| text(name));
        let rows = versions.iter().map(|from| {
            let cells = versions.iter().map(|to| cell(coverage.switch(from, to)));
            [text(from)].into_iter().chain(cells).collect()
        });
        table(f, &head.collect::<Vec<_>>(), rows)?;
    }
    if !coverage.fault_points.is_empty() {
        let head = ["Fault points", "Existing", "Run", "Unreached", "Capped"];
        let rows = coverage.fault_points.iter().map(|points| {
            let counts = points.counts().map(|count| count.to_string());
            [text(&points.scenario)].into_iter().chain(counts).collect()
        });
        table(f, &head.map(String::from), rows)?;
    }
    Ok(())
}

fn limits(f: &mut Formatter, report: &Report) -> Result {
    let notes = report.caveats().into_iter();
    let notes: Vec<String> = notes.map(|note| format!("- {}", prose(&note))).collect();
    if notes.is_empty() {
        return Ok(());
    }
    writeln!(f, "### Notes\n\n{}\n", notes.join("\n"))
}
