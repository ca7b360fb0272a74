//! What a run would do, in a few lines, and what about it deserves a warning.

use std::collections::BTreeSet;

use orphanproof_harness::Result;
use orphanproof_harness::config::Config;
use orphanproof_harness::install::Prepared;
use orphanproof_harness::kube::object::Object;

use super::{Options, planning, prepare};
use crate::cluster::Setup;
use crate::plan::{CURRENT, version_of};
use crate::scenarios::Cases;

/// How many names a line of the summary shows.
const MOST_NAMES: usize = 4;

/// What is known of a run before a cluster starts. The text is for people, and may change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Review {
    /// A few lines, however large the install is.
    pub summary: Vec<String>,
    /// A line for each object and case.
    pub plan: Vec<String>,
    /// What would make the run prove less than it seems to.
    pub warnings: Vec<String>,
}

/// Checks all that can be checked with no cluster, and describes what [`run`](super::run) would do.
pub async fn review(config: &Config, options: &Options) -> Result<Review> {
    let setup = prepare(config, options).await?;
    let warnings: BTreeSet<_> = setup.releases.iter().flat_map(Prepared::cluster_admin_warnings).collect();
    Ok(Review {
        summary: summarize(&setup, options)?,
        plan: planning::describe(&setup, options)?,
        warnings: warnings.into_iter().collect(),
    })
}

fn summarize(setup: &Setup, options: &Options) -> Result<Vec<String>> {
    let (config, current) = (&setup.config, &setup.releases[CURRENT]);
    let scenarios = planning::selected(options)?;
    let cases = planning::declared(config, options)?.into_iter();
    let (run, skipped): (Vec<_>, Vec<_>) = cases.partition(|case| case.variant.is_ok());
    let traced = scenarios.iter().filter(|scenario| matches!(scenario.cases, Cases::Traced(_)));
    let samples = config.samples.iter().map(|sample| format!("{} ({})", sample.name, sample.owner.object.kind()));
    let lists = [
        line("controllers", current.controllers.iter().map(|controller| controller.workload.to_string())),
        line("previous releases", (1..setup.releases.len()).map(|release| version_of(config, release))),
        line("stub kinds", config.stand_ins.kinds.iter().map(|stub| stub.kind.clone())),
        line("updated kinds", config.stand_ins.updates.iter().map(|update| update.objects.kind.clone())),
        line("samples", samples),
        line("cases", run.into_iter().map(|case| case.id)),
        line("cases from the operator's own trace", traced.map(|scenario| scenario.id.to_owned())),
        line("skipped", skipped.into_iter().map(|case| case.id)),
    ];
    let first = [planning::describe_cluster(options), describe_install(current)];
    Ok(first.into_iter().chain(lists.into_iter().flatten()).collect())
}

fn describe_install(prepared: &Prepared) -> String {
    let release = &prepared.release;
    let version = release.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
    let has_command = release.has_install_command();
    let objects = match prepared.objects.len() {
        _ if release.install.is_empty() => "with no install".to_owned(),
        0 => "whose objects only the cluster will show".to_owned(),
        count => {
            let (ending, rest) = (if count == 1 { "" } else { "s" }, if has_command { " and a command" } else { "" });
            format!("installed as {count} object{ending}{rest}")
        }
    };
    format!("operator: {}{version}, {objects}", release.name)
}

/// The first few names, each once. `None` if there is none.
fn line(title: &str, names: impl Iterator<Item = String>) -> Option<String> {
    let mut seen = BTreeSet::new();
    let names: Vec<_> = names.filter(|name| seen.insert(name.clone())).collect();
    match names.split_at_checked(MOST_NAMES) {
        Some((shown, rest)) if rest.len() > 1 => Some(format!("{title}: {} and {} more", shown.join(", "), rest.len())),
        _ => (!names.is_empty()).then(|| format!("{title}: {}", names.join(", "))),
    }
}
