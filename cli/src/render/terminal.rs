//! The report as a person reads it at the end of a run.

use std::fmt::{Formatter, Result};

use console::style;
use orphanproof_suites::outcome::{Fate, Verdict};

use super::cause::{self, Room};
use super::sections::{self, Block, Cell, Section};
use super::written;
use crate::gate::diff::{Diff, Distinct};
use crate::report::footprint::{self, Node};
use crate::report::{Conformance, Named, Report};
use crate::terminal::text::{colour, coloured, hanging, heading, write_table};
use crate::words;

/// The most lines of reasons for a missing verdict that are shown by default.
const MOST_REASONS: usize = 8;

pub fn render(report: &Report, verbose: bool) -> String {
    written(|f| {
        writeln!(f, "{} on {}", style(report.title()).bold(), report.platform())?;
        for cause in &report.causes {
            writeln!(f)?;
            cause::write(f, report, cause, if verbose { Room::AMPLE } else { Room::ONE_SCREEN })?;
        }
        section(f, sections::since(report))?;
        section(f, sections::tested(report))?;
        if verbose {
            footprints(f, report)?;
            section(f, sections::notes(report))?;
            section(f, sections::scenarios(report))?;
            section(f, sections::coverage(report))?;
        } else {
            notes(f, report)?;
            scenarios(f, report)?;
            section(f, Section::new("By run", (report.runs.len() > 1).then(|| sections::verdicts(report))))?;
        }
        conclusion(f, report)
    })
}

pub fn render_diff(diff: &Diff, new: &Report) -> String {
    let list = |f: &mut Formatter, title: &str, groups: &[Distinct]| {
        writeln!(f, "{}", style(format!("{title}: {}", groups.len())).bold())?;
        groups.iter().try_for_each(|Distinct { first, scenarios }| {
            let scenarios = words::some_of(words::distinct(scenarios), 4);
            let label = cause::label(new, first);
            writeln!(f, "  {label} {} in {scenarios}", style(&first.finding.object).bold())
        })
    };
    written(|f| {
        list(f, "New", &diff.new)?;
        list(f, "Fixed", &diff.fixed)?;
        list(f, "Unchanged", &diff.unchanged)?;
        if !diff.unchecked.is_empty() {
            list(f, "Not judged again", &diff.unchecked)?;
        }
        if diff.verdict == Verdict::Inconclusive {
            writeln!(f, "Part of the new report is inconclusive, and may hide more.")?;
        }
        Ok(())
    })
}

fn section(f: &mut Formatter, section: Option<Section>) -> Result {
    let Some(Section { title, blocks }) = section else { return Ok(()) };
    heading(f, title)?;
    let cell = |cell| match cell {
        Cell::Text(text) => text,
        Cell::Verdict(verdict) => coloured(verdict),
    };
    blocks.into_iter().enumerate().try_for_each(|(index, block)| match block {
        Block::Paragraph(text) => hanging(f, "  ", &text),
        Block::List(items) => items.iter().try_for_each(|item| hanging(f, "  - ", item)),
        Block::Changes(all) => {
            all.iter().try_for_each(|(since, it)| hanging(f, &format!("  {:<14}", since.word()), it))
        }
        Block::Table(head, rows) => {
            if index > 0 {
                writeln!(f)?;
            }
            let head = head.into_iter().map(|name| style(name).dim().to_string()).collect();
            let rows = rows.into_iter().map(|row| row.into_iter().map(cell).collect());
            write_table(f, &Vec::from_iter([head].into_iter().chain(rows)))
        }
    })
}

fn footprints(f: &mut Formatter, report: &Report) -> Result {
    footprint::of(report).iter().try_for_each(|footprint| {
        let case = report.runs[footprint.case.run].key.qualify(&footprint.case.id);
        heading(f, format!("Footprint of {}, in {case}", footprint.sample))?;
        footprint.roots.iter().try_for_each(|root| tree(f, root, "  ", "  "))
    })
}

