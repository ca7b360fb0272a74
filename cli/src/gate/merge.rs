//! Joins shards into the runs that one machine would have made.

use orphanproof_harness::{Error, Result};
use orphanproof_suites::identity::KnownFindings;
use orphanproof_suites::outcome::{CaseResult, Outcome, RunInfo, Shard, Verdict};

use super::Run;
use crate::words;

/// The runs of one shard's report.
pub struct Part {
    /// Names it in messages.
    pub source: String,
    pub runs: Vec<Run>,
}

impl Part {
    pub fn shard(&self) -> Result<Shard> {
        let shard = self.runs.first().and_then(|run| run.outcome.info.shard);
        let valid = shard.filter(|shard| (1..=shard.count).contains(&shard.index));
        valid.ok_or_else(|| refusal(format!("{} is not from a run with --shard", self.source)))
    }
}

fn refusal(cause: String) -> Error {
    Error::Input(format!("cannot merge: {cause}"))
}

pub fn merge(mut parts: Vec<Part>) -> Result<Vec<Run>> {
    check_complete(&parts)?;
    parts.sort_by_key(|part| part.shard().map(|shard| shard.index).ok());
    let keys = |part: &Part| {
        let labels = part.runs.iter().map(|run| run.key.qualify("a run"));
        Some(words::all_of(labels))
    };
    agree(&parts, "Kubernetes versions and repeats", keys)?;
    let runs = parts.first().map_or(&[][..], |first| &first.runs);
    let merged = runs.iter().enumerate().map(|(index, run)| {
        check_alike(&parts, index)?;
        Ok(Run { key: run.key.clone(), outcome: join(&parts, index)? })
    });
    merged.collect()
}

fn check_complete(parts: &[Part]) -> Result<()> {
    let shards: Vec<Shard> = parts.iter().map(Part::shard).collect::<Result<_>>()?;
    agree(parts, "number of shards", |part| part.shard().ok().map(|shard| shard.count.to_string()))?;
    for (position, shard) in shards.iter().enumerate() {
        if let Some(earlier) = shards[..position].iter().position(|other| other == shard) {
            return Err(refusal(format!(
                "shard {}/{} is a duplicate: it is in {} and in {}",
                shard.index, shard.count, parts[earlier].source, parts[position].source
            )));
        }
    }
    let count = shards.first().map_or(1, |shard| shard.count);
    match (1..=count).find(|index| shards.iter().all(|shard| shard.index != *index)) {
        Some(index) => {
            Err(refusal(format!("shard {index}/{count} is missing; {} given", words::count(shards.len(), "shard"))))
        }
        None => Ok(()),
    }
}

/// A part with no value, such as the version of a cluster that never started, agrees with all.
fn agree(parts: &[Part], what: &str, value: impl Fn(&Part) -> Option<String>) -> Result<()> {
    let mut values = parts.iter().filter_map(|p| Some((&p.source, value(p)?)));
    let Some((first, expected)) = values.next() else {
        return Ok(());
    };
    match values.find(|(_, value)| *value != expected) {
        Some((other, value)) => {
            Err(refusal(format!("the shards differ in their {what}: {first} has {expected}, and {other} has {value}")))
        }
        None => Ok(()),
    }
}

fn check_alike(parts: &[Part], run: usize) -> Result<()> {
    let same = |what: &str, value: &dyn Fn(&RunInfo) -> Option<String>| {
        agree(parts, what, |part| value(&part.runs[run].outcome.info))
    };
    same("suite version", &|info| Some(info.suite_version.clone()))?;
    same("operator", &|info| Some(info.operator.clone()))?;
    same("operator version", &|info| info.operator_version.clone())?;
    same("commit", &|info| info.commit.as_ref().map(|commit| commit.id.clone()))?;
    same("configuration", &|info| Some(info.config_hash.clone()))?;
    same("cluster", &|info| Some(info.cluster.clone()))?;
    same("Kubernetes version", &|i| i.kubernetes_version.clone())?;
    same("scenarios", &|info| Some(words::all_of(&info.scenarios)))?;
    same("use of --case", &|info| Some(info.filtered.to_string()))?;
    let infos = parts.iter().map(|part| &part.runs[run].outcome.info);
    for part in infos.clone().flat_map(|info| info.fingerprint.keys()) {
        same(part, &|info| info.fingerprint.get(part).cloned())?;
    }
    for image in infos.flat_map(|info| info.images.keys()) {
        let what = format!("digest of {image}");
        same(&what, &|info| info.images.get(image).cloned())?;
    }
    Ok(())
}

