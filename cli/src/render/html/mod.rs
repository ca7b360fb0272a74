//! `report.html`: one page with no script and no link to anything that it needs.

mod coverage;
mod findings;
mod graph;
mod timeline;

use std::fmt::{Display, Formatter, Result};

use orphanproof_suites::outcome::Verdict;

use super::{DISCLAIMER, Text, written};
use crate::report::{Named, Report, ScenarioReport};
use crate::words;

const STYLE: &str = include_str!("page.css");

pub fn render(report: &Report) -> String {
    written(|f| {
        let (title, verdict) = (Text(report.title()), report.verdict.name());
        write!(
            f,
            r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}: {verdict} - orphanproof</title>
<style>
{STYLE}</style>
</head>
<body>
"#
        )?;
        header(f, report)?;
        writeln!(f, "<main>")?;
        matrix(f, report)?;
        graph::section(f, report)?;
        findings::section(f, report)?;
        coverage::section(f, &report.coverage)?;
        limits(f, report)?;
        provenance(f, report)?;
        writeln!(f, "</main>\n<footer>{DISCLAIMER}</footer>\n</body>\n</html>")
    })
}

/// A word in a coloured pill. The word is also the class that picks the colour.
fn pill(word: impl Display) -> String {
    format!(r#"<span class="pill {0}">{0}</span>"#, Text(word))
}

/// Text in which backticks mark code.
fn with_code(text: &str) -> String {
    let pieces: Vec<&str> = text.split('`').collect();
    if pieces.len().is_multiple_of(2) || pieces.iter().skip(1).step_by(2).any(|code| code.is_empty()) {
        return Text(text).to_string();
    }
    let tags = [("", ""), ("<code>", "</code>")].into_iter().cycle();
    pieces.iter().zip(tags).map(|(piece, (open, close))| format!("{open}{}{close}", Text(piece))).collect()
}

fn cell(verdict: Option<Verdict>) -> String {
    format!("<td>{}</td>", verdict.map_or("-".to_owned(), |v| pill(v.name())))
}

fn header(f: &mut Formatter, report: &Report) -> Result {
    writeln!(
        f,
        r#"<header>
<p class="brand">orphanproof <span>cleanup conformance report</span></p>
<h1>{} {}</h1>
<p class="soft">{} · {} · {}</p>"#,
        Text(report.title()),
        pill(report.verdict.name()),
        report.tally(),
        Text(report.platform()),
        words::duration(report.duration_ms())
    )?;
    figures(f, report)?;
    writeln!(f, r#"<div class="profiles">"#)?;
    for profile in &report.profiles {
        let summary = profile.summary.as_deref();
        writeln!(
            f,
            r#"<div class="card {0}"><b>{1}</b> <strong>{0}</strong><p class="soft">{2}</p></div>"#,
            profile.result.name(),
            Text(&profile.id),
            Text(summary.unwrap_or("every scenario passed"))
        )?;
    }
    writeln!(f, "</div>")?;
    for concern in &report.concerns {
        let (verdict, reason) = (concern.verdict.name(), Text(&concern.reason));
        writeln!(f, r#"<p class="card prose concern {verdict}">{reason}</p>"#)?;
    }
    writeln!(f, "</header>")
}

fn figures(f: &mut Formatter, report: &Report) -> Result {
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
    write!(f, r#"<ul class="figures">"#)?;
    for (label, (some, all)) in figures.into_iter().filter(|(_, (_, all))| *all > 0) {
        write!(f, "<li><b>{some}</b> of {all} <small>{label}</small></li>")?;
    }
    writeln!(f, "</ul>")
}

fn matrix(f: &mut Formatter, report: &Report) -> Result {
    write!(f, r#"<section><h2>Scenarios</h2><div class="card scroll"><table class="matrix"><tr><th>Scenario</th>"#)?;
    match &report.runs[..] {
        [_] => write!(f, "<th>Verdict</th>")?,
        runs => runs.iter().try_for_each(|run| write!(f, "<th>{}</th>", Text(run.key.label())))?,
    }
    writeln!(f, r#"<th class="cases">Cases</th></tr>"#)?;
    for scenario in &report.scenarios {
        let (id, profile) = (Text(&scenario.id), Text(&scenario.profile));
        write!(
            f,
            r#"<tr><td><b>{id}</b> <small>{profile}</small><p class="soft about">{}</p></td>"#,
            Text(&scenario.description)
        )?;
        match report.runs.len() {
            1 => write!(f, "{}", cell(Some(scenario.verdict)))?,
            runs => (0..runs).try_for_each(|run| write!(f, "{}", cell(scenario.verdict_in(run))))?,
        }
        write!(f, r#"<td class="cases">"#)?;
        cases(f, report, scenario)?;
        writeln!(f, "</td></tr>")?;
    }
    writeln!(f, "</table></div></section>")
}

fn cases(f: &mut Formatter, report: &Report, scenario: &ScenarioReport) -> Result {
    if !scenario.cases.is_empty() {
        write!(f, r#"<details><summary><span class="dots">"#)?;
        for case in &scenario.cases {
            let (verdict, id) = (case.verdict.name(), Text(&case.id));
            write!(f, r#"<i class="{verdict}" title="{id}: {verdict}"></i>"#)?;
        }
        write!(f, "</span> {}</summary><ul>", scenario.tally())?;
        for case in &scenario.cases {
            let id = Text(report.runs[case.run].key.qualify(&case.id));
            let (verdict, duration) = (pill(case.verdict.name()), words::duration(case.duration_ms));
            write!(f, "<li>{verdict} <code>{id}</code> <small>{duration}</small></li>")?;
        }
        write!(f, "</ul></details>")?;
    }
    for (index, group) in report.distinct_findings().iter().enumerate() {
        if group.all.iter().any(|(id, _)| *id == scenario.id) {
            let (level, finding) = (group.first.level(), &group.first.finding);
            let (rule, kind) = (Text(&finding.rule), Text(&finding.object.kind));
            write!(f, r##"<a class="{level}" href="#finding-{index}">{rule} {kind}</a> "##)?;
        }
    }
    for (reason, cases) in scenario.reasons() {
        write!(f, r#"<p class="soft prose">"#)?;
        if !cases.is_empty() && cases.len() < scenario.cases.len() {
            write!(f, "<code>{}</code>: ", Text(words::some_of(cases, 2)))?;
        }
        write!(f, "{}</p>", with_code(&reason))?;
    }
    Ok(())
}

fn limits(f: &mut Formatter, report: &Report) -> Result {
    let notes = report.caveats();
    if notes.is_empty() {
        return Ok(());
    }
    writeln!(f, r#"<section><h2>Limits of the evidence</h2><ul class="card notes">"#)?;
    notes.iter().try_for_each(|note| writeln!(f, r#"<li class="prose">{}</li>"#, with_code(note)))?;
    writeln!(f, "</ul></section>")
}

fn provenance(f: &mut Formatter, report: &Report) -> Result {
    writeln!(f, r#"<section><h2>Provenance</h2><dl class="card">"#)?;
    for (label, value) in report.provenance() {
        writeln!(f, "<dt>{label}</dt><dd><code>{}</code></dd>", Text(value))?;
    }
    writeln!(f, "</dl></section>")
}
