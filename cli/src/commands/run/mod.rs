//! `run` and `validate`.

mod inline;
mod preview;
mod previous;
mod programs;
mod subject;

use std::path::Path;
use std::time::Instant;

use console::style;
use jiff::Timestamp;
use orphanproof_harness::config::Config;
use orphanproof_harness::{Context, Error, Result};
use orphanproof_suites::outcome::{Outcome, RunInfo, Severity};
use orphanproof_suites::{Kept, MoreJobs, Options, scenarios};
use tokio_util::sync::CancellationToken;

pub use self::preview::validate;
use super::publish;
use crate::args::{self, Jobs, Subject};
use crate::exit::{self, Exit};
use crate::gate::{Gate, Run};
use crate::output::folder::{Folder, Index, Slot};
use crate::output::stored;
use crate::report::{Report, RunKey};
use crate::terminal::progress::Display;
use crate::terminal::{print, signals};
use crate::{inert, words};

const NEVER_BEGAN: &str = "it was interrupted before it wrote a record";

pub async fn run(mut args: args::Run) -> Result<Exit> {
    // The baseline may be the very report that this run replaces.
    let baseline = stored::baseline(args.gate.baseline.as_deref());
    if !args.dry_run && args.out.exists() {
        let folder = Folder::claim(&args.out)?;
        folder.withdraw_reports()?;
        previous::earlier(&folder)?.iter().try_for_each(Folder::withdraw_reports)?;
    }
    let mut config = args.subject.load().await?;
    let baseline = baseline?;
    if let Some(baseline) = &baseline {
        baseline.check_operator(&config.operator.name)?;
    }
    let mut series = series(&args.subject, args.repeat.get())?;
    if args.keep && series.len() > 1 {
        let cause = "--keep is for one run: leave out --repeat, and give one --kubernetes-version";
        return Err(Error::Input(cause.to_owned()));
    }
    let gate = Gate { baseline, fail_on: args.gate.fail_on.unwrap_or_default() };
    for (_, options) in &mut series {
        // Or else the command that reproduces a warning would pass.
        options.command += if gate.fail_on == Severity::Warning { " --fail-on warning" } else { "" };
        (options.keep, options.time_limit) = (args.keep.then_some(gate.fail_on), args.time_limit);
        match args.jobs {
            Some(Jobs::Count(count)) => options.jobs = count.get(),
            Some(Jobs::Auto) => options.more_jobs = MoreJobs::Always,
            None => options.more_jobs = MoreJobs::IfIsolated,
        }
    }
    if args.dry_run {
        return preview::dry_run(&config, series).await;
    }
    let interrupted = signals::interruption()?;
    // A mistake must not cost the earlier journals, or wait for the runs before it.
    for (_, options) in series.iter().filter(|(key, _)| key.repeat <= Some(1)) {
        let checked = interrupted.run_until_cancelled(preview::review(&config, options.clone())).await;
        if let Some(Err(error @ Error::Input(_))) = checked {
            return Err(error);
        }
    }
    if args.subject.inline.uses_examples() {
        let tried = interrupted.run_until_cancelled(inline::try_examples(&mut config, &series[0].1)).await;
        tried.context("the run was interrupted")??;
    }
    let folder = Folder::claim(&args.out)?;
    if let Some(earlier) = previous::earlier(&folder)? {
        earlier.begin(&mut Index::new(Vec::new(), Gate::default()))?;
    }
    let began = Instant::now();
    let (mut report, kept) = conduct(&config, series.clone(), gate, &folder, &interrupted).await?;
    // What the run has found stands, whatever becomes of the comparison.
    if let Err(error) = previous::compare(&mut report, &config, series, began.elapsed(), &folder, &interrupted).await {
        print::warning(&format!("cannot compare with the previous release: {error}"));
    }
    let exit = publish(&report, &folder, args.detail);
    drop(folder);
    if let Some(kept) = kept {
        hold(kept, &interrupted).await;
    }
    Ok(exit)
}

/// A run for each Kubernetes version and repeat.
fn series(subject: &Subject, repeats: u32) -> Result<Vec<(RunKey, Options)>> {
    let versions = subject.cluster.versions();
    let mut series = Vec::new();
    for &version in &versions {
        for repeat in 1..=repeats {
            let key = RunKey {
                requested_version: version.filter(|_| versions.len() > 1).map(str::to_owned),
                repeat: (repeats > 1).then_some(repeat),
            };
            series.push((key, subject.options(version)?));
        }
    }
    Ok(series)
}