fn join(parts: &[Part], run: usize) -> Result<Outcome> {
    let outcomes: Vec<&Outcome> = parts.iter().map(|part| &part.runs[run].outcome).collect();
    let mut whole = Outcome::default();
    whole.info = join_info(&outcomes);
    // Each shard finds the fault points in a trace of its own, and traces may differ.
    let same_plan = outcomes
        .iter()
        .all(|outcome| outcome.info.broke.is_none() && outcome.info.planned.len() == whole.info.planned.len());
    let results = || outcomes.iter().flat_map(|outcome| &outcome.cases);
    let ids = whole.info.planned.iter();
    // A shard that had no time to trace a sample reports one case in place of all that would come from the trace.
    let left_out = Vec::from_iter(results().filter(|case| whole.info.over_time_limit.contains(&case.id)));
    let stands_for = |stand_in: &str, id: &str| id.strip_prefix(stand_in).is_some_and(|rest| rest.starts_with('/'));
    let ids = words::distinct(ids.chain(results().map(|case| &case.id)).cloned());
    let is_replaced = |stand_in: &String| {
        left_out.iter().any(|case| case.id == *stand_in)
            && results().filter(|case| case.id == *stand_in).all(|case| case.verdict == Verdict::Skipped)
            && ids.iter().any(|id| stands_for(stand_in, id))
    };
    whole.info.planned.retain(|id| !is_replaced(id));
    whole.info.over_time_limit.retain(|id| !is_replaced(id));
    for id in ids.iter().filter(|id| !is_replaced(id)) {
        let found: Vec<&CaseResult> = results().filter(|case| case.id == *id).collect();
        if let Some(&stand_in) = left_out.iter().find(|case| found.is_empty() && stands_for(&case.id, id)) {
            let mut case = stand_in.clone();
            case.id.clone_from(id);
            whole.cases.push(case);
            whole.info.over_time_limit.push(id.clone());
            continue;
        }
        match found.iter().max_by_key(|case| case.verdict) {
            Some(&worst) if whole.info.references.contains(id) => whole.cases.push(with_findings_of(worst, &found)),
            Some(_) if found.len() > 1 && same_plan && !whole.info.over_time_limit.contains(id) => {
                return Err(refusal(format!("case {id} is in more than one shard")));
            }
            Some(&worst) => whole.cases.push(worst.clone()),
            None if same_plan => return Err(refusal(format!("case {id} is in no shard"))),
            None => whole.cases.push(not_run(id)),
        }
    }
    Ok(whole)
}

/// Every shard runs the references, and what any of them has found there stands.
fn with_findings_of(worst: &CaseResult, all: &[&CaseResult]) -> CaseResult {
    let (mut joined, mut known) = (worst.clone(), KnownFindings::default());
    joined.findings.clear();
    for case in std::iter::once(&worst).chain(all) {
        let findings = case.findings.iter().zip(known.has(&case.id, &case.findings));
        joined.findings.extend(findings.filter(|(_, is_known)| !is_known).map(|(finding, _)| finding.clone()));
        known.add(&case.id, &case.findings);
    }
    joined
}

fn not_run(id: &str) -> CaseResult {
    let mut case = CaseResult::default();
    case.id = id.to_owned();
    case.scenario = id.split('/').next().unwrap_or(id).to_owned();
    case.verdict = Verdict::Inconclusive;
    case.reason = Some(
        "no shard ran it: its shard ended early, or did not see this fault point; \
         run it with --case"
            .to_owned(),
    );
    case
}

fn join_info(outcomes: &[&Outcome]) -> RunInfo {
    let infos = || outcomes.iter().map(|outcome| &outcome.info);
    let union = |list: fn(&RunInfo) -> &Vec<String>| words::distinct(infos().flat_map(list).cloned());
    let mut whole = infos().next().cloned().unwrap_or_default();
    whole.shard = None;
    whole.fingerprint.clear();
    whole.commit = infos().filter_map(|info| info.commit.clone()).max_by_key(|commit| commit.dirty);
    whole.planned = union(|info| &info.planned);
    whole.references = union(|info| &info.references);
    whole.over_time_limit = union(|info| &info.over_time_limit);
    whole.notes = union(|info| &info.notes);
    whole.kinds_installed = union(|info| &info.kinds_installed);
    whole.kinds_exercised = union(|info| &info.kinds_exercised);
    whole.kinds_exercised.sort();
    whole.kinds_not_created.retain(|kind| infos().all(|info| info.kinds_not_created.contains(kind)));
    whole.simulated = words::distinct(infos().flat_map(|info| info.simulated.clone()));
    whole.kubernetes_version = infos().find_map(|info| info.kubernetes_version.clone());
    for info in infos() {
        whole.images.extend(info.images.clone());
        whole.started = whole.started.min(info.started.clone());
        whole.duration_ms = whole.duration_ms.max(info.duration_ms);
        for (scenario, &points) in &info.points_over_cap {
            let most = whole.points_over_cap.entry(scenario.clone()).or_default();
            *most = points.max(*most);
        }
    }
    let broken = infos().zip(1..).filter_map(|(info, index)| {
        let cause = info.broke.as_ref()?;
        Some(format!("shard {index}: {cause}"))
    });
    whole.broke = broken.reduce(|all, next| format!("{all}\n{next}"));
    whole
}
