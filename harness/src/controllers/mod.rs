//! Starts, stops and kills the operator's controllers, through the API on every kind of cluster.

pub mod build;
pub mod collector;
pub mod diagnosis;
mod leases;
mod logs;
mod rollout;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use rollout::{Overlap, Rollout, Standby};

use crate::cluster::Cluster;
use crate::config::Timeouts;
use crate::kube::api::{Api, absent_as_none};
use crate::kube::object::{Object, ObjectRef, workload_of};
use crate::kube::rbac::{Rights, account_user};
use crate::os::process::last_lines;
use crate::record::Recorder;
use crate::{Context, Error, Result};

/// On a workload that the harness has scaled down, the replicas that it had.
pub(crate) const REPLICAS_ANNOTATION: &str = "orphanproof.dev/replicas";

/// Restarts after which a controller is taken to be unable to start.
const RESTARTS_ALLOWED: u64 = 3;
/// How long a controller may talk to the API server before it reads a sample's kind. Some read
/// it only once a namespace or a parent object exists.
const LAZY_START: Duration = Duration::from_secs(10);
/// How long a change of replicas may take to reach the Pods.
const SCALING_LAG: Duration = Duration::from_secs(10);

struct Workload {
    object: ObjectRef,
    replicas: u64,
    /// The user of its ServiceAccount.
    user: String,
}

/// The workloads of the release that is installed.
pub struct Controllers {
    api: Api,
    cluster: Arc<dyn Cluster>,
    recorder: Arc<Recorder>,
    timeouts: Timeouts,
    /// The group and kind of each sample. A controller has begun its work once it reads one.
    owner_kinds: Vec<(String, String)>,
    workloads: Vec<Workload>,
    stopped: bool,
    /// Leases that were released for a dead leader, and that its successor must take.
    vacated: Vec<ObjectRef>,
    /// By workload and container, the logs of real Pods, kept because Pods go.
    logs: BTreeMap<ObjectRef, BTreeMap<String, String>>,
}

impl Controllers {
    pub fn new(
        api: Api,
        cluster: Arc<dyn Cluster>,
        recorder: Arc<Recorder>,
        timeouts: Timeouts,
        owner_kinds: Vec<(String, String)>,
    ) -> Self {
        Self {
            api,
            cluster,
            recorder,
            timeouts,
            owner_kinds,
            workloads: Vec::new(),
            stopped: false,
            vacated: Vec::new(),
            logs: BTreeMap::new(),
        }
    }

    /// Takes charge of the workloads of a release that was just installed.
    pub async fn adopt(&mut self, workloads: impl IntoIterator<Item = ObjectRef>) -> Result<()> {
        self.workloads().for_each(|workload| self.set_overlap(workload, false));
        self.workloads.clear();
        self.stopped = false;
        for object in workloads {
            // Several controllers may be containers of one workload.
            if self.workloads().any(|known| *known == object) {
                continue;
            }
            let missing = || Error::Input(format!("the controller {object} is not in the cluster"));
            let workload = self.api.get(&object).await?.ok_or_else(missing)?;
            let account = Some(workload.text("/spec/template/spec/serviceAccountName")).filter(|name| !name.is_empty());
            let namespace = workload.namespace().unwrap_or_default();
            let user = account_user(namespace, account.unwrap_or("default"));
            self.recorder.add_operator_user(user.clone());
            let scaled_down =
                workload["metadata"]["annotations"][REPLICAS_ANNOTATION].as_str().and_then(|n| n.parse().ok());
            let replicas = workload["spec"]["replicas"].as_u64().filter(|n| *n > 0).or(scaled_down);
            self.logs.entry(object.clone()).or_default();
            self.workloads.push(Workload { object, replicas: replicas.unwrap_or(0), user });
        }
        Ok(())
    }

    pub fn workloads(&self) -> impl Iterator<Item = &ObjectRef> {
        self.workloads.iter().map(|workload| &workload.object)
    }

    /// What RBAC lets the controllers do.
    pub fn rights(&self) -> Rights {
        let users = Vec::from_iter(self.workloads.iter().map(|workload| workload.user.clone()));
        self.recorder.rights([&users[..]]).remove(0)
    }

