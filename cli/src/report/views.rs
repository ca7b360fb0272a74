//! The ways of reading a report that several formats share.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::cluster::Simulated;
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_suites::identity::sample_of;
use orphanproof_suites::outcome::{Severity, Verdict};
use serde::Serialize;

use super::*;
use crate::words;

/// The word that stands for a variant in `report.json`, so that every format uses the same.
pub trait Named: Serialize {
    fn name(&self) -> String {
        match serde_json::to_value(self) {
            Ok(serde_json::Value::String(name)) => name,
            _ => String::new(),
        }
    }
}

impl Named for Verdict {}
impl Named for Severity {}
impl Named for Conformance {}
impl Named for Since {}
impl Named for Simulated {}
impl Named for orphanproof_suites::outcome::Fate {}
impl Named for orphanproof_suites::outcome::MomentKind {}

/// The verdict that outranks the others.
pub fn worst<'a>(cases: impl IntoIterator<Item = &'a Case>) -> Option<Verdict> {
    cases.into_iter().map(|case| case.verdict).max()
}

impl ReportedFinding {
    /// `error`, `waived` or `warning`, which is also the order of their weight.
    pub fn level(&self) -> String {
        match self.waived {
            Some(_) => Verdict::Waived.name(),
            None => self.finding.severity.name(),
        }
    }

    pub fn excuse(&self) -> Option<String> {
        self.waived.as_ref().map(|excuse| match excuse {
            Excuse::Waiver { reason, expires } => format!("until {expires}: {reason}"),
            Excuse::Baseline => "the baseline has it too".to_owned(),
        })
    }
}

impl Case {
    /// Why it is flaky, or why its evidence is short or it is skipped.
    pub fn why(&self) -> Option<String> {
        let verdicts = words::all_of(self.flaky.iter().map(Named::name));
        let flaky = (!self.flaky.is_empty()).then(|| format!("flaky: its repeats gave {verdicts}"));
        let unproven = (!self.unproven.is_empty()).then(|| {
            format!(
                "the excused hang may hide a leak of or in {}; fix the hang, or waive those by name",
                words::some_of(BTreeSet::from_iter(&self.unproven), 8)
            )
        });
        let reasons: Vec<String> = flaky.into_iter().chain(self.reason.clone()).chain(unproven).collect();
        (!reasons.is_empty()).then(|| reasons.join("\n"))
    }
}

impl ScenarioReport {
    pub fn findings_of<'a>(&'a self, case: &'a Case) -> impl Iterator<Item = &'a ReportedFinding> {
        let findings = self.findings.iter();
        findings.filter(|found| found.run == case.run && found.case == case.id)
    }

    /// Whether it has cases, and no setting or cluster would have let one of them run.
    pub fn cannot_apply(&self) -> bool {
        !self.cases.is_empty() && self.cases.iter().all(|case| case.inapplicable)
    }

    pub fn is_flaky(&self) -> bool {
        self.cases.iter().any(|case| !case.flaky.is_empty())
    }

    pub fn verdict_in(&self, run: usize) -> Option<Verdict> {
        worst(self.cases.iter().filter(|case| case.run == run))
    }

    /// "3 cases: 1 fail, 2 pass", or "3 cases" if they agree.
    pub fn tally(&self) -> String {
        let mut counts = BTreeMap::<Verdict, usize>::new();
        for case in &self.cases {
            *counts.entry(case.verdict).or_default() += 1;
        }
        let cases = words::count(self.cases.len(), "case");
        if counts.len() < 2 {
            return cases;
        }
        let counts = counts.iter().rev();
        let counts = counts.map(|(verdict, count)| format!("{count} {}", verdict.name()));
        format!("{cases}: {}", words::all_of(counts))
    }

    /// Each reason that its cases give, with the cases that give it.
    pub fn reasons(&self) -> Vec<(String, Vec<&str>)> {
        if self.cases.iter().all(|case| case.why().is_none()) {
            let own = self.reason.iter();
            return own.map(|reason| (reason.clone(), Vec::new())).collect();
        }
        let reasons = words::distinct(self.cases.iter().filter_map(Case::why));
        let with_cases = |reason: String| {
            let cases = self.cases.iter();
            let cases = cases.filter(|case| case.why().as_ref() == Some(&reason));
            let ids = words::distinct(cases.map(|case| case.id.as_str()));
            (reason, ids)
        };
        reasons.into_iter().map(with_cases).collect()
    }
}

impl FaultPoints {
    /// Existing, run, unreached and capped.
    pub fn counts(&self) -> [usize; 4] {
        [self.existing, self.run, self.unreached, self.capped]
    }
}

impl Coverage {
    pub fn is_empty(&self) -> bool {
        self.kinds_installed.is_empty() && self.version_pairs.is_empty() && self.fault_points.is_empty()
    }

