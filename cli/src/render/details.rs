//! What the terminal shows only with `--verbose`.

use std::fmt::{Formatter, Result};

use console::style;
use orphanproof_suites::outcome::Fate;

use super::text::{coloured, hanging, heading, table, write_table};
use crate::report::Report;
use crate::report::footprint::{self, Node};
use crate::words;

pub fn write(f: &mut Formatter, report: &Report) -> Result {
    for footprint in footprint::of(report) {
        let case = report.runs[footprint.case.run].key.qualify(&footprint.case.id);
        heading(f, format!("Footprint of {}, in {case}", footprint.sample))?;
        footprint.roots.iter().try_for_each(|root| tree(f, root, "  ", "  "))?;
    }
    limits(f, report)?;
    scenarios(f, report)?;
    coverage(f, report)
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
            let reason = report.shorten(reason);
            if cases.is_empty() || cases.len() == scenario.cases.len() {
                hanging(f, "      ", &reason)?;
            } else {
                hanging(f, "      ", &format!("{}: {reason}", words::some_of(cases, 2)))?;
            }
        }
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
