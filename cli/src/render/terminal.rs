//! The report as a person reads it at the end of a run.

use std::collections::BTreeSet;
use std::fmt::{Formatter, Result};

use console::style;
use orphanproof_suites::identity::gist;
use orphanproof_suites::outcome::Verdict;

use super::cause::{self, Room};
use super::text::{colour, coloured, hanging, heading, write_table};
use super::{details, written};
use crate::report::diff::{Diff, Distinct};
use crate::report::{Conformance, Named, Report, footprint};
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
        changes(f, report)?;
        tested(f, report)?;
        if verbose {
            details::write(f, report)?;
        } else {
            limits(f, report)?;
            scenarios(f, report)?;
        }
        by_run(f, report)?;
        conclusion(f, report)
    })
}

pub fn render_diff(diff: &Diff, new: &Report) -> String {
    let section = |f: &mut Formatter, title: &str, groups: &[Distinct]| {
        writeln!(f, "{}", style(format!("{title}: {}", groups.len())).bold())?;
        groups.iter().try_for_each(|Distinct { first, scenarios }| {
            let scenarios = words::some_of(words::distinct(scenarios), 4);
            let label = cause::label(new, first);
            writeln!(f, "  {label} {} in {scenarios}", style(&first.finding.object).bold())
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

fn changes(f: &mut Formatter, report: &Report) -> Result {
    let Some((version, comparison)) = report.previous_version().zip(report.comparison()) else { return Ok(()) };
    heading(f, format!("Since {version}"))?;
    hanging(f, "  ", &comparison)?;
    report.changes().iter().try_for_each(|(since, cause)| hanging(f, &format!("  {:<14}", since.word()), &cause.title))
}

fn tested(f: &mut Formatter, report: &Report) -> Result {
    let lines = footprint::summary(report);
    if !lines.is_empty() {
        heading(f, "Tested")?;
    }
    lines.iter().try_for_each(|line| hanging(f, "  - ", line))
}

/// What a pass does not prove is never left to `--verbose`.
fn limits(f: &mut Formatter, report: &Report) -> Result {
    let simulated = Vec::from_iter(report.simulated().into_iter().map(|(what, _)| what)).join("; ");
    let mut notes = Vec::from_iter((!simulated.is_empty()).then(|| format!("Simulated: {simulated}.")));
    let shown = report.notes_on(|case| case.verdict > Verdict::Waived);
    let hidden = report.notes().len() - shown.len();
    notes.extend(shown);
    if !notes.is_empty() || hidden > 0 {
        heading(f, "Notes")?;
    }
    notes.iter().try_for_each(|note| hanging(f, "  - ", note))?;
    rest(f, "  - ", hidden)
}

fn rest(f: &mut Formatter, lead: &str, count: usize) -> Result {
    if count == 0 { Ok(()) } else { writeln!(f, "{lead}{}", style(format!("{count} more with --verbose")).dim()) }
}

/// A line for each verdict, and each reason once, however many scenarios give it.
fn scenarios(f: &mut Formatter, report: &Report) -> Result {
    heading(f, "Scenarios")?;
    let mut said = BTreeSet::new();
    for verdict in [Verdict::Fail, Verdict::Inconclusive, Verdict::Waived, Verdict::Pass, Verdict::Skipped] {
        let having = report.scenarios.iter().filter(|scenario| scenario.verdict == verdict);
        let ids = words::all_of(having.clone().map(|scenario| &scenario.id));
        if !ids.is_empty() {
            writeln!(f, "  {:<12}  {ids}", colour(verdict).apply_to(verdict.name()))?;
        }
        // A case that a scenario skips, beside others that it runs, is a detail.
        let mut reasons = Vec::new();
        for scenario in having {
            let cases =
                scenario.cases.iter().filter(|it| it.verdict != Verdict::Skipped || verdict == Verdict::Skipped);
            let own: Vec<_> = cases.filter_map(|case| Some((case.why()?, case.id.as_str()))).collect();
            let of_scenario = scenario.reason.clone().filter(|_| own.is_empty()).map(|it| (it, scenario.id.as_str()));
            reasons.extend(own.into_iter().chain(of_scenario).map(|(reason, id)| (report.shorten(reason), id)));
        }
        let mut lines: Vec<(String, &str, Vec<&str>)> = Vec::new();
        for (line, id) in reasons.iter().flat_map(|(reason, id)| reason.lines().map(move |line| (line, *id))) {
            let gist = gist(line);
            match lines.iter_mut().find(|(other, ..)| *other == gist) {
                Some((.., cases)) => cases.push(id),
                None if said.insert(gist.clone()) => lines.push((gist, line, vec![id])),
                None => {}
            }
        }
        let mut named = &Vec::new();
        for (_, line, cases) in lines.iter().take(MOST_REASONS) {
            // A quote and the advice follow their reason, and need no list of cases again.
            if line.starts_with(char::is_uppercase) && named.contains(&cases[0]) {
                hanging(f, "        ", line)?;
            } else {
                hanging(f, "      ", &format!("{}: {line}", words::some_of(words::distinct(cases), 2)))?;
                named = cases;
            }
        }
        rest(f, "      ", lines.len().saturating_sub(MOST_REASONS))?;
    }
    Ok(())
}

fn by_run(f: &mut Formatter, report: &Report) -> Result {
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
