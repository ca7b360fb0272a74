use assert_matches::assert_matches;
use orphanproof_harness::Error;
use orphanproof_harness::config::Waiver;
use orphanproof_suites::outcome::Verdict::{Fail, Inconclusive, Pass, Skipped, Waived};
use orphanproof_suites::outcome::{Fate, Finding, FootprintItem, Outcome, Severity, Shard, Verdict};
use rstest::rstest;

use super::diff::Diff;
use super::merge::{Part, merge};
use super::testing::*;
use super::*;
use crate::report::*;

const TODAY: &str = "2030-06-15";

fn core(delete: Verdict, down: Verdict) -> Run {
    let of = |id, verdict| case(id, verdict, (verdict == Fail).then(|| leak("a")));
    run([of("delete/w", delete), of("controller-down/w", down)])
}

#[rstest]
#[case(Pass, Pass, Pass, Conformance::Success)]
#[case(Pass, Skipped, Pass, Conformance::Partial)]
#[case(Pass, Inconclusive, Inconclusive, Conformance::Partial)]
#[case(Skipped, Skipped, Inconclusive, Conformance::Partial)]
#[case(Inconclusive, Fail, Fail, Conformance::Failure)]
fn verdicts_add_up(#[case] a: Verdict, #[case] b: Verdict, #[case] verdict: Verdict, #[case] result: Conformance) {
    let report = report(&[core(a, b)]);
    assert_eq!((report.verdict, report.profiles[0].result), (verdict, result));
    for scenario in &report.scenarios {
        let needs_reason = matches!(scenario.verdict, Skipped | Inconclusive);
        assert_eq!(scenario.reason.is_some(), needs_reason);
    }
}

#[rstest]
#[case::broke(|o: &mut Outcome| o.info.broke = Some("etcd died".into()), Inconclusive)]
#[case::lost_case(|o: &mut Outcome| o.info.planned.push("delete/x".into()), Inconclusive)]
#[case::filtered(|o: &mut Outcome| o.info.filtered = true, Pass)]
#[case::shard(|o: &mut Outcome| o.info.shard = Some(Shard { index: 1, count: 2 }), Pass)]
#[case::capped(|o: &mut Outcome| o.info.points_over_cap = [("delete".into(), 3)].into(), Pass)]
#[case::scenario_left_out(|o: &mut Outcome| *o = run([case("delete/w", Pass, [])]).outcome, Pass)]
fn less_than_everything_is_no_success(#[case] change: fn(&mut Outcome), #[case] verdict: Verdict) {
    let mut run = core(Pass, Pass);
    change(&mut run.outcome);
    let report = report(&[run]);
    assert_eq!((report.verdict, report.profiles[0].result), (verdict, Conformance::Partial));
}

#[test]
fn one_version_that_judged_nothing_spoils_the_report() {
    let mut runs = [core(Pass, Pass), core(Skipped, Skipped)];
    runs[1].key.requested_version = Some("1.29".into());
    assert_eq!(report(&runs).verdict, Inconclusive);
}

#[rstest]
#[case::last_day(waiver("a*", TODAY), Waived, WaiverStatus::Used)]
#[case::day_after(waiver("a*", "2030-06-14"), Fail, WaiverStatus::Expired)]
#[case::no_date(waiver("a*", "soon"), Fail, WaiverStatus::Expired)]
#[case::other_name(waiver("b*", TODAY), Fail, WaiverStatus::Unused)]
#[case::other_rule(Waiver { rule: "stuck".into(), ..waiver("*", TODAY) }, Fail, WaiverStatus::Unused)]
#[case::other_kind(Waiver { kind: Some("Role".into()), ..waiver("*", TODAY) }, Fail, WaiverStatus::Unused)]
#[case::other_scenario(Waiver { scenario: Some("controller-down".into()), ..waiver("*", TODAY) }, Fail, WaiverStatus::Unused)]
#[case::not_run(Waiver { scenario: Some("crash".into()), ..waiver("*", TODAY) }, Fail, WaiverStatus::Untried)]
fn a_waiver_holds_only_where_it_says(#[case] waiver: Waiver, #[case] verdict: Verdict, #[case] status: WaiverStatus) {
    let mut run = core(Fail, Pass);
    run.outcome.info.waivers = vec![waiver];
    let report = report(&[run]);
    assert_eq!((report.verdict, report.waivers[0].status), (verdict, status));
    assert_ne!(report.profiles[0].result, Conformance::Success);
    assert_eq!(report.unused_waivers().len(), usize::from(status == WaiverStatus::Unused));
}