    /// "2 of 3 custom kinds exercised; not: Gadget.example.com".
    pub fn kinds(&self) -> Option<String> {
        let installed = &self.kinds_installed;
        let idle: Vec<_> = installed.difference(&self.kinds_exercised).collect();
        let exercised = installed.len() - idle.len();
        let of = words::count(installed.len(), "custom kind");
        match idle.as_slice() {
            _ if installed.is_empty() => None,
            [] => Some(format!("{exercised} of {of} exercised")),
            idle => {
                let idle = words::some_of(idle, 6);
                Some(format!("{exercised} of {of} exercised; not {idle}"))
            }
        }
    }

    /// The versions that head the rows and columns of the from/to matrix, in natural order.
    pub fn versions(&self) -> Vec<&str> {
        let pairs = self.version_pairs.iter().map(|pair| &pair.versions);
        let mut versions = words::distinct(pairs.flat_map(|pair| [&*pair.from, &*pair.to]));
        versions.sort_by_key(|version| {
            let numbers = version.split(|c: char| !c.is_ascii_digit());
            let numbers: Vec<u64> = numbers.filter_map(|part| part.parse().ok()).collect();
            (numbers.is_empty(), numbers)
        });
        versions
    }

    pub fn switch(&self, from: &str, to: &str) -> Option<Verdict> {
        let mut pairs = self.version_pairs.iter();
        let pair = pairs.find(|pair| pair.versions.from == from && pair.versions.to == to);
        pair.map(|pair| pair.verdict)
    }
}

impl Report {
    pub fn operator(&self) -> &str {
        self.runs.first().map_or("", |run| &run.info.operator)
    }

    /// The operator's name and version.
    pub fn title(&self) -> String {
        let mut versions = self.runs.iter().flat_map(|run| &run.info.operator_version);
        match versions.next() {
            Some(version) => format!("{} {version}", self.operator()),
            None => self.operator().to_owned(),
        }
    }

    /// "Kubernetes v1.34.3, local cluster".
    pub fn platform(&self) -> String {
        let infos = || self.runs.iter().map(|run| &run.info);
        let clusters = words::all_of(words::distinct(infos().map(|info| &info.cluster)));
        let versions = words::distinct(infos().flat_map(|info| &info.kubernetes_version));
        if versions.is_empty() {
            return format!("{clusters} cluster");
        }
        format!("Kubernetes {}, {clusters} cluster", words::all_of(versions))
    }

    pub fn cases(&self) -> impl Iterator<Item = (&ScenarioReport, &Case)> {
        let scenarios = self.scenarios.iter();
        scenarios.flat_map(|scenario| scenario.cases.iter().map(move |case| (scenario, case)))
    }

    pub fn findings(&self) -> impl Iterator<Item = &ReportedFinding> {
        self.scenarios.iter().flat_map(|scenario| &scenario.findings)
    }

    /// Whether a finding fails the gate.
    pub fn fails(&self, found: &ReportedFinding) -> bool {
        found.finding.severity >= self.fail_on && found.waived.is_none()
    }

    /// "2 errors, 1 warning in 7 cases", counting causes.
    pub fn tally(&self) -> String {
        let levels = [("error", "error"), ("waived", "waived cause"), ("warning", "warning")];
        let counts = levels.into_iter().filter_map(|(level, noun)| {
            let count = self.causes.iter().filter(|cause| cause.simplest.level() == level).count();
            (count > 0).then(|| words::count(count, noun))
        });
        let mut tally = words::all_of(counts);
        if tally.is_empty() {
            tally = "no findings".to_owned();
        }
        tally += &format!(" in {}", words::count(self.cases().count(), "case"));
        let cases = || self.cases().map(|(_, case)| case);
        let having = |verdict| cases().filter(|case| case.verdict == verdict).count();
        let flaky = cases().filter(|case| !case.flaky.is_empty()).count();
        let left_out: usize = self.runs.iter().map(|run| run.info.over_time_limit.len()).sum();
        let others = [
            (having(Verdict::Inconclusive), "inconclusive"),
            (flaky, "flaky"),
            (having(Verdict::Skipped).saturating_sub(left_out), "skipped"),
            (left_out, "not run within --time-limit"),
        ];
        for (count, word) in others.into_iter().filter(|(count, _)| *count > 0) {
            tally += &format!(", {count} {word}");
        }
        tally
    }

    /// A case's reason, less what ended the run, which is said once among the concerns.
    pub fn shorten(&self, reason: String) -> String {
        let is_said = |cause: &str| self.concerns.iter().any(|concern| concern.reason.contains(cause));
        if reason.strip_prefix("not run: ").is_some_and(is_said) { "not run".to_owned() } else { reason }
    }

    pub fn duration_ms(&self) -> u64 {
        let durations = self.runs.iter().map(|run| run.info.duration_ms);
        durations.fold(0, u64::saturating_add)
    }

    /// What the runs and their cases note, each once.
    pub fn notes(&self) -> Vec<String> {
        self.notes_on(|_| true)
    }

