//! The result for each profile, and how much of the operator the runs covered.

use std::collections::BTreeMap;

use orphanproof_suites::outcome::Verdict;
use orphanproof_suites::scenarios::Scenario;

use super::Run;
use crate::catalog::FIRST_RELEASE;
use crate::report::*;
use crate::words;

pub(super) fn profiles(report: &Report, catalog: &[Scenario]) -> Vec<ProfileReport> {
    let ids = words::distinct(report.scenarios_that_count().map(|scenario| &scenario.profile));
    let profiles = ids.into_iter().map(|id| profile(id, report, catalog));
    profiles.collect()
}

fn profile(id: &str, report: &Report, catalog: &[Scenario]) -> ProfileReport {
    let scenarios = || report.scenarios_that_count().filter(|s| s.profile == id);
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
    let was_known = |entry: &&Scenario| !is_of_first_release || FIRST_RELEASE.contains(&entry.id);
    let required = catalog.iter().filter(|entry| entry.profile.id() == id).filter(was_known);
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