#[rstest]
#[case::second_error(|o: &mut Outcome| o.cases[0].findings.push(leak("b")), Fail)]
#[case::short_evidence(|o: &mut Outcome| o.cases[0].reason = Some("a gap".into()), Inconclusive)]
#[case::other_case(|o: &mut Outcome| o.cases[1].verdict = Inconclusive, Inconclusive)]
#[case::failure_without_finding(|o: &mut Outcome| o.cases[1].verdict = Fail, Fail)]
#[case::expired_and_unused(|o: &mut Outcome| o.info.waivers.push(waiver("z", "2020-01-01")), Fail)]
fn a_waiver_hides_nothing_else(#[case] change: fn(&mut Outcome), #[case] verdict: Verdict) {
    let mut run = core(Fail, Pass);
    run.outcome.info.waivers = vec![waiver("a", TODAY)];
    change(&mut run.outcome);
    assert_eq!(report(&[run]).verdict, verdict);
}

#[rstest]
#[case::renamed(|o: &mut Outcome| o.cases[0].findings[0].object.name = "a-x7k2p".into(), Waived)]
#[case::was_another(|o: &mut Outcome| o.cases[0].findings[0].diagnosis.signatures[0].0 = "other".into(), Fail)]
#[case::was_another_samples(|o: &mut Outcome| o.cases[0].id = "delete/x".into(), Fail)]
#[case::was_a_warning(|o: &mut Outcome| o.cases[0].findings[0].severity = Severity::Warning, Fail)]
#[case::has_spread(|o: &mut Outcome| *o = core(Pass, Fail).outcome, Fail)]
#[case::scenario_is_new(|o: &mut Outcome| *o = core(Skipped, Fail).outcome, Waived)]
fn the_baseline_and_the_diff_agree_on_what_is_new(#[case] earlier: fn(&mut Outcome), #[case] verdict: Verdict) {
    let (mut old, new) = (core(Fail, Pass), core(Fail, Pass));
    earlier(&mut old.outcome);
    assert_eq!(against(&old, &new).verdict, verdict);
    let (old, new) = (report(&[old]), report(&[new]));
    assert_eq!(Diff::between(&old, &new).verdict == Fail, verdict == Fail);
}

#[test]
fn a_leak_that_has_shrunk_to_an_outage_is_fixed_in_a_plain_deletion() {
    let diff = Diff::between(&report(&[core(Fail, Fail)]), &report(&[core(Pass, Fail)]));
    let scenarios = [diff.new, diff.fixed, diff.unchanged].map(|all| all.into_iter().flat_map(|it| it.scenarios));
    assert_eq!(scenarios.map(String::from_iter), ["", "delete", "controller-down"]);
}

#[rstest]
#[case::one_of_two_hashed_leaks(vec![hashed(1), hashed(2)], vec![hashed(1)], (1, 0))]
#[case::behind_a_hang(vec![hang_before(&["a", "b"])], vec![hang_before(&["a"])], (1, 0))]
#[case::not_by_a_new_hang(vec![found("orphaned", "a", "orphaned/w/role")], vec![hang_before(&["a"])], (0, 1))]
fn a_part_can_be_fixed(#[case] old: Vec<Finding>, #[case] new: Vec<Finding>, #[case] counts: (usize, usize)) {
    let [old, new] = [old, new].map(|findings| report(&[run([case("delete/w", Fail, findings)])]));
    let diff = Diff::between(&old, &new);
    assert_eq!((diff.fixed.len(), diff.unchecked.len()), counts);
}

