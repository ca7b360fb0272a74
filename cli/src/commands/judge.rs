//! `judge`: the reports of a stored run, made again from its journals.

use std::path::Path;

use orphanproof_harness::{Context, Error, Result};
use orphanproof_suites::scenarios;

use super::{publish, run};
use crate::exit::Exit;
use crate::gate::Gate;
use crate::output::folder::{Folder, Index, RUN_FILE, Slot};
use crate::output::stored;
use crate::report::Report;
use crate::{args, inert};

pub fn judge(dir: &Path, gate: &args::Gate, detail: args::Detail) -> Result<Exit> {
    let no_run = |why: &str| Error::Input(format!("{} holds no run: {why}", dir.display()));
    if !dir.is_dir() {
        return Err(no_run("it is not a folder"));
    }
    let baseline = stored::baseline(gate.baseline.as_deref())?;
    let index = match Index::read(dir)? {
        Some(index) if index.runs.is_empty() => {
            return Err(no_run("it holds merged shards; judge each, and merge them again"));
        }
        Some(index) => index,
        None if dir.join(RUN_FILE).exists() => Index::new(vec![Slot::default()], Gate::default()),
        None => return Err(no_run(&format!("it has no {RUN_FILE}"))),
    };
    let judge_slot = |slot: &Slot| {
        let dir = dir.join(slot.key.folder());
        let recorded = slot.trouble.is_none() || dir.join(RUN_FILE).exists();
        let outcome = recorded.then(|| orphanproof_suites::judge(&dir)).transpose()?;
        Ok(run::settle(slot, outcome))
    };
    let runs: Vec<_> = index.runs.iter().map(judge_slot).collect::<Result<_>>()?;
    let stored = index.gate;
    let gate = Gate { baseline: baseline.or(stored.baseline), fail_on: gate.fail_on.unwrap_or(stored.fail_on) };
    let mut report = Report::new(&runs, gate, scenarios::ALL)?;
    report.compare_with(inert::copy(&index.previous).context("cannot encode the report")?);
    if let Some(baseline) = &report.baseline {
        baseline.check_operator(report.operator())?;
    }
    Ok(publish(&report, &Folder::claim(dir)?, detail))
}
