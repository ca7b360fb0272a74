//! The folder that holds a run: `run.json`, `journals/` and `logs/`.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use orphanproof_harness::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::attempts;
use crate::journal::v1::Provenance;
use crate::journal::{FORMAT_VERSION, Journal};
use crate::outcome::{CaseResult, Outcome, RunInfo, Verdict};
use crate::scenarios::{self, Profile};

const INDEX: &str = "run.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Index {
    format_version: u32,
    /// Each of its journals has the same. Absent from format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(flatten)]
    info: RunInfo,
    cases: Vec<Listed>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    id: String,
    /// Absent for a case that the run did not reach.
    journal: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    at_fault_point: bool,
    /// The journals of its further attempts, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    again: Vec<String>,
}

/// With no folder, nothing is written.
pub(super) struct Archive {
    dir: Option<PathBuf>,
    /// The id that ties its journals to its index.
    pub run: String,
}

impl Archive {
    /// Makes the folder, and removes an earlier run's journals and logs from it.
    pub fn create(dir: Option<&Path>, info: &RunInfo) -> Result<Self> {
        let run = format!("{:016x}", RandomState::new().hash_one(&info.started));
        let Some(dir) = dir else { return Ok(Self { dir: None, run }) };
        let unusable = |error| Error::Input(format!("cannot write to {}: {error}", dir.display()));
        let earlier = std::fs::remove_file(dir.join(INDEX)).is_ok();
        for (folder, ending) in [("journals", "jsonl"), ("logs", "log")] {
            std::fs::create_dir_all(dir.join(folder)).map_err(unusable)?;
            let files = std::fs::read_dir(dir.join(folder)).map_err(unusable)?.flatten().map(|file| file.path());
            // Only names that we give, and only in a folder that held a run.
            let ours = |path: &PathBuf| {
                path.extension().is_some_and(|e| e == ending)
                    && path.file_stem().is_some_and(|stem| stem.to_string_lossy().contains('_'))
            };
            files.filter(|path| earlier && ours(path)).try_for_each(std::fs::remove_file).map_err(unusable)?;
        }
        Ok(Self { dir: Some(dir.to_owned()), run })
    }

    /// Writes the journal of an attempt, and returns its path within the folder.
    pub fn store(&self, id: &str, journal: &[u8]) -> Result<Option<String>> {
        let Some(dir) = &self.dir else { return Ok(None) };
        let path = format!("journals/{}.jsonl", file_name(id));
        let write =
            || std::fs::create_dir_all(dir.join("journals")).and_then(|()| std::fs::write(dir.join(&path), journal));
        write().context(format_args!("cannot write {}", dir.join(&path).display()))?;
        Ok(Some(path))
    }

    /// `name` is that of the workload that has printed `text`.
    pub fn append_log(&self, namespace: &str, name: &str, text: &str) -> Result<()> {
        let Some(dir) = &self.dir else { return Ok(()) };
        let path = dir.join(format!("logs/{}_{}.log", file_name(namespace), file_name(name)));
        let file = std::fs::File::options().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(text.as_bytes()))
            .context(format_args!("cannot write {}", path.display()))
    }

    /// `journals` gives those of every attempt at a case.
    pub fn finish(&self, outcome: &Outcome, journals: impl Fn(&str) -> Vec<String>) -> Result<()> {
        let Some(dir) = &self.dir else { return Ok(()) };
        let cases = outcome.cases.iter().map(|case| {
            let mut journals = journals(&case.id).into_iter();
            let (id, at_fault_point) = (case.id.clone(), case.fault_fired.is_some());
            Listed { id, journal: journals.next(), at_fault_point, again: journals.collect() }
        });
        let (id, info) = (Some(self.run.clone()), outcome.info.clone());
        let index = Index { format_version: FORMAT_VERSION, id, info, cases: cases.collect() };
        let step = format!("cannot write {}", dir.join(INDEX).display());
        std::fs::write(dir.join(INDEX), serde_json::to_vec_pretty(&index).context(&step)?).context(&step)
    }
}