#[rstest]
#[case(core(Pass, Pass), (1, 0), Pass)]
#[case(core(Inconclusive, Pass), (0, 1), Inconclusive)]
#[case(core(Skipped, Pass), (0, 1), Pass)]
#[case(run([case("crash/w", Pass, [])]), (0, 1), Pass)]
fn a_finding_is_fixed_only_if_it_was_looked_for(
    #[case] new: Run,
    #[case] counts: (usize, usize),
    #[case] verdict: Verdict,
) {
    let (old, new) = (report(&[core(Fail, Pass)]), report(&[new]));
    let diff = Diff::between(&old, &new);
    assert_eq!(((diff.fixed.len(), diff.unchecked.len()), diff.verdict), (counts, verdict));
}

#[rstest]
#[case([Pass, Pass], "none", Pass)]
#[case([Fail, Pass], "none", Fail)]
#[case([Pass, Skipped], "none", Inconclusive)]
#[case([Fail, Pass], "a", Inconclusive)]
#[case([Fail, Fail], "a", Waived)]
fn an_unsteady_verdict_is_never_green(#[case] verdicts: [Verdict; 2], #[case] waived: &str, #[case] verdict: Verdict) {
    let mut runs = verdicts.map(|verdict| core(verdict, Pass));
    for (run, repeat) in runs.iter_mut().zip(1..) {
        run.key.repeat = Some(repeat);
        run.outcome.info.waivers = vec![waiver(waived, TODAY)];
    }
    let report = report(&runs);
    assert_eq!(report.verdict, verdict);
    assert_eq!(report.scenarios[0].cases.iter().any(|case| !case.flaky.is_empty()), verdicts[0] != verdicts[1]);
}

#[test]
fn a_difference_between_kubernetes_versions_is_not_flaky() {
    let mut runs = [core(Fail, Pass), core(Pass, Pass)];
    runs[0].key.requested_version = Some("1.29".into());
    assert!(report(&runs).cases().all(|(_, case)| case.flaky.is_empty()));
}

#[test]
fn a_stored_key_cannot_name_a_folder_elsewhere() {
    let key = RunKey { requested_version: Some("../../x".into()), repeat: Some(2) };
    assert_eq!(key.folder(), "kubernetes-..-..-x-repeat-2");
}

fn whole() -> Run {
    let mut run = run([
        case("delete/a", Fail, [leak("a")]),
        case("delete/b", Pass, []),
        case("crash/a/1", Fail, [leak("b")]),
        case("crash/a/2", Skipped, []),
    ]);
    run.outcome.info.waivers = vec![waiver("a", TODAY), waiver("z", TODAY)];
    run.outcome.info.points_over_cap = [("crash".into(), 4)].into();
    run.outcome.info.images = [("op:dev".into(), "sha256:1".into())].into();
    run
}

/// The shards as they come back from their reports.
fn shards(count: u32) -> Vec<Part> {
    let part = |index: u32| {
        let mut run = whole();
        run.outcome.info.shard = Some(Shard { index, count });
        let cases = run.outcome.cases.iter().skip(index as usize - 1);
        run.outcome.cases = cases.step_by(count as usize).cloned().collect();
        let stored = serde_json::to_string(&report(&[run])).unwrap();
        Part { source: format!("s{index}"), runs: serde_json::from_str::<Report>(&stored).unwrap().to_runs() }
    };
    (1..=count).rev().map(part).collect()
}

#[rstest]
fn merged_shards_equal_the_whole(#[values(1, 2, 3, 6)] count: u32) {
    assert_eq!(report(&merge(shards(count)).unwrap()), report(&[whole()]));
}

