//! Goes from the installed release to another, as the user's installer would. An install is a switch from nothing.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::ledger::{Ledger, revision_key};
use super::step::{self, HelmRelease, Step};
use super::{Installer, Prepared, ResolvedController, Site};
use crate::Result;
use crate::config::Manifest;
use crate::kube::api::absent_as_none;
use crate::kube::groups::is_built_in;
use crate::kube::object::{Object, ObjectRef};

const LEAVE_INSTALL_OUT: &str =
    "leave `install` out to test the installed operator, or run `orphanproof clean` if a killed run left it";

/// Which way a switch goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Upgrade,
    Rollback,
}

/// One switch.
pub(super) struct Change<'a> {
    from: &'a [Step],
    to: &'a [Step],
    direction: Direction,
    with_crds: bool,
}

impl<'a> Change<'a> {
    pub fn fresh(to: &'a [Step]) -> Self {
        Self { from: &[], to, direction: Direction::Upgrade, with_crds: true }
    }
}

impl Installer {
    /// Replaces the installed release with `to`, and returns the controllers of that.
    ///
    /// Without `with_crds`, the CRDs of manifests and of a chart's `crds/` are neither changed nor
    /// pruned; new ones are made all the same. Those in a chart's templates are Helm's business.
    pub async fn switch(
        &mut self,
        to: &Prepared,
        direction: Direction,
        with_crds: bool,
    ) -> Result<Vec<ResolvedController>> {
        self.site.progress.step(format!("switching to {}", to.title()));
        *self.site.stopped.lock() = to.controllers.iter().map(|c| c.workload.clone()).collect();
        let from = self.operator.steps.clone();
        self.go_to(to, &Change { from: &from, to: &to.steps, direction, with_crds }).await
    }

    pub(super) async fn go_to(&mut self, to: &Prepared, change: &Change<'_>) -> Result<Vec<ResolvedController>> {
        let (site, ledger) = (&self.site, &mut self.operator);
        site.shell.hide(to.steps.iter().flat_map(Step::objects));
        site.claim(ledger, &to.steps, LEAVE_INSTALL_OUT).await?;
        let before = site.workloads().await?;
        site.set_processes(&to.controllers);

        site.remove_dropped_steps(ledger, change).await?;
        // What a command is about to make cannot be told from what is left over.
        let prune_first = commands(change.to).count() > commands(change.from).count();
        if prune_first {
            site.prune(ledger, change).await?;
        }
        site.await_departures(ledger, change.to).await?;
        site.stand_in_for_cert_manager(ledger, change.to).await?;
        for index in 0..change.to.len() {
            site.take_step(ledger, change, index).await?;
        }
        if !prune_first {
            site.prune(ledger, change).await?;
        }
        // Until here the ledger held both releases, so that a failure could be cleaned up.
        ledger.steps.drain(..change.from.len());
        site.stopped.lock().clear();
        site.seal_receipt(ledger).await?;
        self.adopt_controllers(to, &before).await
    }
}

fn commands(steps: &[Step]) -> impl Iterator<Item = &Step> {
    (steps.iter()).filter(|step| matches!(step, Step::Command { .. }))
}

fn has_release(steps: &[Step], release: &HelmRelease) -> bool {
    let mut releases = steps.iter().filter_map(Step::helm);
    releases.any(|other| other.id() == release.id())
}

fn places<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> BTreeSet<ObjectRef> {
    (manifests.map(|manifest| step::key_of(&manifest.object.reference()))).collect()
}

impl Site {
    /// Helm releases are paired by name, and commands by their order.
    async fn remove_dropped_steps(&self, ledger: &mut Ledger, change: &Change<'_>) -> Result<()> {
        let mut surplus = (commands(change.from).count()).saturating_sub(commands(change.to).count());
        for step in change.from.iter().rev() {
            match step {
                Step::Helm(release) if !has_release(change.to, release) => {
                    ledger.revisions.retain(|(id, _), _| *id != release.id());
                }
                Step::Command { .. } if surplus > 0 => surplus -= 1,
                _ => continue,
            }
            self.remove_step(ledger, step).await?;
        }
        Ok(())
    }

