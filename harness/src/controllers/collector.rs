//! Wakes Kubernetes' garbage collector, and proves that it is awake.
//!
//! The collector reads discovery only every 30 seconds. Until then it ignores a new kind, and a
//! correct operator seems to leak. The proof is that it collects an object of a throwaway kind.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::kube::api::{Api, Propagation};
use crate::kube::object::{Object, ObjectRef, RUN_LABEL};
use crate::record::Recorder;
use crate::record::kinds::{CANARY_GROUP, discover};
use crate::{Context, Result};

/// Two of the collector's rounds, and a margin for a busy machine.
const PROOF_LIMIT: Duration = Duration::from_secs(90);
const DISCOVERY_LIMIT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(20);

/// The CRDs that a restarted collector should know.
pub struct Unproven(BTreeSet<(String, String)>);

/// The garbage collector of one cluster.
pub struct Collector {
    api: Api,
    cluster: Arc<dyn Cluster>,
    recorder: Arc<Recorder>,
    run: String,
    canary_kinds: u32,
    /// The UID and name of each CRD that the collector was last shown to know.
    known: Option<BTreeSet<(String, String)>>,
}

impl Collector {
    pub fn new(api: Api, cluster: Arc<dyn Cluster>, recorder: Arc<Recorder>, run: &str) -> Self {
        Self { api, cluster, recorder, run: run.to_owned(), canary_kinds: 0, known: None }
    }

    /// Defines the throwaway kind, if that is still to do. A server may hold back a new kind's
    /// first objects for two seconds, so this is best done early.
    pub async fn prepare(&mut self) -> Result<()> {
        if self.canary_kinds == 0 { self.define_canary().await } else { Ok(()) }
    }

    fn crds(&self) -> BTreeSet<(String, String)> {
        self.recorder.names("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    /// The groups of the CRDs that the collector may not know yet.
    pub fn unknown_groups(&self) -> Vec<String> {
        let crds = self.crds().into_iter().filter(|crd| self.known.as_ref().is_none_or(|known| !known.contains(crd)));
        crds.filter_map(|(_, name)| Some(name.split_once('.')?.1.to_owned())).collect()
    }

    /// Makes the collector know every CRD that exists. Returns whether it was proven awake.
    pub async fn wake(&mut self) -> Result<bool> {
        let unproven = self.restart().await?;
        self.prove(unproven).await
    }

    /// The first half of [`Collector::wake`], for a caller with other work to do during the second.
    pub async fn restart(&mut self) -> Result<Unproven> {
        self.prepare().await?;
        let crds = self.crds();
        self.await_discovery().await?;
        if let Some(canary) = self.api.get(&self.canary()).await? {
            crate::cluster::crd_age::backdate(&*self.cluster, &self.api, &canary).await?;
        }
        // A collector that cannot be restarted proves itself on a kind newer than all the others.
        if !self.cluster.wake_collector().await? {
            self.define_canary().await?;
            self.await_discovery().await?;
        }
        Ok(Unproven(crds))
    }

    /// The second half of [`Collector::wake`].
    pub async fn prove(&mut self, Unproven(crds): Unproven) -> Result<bool> {
        let awake = self.collects_within(PROOF_LIMIT).await?;
        self.known = Some(crds).filter(|_| awake);
        Ok(awake)
    }

    /// Whether an object whose owner is gone is collected within `limit`.
    pub async fn collects_within(&self, limit: Duration) -> Result<bool> {
        let api_version = format!("{}/v1", self.group());
        let owner = json!({"apiVersion": api_version, "kind": "Canary", "name": "gone",
            "uid": "00000000-0000-0000-0000-000000000000"});
        let child = json!({"apiVersion": api_version, "kind": "Canary",
            "metadata": {"generateName": "child-", "ownerReferences": [owner]}});
        let child = self.api.create(&child).await.context("cannot test the garbage collector")?;
        let deadline = Instant::now() + limit;
        while self.api.get(&child.reference()).await?.is_some() {
            if Instant::now() > deadline {
                self.api.delete(&child.reference(), Propagation::Background).await?;
                return Ok(false);
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(true)
    }

    fn group(&self) -> String {
        format!("{}-{}{CANARY_GROUP}", self.run, self.canary_kinds)
    }

    fn canary(&self) -> ObjectRef {
        let name = format!("canaries.{}", self.group());
        ObjectRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, &name)
    }

    async fn define_canary(&mut self) -> Result<()> {
        self.canary_kinds += 1;
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": self.canary().name, "labels": {RUN_LABEL: self.run}},
            "spec": {"group": self.group(), "scope": "Cluster", "names": {"kind": "Canary", "plural": "canaries"},
                "versions": [{"name": "v1", "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": {"type": "object"}}}]}});
        self.api.create(&crd).await.context("cannot define a throwaway kind").map(drop)
    }

    /// A collector that starts a moment before a kind is in discovery misses it for a whole round.
    async fn await_discovery(&self) -> Result<()> {
        let deadline = Instant::now() + DISCOVERY_LIMIT;
        let is_served = |crd: &Value| {
            !crd.is_terminating()
                && crd.condition("NamesAccepted").is_none_or(|accepted| accepted["status"] != "False")
                && crd.items("/spec/versions").iter().any(|version| version["served"] == true)
        };
        loop {
            let kinds = discover(&self.api).await?.kinds;
            let listed: BTreeSet<_> = kinds.values().map(|r| format!("{}.{}", r.plural, r.group())).collect();
            let mut missing = self.crds().into_iter().filter(|(_, name)| !listed.contains(name));
            let all_listed = !missing.any(|(uid, _)| self.recorder.object(&uid).is_some_and(|crd| is_served(&crd)));
            if all_listed && listed.contains(&self.canary().name) {
                return Ok(());
            }
            (Instant::now() < deadline).then_some(()).context("a CRD did not appear in discovery")?;
            tokio::time::sleep(POLL).await;
        }
    }
}