#[test]
fn what_any_shard_has_found_in_a_reference_stands() {
    let part = |index, found: &[&str]| {
        let verdict = if found.is_empty() { Pass } else { Fail };
        let mut run = run([case("delete/a", verdict, found.iter().map(|name| leak(name)))]);
        (run.outcome.info.shard, run.outcome.info.references) =
            (Some(Shard { index, count: 3 }), vec!["delete/a".into()]);
        Part { source: index.to_string(), runs: vec![run] }
    };
    let merged = merge(vec![part(1, &["x", "y"]), part(2, &["x"]), part(3, &[])]).unwrap().remove(0).outcome;
    assert_eq!(
        (merged.verdict(), Vec::from_iter(merged.findings().map(|it| &*it.object.name))),
        (Fail, vec!["x", "y"])
    );
}

#[rstest]
#[case::beside_a_pass(Pass, ("controller-down/a", Pass), Pass, "core: not run: delete")]
#[case::in_another_profile(Pass, ("crash/a", Pass), Pass, "resilience: ")]
#[case::alone(Pass, ("crash/a", Skipped), Inconclusive, "resilience: skipped: crash; the run is incomplete")]
#[case::with_an_error(Fail, ("crash/a", Pass), Fail, "core: failed: delete; not run: controller-down")]
fn a_reference_that_nobody_asked_for_counts_only_against_a_run(
    #[case] of_reference: Verdict,
    #[case] (asked, of_asked): (&str, Verdict),
    #[case] verdict: Verdict,
    #[case] profile: &str,
) {
    let findings = (of_reference == Fail).then(|| leak("x"));
    let mut run = run([case("delete/a", of_reference, findings), case(asked, of_asked, [])]);
    run.outcome.info.references.push("delete/a".into());
    run.outcome.info.scenarios.remove(0);
    let report = report(&[run]);
    let ProfileReport { id, summary, .. } = report.profiles.last().unwrap().clone();
    assert_eq!((report.verdict, format!("{id}: {}", summary.unwrap_or_default())), (verdict, profile.to_owned()));
}

#[test]
fn an_empty_shard_is_skipped_not_passed() {
    assert_eq!(report(&shards(6)[0].runs).verdict, Skipped);
}

fn first(parts: &mut [Part]) -> &mut Outcome {
    &mut parts[0].runs[0].outcome
}

#[rstest]
#[case(|p: &mut Vec<Part>| drop(p.pop()), "shard 1/2 is missing")]
#[case(|p: &mut Vec<Part>| p.extend(shards(2).pop()), "shard 1/2 is a duplicate")]
#[case(|p: &mut Vec<Part>| p.extend(shards(3).pop()), "number of shards")]
#[case(|p: &mut Vec<Part>| first(p).info.shard = None, "s2 is not from a run with --shard")]
#[case(|p: &mut Vec<Part>| first(p).info.config_hash = "x".into(), "configuration")]
#[case(
    |p: &mut Vec<Part>| p.iter_mut().for_each(|it| it.runs[0].outcome.info.fingerprint = [("charts".into(), it.source.clone())].into()),
    "differ in their charts"
)]
#[case(|p: &mut Vec<Part>| first(p).info.suite_version = "9".into(), "suite version")]
#[case(|p: &mut Vec<Part>| first(p).info.cluster = "kind".into(), "cluster")]
#[case(|p: &mut Vec<Part>| first(p).info.kubernetes_version = Some("v1.29.4".into()), "v1.29.4")]
#[case(|p: &mut Vec<Part>| first(p).info.scenarios.clear(), "scenarios")]
#[case(|p: &mut Vec<Part>| first(p).info.images = [("op:dev".into(), "x".into())].into(), "digest")]
#[case(|p: &mut Vec<Part>| p[0].runs.push(whole()), "repeats")]
#[case(|p: &mut Vec<Part>| first(p).cases.truncate(1), "crash/a/2 is in no shard")]
#[case(|p: &mut Vec<Part>| first(p).cases = whole().outcome.cases, "more than one shard")]
fn merging_refuses(#[case] change: fn(&mut Vec<Part>), #[case] cause: &str) {
    let mut parts = shards(2);
    change(&mut parts);
    assert_matches!(merge(parts), Err(Error::Input(text)) if text.contains(cause));
}

