//! The report as a person reads it at the end of a run.

use std::fmt::{Display, Formatter, Result};

use console::{Alignment, Style, measure_text_width, pad_str, style};
use orphanproof_suites::outcome::{Fate, Moment, Verdict};

use super::written;
use crate::report::diff::Diff;
use crate::report::footprint::{self, Node};
use crate::report::{Conformance, Distinct, Named, Report, ReportedFinding};
use crate::words;

/// The most lines of a timeline that the terminal shows. The other formats have all.
const TIMELINE_LINES: usize = 12;

pub fn colour(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Pass => Style::new().green(),
        Verdict::Fail => Style::new().red().bold(),
        Verdict::Inconclusive => Style::new().yellow(),
        Verdict::Waived => Style::new().magenta(),
        Verdict::Skipped => Style::new().dim(),
    }
}

fn coloured(verdict: Option<Verdict>) -> String {
    verdict.map_or("-".to_owned(), |v| colour(v).apply_to(v.name()).to_string())
}

pub fn render(report: &Report) -> String {
    written(|f| {
        writeln!(f, "{} on {}", style(report.title()).bold(), report.platform())?;
        for footprint in footprint::of(report) {
            let case = report.runs[footprint.case.run].key.qualify(&footprint.case.id);
            heading(f, format!("Footprint of {}, in {case}", footprint.sample))?;
            for root in &footprint.roots {
                tree(f, root, "  ", "  ")?;
            }
        }
        for group in report.distinct_findings() {
            writeln!(f)?;
            finding(f, group.first, &group.cases(report), TIMELINE_LINES)?;
        }
        limits(f, report)?;
        scenarios(f, report)?;
        coverage(f, report)?;
        conclusion(f, report)
    })
}

/// A finding in full and without colour, for formats that embed text.
pub fn plain_finding(found: &ReportedFinding) -> String {
    let text = written(|f| finding(f, found, &[], usize::MAX));
    console::strip_ansi_codes(&text).into_owned()
}

pub fn render_diff(diff: &Diff) -> String {
    let section = |f: &mut Formatter, title: &str, groups: &[Distinct]| {
        writeln!(f, "{}", style(format!("{title}: {}", groups.len())).bold())?;
        groups.iter().try_for_each(|group| {
            let scenarios = words::distinct(group.all.iter().map(|(scenario, _)| scenario));
            let scenarios = words::some_of(scenarios, 4);
            writeln!(f, "  {} in {scenarios}", headline(group.first))
        })
    };
    written(|f| {
        section(f, "New", &diff.new)?;
        section(f, "Fixed", &diff.fixed)?;
        section(f, "Unchanged", &diff.unchanged)?;
        if !diff.unchecked.is_empty() {
            section(f, "Not judged again", &diff.unchecked)?;
        }
        if diff.verdict == Verdict::Inconclusive {
            writeln!(f, "Part of the new report is inconclusive, and may hide more.")?;
        }
        Ok(())
    })
}

fn heading(f: &mut Formatter, title: impl Display) -> Result {
    writeln!(f, "\n{}", style(title).bold())
}

/// Writes `text` after `lead`, with its further lines below its first.
fn hanging(f: &mut Formatter, lead: &str, text: &str) -> Result {
    let indent = " ".repeat(measure_text_width(lead));
    let text = text.trim_end().replace('\n', &format!("\n{indent}"));
    writeln!(f, "{lead}{text}")
}

/// The lines of a table, with its columns aligned.
pub fn table(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| measure_text_width(cell)).max()
    };
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, cell)| pad_str(cell, width(column).unwrap_or(0), Alignment::Left, None).into_owned());
        let line = format!("  {}", cells.collect::<Vec<_>>().join("  "));
        line.trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

