//! What a run would do, in a few lines, and what about it deserves a warning.

use std::collections::BTreeSet;

use orphanproof_harness::Result;
use orphanproof_harness::config::Config;
use orphanproof_harness::install::Prepared;
use orphanproof_harness::kube::object::Object;

use super::planning::{self, Planned};
use super::{Options, prepare};
use crate::cluster::Setup;
use crate::model::list;
use crate::plan::{CURRENT, Stop, version_of};
use crate::scenarios::Cases;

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
    let context = options.cluster.context.as_ref().map(|name| format!(", context {name}")).unwrap_or_default();
    let cluster = vec![format!("cluster: {}{context}", options.cluster.provider.name())];
    let (cases, scenarios) = (planning::declared(config, options)?, planning::selected(options)?);
    let traced = Vec::from_iter(scenarios.iter().filter(|it| matches!(it.cases, Cases::Traced(_))).map(|it| it.id));
    Ok(Review {
        summary: [cluster.clone(), summary(&setup, &cases, &traced)].concat(),
        plan: [cluster, plan(&setup, &cases, &traced)].concat(),
        warnings: warnings.into_iter().collect(),
    })
}

/// `traced` are the scenarios whose cases are not known yet.
fn plan(setup: &Setup, cases: &[Planned], traced: &[&str]) -> Vec<String> {
    let (stand_ins, current, mut lines) = (&setup.config.stand_ins, &setup.releases[CURRENT], Vec::new());
    lines.extend(stand_ins.kinds.iter().map(|it| format!("stub, unless served: {} in {}", it.kind, it.api_version)));
    lines.extend(stand_ins.updates.iter().map(|it| format!("update: {}, as {} asks", it.objects.kind, it.origin)));
    lines.extend(current.objects.iter().map(|object| format!("install: {}", object.reference())));
    lines.extend(current.controllers.iter().map(|controller| format!("scale down and up: {}", controller.workload)));
    lines.extend(cases.iter().map(|case| match &case.variant {
        Err(Stop::Skip(reason) | Stop::Inapplicable(reason)) => format!("skip: {}: {reason}", case.id),
        _ => format!("run: {}", case.id),
    }));
    lines.extend(traced.iter().map(|id| format!("run: {id}, with cases from the operator's own trace")));
    lines
}

fn summary(setup: &Setup, cases: &[Planned], traced: &[&str]) -> Vec<String> {
    let (config, current) = (&setup.config, &setup.releases[CURRENT]);
    let (run, skipped): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.variant.is_ok());
    let samples = config.samples.iter().map(|sample| format!("{} ({})", sample.name, sample.owner.object.kind()));
    let lines = [
        Some(describe_install(current)),
        line("controllers", current.controllers.iter().map(|controller| controller.workload.to_string())),
        line("previous releases", (1..setup.releases.len()).map(|release| version_of(config, release))),
        line("stub kinds", config.stand_ins.kinds.iter().map(|stub| stub.kind.clone())),
        line("updated kinds", config.stand_ins.updates.iter().map(|update| update.objects.kind.clone())),
        line("samples", samples),
        line("cases", run.into_iter().map(|case| case.id.clone())),
        line("cases from the operator's own trace", traced.iter().map(ToString::to_string)),
        line("skipped", skipped.into_iter().map(|case| case.id.clone())),
    ];
    lines.into_iter().flatten().collect()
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
    let names = list(names.filter(|name| seen.insert(name.clone())));
    (!names.is_empty()).then(|| format!("{title}: {names}"))
}