    pub(super) async fn take_step(&self, ledger: &mut Ledger, change: &Change<'_>, index: usize) -> Result<()> {
        let step = &change.to[index];
        ledger.note(step);
        match step {
            Step::Objects(_) | Step::Bundle(_) => {
                for name in Vec::from_iter(step.bundle().into_iter().flat_map(|bundle| bundle.namespaces())) {
                    self.make_namespace(name).await?;
                }
                // `kubectl apply` sends nothing for these either, so their webhook need not be up.
                let is_unchanged = |object: &Value| {
                    !is_built_in(object.group())
                        && change.from.iter().flat_map(Step::applied).any(|old| old.object == *object)
                };
                let leave = |object: &Value| is_unchanged(object) || (object.is_crd() && !change.with_crds);
                self.apply_unless(ledger, step.applied(), leave).await
            }
            Step::Command { install, dir, .. } => self.run_install_command(install, dir).await,
            Step::Helm(release) => {
                // Helm's own install never replaces what is in `crds/`.
                self.apply_unless(ledger, &release.crds, |_| !change.with_crds || change.from.is_empty()).await?;
                self.hand_to_helm(change, release).await?;
                let revision = ledger.revisions.get(&revision_key(release)).copied();
                match (change.direction, revision) {
                    _ if !has_release(change.from, release) => {
                        (self.helm_install(ledger, release, &change.to[..index])).await
                    }
                    (Direction::Rollback, Some(made)) => self.helm_rollback(release, made).await,
                    _ => self.helm_upgrade(ledger, release).await,
                }
            }
        }
    }

    /// Applies `objects`, less those that exist and that `leave` accepts.
    async fn apply_unless(&self, ledger: &Ledger, objects: &[Manifest], leave: impl Fn(&Value) -> bool) -> Result<()> {
        let mut wanted = Vec::new();
        for manifest in objects {
            if !leave(&manifest.object) || self.is_absent(&manifest.object).await? {
                wanted.push(manifest);
            }
        }
        self.apply_all(ledger, wanted).await
    }

    async fn is_absent(&self, object: &Value) -> Result<bool> {
        match self.api.get(&self.locate(object).await?).await {
            // Only an object that exists is sent to a conversion webhook.
            Err(error) if error.is_webhook_outage() => Ok(false),
            found => Ok(found?.is_none()),
        }
    }

    /// Marks what moves from manifests into a chart, which Helm would otherwise refuse to touch.
    async fn hand_to_helm(&self, change: &Change<'_>, release: &HelmRelease) -> Result<()> {
        let applied = places(change.from.iter().flat_map(Step::applied));
        let marks = json!({"metadata": {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {
                "meta.helm.sh/release-name": release.chart.release,
                "meta.helm.sh/release-namespace": release.chart.namespace,
            },
        }});
        for manifest in release.templates() {
            let object = manifest.object.reference();
            if applied.contains(&step::key_of(&object)) {
                absent_as_none(self.api.merge(&object, "", &marks).await)?;
            }
        }
        Ok(())
    }

    async fn prune(&self, ledger: &mut Ledger, change: &Change<'_>) -> Result<()> {
        let staying = places(change.to.iter().flat_map(Step::objects));
        let opaque = change.to.iter().any(Step::is_opaque);
        let mut in_use: BTreeSet<_> = staying.iter().filter_map(|o| o.namespace.clone()).collect();
        in_use.extend(change.to.iter().flat_map(Step::namespaces).map(|n| n.name));
        let mut dropped = Vec::new();
        for manifest in change.from.iter().flat_map(Step::applied) {
            let (object, reference) = (&manifest.object, manifest.object.reference());
            let is_kept = change.from.iter().filter_map(Step::bundle).any(|bundle| bundle.keeps(manifest));
            if is_kept || staying.contains(&step::key_of(&reference)) {
                continue;
            }
            if object.is_crd() && (opaque || !change.with_crds) {
                let why = "another release brought this CRD, and CRDs were not pruned";
                ledger.keep(reference, why);
            } else if object.is("", "Namespace") && (opaque || in_use.contains(object.name())) {
                let why = "another release brought this namespace, and it was still in use";
                ledger.keep(reference, why);
            } else {
                dropped.push(manifest);
            }
        }
        self.delete_all(ledger, &dropped).await
    }
}
