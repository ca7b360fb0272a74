//! The result for each profile, and how much of the operator the runs covered.

use std::collections::BTreeMap;

use orphanproof_suites::outcome::Verdict;

use super::*;
use crate::catalog::{Entry, FIRST_RELEASE};
use crate::words;

/// Labels the scenarios of a profile that nobody asked for.
const NOT_RUN: &str = "not run";

impl Report {
    /// What the profiles lack, less the scenarios that the run was not asked for.
    pub fn shortfalls(&self) -> impl Iterator<Item = (&str, &str)> {
        let summaries = self.profiles.iter().filter_map(|profile| Some((&*profile.id, profile.summary.as_ref()?)));
        let gaps = summaries.flat_map(|(id, summary)| summary.split("; ").map(move |gap| (id, gap)));
        gaps.filter(|(_, gap)| !gap.starts_with(NOT_RUN))
    }

    /// The ids of the scenarios that were asked for and got a verdict.
    pub fn tested_scenarios(&self) -> Vec<&str> {
        let judged = that_count(self).filter(|scenario| gate::conclusive(scenario.verdict));
        judged.map(|scenario| &*scenario.id).collect()
    }
}

pub(super) fn profiles(report: &Report, catalog: &[Entry]) -> Vec<ProfileReport> {
    let ids = words::distinct(that_count(report).map(|scenario| &scenario.profile));
    let profiles = ids.into_iter().map(|id| profile(id, report, catalog));
    profiles.collect()
}

/// References that pass are only a part of their scenario, so they count for no profile unless it was asked for.
fn that_count(report: &Report) -> impl Iterator<Item = &ScenarioReport> {
    let is_incidental =
        |case: &Case| case.verdict == Verdict::Pass && report.runs[case.run].info.is_only_a_reference(&case.id);
    report
        .scenarios
        .iter()
        .filter(move |scenario| scenario.cases.is_empty() || !scenario.cases.iter().all(is_incidental))
}

fn profile(id: &str, report: &Report, catalog: &[Entry]) -> ProfileReport {
    let scenarios = || that_count(report).filter(|s| s.profile == id);
    // A profile in which nothing applies has shown nothing.
    let has_applied = scenarios().any(|scenario| scenario.verdict != Verdict::Skipped);
    let is_excusable = |scenario: &ScenarioReport| has_applied && scenario.cannot_apply();
    let mut gaps = Vec::new();
    let mut gap = |label: &str, ids: Vec<&str>| {
        if !ids.is_empty() {
            gaps.push(format!("{label}: {}", words::all_of(ids)));
        }
    };
    for (verdict, label) in [
        (Verdict::Fail, "failed"),
        (Verdict::Inconclusive, "inconclusive"),
        (Verdict::Waived, "waived"),
        (Verdict::Skipped, "skipped"),
    ] {
        let having = scenarios().filter(|scenario| scenario.verdict == verdict && !is_excusable(scenario));
        gap(label, having.map(|scenario| &*scenario.id).collect());
    }
    // Only the first release did not watch for delayed work.
    let is_of_first_release = report.runs.iter().all(|run| run.info.late_work_ms.is_none());
    let was_known = |entry: &&Entry| !is_of_first_release || FIRST_RELEASE.contains(&entry.id);
    let required = catalog.iter().filter(|entry| entry.profile == id).filter(was_known);
    let absent = required.filter(|entry| scenarios().all(|scenario| scenario.id != entry.id));
    gap(NOT_RUN, absent.map(|entry| entry.id).collect());
    let capped = report
        .coverage
        .fault_points
        .iter()
        .filter(|points| points.capped > 0 && scenarios().any(|scenario| scenario.id == points.scenario));
    gap("capped", capped.map(|points| &*points.scenario).collect());

    let infos = || report.runs.iter().map(|run| &run.info);
    let cut_short = scenarios().filter(|scenario| infos().any(|info| info.has_left_out(&scenario.id)));
    gap("cut short by --time-limit", cut_short.map(|scenario| &*scenario.id).collect());
    if let Some(shard) = infos().find_map(|info| info.shard.filter(|shard| shard.count > 1)) {
        gaps.push(format!("only shard {} of {}", shard.index, shard.count));
    }
    if infos().any(|info| info.filtered) {
        gaps.push("only the cases that --case named".to_owned());
    }
    let incomplete = |concern: &Concern| concern.verdict == Verdict::Inconclusive;
    if report.concerns.iter().any(incomplete) {
        gaps.push("the run is incomplete".to_owned());
    }

    let result = if scenarios().any(|scenario| scenario.verdict == Verdict::Fail) {
        Conformance::Failure
    } else if gaps.is_empty() {
        Conformance::Success
    } else {
        Conformance::Partial
    };
    ProfileReport { id: id.to_owned(), result, summary: (!gaps.is_empty()).then(|| gaps.join("; ")) }
}

pub(super) fn coverage(runs: &[Run], scenarios: &[ScenarioReport]) -> Coverage {
    let infos = || runs.iter().map(|run| &run.outcome.info);
    let mut pairs = BTreeMap::new();
    for case in scenarios.iter().flat_map(|scenario| &scenario.cases) {
        if let Some(versions) = &case.versions {
            let worst = pairs.entry(versions.clone()).or_insert(case.verdict);
            *worst = case.verdict.max(*worst);
        }
    }
    let pairs = pairs.into_iter();
    let points = scenarios.iter().map(|scenario| {
        let fired = |fired| {
            let cases = scenario.cases.iter();
            cases.filter(|case| case.fault_fired == Some(fired)).count()
        };
        let capped = infos().filter_map(|info| info.points_over_cap.get(&scenario.id));
        let (mut run, unreached, capped) = (fired(true), fired(false), capped.sum());
        // The points of `already-gone` are objects, and no fault fires at them.
        if capped > 0 && scenario.cases.iter().all(|case| case.fault_fired.is_none()) {
            run = scenario.cases.len();
        }
        FaultPoints { scenario: scenario.id.clone(), existing: run + unreached + capped, run, unreached, capped }
    });
    Coverage {
        kinds_installed: infos().flat_map(|i| i.kinds_installed.clone()).collect(),
        kinds_exercised: infos().flat_map(|i| i.kinds_exercised.clone()).collect(),
        version_pairs: pairs.map(|(versions, verdict)| PairReport { versions, verdict }).collect(),
        fault_points: points.filter(|points| points.existing > 0).collect(),
    }
}