#[test]
fn a_fault_point_that_no_shard_ran_is_inconclusive() {
    let mut parts = shards(2);
    first(&mut parts).info.planned.push("crash/a/3".into());
    let merged = merge(parts).unwrap();
    let last = merged[0].outcome.cases.last().unwrap();
    assert_eq!((&*last.id, last.verdict), ("crash/a/3", Inconclusive));
}

#[rstest]
#[case::one_shard(1, &["crash/a/1", "crash/a/2"])]
#[case::every_shard(2, &["crash/a"])]
fn the_cases_of_a_shard_with_no_time_to_trace_are_over_the_limit(#[case] untraced: usize, #[case] ids: &[&str]) {
    let mut parts = shards(2);
    for part in &mut parts[..untraced] {
        let outcome = &mut part.runs[0].outcome;
        outcome.info.planned.retain(|id| !id.starts_with("crash/"));
        outcome.cases.retain(|case| case.scenario != "crash");
        outcome.info.planned.push("crash/a".into());
        outcome.info.over_time_limit.push("crash/a".into());
        outcome.cases.push(case("crash/a", Skipped, []));
    }
    let merged = merge(parts).unwrap().remove(0).outcome;
    let crashes = Vec::from_iter(merged.cases.iter().filter(|case| case.scenario == "crash"));
    assert_eq!(Vec::from_iter(crashes.iter().map(|case| &case.id)), ids);
    let skipped = crashes.iter().filter(|case| case.verdict == Skipped).map(|case| case.id.clone());
    assert_eq!(merged.info.over_time_limit, Vec::from_iter(skipped));
    assert_eq!(merged.info.over_time_limit.len(), 1);
}

#[test]
fn a_footprint_with_a_cycle_or_a_lost_parent_shows_every_item() {
    let item = |name, parent| FootprintItem {
        object: object("Thing", name),
        parent: Some(object("Thing", parent)),
        entries: Vec::new(),
        fate: Fate::Removed,
    };
    let mut run = core(Pass, Pass);
    run.outcome.cases[0].footprint = vec![item("a", "b"), item("b", "a"), item("c", "lost")];
    let report = report(&[run]);
    let roots = &footprint::of(&report)[0].roots;
    let shape: Vec<_> = roots.iter().map(|n| (&*n.item.object.name, n.children.len())).collect();
    assert_eq!(shape, [("c", 0), ("a", 1)]);
}

#[test]
fn what_a_passing_case_left_is_not_shown_as_the_samples_footprint() {
    let shown = |verdict| {
        let mut run = run([case("delete/w", Pass, []), case("uninstall/w", verdict, [])]);
        for (case, fate) in run.outcome.cases.iter_mut().zip([Fate::Removed, Fate::Left]) {
            case.footprint =
                vec![FootprintItem { object: object("Thing", "a"), parent: None, entries: Vec::new(), fate }];
        }
        footprint::of(&report(&[run]))[0].case.id.clone()
    };
    assert_eq!([shown(Pass), shown(Fail)], ["delete/w", "uninstall/w"]);
}

#[test]
fn a_finding_is_folded_across_cases_but_not_within_one() {
    let both = |id| case(id, Fail, [hashed(1), hashed(2)]);
    let report = report(&[run([both("delete/w"), both("crash/w")])]);
    let sizes = Vec::from_iter(Diff::between(&report, &report).unchanged.iter().map(|it| it.scenarios.len()));
    assert_eq!(sizes, [2, 2]);
}