fn write_table(f: &mut Formatter, rows: &[Vec<String>]) -> Result {
    table(rows).iter().try_for_each(|line| writeln!(f, "{line}"))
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

fn headline(found: &ReportedFinding) -> String {
    let look = match found.waived {
        Some(_) => colour(Verdict::Waived),
        None if found.fails() => colour(Verdict::Fail),
        None => colour(Verdict::Inconclusive),
    };
    let label = format!("{}[{}]", found.level(), found.finding.rule);
    let object = style(&found.finding.object).bold();
    format!("{} {object}", look.bold().apply_to(label))
}

fn finding(f: &mut Formatter, found: &ReportedFinding, cases: &[String], most_moments: usize) -> Result {
    let finding = &found.finding;
    writeln!(f, "{}", headline(found))?;
    hanging(f, "  ", &finding.message)?;
    let mut field = |label: &str, text: &str| match text {
        "" => Ok(()),
        _ => hanging(f, &format!("  {:<11}", style(label).cyan()), text),
    };
    field("waived", &found.excuse().unwrap_or_default())?;
    field("with it", &words::some_of(&finding.related, 4))?;
    field("found in", &words::some_of(cases, 5))?;
    field("timeline", &timeline(&finding.timeline, most_moments))?;
    field("remedy", &finding.remedy)?;
    if let Some(retain) = &finding.retain {
        let advice = format!("if it stays on purpose, add to the configuration:\n{retain}");
        field("retain", &advice)?;
    }
    field("reproduce", &found.reproduce)
}

fn timeline(moments: &[Moment], most: usize) -> String {
    let line = |moment: &Moment| {
        let at = format!("{:>6}", words::duration(moment.at_ms));
        let object = moment.object.as_ref();
        let object = object.map(|object| format!("{} {} ", object.kind, object.name));
        let object = object.unwrap_or_default();
        format!("{}  {object}{}", style(at).dim(), moment.text)
    };
    let mut lines: Vec<String> = moments.iter().map(line).collect();
    if lines.len() > most {
        let middle = most / 2..lines.len() - most / 2 + 1;
        let gap = format!("{:>6}  {} more in the report", "...", middle.len());
        lines.splice(middle, [gap]);
    }
    lines.join("\n")
}

fn limits(f: &mut Formatter, report: &Report) -> Result {
    let simulated =
        report.simulated().into_iter().map(|(what, objects)| format!("{what}: {}", words::some_of(objects, 1)));
    for (title, items) in [("Simulated", simulated.collect()), ("Notes", report.notes())] {
        if !items.is_empty() {
            heading(f, title)?;
            items.iter().try_for_each(|item| hanging(f, "  - ", item))?;
        }
    }
    Ok(())
}

fn scenarios(f: &mut Formatter, report: &Report) -> Result {
    heading(f, "Scenarios")?;
    let rows = report.scenarios.iter().map(|scenario| {
        let flaky = if scenario.is_flaky() { ", flaky" } else { "" };
        let verdict = coloured(Some(scenario.verdict));
        vec![verdict, scenario.id.clone(), scenario.tally() + flaky]
    });
    for (line, scenario) in table(&rows.collect::<Vec<_>>()).iter().zip(&report.scenarios) {
        writeln!(f, "{line}")?;
        for (reason, cases) in scenario.reasons() {
            // What ended the run is said once, at the end.
            let is_said = |cause: &str| report.concerns.iter().any(|concern| concern.reason.contains(cause));
            let reason =
                if reason.strip_prefix("not run: ").is_some_and(is_said) { "not run".to_owned() } else { reason };
            if cases.is_empty() || cases.len() == scenario.cases.len() {
                hanging(f, "      ", &reason)?;
            } else {
                hanging(f, "      ", &format!("{}: {reason}", words::some_of(cases, 2)))?;
            }
        }
    }
    if report.runs.len() > 1 {
        heading(f, "By run")?;
        let labels = report.runs.iter().map(|run| run.key.label());
        let mut rows = vec![[String::new()].into_iter().chain(labels).collect()];
        rows.extend(report.scenarios.iter().map(|scenario| {
            let cells = (0..report.runs.len()).map(|run| coloured(scenario.verdict_in(run)));
            [scenario.id.clone()].into_iter().chain(cells).collect()
        }));
        write_table(f, &rows)?;
    }
    Ok(())
}

fn coverage(f: &mut Formatter, report: &Report) -> Result {
    let coverage = &report.coverage;
    let versions = coverage.versions();
    if !versions.is_empty() {
        heading(f, "Version pairs")?;
        let head = ["from \\ to"].iter().chain(&versions);
        let mut rows = vec![head.map(|version| (*version).to_owned()).collect()];
        rows.extend(versions.iter().map(|&from| {
            let cells = versions.iter().map(|to| coloured(coverage.switch(from, to)));
            [from.to_owned()].into_iter().chain(cells).collect()
        }));
        write_table(f, &rows)?;
    }
    if !coverage.fault_points.is_empty() {
        heading(f, "Fault points")?;
        let head = ["", "existing", "run", "unreached", "capped"];
        let mut rows = vec![head.map(String::from).to_vec()];
        rows.extend(coverage.fault_points.iter().map(|points| {
            let counts = points.counts().map(|count| count.to_string());
            [points.scenario.clone()].into_iter().chain(counts).collect()
        }));
        write_table(f, &rows)?;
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
