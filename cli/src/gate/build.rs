//! Makes a report from runs, and takes one apart again.

use orphanproof_harness::{Context, Result};
use orphanproof_suites::outcome::{CaseResult, Outcome, RunInfo, Verdict};
use orphanproof_suites::scenarios::Scenario;

use super::{Gate, causes, conformance};
use crate::report::*;
use crate::{inert, words};

/// The outcome of one run of a command.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub key: RunKey,
    /// Its journals' paths are relative to the report.
    pub outcome: Outcome,
}

impl Run {
    /// Whether it was meant to go through every case of its scenarios.
    pub(super) fn is_whole(&self) -> bool {
        !self.outcome.info.filtered && !self.is_shard()
    }

    fn is_shard(&self) -> bool {
        self.outcome.info.shard.is_some_and(|shard| shard.count > 1)
    }

    fn concern(&self) -> Option<Concern> {
        let Outcome { info, cases, .. } = &self.outcome;
        let has_result = |id: &&String| cases.iter().any(|case| case.id == **id);
        let missing: Vec<_> = info.planned.iter().filter(|id| !has_result(id)).collect();
        let concern =
            |verdict, what: &str, why: &str| Concern { verdict, reason: format!("{}: {why}", self.key.qualify(what)) };
        if let Some(cause) = &info.broke {
            Some(concern(Verdict::Inconclusive, "the run ended early", cause))
        } else if self.is_whole() && !missing.is_empty() {
            let ids = words::some_of(missing, 3);
            Some(concern(Verdict::Inconclusive, "cases have no result", &ids))
        } else if self.outcome.has_judged_a_case() {
            None
        } else if self.is_shard() && !missing.is_empty() {
            let why = match info.over_time_limit.is_empty() {
                true => "no case that applies fell to this shard",
                false => "no case of this shard fits --time-limit",
            };
            Some(concern(Verdict::Skipped, "nothing was judged", why))
        } else {
            let why = if info.over_time_limit.is_empty() { "no case applies" } else { "no case fits --time-limit" };
            Some(concern(Verdict::Inconclusive, "nothing was judged", why))
        }
    }
}

impl Report {
    /// Every string in the result is inert.
    pub fn new(runs: &[Run], gate: Gate, catalog: &[Scenario]) -> Result<Self> {
        let asked = runs.iter().flat_map(|run| &run.outcome.info.scenarios);
        let cases = runs.iter().flat_map(|run| &run.outcome.cases);
        let ids = words::distinct(asked.chain(cases.map(|case| &case.scenario)));
        let mut scenarios: Vec<_> = ids.into_iter().map(|id| scenario(id, runs, catalog)).collect();
        let waivers = gate.apply(&mut scenarios, runs);
        for scenario in &mut scenarios {
            (scenario.verdict, scenario.reason) = scenario_verdict(&scenario.cases, runs);
        }

        let mut concerns: Vec<_> = runs.iter().filter_map(Run::concern).collect();
        concerns.extend(waivers.iter().filter_map(expiry));
        let verdicts = scenarios.iter().map(|scenario| scenario.verdict);
        let verdicts = verdicts.chain(concerns.iter().map(|concern| concern.verdict));
        let run_reports = runs.iter().map(|run| RunReport {
            key: run.key.clone(),
            info: run.outcome.info.clone(),
            reproduce: reproduce_run(run, catalog),
        });
        let mut report = Self {
            format_version: FORMAT_VERSION,
            verdict: verdicts.max().unwrap_or(Verdict::Inconclusive),
            causes: Vec::new(),
            concerns,
            profiles: Vec::new(),
            coverage: conformance::coverage(runs, &scenarios),
            scenarios,
            waivers,
            baseline: gate.baseline,
            previous: None,
            fail_on: gate.fail_on,
            runs: run_reports.collect(),
        };
        report.profiles = conformance::profiles(&report, catalog);
        report.causes = causes::of(&report);
        inert::copy(&report).context("cannot encode the report")
    }

    /// The runs that it was made from.
    pub fn to_runs(&self) -> Vec<Run> {
        let run = |(index, stored): (usize, &RunReport)| {
            let mut outcome = Outcome::default();
            outcome.info = stored.info.clone();
            let cases = self.cases().filter(|(_, case)| case.run == index);
            outcome.cases = cases.map(|(scenario, case)| result(scenario, case)).collect();
            Run { key: stored.key.clone(), outcome }
        };
        self.runs.iter().enumerate().map(run).collect()
    }
}

fn expiry(entry: &WaiverUse) -> Option<Concern> {
    (entry.status == WaiverStatus::Expired).then(|| Concern {
        verdict: Verdict::Fail,
        reason: format!(
            "{} expired on {}: remove it or renew it",
            describe_waiver(&entry.waiver),
            entry.waiver.expires
        ),
    })
}

