//! Installs and changes releases with the real Helm, so that its hooks and policies count.

use serde_json::Value;
use tokio::process::Command;

use super::Site;
use super::ledger::{Ledger, revision_key};
use super::step::{self, HelmRelease, ReleaseId, Step};
use crate::config::{HelmChart, Manifest, parse_rendered};
use crate::image::registry::is_plain_http;
use crate::kube::api::{Api, Propagation, Query};
use crate::kube::object::Object;
use crate::tools::Tool;
use crate::{Context, Error, Result};

const KEEP_HISTORY: &str = "--history-max=0";

/// Ends a command with where the chart comes from.
pub(super) fn source_arguments(helm: &mut Command, chart: &HelmChart) {
    let registry = chart.chart.strip_prefix("oci://").and_then(|rest| rest.split('/').next());
    helm.args(chart.repo.iter().map(|url| format!("--repo={url}")))
        .args(chart.version.iter().map(|v| format!("--version={v}")))
        .args(registry.is_some_and(is_plain_http).then_some("--plain-http"))
        .arg(&chart.chart);
}

/// Adds the release, its values and its chart to `template`, `install` or `upgrade`.
pub(super) fn chart_arguments(helm: &mut Command, chart: &HelmChart) {
    helm.args([&chart.release, "--namespace", &chart.namespace]);
    for file in &chart.values {
        // Helm reads this flag as a line of CSV.
        let quoted = file.to_string_lossy().replace('"', "\"\"");
        helm.arg(format!("--values=\"{quoted}\""));
    }
    for (path, value) in &chart.set {
        // Helm reads every JSON number as a float, which a template prints as 1e+06.
        let flag = if value.is_i64() { "set" } else { "set-json" };
        helm.arg(format!("--{flag}={path}={value}"));
    }
    source_arguments(helm, chart);
}

/// The metadata of the Secrets in which Helm keeps a release.
pub(super) async fn release_records(api: &Api, id: &ReleaseId) -> Result<Vec<Value>> {
    let labels = &format!("owner=helm,name={}", id.name);
    Ok(api.select("v1", "Secret", Query { namespace: Some(&id.namespace), labels, metadata_only: true }).await?)
}

impl Site {
    pub(super) async fn helm_install(
        &self,
        ledger: &mut Ledger,
        release: &HelmRelease,
        earlier: &[Step],
    ) -> Result<()> {
        let mut before = earlier.iter().flat_map(Step::objects);
        if before.any(|manifest| step::is_webhook_configuration(&manifest.object)) {
            // Helm gives up at the first webhook that does not answer.
            for Manifest { object, .. } in release.templates() {
                self.await_admission(object).await?;
            }
        }
        let mut helm = self.helm_change("install").await?;
        // They are in place. From version 4 Helm would apply them again, over those that are to stay as they are.
        helm.args(["--create-namespace", "--skip-crds"]);
        self.deploy(ledger, release, helm).await
    }

    pub(super) async fn helm_upgrade(&self, ledger: &mut Ledger, release: &HelmRelease) -> Result<()> {
        let mut helm = self.helm_change("upgrade").await?;
        // Given no values, Helm would reuse those of the other release.
        helm.args(["--reset-values", KEEP_HISTORY]);
        self.deploy(ledger, release, helm).await
    }

    pub(super) async fn helm_rollback(&self, release: &HelmRelease, revision: u64) -> Result<()> {
        self.before_hooks(release).await?;
        let (id, mut helm) = (release.id(), self.helm_change("rollback").await?);
        helm.args([&id.name, &revision.to_string(), "--namespace", &id.namespace, KEEP_HISTORY]);
        let step = format!("cannot roll back the Helm release {id}");
        self.shell.change(&mut helm).await.context(step)?;
        self.await_crds(release.templates().iter().map(|m| &m.object).collect()).await
    }