    fn pods_of(&self, workload: &ObjectRef) -> Vec<Value> {
        let mut pods = self.recorder.objects("", "Pod", workload.namespace.as_deref());
        pods.retain(|pod| workload_of(pod).as_ref() == Some(workload));
        pods
    }

    /// The Pods of every controller.
    pub fn pods(&self) -> Vec<Value> {
        self.workloads().flat_map(|workload| self.pods_of(workload)).collect()
    }

    /// Scales to zero and waits until the Pods are gone. Returns whether they stayed down.
    pub async fn stop(&mut self) -> Result<bool> {
        self.scale_down().await?;
        self.await_outage().await
    }

    /// Like [`Controllers::stop`], but the processes get no time to finish anything.
    pub async fn kill(&mut self) -> Result<bool> {
        if let Some(node) = self.cluster.node() {
            for workload in &self.workloads {
                node.kill(&workload.object).await?;
            }
        }
        self.scale_down().await?;
        // A Pod that is deleted before its ReplicaSet has been scaled down would be replaced.
        self.recorder.until(SCALING_LAG, || self.pods().iter().all(Object::is_terminating)).await;
        for pod in self.pods().iter().filter(|pod| pod.is_terminating()) {
            // With no grace at all, the Pod object would go before its process does.
            self.api.delete_with(&pod.reference(), json!({"gracePeriodSeconds": 1})).await?;
        }
        self.await_outage().await
    }

    async fn scale_down(&mut self) -> Result<()> {
        self.collect_logs().await;
        self.vacated = self.leaders().into_iter().map(|(lease, _)| lease).collect();
        self.stopped = true;
        for Workload { object, replicas, .. } in &self.workloads {
            let patch = json!({"metadata": {"annotations": {REPLICAS_ANNOTATION: replicas.to_string()}}, "spec": {"replicas": 0}});
            absent_as_none(self.api.merge(object, "", &patch).await)
                .context(format_args!("cannot scale {object} down"))?;
        }
        Ok(())
    }

    async fn await_outage(&mut self) -> Result<bool> {
        let grace = self.pods().iter().filter_map(|pod| pod["spec"]["terminationGracePeriodSeconds"].as_u64()).max();
        let deadline = Instant::now() + self.timeouts.startup + Duration::from_secs(grace.unwrap_or_default());
        // The recorder may not have seen the scaling yet, so the replicas are asked of the server.
        while !self.recorder.until(Duration::from_millis(500), || self.pods().is_empty()).await {
            if self.scaled_up().await? {
                return Ok(false);
            }
            (Instant::now() < deadline).then_some(()).context("the controllers' Pods did not go away")?;
        }
        self.vacate_leases().await?;
        self.recorder.read_audit().await?;
        self.recorder.forget_activity();
        self.recorder.set_operator_idle(true);
        self.is_down().await
    }

