//! A bundle's `alm-examples` as samples.

use serde_json::{Value, json};

use super::{Bundle, merged};
use crate::cluster::{ClusterOptions, Provider};
use crate::config::{Config, Manifest, is_label, parse_rendered};
use crate::install::step::{self, Step};
use crate::install::switch::Change;
use crate::install::{Installer, Prepared, fetch_images, prepare};
use crate::kube::object::{Object, defines};
use crate::progress::Progress;
use crate::tools::Tools;
use crate::{Error, Result};

const REMEDY: &str = "name an owner with --sample";

impl Bundle {
    /// Those of its `alm-examples` whose kind it serves, and a note on each of the others.
    pub fn examples(&self) -> Result<(Vec<Manifest>, Vec<String>)> {
        let origin = format!("{} (alm-examples)", self.csv.origin);
        let all = parse_rendered(self.annotation("alm-examples"), &origin);
        let (mut examples, mut notes) = (Vec::new(), Vec::new());
        for Manifest { mut object, .. } in all.map_err(|error| Error::Input(format!("{error}; {REMEDY}")))? {
            let (api_version, name) = (object.text("/apiVersion").to_owned(), object.reference());
            if !self.crds().any(|crd| defines(crd, &object) && step::served_versions(crd).contains(&api_version)) {
                notes
                    .push(format!("The example {name} was left out: no CRD of the bundle serves it in {api_version}."));
                continue;
            }
            // Examples are shown in a form, so some have a placeholder for their namespace.
            if !object.namespace().is_some_and(is_label) {
                step::set_scope(&mut object, false, "");
            }
            examples.push(Manifest { origin: origin.clone(), object });
        }
        if examples.is_empty() {
            let lines = String::from_iter(notes.iter().map(|note| format!("\n{note}")));
            return Err(Error::Input(format!("{origin}: the bundle has no example of its own kinds; {REMEDY}{lines}")));
        }
        Ok((examples, notes))
    }
}

/// Offers each sample to a local API server of its own, and drops those that it refuses. Returns a note on each.
///
/// Cases are planned from the samples before their cluster starts, so that cluster cannot be asked. The operator's
/// webhooks have a say only in a run on the local cluster, since for the others its image is not meant to run here.
pub async fn drop_refused_samples(
    config: &mut Config,
    options: &ClusterOptions,
    progress: &Progress,
) -> Result<Vec<String>> {
    let (provider, mut options) = (options.provider, options.clone());
    options.kubernetes_version.take_if(|_| provider != Provider::Local);
    options.provider = Provider::Local;
    let tools = Tools::new(&options, progress.clone())?;
    let prepared = prepare(&config.operator, config, &tools, provider).await?;
    let runs_webhooks = provider == Provider::Local && prepared.objects.iter().any(step::is_webhook_configuration);
    if runs_webhooks {
        fetch_images(std::slice::from_ref(&prepared), &tools).await?;
    }
    let mut installer = Installer::new(options.start(&tools, progress).await?, tools, config, progress.clone()).await?;
    if runs_webhooks {
        installer.start_webhooks(&prepared).await?;
    } else {
        installer.install_schemas(&prepared).await?;
    }
    progress.step("trying the bundle's examples");
    let (site, mut notes) = (&installer.site, Vec::new());
    for sample in std::mem::take(&mut config.samples) {
        site.shell.hide([&sample.owner]);
        match installer.refusal_of(&sample.owner.object).await? {
            None => config.samples.push(sample),
            Some(cause) => notes.push(site.shell.redact(&format!(
                "The example {} was left out, since the API server refuses it: {cause}",
                sample.owner.object.reference()
            ))),
        }
    }
    if config.samples.is_empty() {
        let cause = "the API server accepts none of the bundle's alm-examples";
        return Err(Error::Input(format!("{cause}; {REMEDY}\n{}", notes.join("\n"))));
    }
    Ok(notes)
}

impl Installer {
    /// Installs only the CRDs, with no conversion webhook.
    async fn install_schemas(&mut self, prepared: &Prepared) -> Result<()> {
        for mut bundle in prepared.steps.iter().filter_map(Step::bundle).cloned() {
            bundle.objects.retain(|manifest| manifest.object.is_crd());
            for Manifest { object, .. } in &mut bundle.objects {
                *object = merged(object.take(), json!({"spec": {"conversion": null}}));
            }
            self.site.take_step(&mut self.operator, &Change::fresh(&[Step::Bundle(Box::new(bundle))]), 0).await?;
        }
        Ok(())
    }

    async fn start_webhooks(&mut self, prepared: &Prepared) -> Result<()> {
        self.install_prerequisites().await?;
        let workloads = Vec::from_iter(self.install(prepared).await?.into_iter().map(|it| it.workload));
        let mut started = self.site.await_working(&workloads).await;
        for sample in &self.config.samples {
            if started.is_ok() {
                started = self.site.await_admission(&self.placed(&sample.owner.object).await?).await;
            }
        }
        // If the operator does not start, the run says why, and has its log.
        started.unwrap_or_else(|error| tracing::debug!("{error}"));
        Ok(())
    }

    /// The owner as a case would send it, in a namespace that exists.
    async fn placed(&self, owner: &Value) -> Result<Value> {
        let owner = self.site.placed(owner, "default").await?;
        if let Some(name) = owner.namespace() {
            self.site.make_namespace(name).await?;
        }
        Ok(owner)
    }

    async fn refusal_of(&self, owner: &Value) -> Result<Option<String>> {
        match self.site.harness.create_dry(&self.placed(owner).await?).await {
            Err(error) if error.code.is_none() => Err(error.into()),
            Err(error) if !error.is_webhook_outage() => Ok(Some(error.message)),
            _ => Ok(None),
        }
    }
}
