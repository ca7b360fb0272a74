//! The entries of `causes`, from the findings of every case.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_suites::causes::{Group, group};
use orphanproof_suites::outcome::{Attempts, Severity};

use crate::report::{Cause, Consequence, Report, ReportedFinding, ScenarioReport};
use crate::words;

/// Enough runs to see, nine times in ten, a race that shows in one of four.
const REPEATS_FOR_A_RACE: usize = 8;

/// Loss of data, hangs, leaks, and leftover entries.
const WORST_FIRST: [&str; 7] =
    ["collateral", "stuck", "resurrected", "orphaned", "external-leak", "surplus", "residue"];

fn grouped(scenarios: &[ScenarioReport]) -> (Vec<&ReportedFinding>, Vec<Group>) {
    let all: Vec<_> = scenarios.iter().flat_map(|scenario| &scenario.findings).collect();
    let groups = group(&Vec::from_iter(all.iter().map(|found| (&*found.case, &found.finding))));
    (all, groups)
}

/// Gives each finding the id of its cause.
pub fn assign(scenarios: &mut [ScenarioReport]) {
    let (_, groups) = grouped(scenarios);
    let mut findings: Vec<_> = scenarios.iter_mut().flat_map(|scenario| &mut scenario.findings).collect();
    for Group { id, findings: members, .. } in groups {
        members.into_iter().for_each(|at| findings[at].cause.clone_from(&id));
    }
}

/// The causes of a report that has been through the gate, worst first.
pub fn of(report: &Report) -> Vec<Cause> {
    let (all, groups) = grouped(&report.scenarios);
    let members = |group: &Group| Vec::from_iter(group.findings.iter().map(|at| all[*at]));
    let mut causes: Vec<_> = groups.iter().filter_map(|group| cause(report, &group.id, &members(group))).collect();
    causes.sort_by_key(|cause| {
        let rank = WORST_FIRST.iter().position(|rule| *rule == cause.simplest.finding.rule);
        (Reverse(gravity(report, &cause.simplest)), rank.unwrap_or(WORST_FIRST.len()))
    });
    causes
}

fn gravity(report: &Report, found: &ReportedFinding) -> (bool, Severity) {
    (report.fails(found), found.finding.severity)
}

fn cause(report: &Report, id: &str, members: &[&ReportedFinding]) -> Option<Cause> {
    let first = members.first()?;
    let findings = || members.iter().copied();
    let mut simplest = findings().min_by_key(|found| Reverse(gravity(report, found)))?.clone();
    if simplest.finding.attempts.is_some_and(|Attempts { failed, of }| failed < of) {
        simplest.reproduce += &format!(" --repeat {REPEATS_FOR_A_RACE}");
    }
    let is_beside_simplest = |found: &&ReportedFinding| (found.run, &found.case) == (simplest.run, &simplest.case);
    let (mut ordered, others): (Vec<_>, Vec<_>) = findings().partition(is_beside_simplest);
    ordered.extend(others);
    let (excused, shown): (Vec<_>, Vec<_>) =
        ordered.into_iter().partition(|found| found.waived.is_some() && simplest.waived.is_none());
    let is_consequence = |found: &&ReportedFinding| found.finding.diagnosis.consequence;
    let (following, direct): (Vec<_>, Vec<_>) = shown.into_iter().partition(is_consequence);
    let consequence = |rule: &String| {
        let of_rule: Vec<_> = following.iter().copied().filter(|found| found.finding.rule == *rule).collect();
        Consequence { rule: rule.clone(), objects: objects(&of_rule) }
    };
    let retain = each_once(&direct).into_iter().filter_map(|found| found.finding.retain.as_deref());
    let retain = unique(retain.flat_map(str::lines)).join("\n");
    Some(Cause {
        id: id.to_owned(),
        title: first.finding.diagnosis.title.clone(),
        severity: findings().map(|found| found.finding.severity).max()?,
        since: None,
        objects: objects(&direct),
        excused_objects: objects(&excused).len(),
        consequences: words::distinct(following.iter().map(|it| &it.finding.rule))
            .into_iter()
            .map(consequence)
            .collect(),
        cases: unique(findings().map(|found| report.runs[found.run].key.qualify(&found.case))),
        remedy: first.finding.remedy.clone(),
        retain: Some(retain).filter(|lines| !lines.is_empty()),
        simplest,
    })
}

/// The findings less those that another case had before. Within one case, each is about another object.
fn each_once<'r>(findings: &[&'r ReportedFinding]) -> Vec<&'r ReportedFinding> {
    let mut first_cases = BTreeMap::new();
    let is_new = |found: &&'r ReportedFinding| {
        let case = (found.run, &found.case);
        *first_cases.entry(&found.finding.diagnosis.signatures).or_insert(case) == case
    };
    findings.iter().copied().filter(is_new).collect()
}

fn objects(findings: &[&ReportedFinding]) -> Vec<ObjectRef> {
    unique(each_once(findings).into_iter().map(|found| found.finding.object.clone()))
}

/// Like [`words::distinct`], for as many items as a footprint has objects.
fn unique<T: Ord + Clone>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = BTreeSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}