fn file_name(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn inconclusive(id: &str, at_fault_point: bool, reason: String) -> CaseResult {
    let scenario = id.split('/').next().unwrap_or_default().to_owned();
    CaseResult {
        id: id.to_owned(),
        scenario,
        verdict: Verdict::Inconclusive,
        reason: Some(reason),
        fault_fired: at_fault_point.then_some(false),
        ..CaseResult::default()
    }
}

/// The result of a case that a run did not get to.
pub(super) fn unreached(id: &str, at_fault_point: bool, info: &RunInfo) -> CaseResult {
    if info.over_time_limit.iter().any(|left_out| left_out == id) {
        let result = inconclusive(id, at_fault_point, "not run: it did not fit within --time-limit".to_owned());
        // Without `core` there is no evidence that a sample cleans up at all.
        let is_core = scenarios::ALL.iter().any(|it| it.id == result.scenario && it.profile == Profile::Core);
        return CaseResult { verdict: if is_core { Verdict::Inconclusive } else { Verdict::Skipped }, ..result };
    }
    let cause = info
        .broke
        .as_deref()
        .and_then(|cause| cause.lines().next())
        .unwrap_or("--keep stopped the run at an earlier case");
    inconclusive(id, at_fault_point, format!("not run: {cause}"))
}

/// Judges a stored run again, with no cluster.
pub fn judge(dir: &Path) -> Result<Outcome> {
    let path = dir.join(INDEX);
    let unreadable = |cause: String| Error::Input(format!("cannot read a run from {}: {cause}", path.display()));
    let text = orphanproof_harness::os::file::read_to_string(&path).map_err(|error| unreadable(error.to_string()))?;
    Journal::check_version(&text).map_err(unreadable)?;
    let Index { id: run, info, cases, .. } = serde_json::from_str(&text).map_err(|it| unreadable(it.to_string()))?;
    let provenance = RefCell::new(Provenance::default());
    let is_foreign = |journal: &Journal| {
        journal.header.run != run || (run.is_none() && provenance.borrow_mut().is_foreign(journal, &info))
    };
    let judge_file = |id: &str, file: String, at_fault_point: bool| {
        let is_inside = Path::new(&file).components().all(|part| matches!(part, Component::Normal(_)));
        Ok(match is_inside.then(|| Journal::load(&dir.join(&file))) {
            Some(Ok(journal)) if is_foreign(&journal) => {
                return Err(unreadable(format!("{file} is the journal of another run; put back this run's own")));
            }
            Some(Ok(journal)) if journal.header.case == id => {
                CaseResult { journal: Some(file), ..crate::verdict::judge(&journal) }
            }
            Some(Err(error)) => inconclusive(id, at_fault_point, error.to_string()),
            _ => inconclusive(id, at_fault_point, format!("{file} is not the journal of this case")),
        })
    };
    let judge_case = |Listed { id, journal, at_fault_point, again }: Listed| {
        let Some(file) = journal else { return Ok(unreached(&id, at_fault_point, &info)) };
        let further =
            again.into_iter().zip(2..).map(|(file, n)| judge_file(&attempts::id_of(&id, n), file, at_fault_point));
        let further = further.collect::<Result<Vec<_>>>()?;
        let first = judge_file(&id, file, at_fault_point)?;
        let mut result = attempts::combine(first.clone(), &further);
        // An attempt that cannot be read may have held an error.
        if let Some(lost) = further.iter().chain([&first]).find(|attempt| attempt.journal.is_none()) {
            (result.verdict, result.reason) = (result.verdict.max(Verdict::Inconclusive), lost.reason.clone());
        }
        Ok(result)
    };
    let cases = cases.into_iter().map(judge_case).collect::<Result<_>>()?;
    Ok(Outcome { info, cases })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case("delete/b", Verdict::Inconclusive)]
    #[case("crash/b/cleanup-delete-secret", Verdict::Skipped)]
    fn the_time_limit_excuses_no_case_of_core(#[case] id: &str, #[case] verdict: Verdict) {
        let info = RunInfo { over_time_limit: vec![id.to_owned()], ..RunInfo::default() };
        assert_eq!(unreached(id, false, &info).verdict, verdict);
    }
}
