//! Installs, switches and removes an operator the way its users do.
//!
//! [`prepare`] renders a release with no cluster. An [`Installer`] then puts it on one.

mod apply;
mod bundle;
mod checks;
mod controllers;
mod fingerprint;
mod helm;
mod images;
mod ledger;
mod prepare;
mod prerequisites;
mod previous;
mod receipt;
mod removal;
mod scaffolding;
mod shell;
mod step;
mod stubs;
mod switch;
mod wait;
mod workloads;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use bundle::{Bundle, drop_refused_samples};
pub use controllers::ResolvedController;
pub use fingerprint::fingerprint;
pub use images::fetch_images;
use ledger::Ledger;
pub use prepare::{Prepared, prepare};
pub(crate) use receipt::Receipt;
use shell::Shell;
use step::Step;
use switch::Change;
pub use switch::Direction;

use crate::cluster::Cluster;
use crate::config::Config;
use crate::kube::api::{Api, HARNESS_AGENT, INSTALLER_AGENT};
use crate::kube::object::{Object, ObjectRef};
use crate::progress::Progress;
use crate::tools::Tools;
use crate::{Error, Result};

/// Puts releases on one cluster, and remembers what it put there.
///
/// Each step is noted before it is taken, so [`Installer::purge`] also cleans up after a call that
/// failed or was dropped.
pub struct Installer {
    site: Site,
    config: Config,
    operator: Ledger,
    prerequisites: Ledger,
    stubs: Vec<ObjectRef>,
    controllers: Vec<ResolvedController>,
}

/// The cluster, and the means of acting on it.
struct Site {
    cluster: Arc<dyn Cluster>,
    api: Api,
    /// For writes that are no part of the install.
    harness: Api,
    shell: Shell,
    progress: Progress,
    /// During a switch, the controllers that may have been scaled to zero.
    stopped: parking_lot::Mutex<Vec<ObjectRef>>,
    waking: tokio::sync::Mutex<()>,
}

impl Installer {
    /// Connects to the cluster. Nothing is written yet.
    pub async fn new(cluster: Arc<dyn Cluster>, tools: Tools, config: &Config, progress: Progress) -> Result<Self> {
        let site = Site {
            api: Api::connect(cluster.kubeconfig(), INSTALLER_AGENT).await?,
            harness: Api::connect(cluster.kubeconfig(), HARNESS_AGENT).await?,
            shell: Shell::new(tools, config, Some(cluster.kubeconfig()))?,
            cluster,
            progress,
            stopped: parking_lot::Mutex::default(),
            waking: tokio::sync::Mutex::default(),
        };
        Ok(Self {
            site,
            config: config.clone(),
            operator: Ledger::default(),
            prerequisites: Ledger::default(),
            stubs: Vec::new(),
            controllers: Vec::new(),
        })
    }

    /// Installs a release, and returns its controllers, which may not be ready yet.
    ///
    /// On a cluster that others use, it refuses before any write if the release is there already.
    pub async fn install(&mut self, prepared: &Prepared) -> Result<Vec<ResolvedController>> {
        self.site.progress.step(format!("installing {}", prepared.title()));
        self.site.forget_releases(&mut self.operator).await?;
        self.site.cluster.node().inspect(|node| node.run_jobs());
        let has_cert_manager = scaffolding::has_cert_manager(&prepared.steps);
        self.site.cluster.node().inspect(|node| node.set_has_cert_manager(has_cert_manager));
        self.go_to(prepared, &Change::fresh(&prepared.steps)).await
    }

    /// What an uninstall leaves on purpose, and why, over all releases installed so far.
    pub fn kept_by_design(&self) -> Vec<(ObjectRef, String)> {
        let kept = self.operator.kept.iter();
        kept.map(|(object, why)| (object.clone(), (*why).to_owned())).collect()
    }
}

impl Site {
    async fn run_install_command(&self, command: &[String], dir: &std::path::Path) -> Result<()> {
        self.need_controllers().await?;
        let crds = || (self.api).list("apiextensions.k8s.io/v1", "CustomResourceDefinition", None);
        let before: BTreeSet<_> = crds().await?.iter().map(|c| c.uid().to_owned()).collect();
        self.shell.command(command, dir).await?;
        let after = crds().await?;
        let new = after.iter().filter(|crd| !before.contains(crd.uid())).collect();
        self.await_crds(new).await
    }

    /// Starts the local cluster's controller manager, unless its work shows that it runs.
    async fn need_controllers(&self) -> Result<()> {
        let _one_at_a_time = self.waking.lock().await;
        let account = "/api/v1/namespaces/default/serviceaccounts/default";
        if self.cluster.node().is_some() && self.api.get_path(account).await.is_err() {
            self.cluster.wake_collector().await?;
            let mut patience = self.patience();
            while self.api.get_path(account).await.is_err() {
                patience.bear("the controller manager has not started").await?;
            }
        }
        Ok(())
    }

    /// Sorts what `steps` would write into ours and other people's.
    async fn claim(&self, ledger: &mut Ledger, steps: &[Step], remedy: &str) -> Result<()> {
        let taken = |what: String| {
            Err(Error::Input(format!("{what} is in the cluster already, and this run did not make it; {remedy}")))
        };
        let guarded = !self.cluster.is_exclusive();
        for release in steps.iter().filter_map(Step::helm).filter(|_| guarded) {
            if !ledger.releases.contains(&release.id())
                && !helm::release_records(&self.api, &release.id()).await?.is_empty()
            {
                return taken(format!("the Helm release {}", release.id()));
            }
        }
        let mut claimed = Vec::new();
        for manifest in steps.iter().flat_map(Step::objects).filter(|_| guarded) {
            let object = self.locate(&manifest.object).await?;
            if object.kind != "Namespace" && !ledger.claimed.contains(&step::key_of(&object)) {
                if self.api.get(&object).await?.is_some() {
                    return taken(format!("{}: {object}", manifest.origin));
                }
                claimed.push(object);
            }
        }
        for namespace in steps.iter().flat_map(Step::namespaces) {
            if ledger.claimed.contains(&step::key_of(&namespace)) {
                continue;
            }
            match self.api.get(&namespace).await? {
                Some(_) => drop(ledger.shared_namespaces.insert(namespace.name)),
                None => claimed.push(namespace),
            }
        }
        ledger.claimed.extend(claimed.iter().map(step::key_of));
        self.open_receipt(ledger, steps, claimed).await
    }
}
