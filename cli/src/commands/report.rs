//! `report show`, `report diff` and `report merge`.

use std::path::{Component, Path, PathBuf};

use orphanproof_harness::{Error, Result};
use orphanproof_suites::scenarios;

use super::publish;
use crate::exit::Exit;
use crate::gate::Gate;
use crate::gate::diff::Diff;
use crate::gate::merge::{self, Part};
use crate::output::folder::{Folder, Index};
use crate::output::stored;
use crate::render::terminal;
use crate::report::{Baseline, Report};
use crate::terminal::print;
use crate::{args, words};

pub fn execute(command: args::Report) -> Result<Exit> {
    match command {
        args::Report::Show { report, format, detail } => {
            let report = stored::report(&report)?;
            match format {
                Some(format) => print::document(format.render(&report)?)?,
                None => print::out(terminal::render(&report, detail.verbose)),
            }
            Ok(report.verdict.into())
        }
        args::Report::Diff { old, new } => {
            let (old, new) = (stored::report(&old)?, stored::report(&new)?);
            Baseline::of(&old).check_operator(new.operator())?;
            let diff = Diff::between(&old, &new);
            print::out(terminal::render_diff(&diff, &new).trim_end());
            Ok(diff.verdict.into())
        }
        args::Report::Merge { shards, out, gate, detail } => merge(&shards, &out, &gate, detail),
    }
}

fn merge(shards: &[PathBuf], out: &Path, gate: &args::Gate, detail: args::Detail) -> Result<Exit> {
    let files: Vec<PathBuf> = shards.iter().map(|path| stored::report_file(path)).collect();
    let baseline = stored::baseline(gate.baseline.as_deref());
    if let Ok(real_out) = out.canonicalize() {
        let within = |file: &PathBuf| {
            let file = file.canonicalize();
            file.is_ok_and(|file| file.parent() == Some(&real_out))
        };
        if files.iter().any(within) {
            let cause = format!("{} holds one of the shards: pass another --out", out.display());
            return Err(Error::Input(cause));
        }
        Folder::claim(out)?.withdraw_reports()?;
    }
    let reports: Vec<Report> = files.iter().map(|f| stored::report(f)).collect::<Result<_>>()?;
    let baseline = match baseline? {
        Some(given) => Some(given),
        None => common_baseline(&reports)?,
    };
    // The strictest, since a shard that failed on a warning must not pass by being merged.
    let fail_on = gate.fail_on.or(reports.iter().map(|report| report.fail_on).min()).unwrap_or_default();

    let (mut parts, mut journals) = (Vec::new(), Vec::new());
    for (file, report) in files.iter().zip(&reports) {
        let mut part = Part { source: file.display().to_string(), runs: report.to_runs() };
        let below = PathBuf::from(format!("journals/shard-{}", part.shard()?.index));
        for case in part.runs.iter_mut().flat_map(|run| &mut run.outcome.cases) {
            case.journal = case.journal.take().and_then(|name| {
                let source = journal_beside(file, &name)?;
                let copy = below.join(name.strip_prefix("journals/").unwrap_or(&name));
                journals.push((source, copy.clone()));
                Some(copy.display().to_string())
            });
        }
        parts.push(part);
    }
    let mut report = Report::new(&merge::merge(parts)?, Gate { baseline, fail_on }, scenarios::ALL)?;
    // Each shard has judged the previous release where it had findings of its own.
    let mut previous = Vec::from_iter(reports.iter().flat_map(|shard| &shard.previous).flat_map(|it| it.to_runs()));
    previous.iter_mut().flat_map(|run| &mut run.outcome.cases).for_each(|case| case.journal = None);
    if !previous.is_empty() {
        report.compare_with(Some(Report::new(&previous, Gate::default(), scenarios::ALL)?));
    }
    if let Some(baseline) = &report.baseline {
        baseline.check_operator(report.operator())?;
    }

    let folder = Folder::claim(out)?;
    let mut index = Index::new(Vec::new(), Gate::default());
    folder.begin(&mut index)?;
    for (source, copy) in journals {
        let unreadable = |cause| Error::Input(format!("cannot read {}: {cause}", source.display()));
        folder.write(copy, &orphanproof_harness::os::file::read(&source).map_err(unreadable)?)?;
    }
    folder.end(&mut index)?;
    Ok(publish(&report, &folder, detail))
}

fn common_baseline(reports: &[Report]) -> Result<Option<Baseline>> {
    match words::distinct(reports.iter().map(|report| &report.baseline))[..] {
        [only] => Ok(only.clone()),
        _ => {
            Err(Error::Input("cannot merge: the shards differ in their baseline; name one with --baseline".to_owned()))
        }
    }
}

/// The journal, if it came along with its report. A report cannot name a file outside its folder.
fn journal_beside(report: &Path, name: &str) -> Option<PathBuf> {
    let dir = report.canonicalize().ok()?.parent()?.to_owned();
    let plain = Path::new(name).components().all(|c| matches!(c, Component::Normal(_)));
    let file = dir.join(name).canonicalize().ok()?;
    (plain && file.starts_with(&dir) && file.is_file()).then_some(file)
}