    async fn scaled_up(&self) -> Result<bool> {
        for workload in self.workloads() {
            if self.api.get(workload).await?.is_some_and(|workload| workload["spec"]["replicas"] != 0) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the controllers are scaled to zero, with no Pod left.
    pub async fn is_down(&self) -> Result<bool> {
        Ok(self.pods().is_empty() && !self.scaled_up().await?)
    }

    /// Whether the harness has scaled the controllers down.
    pub fn is_stopped(&self) -> bool {
        self.stopped
    }

    /// Whether a controller has exited since its Pod was made.
    pub fn has_restarted(&self) -> bool {
        self.restarts() > 0
    }

    /// Whether a controller keeps exiting.
    pub fn is_crashing(&self) -> bool {
        self.restarts() >= RESTARTS_ALLOWED
    }

    /// Waits for the Pods of the workloads that an uninstall has removed.
    pub async fn await_departure(&self) {
        let is_leaving =
            |workload: &ObjectRef| self.recorder.named(workload).is_none() && !self.pods_of(workload).is_empty();
        if self.recorder.sync_watches().await.is_ok() {
            self.recorder.until(self.timeouts.startup, || !self.workloads().any(is_leaving)).await;
        }
    }

    /// Waits until none of `pods`, which were the controllers', is left, and frees their Leases.
    ///
    /// A Pod that its workload sees no reason to replace is deleted.
    pub async fn retire(&mut self, pods: &[Value]) -> Result<()> {
        let leaders = self.leaders();
        self.recorder.forget_activity();
        if self.cluster.node().is_some() {
            // A Pod that is deleted in mid-rollout comes back from the old template, and would get the new program.
            self.recorder.sync_watches().await?;
            let is_over = || self.is_crashing() || !self.workloads().any(|workload| self.is_rolling(workload, pods));
            self.recorder.until(self.timeouts.ready, is_over).await;
        }
        for pod in pods {
            self.api.delete_with(&pod.reference(), json!({})).await?;
        }
        let gone = || pods.iter().all(|pod| !self.recorder.exists(pod.uid()));
        self.recorder
            .until(self.timeouts.startup, gone)
            .await
            .then_some(())
            .context("the old controllers' Pods did not go away")?;
        // A successor that has already taken the lead keeps it.
        let stale = leaders.into_iter().filter(|(lease, before)| self.holder(lease) == *before);
        self.vacated = stale.map(|(lease, _)| lease).collect();
        self.vacate_leases().await
    }

    /// Whether a workload has yet to replace some of its `old` Pods, and has begun to or may still.
    fn is_rolling(&self, workload: &ObjectRef, old: &[Value]) -> bool {
        let (old, new): (Vec<_>, Vec<_>) =
            self.pods_of(workload).into_iter().partition(|pod| old.iter().any(|other| other.uid() == pod.uid()));
        let is_behind = |it: Value| {
            it["status"]["observedGeneration"] != it["metadata"]["generation"]
                || (it.kind() == "Deployment" && it["status"]["updatedReplicas"] != it["status"]["replicas"])
        };
        old.iter().any(|pod| !pod.is_terminating())
            && (!new.is_empty() || self.recorder.named(workload).is_some_and(is_behind))
    }

    /// Scales back up and waits until the controllers work.
    pub async fn start(&mut self) -> Result<()> {
        self.scale_up().await?;
        self.await_working().await
    }

    /// Gives each workload the replicas that it had before the harness scaled it down.
    pub async fn scale_up(&mut self) -> Result<()> {
        self.recorder.set_operator_idle(false);
        self.stopped = false;
        for Workload { object, replicas, .. } in &self.workloads {
            let patch =
                json!({"metadata": {"annotations": {REPLICAS_ANNOTATION: null}}, "spec": {"replicas": replicas}});
            self.api.merge(object, "", &patch).await.context(format_args!("cannot scale {object} up"))?;
        }
        Ok(())
    }

    /// Waits until every Pod is ready, a leader is chosen, and the operator reads its owners.
    pub async fn await_working(&mut self) -> Result<()> {
        let began = Instant::now();
        let mut running_since = began;
        let restarts_before = self.restarts();
        loop {
            self.recorder.read_audit().await?;
            let Some(lack) = self.lack(began) else { break };
            if self.unready().is_some() {
                running_since = Instant::now();
            }
            let silent = self.recorder.is_audited() && self.recorder.activity().first_request.is_none();
            let cause = if let Some(cause) = self.cluster.breakdown().or_else(|| self.unstartable()) {
                cause
            } else if self.restarts() >= restarts_before + RESTARTS_ALLOWED {
                "a controller keeps exiting".to_owned()
            } else if began.elapsed() > self.timeouts.startup {
                format!("{lack} after {:?} (timeouts.startup)", self.timeouts.startup)
            } else if silent && running_since.elapsed() > self.timeouts.ready {
                format!("{lack} after {:?} (timeouts.ready)", self.timeouts.ready)
            } else {
                // Reads show in the audit log only, which has no watch.
                tokio::time::sleep(Duration::from_millis(25)).await;
                continue;
            };
            let failing = self.unready().cloned();
            let mut logs = self.logs().await;
            logs.retain(|(workload, _)| failing.as_ref().is_none_or(|failing| failing == workload));
            let log = String::from_iter(logs.into_iter().map(|(_, text)| text));
            let advice = diagnosis::advice(&log).map(|advice| format!("{advice}\n")).unwrap_or_default();
            let log = last_lines(&log, 20);
            let message = format!("the operator did not start: {cause}.\n{advice}The end of its log:\n{log}");
            return Err(Error::Environment(message));
        }
        self.vacated.clear();
        Ok(())
    }

    /// What is still missing before the operator counts as working.
    fn lack(&self, began: Instant) -> Option<String> {
        let vacant =
            |lease: &&ObjectRef| self.recorder.named(lease).is_some_and(|l| l.text("/spec/holderIdentity").is_empty());
        // A new release may elect its leader through another Lease, or not at all.
        let leaderless = self.vacated.iter().find(vacant).filter(|_| began.elapsed() < 2 * LAZY_START);
        let activity = self.recorder.activity();
        let reading = !self.recorder.is_audited()
            || self.owner_kinds.iter().any(|kind| activity.read.contains(kind))
            || activity.first_request.is_some_and(|first| first.elapsed() > LAZY_START);
        self.unready()
            .map(|workload| {
                let containers = self.containers();
                let mut waiting = containers.iter().map(|container| container.text("/state/waiting/message"));
                // With no Pod, as for want of its ServiceAccount, only the Deployment tells why.
                let object = self.recorder.named(workload);
                let refusal = object.as_ref().and_then(|it| Some(it.condition("ReplicaFailure")?.text("/message")));
                let why =
                    waiting.find(|message| !message.is_empty()).or(refusal).map(|message| format!(" ({message})"));
                format!("{workload} is not ready{}", why.unwrap_or_default())
            })
            .or_else(|| leaderless.map(|lease| format!("no controller has taken {lease}")))
            .or_else(|| (!reading).then(|| "no controller has read a sample's kind from the API server".to_owned()))
    }

    fn unready(&self) -> Option<&ObjectRef> {
        let is_ready = |Workload { object, replicas, .. }: &&Workload| {
            let pods = self.pods_of(object);
            let ready =
                |pod: &&Value| !pod.is_terminating() && pod.condition("Ready").is_some_and(|c| c["status"] == "True");
            let ready = pods.iter().filter(ready).count() as u64;
            // Some operators keep the replicas that do not lead unready.
            ready >= (*replicas).min(1) && pods.iter().all(|pod| pod["status"]["phase"] != "Pending")
        };
        self.workloads.iter().find(|workload| !is_ready(workload)).map(|workload| &workload.object)
    }

    fn containers(&self) -> Vec<Value> {
        let of_pod = |pod: &Value| {
            ["/status/initContainerStatuses", "/status/containerStatuses"].map(|it| pod.items(it)).concat()
        };
        self.pods().iter().flat_map(of_pod).collect()
    }

    fn restarts(&self) -> u64 {
        self.containers().iter().filter_map(|container| container["restartCount"].as_u64()).max().unwrap_or_default()
    }

    /// A cause that waiting will not cure.
    fn unstartable(&self) -> Option<String> {
        self.containers().iter().find_map(|container| {
            let (reason, message) = (container.text("/state/waiting/reason"), container.text("/state/waiting/message"));
            match reason {
                "ErrImageNeverPull" | "ImagePullBackOff" | "InvalidImageName" => {
                    Some(format!("{reason}: {message}; list an image that you built under `operator.images`"))
                }
                "RunContainerError" => Some(message.to_owned()),
                _ => None,
            }
        })
    }

    /// The digest of each image that a real kubelet ran for a controller.
    pub fn images(&self) -> Vec<(String, String)> {
        let containers = self.containers().into_iter().filter(|_| self.cluster.node().is_none());
        let digest = |c: &Value| c.text("/imageID").rsplit('@').next().unwrap_or_default().to_owned();
        containers.map(|c| (c.text("/image").to_owned(), digest(&c))).filter(|(_, d)| !d.is_empty()).collect()
    }
}
