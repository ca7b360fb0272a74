//! The ways of reading a report that several formats share.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::cluster::Simulated;
use orphanproof_harness::config::Waiver;
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_suites::identity::sample_of;
use orphanproof_suites::outcome::{Attempts, Severity, Verdict};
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

/// Whether a case with this verdict says anything about the operator.
pub fn conclusive(verdict: Verdict) -> bool {
    !matches!(verdict, Verdict::Skipped | Verdict::Inconclusive)
}

/// "the waiver for orphaned ClusterRole widget-* in delete".
pub fn describe_waiver(waiver: &Waiver) -> String {
    let scenario = waiver.scenario.as_ref().map(|id| format!("in {id}"));
    let parts = [&waiver.kind, &waiver.name, &scenario].into_iter().flatten();
    let start = format!("the waiver for {}", waiver.rule);
    parts.fold(start, |text, part| format!("{text} {part}"))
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

impl Since {
    pub fn word(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::NotCompared => "not compared",
            Self::Known => "known",
            Self::Fixed => "fixed",
        }
    }

    /// The word, and what it says of the release with this version.
    fn sentence(self, version: &str) -> String {
        let meaning = match self {
            Self::New => "does not have it",
            Self::NotCompared => "got no verdict where it shows",
            Self::Known => "has it too",
            Self::Fixed => "had it",
        };
        format!("{}: {version} {meaning}", self.word())
    }
}

impl Cause {
    /// The lines that each format shows below the title and the message, with at most `most` names in each.
    pub fn facts(&self, report: &Report, most: usize) -> Vec<(&'static str, String)> {
        let (simplest, mut objects) = (&self.simplest, words::some_of(&self.objects, most));
        if self.excused_objects > 0 {
            objects += &format!("; {} more excused", self.excused_objects);
        }
        let consequences =
            self.consequences.iter().map(|it| format!("{} {}", it.rule, words::some_of(&it.objects, most)));
        let related = Some(&simplest.finding.related).filter(|related| !related.is_empty());
        let related = related.map(|related| format!("with {}", words::some_of(related, most)));
        let attempts = match simplest.finding.attempts {
            Some(Attempts { failed, of }) if failed < of => format!(", a race: failed {failed} of {of}"),
            Some(Attempts { failed, of }) if of > 1 => format!(", failed {failed} of {of}"),
            _ => String::new(),
        };
        let case = report.runs[simplest.run].key.qualify(&simplest.case);
        let others = self.cases.iter().filter(|other| **other != case);
        let facts = [
            (
                "history",
                self.since.zip(report.previous_version()).map(|(it, old)| it.sentence(old)).unwrap_or_default(),
            ),
            ("waived", simplest.excuse().unwrap_or_default()),
            ("objects", [objects].into_iter().chain(related).collect::<Vec<_>>().join("; ")),
            ("leads to", consequences.collect::<Vec<_>>().join("; ")),
            ("case", format!("{case}{attempts}")),
            ("also in", words::some_of(others, most)),
        ];
        facts.into_iter().filter(|(_, text)| !text.is_empty()).collect()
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
}

impl Coverage {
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

    /// What reports call the previous release, if it was judged.
    pub fn previous_version(&self) -> Option<&str> {
        self.previous.as_ref()?.runs.first()?.info.operator_version.as_deref()
    }

    /// The causes of both releases by what became of them, the new ones first.
    pub fn changes(&self) -> Vec<(Since, &Cause)> {
        let causes = self.causes.iter().chain(self.previous.iter().flat_map(|previous| &previous.causes));
        let mut changes = Vec::from_iter(causes.filter_map(|cause| Some((cause.since?, cause))));
        changes.sort_by_key(|(since, _)| *since);
        changes
    }

    /// References that pass are only a part of their scenario, so they count for no profile unless it was asked for.
    pub fn scenarios_that_count(&self) -> impl Iterator<Item = &ScenarioReport> {
        let is_incidental =
            |case: &Case| case.verdict == Verdict::Pass && self.runs[case.run].info.is_only_a_reference(&case.id);
        self.scenarios.iter().filter(move |it| it.cases.is_empty() || !it.cases.iter().all(is_incidental))
    }

    /// The ids of the scenarios that were asked for and got a verdict.
    pub fn tested_scenarios(&self) -> Vec<&str> {
        let judged = self.scenarios_that_count().filter(|scenario| conclusive(scenario.verdict));
        judged.map(|scenario| &*scenario.id).collect()
    }

    /// What the profiles lack, less the scenarios that the run was not asked for.
    pub fn shortfalls(&self) -> impl Iterator<Item = (&str, &str)> {
        let summaries = self.profiles.iter().filter_map(|profile| Some((&*profile.id, profile.summary.as_ref()?)));
        let gaps = summaries.flat_map(|(id, summary)| summary.split("; ").map(move |gap| (id, gap)));
        gaps.filter(|(_, gap)| !gap.starts_with(NOT_RUN))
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
        unused.map(|it| format!("{} is unused: remove it if the bug is fixed", describe_waiver(&it.waiver))).collect()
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

    /// What a reader of a release page needs first: which code was tested, and how far.
    pub fn scope(&self) -> Vec<(&'static str, String)> {
        let commit = |report: &Self| report.runs.iter().find_map(|run| run.info.commit.clone());
        let previous = self.previous.as_deref().and_then(commit).zip(self.previous_version());
        let judged = self.cases().filter(|(_, case)| conclusive(case.judged));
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