/// A scenario as the rules judged it, before the gate.
fn scenario(id: &str, runs: &[Run], catalog: &[Scenario]) -> ScenarioReport {
    let (mut cases, mut findings) = (Vec::new(), Vec::new());
    for (index, run) in runs.iter().enumerate() {
        for case in run.outcome.cases.iter().filter(|case| case.scenario == id) {
            findings.extend(case.findings.iter().map(|finding| ReportedFinding {
                finding: finding.clone(),
                cause: String::new(),
                case: case.id.clone(),
                run: index,
                reproduce: with_flag(&run.outcome.info.command, "--case", &case.id),
                waived: None,
                hidden_by: None,
            }));
            cases.push(Case {
                id: case.id.clone(),
                run: index,
                verdict: case.verdict,
                judged: case.verdict,
                reason: case.reason.clone(),
                inapplicable: case.inapplicable,
                flaky: flaky(runs, run, case),
                unproven: Vec::new(),
                notes: case.notes.clone(),
                signatures: case.signatures.clone(),
                footprint: case.footprint.clone(),
                versions: case.versions.clone(),
                fault_fired: case.fault_fired,
                duration_ms: case.duration_ms,
                journal: case.journal.clone(),
            });
        }
    }
    let entry = catalog.iter().find(|entry| entry.id == id);
    ScenarioReport {
        id: id.to_owned(),
        profile: entry.map_or("custom", |entry| entry.profile.id()).to_owned(),
        description: entry.map_or("", |entry| entry.description).to_owned(),
        verdict: Verdict::default(),
        reason: None,
        findings,
        cases,
    }
}

/// The case's verdict in each repeat, if they differ. A run that ended early, or had no time for it, has no say.
fn flaky(runs: &[Run], run: &Run, case: &CaseResult) -> Vec<Verdict> {
    let has_a_say = |info: &RunInfo| info.broke.is_none() && !info.over_time_limit.contains(&case.id);
    let repeats = runs
        .iter()
        .filter(|other| other.key.requested_version == run.key.requested_version && has_a_say(&other.outcome.info));
    let verdicts: Vec<Verdict> = repeats
        .filter_map(|other| other.outcome.cases.iter().find(|same| same.id == case.id))
        .map(|same| same.verdict)
        .collect();
    let steady = verdicts.windows(2).all(|pair| pair[0] == pair[1]);
    if steady { Vec::new() } else { verdicts }
}

fn scenario_verdict(cases: &[Case], runs: &[Run]) -> (Verdict, Option<String>) {
    let cut_short = runs
        .iter()
        .enumerate()
        .any(|(index, run)| run.outcome.info.broke.is_some() && cases.iter().all(|case| case.run != index));
    let because = |verdict, reason: &str| (verdict, Some(reason.to_owned()));
    match worst(cases) {
        verdict if cut_short && verdict < Some(Verdict::Inconclusive) => {
            because(Verdict::Inconclusive, "the run ended before it")
        }
        None if runs.iter().all(Run::is_whole) => because(Verdict::Skipped, "it has no case"),
        None => because(Verdict::Skipped, "--shard or --case left out its cases"),
        Some(verdict @ (Verdict::Skipped | Verdict::Inconclusive)) => {
            let deciding = cases.iter().filter(|case| case.verdict == verdict);
            let reasons = words::distinct(deciding.filter_map(Case::why));
            because(verdict, &reasons.join("\n"))
        }
        Some(verdict) => (verdict, None),
    }
}

fn result(scenario: &ScenarioReport, case: &Case) -> CaseResult {
    let mut result = CaseResult::default();
    result.id = case.id.clone();
    result.scenario = scenario.id.clone();
    result.verdict = case.judged;
    result.reason = case.reason.clone();
    result.inapplicable = case.inapplicable;
    let findings = scenario.findings_of(case).filter(|found| found.hidden_by.is_none());
    result.findings = findings.map(|found| found.finding.clone()).collect();
    result.notes = case.notes.clone();
    result.footprint = case.footprint.clone();
    result.signatures = case.signatures.clone();
    result.versions = case.versions.clone();
    result.fault_fired = case.fault_fired;
    result.duration_ms = case.duration_ms;
    result.journal = case.journal.clone();
    result
}

fn with_flag(command: &str, flag: &str, value: &str) -> String {
    format!("{command} {}", words::flag(flag, value))
}

fn reproduce_run(run: &Run, catalog: &[Scenario]) -> String {
    let RunInfo { scenarios, .. } = &run.outcome.info;
    let mut command = run.outcome.info.command.clone();
    if run.outcome.info.filtered {
        let cases = run.outcome.cases.iter();
        return cases.fold(command, |line, case| with_flag(&line, "--case", &case.id));
    }
    let mut rest: Vec<&str> = scenarios.iter().map(String::as_str).collect();
    for profile in words::distinct(catalog.iter().map(|entry| entry.profile.id())) {
        let members = catalog.iter().filter(|entry| entry.profile.id() == profile);
        let members: Vec<&str> = members.map(|entry| entry.id).collect();
        if members.iter().all(|id| rest.contains(id)) {
            rest.retain(|id| !members.contains(id));
            command = with_flag(&command, "--profile", profile);
        }
    }
    for id in rest {
        command = with_flag(&command, "--scenario", id);
    }
    match run.outcome.info.shard {
        Some(shard) => format!("{command} --shard {}/{}", shard.index, shard.count),
        None => command,
    }
}
