//! Judges a previous release from git by itself, so that the report can say which causes are new.

use std::time::Duration;

use console::style;
use orphanproof_harness::cluster::Provider;
use orphanproof_harness::config::Config;
use orphanproof_harness::{Error, Result};
use orphanproof_suites::Options;
use tokio_util::sync::CancellationToken;

use super::{conduct, programs};
use crate::gate::Gate;
use crate::inert;
use crate::output::folder::{Folder, Index};
use crate::report::{Report, RunKey};
use crate::terminal::print;

/// Below the output folder, that of the previous release.
const FOLDER: &str = "previous-release";

/// A checkout is new, so a program that is not in it will not appear unless something makes it.
pub(super) fn check_programs(config: &Config, provider: Provider) -> Result<()> {
    let from_git = config.previous.iter().filter(|it| it.checkout.is_some() && provider == Provider::Local);
    match from_git.filter(|it| !it.has_install_command()).flat_map(|it| programs::of_release(config, it)).next() {
        Some(complaint) => Err(Error::Input(complaint)),
        None => Ok(()),
    }
}

/// The folder in which an earlier command has judged a previous release.
pub(super) fn earlier(folder: &Folder) -> Result<Option<Folder>> {
    let path = folder.path.join(FOLDER);
    let is_ours = !path.is_symlink() && matches!(Index::read(&path), Ok(Some(_)));
    is_ours.then(|| Folder::claim(&path)).transpose()
}

/// Makes the runs of `series` again on the first previous release from git, and compares `report` with them.
pub(super) async fn compare(
    report: &mut Report,
    config: &Config,
    mut series: Vec<(RunKey, Options)>,
    spent: Duration,
    folder: &Folder,
    interrupted: &CancellationToken,
) -> Result<()> {
    let Some(release) = config.previous.iter().find(|release| release.checkout.is_some()) else { return Ok(()) };
    // With --case or --keep the user is looking into one case, and would wait for whole scenarios.
    let is_narrow = series.iter().any(|(_, options)| !options.cases.is_empty() || options.keep.is_some());
    if is_narrow || interrupted.is_cancelled() || report.runs.iter().all(|run| run.info.broke.is_some()) {
        return Ok(());
    }
    let mut config = config.with_operator(release);
    // The run before this one has built them.
    config.operator.controllers.iter_mut().for_each(|controller| controller.build = None);
    for (_, options) in &mut series {
        // Each release has fault points of its own, so a shard of these runs would not match a shard of those.
        (options.scenarios, options.shard) = (report.scenarios_to_compare(), None);
        options.time_limit = options.time_limit.map(|limit| limit.saturating_sub(spent));
    }
    let version = release.version.as_deref().unwrap_or_default();
    let heading = inert::line(&format!("Judging {version}, to see which causes are new"));
    print::err(style(heading).for_stderr().bold().to_string());

    let own = Folder::claim(&folder.path.join(FOLDER))?;
    let (previous, _) = conduct(&config, series, Gate::default(), &own, interrupted).await?;
    report.compare_with(Some(previous.clone()));
    own.write_reports(&previous)?;
    let Some(mut index) = Index::read(&folder.path)? else { return Ok(()) };
    index.previous = Some(previous);
    folder.write_index(&index)
}
