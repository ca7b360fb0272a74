//! Which errors are excused, by a waiver or by the baseline, and which verdicts are unsteady.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use orphanproof_harness::config::{Config, Waiver};
use orphanproof_harness::{Error, Result};
use orphanproof_suites::outcome::{CaseResult, Finding, Severity, Verdict};
use wildmatch::WildMatch;

use super::{Baseline, Excuse, Report, Run, WaiverStatus, WaiverUse};
use crate::{catalog, words};

/// Refuses waivers that could never match.
pub fn check(config: &Config) -> Result<()> {
    for (waiver, origin) in config.waivers.iter().zip(&config.waiver_origins) {
        let scenario = waiver.scenario.as_deref();
        catalog::check_rule(&waiver.rule)
            .and(scenario.map_or(Ok(()), catalog::check_scenario))
            .map_err(|cause| Error::Input(format!("{origin}: {cause}")))?;
    }
    Ok(())
}

/// "the waiver for orphaned ClusterRole widget-* in delete".
pub fn describe(waiver: &Waiver) -> String {
    let scenario = waiver.scenario.as_ref().map(|id| format!("in {id}"));
    let parts = [&waiver.kind, &waiver.name, &scenario].into_iter().flatten();
    let start = format!("the waiver for {}", waiver.rule);
    parts.fold(start, |text, part| format!("{text} {part}"))
}

/// A waiver whose last day cannot be read excuses nothing.
pub fn has_expired(waiver: &Waiver, at: Timestamp) -> bool {
    let day = at.to_zoned(TimeZone::UTC).date();
    !waiver.expires.parse::<Date>().is_ok_and(|last| day <= last)
}

fn covers(waiver: &Waiver, scenario: &str, finding: &Finding) -> bool {
    let object = &finding.object;
    let name_matches = |glob: &String| WildMatch::new(glob).matches(&object.name);
    finding.severity == Severity::Error
        && waiver.rule == finding.rule
        && waiver.scenario.as_ref().is_none_or(|id| id == scenario)
        && waiver.kind.as_ref().is_none_or(|kind| *kind == object.kind)
        && waiver.name.as_ref().is_none_or(name_matches)
}

/// Decides what the rules' verdicts mean for the exit status.
pub(super) struct Gate<'a> {
    runs: &'a [Run],
    baseline: Option<&'a Baseline>,
    pub waivers: Vec<WaiverUse>,
}

impl<'a> Gate<'a> {
    pub fn new(runs: &'a [Run], baseline: Option<&'a Baseline>) -> Self {
        let infos = || runs.iter().map(|run| &run.outcome.info);
        // The day of the run, not today, so that judging it again gives the same verdict.
        let starts = infos().filter_map(|info| info.started.parse::<Timestamp>().ok());
        let began = starts.min().unwrap_or(Timestamp::MAX);
        let status = |waiver: &Waiver| {
            let mut cases = runs.iter().flat_map(|run| &run.outcome.cases);
            let in_scope = |id: &str| waiver.scenario.as_ref().is_none_or(|own| own == id);
            let tried = |case: &CaseResult| in_scope(&case.scenario) && conclusive(case.verdict);
            let matches = |case: &CaseResult| {
                let mut findings = case.findings.iter();
                findings.any(|finding| covers(waiver, &case.scenario, finding))
            };
            if has_expired(waiver, began) {
                WaiverStatus::Expired
            } else if cases.clone().any(matches) {
                WaiverStatus::Used
            } else if runs.iter().all(Run::is_whole) && cases.any(tried) {
                WaiverStatus::Unused
            } else {
                WaiverStatus::Untried
            }
        };
        let waivers = words::distinct(infos().flat_map(|info| &info.waivers));
        let waivers = waivers.into_iter().map(|waiver| WaiverUse { status: status(waiver), waiver: waiver.clone() });
        Self { runs, baseline, waivers: waivers.collect() }
    }

    pub fn excuse(&self, scenario: &str, finding: &Finding) -> Option<Excuse> {
        let waiver = self
            .waivers
            .iter()
            .find(|entry| entry.status == WaiverStatus::Used && covers(&entry.waiver, scenario, finding));
        let waiver = waiver
            .map(|entry| Excuse::Waiver { reason: entry.waiver.reason.clone(), expires: entry.waiver.expires.clone() });
        let known = self.baseline.filter(|old| old.knows(scenario, finding));
        waiver.or(known.map(|_| Excuse::Baseline))
    }

    /// The case's verdict in each repeat, if they differ. A run that ended early has no say.
    pub fn flaky(&self, run: &Run, case: &CaseResult) -> Vec<Verdict> {
        let repeats = self.runs.iter().filter(|other| {
            other.key.requested_version == run.key.requested_version && other.outcome.info.broke.is_none()
        });
        let verdicts: Vec<Verdict> = repeats
            .filter_map(|other| other.outcome.cases.iter().find(|same| same.id == case.id))
            .map(|same| same.verdict)
            .collect();
        let steady = verdicts.windows(2).all(|pair| pair[0] == pair[1]);
        if steady { Vec::new() } else { verdicts }
    }

    pub fn verdict(&self, case: &CaseResult, flaky: bool) -> Verdict {
        let errors = case.findings.iter();
        let mut errors = errors.filter(|f| f.severity == Severity::Error).peekable();
        let excused = errors.peek().is_some() && errors.all(|error| self.excuse(&case.scenario, error).is_some());
        let verdict = match case.verdict {
            // The failure outranked short evidence, which an excuse does not make good.
            Verdict::Fail if excused && case.reason.is_some() => Verdict::Inconclusive,
            Verdict::Fail if excused => Verdict::Waived,
            other => other,
        };
        if flaky { verdict.max(Verdict::Inconclusive) } else { verdict }
    }
}

/// Whether a case with this verdict says anything about the operator.
pub(super) fn conclusive(verdict: Verdict) -> bool {
    !matches!(verdict, Verdict::Skipped | Verdict::Inconclusive)
}

impl Baseline {
    pub fn of(report: &Report) -> Self {
        let compared_names = report.runs.iter().all(|run| run.info.compared_names);
        let mut baseline = Self { operator: report.operator().to_owned(), compared_names, ..Self::default() };
        for scenario in &report.scenarios {
            if scenario.cases.iter().any(|case| conclusive(case.judged)) {
                baseline.judged.insert(scenario.id.clone());
            }
            for finding in scenario.findings.iter().map(|found| &found.finding) {
                if finding.severity == Severity::Error && !finding.fingerprint.is_empty() {
                    let scenarios = baseline.errors.entry(finding.fingerprint.clone());
                    scenarios.or_default().insert(scenario.id.clone());
                }
            }
        }
        baseline
    }

    /// An old error is new in a scenario that was judged without it: a leak that took a crash
    /// and now takes only a deletion is a regression.
    pub(super) fn knows(&self, scenario: &str, finding: &Finding) -> bool {
        let former = finding.former_fingerprint.as_ref().filter(|_| !self.compared_names);
        let scenarios = self.errors.get(&finding.fingerprint).or_else(|| self.errors.get(former?));
        finding.severity == Severity::Error
            && scenarios.is_some_and(|ids| ids.contains(scenario) || !self.judged.contains(scenario))
    }

    /// Refuses the report of another operator.
    pub fn check_operator(&self, operator: &str) -> Result<()> {
        if self.operator == operator {
            return Ok(());
        }
        Err(Error::Input(format!("the earlier report is about `{}`, not `{operator}`", self.operator)))
    }
}