    pub(super) async fn helm_uninstall(&self, id: &ReleaseId, with_hooks: bool) -> Result<()> {
        if release_records(&self.api, id).await?.is_empty() {
            return Ok(());
        }
        let mut helm = self.shell.tool(Tool::Helm).await?;
        helm.args(["uninstall", &id.name, "--namespace", &id.namespace]).args((!with_hooks).then_some("--no-hooks"));
        let step = format!("cannot uninstall the Helm release {id}");
        self.shell.change(&mut helm).await.context(step).map(drop)
    }

    /// Clears away releases whose install or uninstall failed, so that their names are free.
    pub(super) async fn forget_releases(&self, ledger: &mut Ledger) -> Result<()> {
        for id in &ledger.releases {
            if let Err(error) = self.helm_uninstall(id, false).await {
                tracing::debug!("dropping the records of a release: {error}");
                for record in release_records(&self.api, id).await? {
                    let record = record.reference();
                    self.api.delete(&record, Propagation::Background).await?;
                }
            }
        }
        ledger.revisions.clear();
        ledger.steps.retain(|step| step.helm().is_none());
        Ok(())
    }

    async fn helm_change(&self, verb: &str) -> Result<Command> {
        let mut helm = self.shell.tool(Tool::Helm).await?;
        let version = self.shell.render(helm.args(["version", "--short"])).await?;
        let mut helm = self.shell.tool(Tool::Helm).await?;
        helm.arg(verb);
        // From version 4 Helm applies on the server, where our scaling and our own applies own fields.
        helm.args((!version.starts_with("v3")).then_some("--force-conflicts"));
        Ok(helm)
    }

    pub(super) async fn before_hooks(&self, release: &HelmRelease) -> Result<()> {
        let needs = |m: &Manifest| step::is_hook(&m.object) || m.object.is("", "Pod");
        if release.templates.is_none() || release.templates().iter().any(needs) {
            self.need_controllers().await?;
        }
        Ok(())
    }

    async fn deploy(&self, ledger: &mut Ledger, release: &HelmRelease, mut helm: Command) -> Result<()> {
        self.before_hooks(release).await?;
        chart_arguments(helm.arg("--output=json"), &release.chart);
        let output = self.shell.change(&mut helm).await;
        let output = output.map_err(|error| blame(&release.id(), &error))?;
        // What was pulled from a registry is announced ahead of the JSON.
        let json = output.lines().rfind(|line| line.starts_with('{'));
        let made: Value = serde_json::from_str(json.unwrap_or_default()).context("cannot read what Helm installed")?;
        if let Some(revision) = made["version"].as_u64() {
            ledger.revisions.insert(revision_key(release), revision);
        }
        let objects = self.objects_of(&made, release).await?;
        self.shell.hide(&objects);
        ledger.review_templates(&objects);
        self.await_crds(objects.iter().map(|m| &m.object).collect()).await
    }

    /// What Helm really made: with a cluster to look at, a chart may render otherwise.
    async fn objects_of(&self, made: &Value, release: &HelmRelease) -> Result<Vec<Manifest>> {
        let hooks = made.items("/hooks").iter().filter(|hook| {
            let mut events = hook.items("/events").iter();
            events.any(|event| event != "test")
        });
        let texts: Vec<_> = hooks.chain([made]).map(|m| m.text("/manifest")).collect();
        let name = format!("the Helm release {}", release.id());
        let mut objects = parse_rendered(&texts.join("\n---\n"), &name)?;
        for Manifest { object, .. } in &mut objects {
            *object = self.placed(object, &release.chart.namespace).await?;
        }
        Ok(objects)
    }
}

fn blame(id: &ReleaseId, error: &Error) -> Error {
    let message = format!("cannot install the Helm release {id}: {error}");
    let of_the_chart = [
        " is invalid",
        "cannot be handled as a",
        "error validating",
        "execution error",
        "executing \"",
        "failed to create typed patch object",
        "no matches for kind",
    ];
    if of_the_chart.iter().any(|sign| message.contains(sign)) {
        Error::Input(message)
    } else {
        Error::Environment(message)
    }
}