    /// The same, less the notes that only other cases have.
    pub fn notes_on(&self, is_wanted: fn(&Case) -> bool) -> Vec<String> {
        let of_runs = self.runs.iter().flat_map(|run| &run.info.notes);
        let mut notes = words::distinct(of_runs.cloned());
        for note in words::distinct(self.cases().filter(|(_, case)| is_wanted(case)).flat_map(|(_, case)| &case.notes))
        {
            let cases = self.cases().filter(|(_, case)| case.notes.contains(note));
            let ids = words::distinct(cases.map(|(_, case)| &case.id));
            if !notes.contains(note) {
                notes.push(format!("{}: {note}", words::some_of(ids, 2)));
            }
        }
        notes
    }

    /// A warning for each waiver that matched nothing.
    pub fn unused_waivers(&self) -> Vec<String> {
        let waivers = self.waivers.iter();
        let unused = waivers.filter(|entry| entry.status == WaiverStatus::Unused);
        let warn = |entry: &WaiverUse| {
            let waiver = waivers::describe(&entry.waiver);
            format!("{waiver} is unused: remove it if the bug is fixed")
        };
        unused.map(warn).collect()
    }

    /// Each kind of pretence, with the objects that it touched.
    pub fn simulated(&self) -> Vec<(String, Vec<&ObjectRef>)> {
        let mut kinds = BTreeMap::<Simulated, Vec<&ObjectRef>>::new();
        for simulation in self.runs.iter().flat_map(|run| &run.info.simulated) {
            let objects = kinds.entry(simulation.what).or_default();
            objects.push(&simulation.object);
        }
        let kinds = kinds.into_iter();
        let described = kinds.map(|(what, objects)| (pretence(what), words::distinct(objects)));
        described.collect()
    }

    /// All that a reader of a published report should know of its limits.
    pub fn caveats(&self) -> Vec<String> {
        let simulated = self
            .simulated()
            .into_iter()
            .map(|(what, objects)| format!("Simulated, {what}: {}", words::some_of(objects, 2)));
        simulated.chain(self.notes()).chain(self.unused_waivers()).collect()
    }

    /// What a reader of a release page needs first: which code was tested, and how far.
    pub fn scope(&self) -> Vec<(&'static str, String)> {
        let commit = |report: &Self| report.runs.iter().find_map(|run| run.info.commit.clone());
        let previous = self.previous.as_deref().and_then(commit).zip(self.previous_version());
        let judged = self.cases().filter(|(_, case)| gate::conclusive(case.judged));
        let pairs = self.coverage.version_pairs.iter();
        let pairs =
            pairs.map(|pair| format!("{} to {} ({})", pair.versions.from, pair.versions.to, pair.verdict.name()));
        let rows = [
            ("Commit", commit(self).map(|commit| commit.to_string()).unwrap_or_default()),
            ("Previous", previous.map(|(commit, version)| format!("{version}, commit {commit}")).unwrap_or_default()),
            ("Version pairs", words::all_of(pairs)),
            ("Samples", words::all_of(words::distinct(judged.map(|(_, case)| sample_of(&case.id))))),
            ("Scenarios", words::all_of(self.tested_scenarios())),
        ];
        rows.into_iter().filter(|(_, text)| !text.is_empty()).collect()
    }

    /// Labels and values that say what was tested, with what, and when.
    pub fn provenance(&self) -> Vec<(&'static str, String)> {
        let infos = || self.runs.iter().map(|run| &run.info);
        let mut rows = vec![("Operator", self.title()), ("Cluster", self.platform())];
        let images = infos().flat_map(|info| &info.images);
        rows.extend(images.map(|(image, digest)| ("Image", format!("{image} {digest}"))));
        rows.extend(infos().map(|info| ("Suite", format!("orphanproof {}", info.suite_version))));
        rows.extend(infos().map(|info| ("Configuration", format!("sha256:{}", info.config_hash))));
        rows.extend(infos().take(1).map(|info| ("Started", info.started.clone())));
        let runs = self.runs.iter();
        rows.extend(runs.map(|run| ("Reproduce", run.reproduce.clone())));
        words::distinct(rows)
    }
}

fn pretence(what: Simulated) -> String {
    let text = match what {
        Simulated::ProcessForImage => "a process stood in for the image",
        Simulated::PodReady => "marked ready without running",
        Simulated::JobCompleted => "completed without running",
        Simulated::ClaimBound => "bound to a volume that does not exist",
        Simulated::LoadBalancer => "given an address that leads nowhere",
        Simulated::WebhookBypassed => "webhook not called",
        Simulated::CertificateIssued => "certificate issued by the harness",
        Simulated::PreStopSkipped => "deleted without running its preStop hook",
        Simulated::ReplicaNotRun => "a controller's replica or container shown running with no process",
        Simulated::ExecFailed => "exec failed because no container runs",
        Simulated::InitContainerSkipped => "init container not run",
        Simulated::StubCrd => "a stub stood in for the CRD",
        Simulated::StatusSet => "status set by the harness",
        Simulated::LabelsSet => "labels set by the harness",
        other => return other.name(),
    };
    text.to_owned()
}