fn tree(f: &mut Formatter, node: &Node, lead: &str, indent: &str) -> Result {
    write!(f, "{}{}", style(lead).dim(), node.item.object)?;
    if !node.item.entries.is_empty() {
        let entries = words::some_of(&node.item.entries, 3);
        write!(f, " {}", style(format!("(shared: {entries})")).dim())?;
    }
    match node.item.fate {
        Fate::Removed => writeln!(f)?,
        Fate::Retained => writeln!(f, "  {}", style("retained").cyan())?,
        Fate::Left => writeln!(f, "  {}", style("LEFT BEHIND").red().bold())?,
    }
    for (index, child) in node.children.iter().enumerate() {
        let last = index + 1 == node.children.len();
        let (branch, trunk) = if last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        tree(f, child, &(indent.to_owned() + branch), &(indent.to_owned() + trunk))?;
    }
    Ok(())
}

/// What a pass does not prove is never left to `--verbose`.
fn notes(f: &mut Formatter, report: &Report) -> Result {
    let simulated = Vec::from_iter(report.simulated().into_iter().map(|(what, _)| what)).join("; ");
    let mut notes = Vec::from_iter((!simulated.is_empty()).then(|| format!("Simulated: {simulated}.")));
    let shown = report.notes_on(|case| case.verdict > Verdict::Waived);
    let hidden = report.notes().len() - shown.len();
    notes.extend(shown);
    notes.extend((hidden > 0).then(|| more(hidden)));
    section(f, Section::new("Notes", [Block::List(notes)]))
}

fn more(count: usize) -> String {
    style(format!("{count} more with --verbose")).dim().to_string()
}

/// A line for each verdict, and each reason once, however many scenarios give it.
fn scenarios(f: &mut Formatter, report: &Report) -> Result {
    heading(f, "Scenarios")?;
    let order = [Verdict::Fail, Verdict::Inconclusive, Verdict::Waived, Verdict::Pass, Verdict::Skipped];
    let having = |verdict| report.scenarios.iter().filter(move |scenario| scenario.verdict == verdict);
    // A case that a scenario skips, beside others that it runs, is a detail.
    let reasons = sections::reasons(report, order.into_iter().flat_map(having), |scenario, case| {
        case.verdict != Verdict::Skipped || scenario.verdict == Verdict::Skipped
    });
    for verdict in order {
        let ids = words::all_of(having(verdict).map(|scenario| &scenario.id));
        if !ids.is_empty() {
            writeln!(f, "  {:<12}  {ids}", colour(verdict).apply_to(verdict.name()))?;
        }
        let mut lines = reasons.iter().filter(|reason| reason.verdict == verdict).flat_map(|it| it.text.lines());
        lines.by_ref().take(MOST_REASONS).try_for_each(|line| writeln!(f, "      {line}"))?;
        if let hidden @ 1.. = lines.count() {
            writeln!(f, "      {}", more(hidden))?;
        }
    }
    Ok(())
}

fn conclusion(f: &mut Formatter, report: &Report) -> Result {
    heading(f, "Profiles")?;
    let rows = report.profiles.iter().map(|profile| {
        let look = colour(match profile.result {
            Conformance::Success => Verdict::Pass,
            Conformance::Partial => Verdict::Inconclusive,
            Conformance::Failure => Verdict::Fail,
        });
        let result = look.apply_to(profile.result.name()).to_string();
        let summary = profile.summary.clone().unwrap_or_default();
        vec![result, profile.id.clone(), summary]
    });
    write_table(f, &rows.collect::<Vec<_>>())?;
    if let Some(kinds) = report.coverage.kinds() {
        writeln!(f, "  {}", style(kinds).dim())?;
    }
    writeln!(f)?;
    for warning in report.unused_waivers() {
        writeln!(f, "{} {warning}", style("warning:").yellow().bold())?;
    }
    for concern in &report.concerns {
        let text = concern.reason.trim_end().replace('\n', "\n    ");
        writeln!(f, "{}: {text}", coloured(Some(concern.verdict)))?;
    }
    let verdict = report.verdict.name().to_uppercase();
    let verdict = colour(report.verdict).bold().apply_to(verdict);
    let duration = words::duration(report.duration_ms());
    write!(f, "{verdict}: {} ({duration})", report.tally())
}