/// Makes the runs one after another. A broken environment costs only the run that met it.
pub(super) async fn conduct(
    config: &Config,
    series: Vec<(RunKey, Options)>,
    gate: Gate,
    folder: &Folder,
    interrupted: &CancellationToken,
) -> Result<(Report, Option<Kept>)> {
    let slots = series.iter().map(|(key, options)| Slot {
        key: key.clone(),
        planned: planned(config, options),
        trouble: Some(NEVER_BEGAN.to_owned()),
    });
    let mut index = Index::new(slots.collect(), gate);
    folder.begin(&mut index)?;

    let (mut runs, mut kept, mut config) = (Vec::new(), None, config.clone());
    let (began, count) = (Instant::now(), series.len());
    for (position, (key, mut options)) in series.into_iter().enumerate() {
        // The runs that are left share the time that is left.
        let runs_left = (count - position) as u32;
        options.time_limit = options.time_limit.map(|limit| limit.saturating_sub(began.elapsed()) / runs_left);
        let slot = &mut index.runs[position];
        let mut outcome = None;
        if !interrupted.is_cancelled() {
            if key != RunKey::default() {
                print::err(style(inert::line(&key.label())).for_stderr().bold().to_string());
            }
            let display = Display::new();
            options.listener = Some(display.listener());
            options.cancel = interrupted.child_token();
            options.out = Some(folder.path.join(key.folder()));
            match orphanproof_suites::run(&config, &options).await {
                Ok(finished) => {
                    slot.trouble = exit::first_panic();
                    // The later runs of a series judge the same programs.
                    let releases = [&mut config.operator].into_iter().chain(&mut config.previous);
                    releases
                        .flat_map(|release| &mut release.controllers)
                        .for_each(|controller| controller.build = None);
                    (outcome, kept) = (Some(finished.outcome), finished.kept);
                }
                Err(error @ Error::Input(_)) if position == 0 => return Err(error),
                Err(error) => slot.trouble = Some(error.to_string()),
            }
        }
        runs.push(settle(slot, outcome));
        let noted = if runs.len() == index.runs.len() { folder.end(&mut index) } else { folder.write_index(&index) };
        if let Err(error) = noted {
            print::warning(&error.to_string());
        }
    }
    let report = Report::new(&runs, index.gate, scenarios::ALL)?;
    Ok((report, kept))
}

fn planned(config: &Config, options: &Options) -> RunInfo {
    let mut info = RunInfo::default();
    info.suite_version = env!("CARGO_PKG_VERSION").to_owned();
    info.operator = config.operator.name.clone();
    info.operator_version = config.operator.version.clone();
    info.commit = config.commit.clone();
    info.cluster = options.cluster.provider.name().to_owned();
    info.config_hash = config.hash.clone();
    info.started = format!("{:.0}", Timestamp::now());
    info.command = options.command.clone();
    info.scenarios = options.scenarios.clone();
    info.filtered = !options.cases.is_empty();
    info.shard = options.shard;
    info.waivers = config.waivers.clone();
    info
}

/// What became of a slot, with its journals' paths relative to the report.
pub(super) fn settle(slot: &Slot, outcome: Option<Outcome>) -> Run {
    let mut outcome = outcome.unwrap_or_else(|| {
        let mut empty = Outcome::default();
        empty.info = slot.planned.clone();
        empty.info.broke = slot.trouble.clone().or(Some(NEVER_BEGAN.to_owned()));
        empty
    });
    outcome.info.broke = outcome.info.broke.take().or_else(|| slot.trouble.clone());
    for journal in outcome.cases.iter_mut().flat_map(|case| &mut case.journal) {
        *journal = Path::new(&slot.key.folder()).join(&journal).display().to_string();
    }
    Run { key: slot.key.clone(), outcome }
}

async fn hold(kept: Kept, interrupted: &CancellationToken) {
    let kubeconfig = words::quoted(&kept.kubeconfig.display().to_string());
    print::out(format!("\nThe cluster is still up:\n  export KUBECONFIG={kubeconfig}"));
    match &kept.removal {
        Some(command) => print::out(format!("Remove what the run has made with:\n  {command}")),
        None => {
            print::out("Press Ctrl-C to remove it.");
            interrupted.cancelled().await;
        }
    }
}
