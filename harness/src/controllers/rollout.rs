//! Replaces the controllers' Pods while the operator stays in service: by a rollout, or by taking the leader away.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::diagnosis::PORT_TAKEN;
use super::leases::{holds_one_of, is_identity_of};
use super::{Controllers, LAZY_START};
use crate::kube::object::{Object, ObjectRef};
use crate::{Context, Result};

/// While a Deployment asks for this `minReadySeconds`, its new Pod is not available, and so the old one stays.
const UNTIL_RELEASED: u64 = 3600;
/// A leader's held write must not outlast the 30 s that admission waits for it.
const LEADERS_GRACE_SECONDS: u64 = 10;

/// What came of running a new process beside an old one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Overlap {
    /// Both ran, and the new one had the time to start up.
    Ran,
    /// The workload's strategy ends the old Pods first.
    NotInStrategy,
    /// This workload's second process could not listen on a port of this machine.
    PortTaken(ObjectRef),
    /// This workload's new Pod did not come up.
    NoNewPod(ObjectRef),
}

/// The Pods and leaders that there were before a replacement.
struct Before {
    pods: Vec<Value>,
    /// Each Lease, and its holder.
    leaders: Vec<(ObjectRef, String)>,
}

/// A rollout that has begun. Where the strategy keeps the old Pods, they stay until [`Controllers::finish_rollout`].
pub struct Rollout {
    before: Before,
    /// The Deployments that are held, with the patch that lets each go on.
    held: Vec<(ObjectRef, Value)>,
    /// The StatefulSets that replace a Pod only when it is deleted.
    on_delete: Vec<ObjectRef>,
}

/// A further replica of each workload that leads.
pub struct Standby {
    before: Before,
    workloads: Vec<ObjectRef>,
}

impl Controllers {
    pub(super) fn set_overlap(&self, workload: &ObjectRef, may_overlap: bool) {
        self.cluster.node().inspect(|node| node.set_overlap(workload, may_overlap));
    }

    async fn before_replacement(&mut self) -> Result<Before> {
        self.collect_logs().await;
        self.recorder.read_audit().await?;
        self.recorder.forget_activity();
        Ok(Before { pods: self.pods(), leaders: self.leaders() })
    }

    /// Does what `kubectl rollout restart` does, and waits until the new Pods have run beside the old ones, and the
    /// writes have paused for `quiet`.
    pub async fn begin_rollout(&mut self, quiet: Duration) -> Result<(Rollout, Overlap)> {
        let mut rollout = Rollout { before: self.before_replacement().await?, held: Vec::new(), on_delete: Vec::new() };
        for name in self.workloads.iter().filter(|workload| workload.replicas > 0).map(|workload| &workload.object) {
            let workload = self.api.get(name).await?.context(format_args!("{name} is gone"))?;
            let restart = json!({"kubectl.kubernetes.io/restartedAt": jiff::Timestamp::now().to_string()});
            let mut spec = json!({"template": {"metadata": {"annotations": restart}}});
            if keeps_an_old_pod(&workload) {
                self.set_overlap(name, true);
                let fields = [("minReadySeconds", UNTIL_RELEASED), ("progressDeadlineSeconds", 2 * UNTIL_RELEASED)];
                let own = fields.map(|(field, _)| (field.to_owned(), workload["spec"][field].clone()));
                rollout.held.push((name.clone(), json!({"spec": serde_json::Map::from_iter(own)})));
                fields.into_iter().for_each(|(field, value)| spec[field] = value.into());
            } else if workload.text("/spec/updateStrategy/type") == "OnDelete" {
                rollout.on_delete.push(name.clone());
            }
            self.api.merge(name, "", &json!({"spec": spec})).await.context(format_args!("cannot roll {name}"))?;
        }
        if rollout.held.is_empty() {
            return Ok((rollout, Overlap::NotInStrategy));
        }
        let held: Vec<_> = rollout.held.iter().map(|(name, _)| name.clone()).collect();
        let overlap = self.await_overlap(&held, &rollout.before, quiet).await?;
        Ok((rollout, overlap))
    }

    /// Lets a rollout go on, and waits until the new Pods work. Returns whether the old ones went.
    pub async fn finish_rollout(&mut self, Rollout { before, held, on_delete }: Rollout) -> Result<bool> {
        self.collect_logs().await;
        for (name, release) in &held {
            self.api.merge(name, "", release).await.context(format_args!("cannot roll {name}"))?;
        }
        for pod in on_delete.iter().flat_map(|workload| self.pods_of(workload)) {
            self.api.delete_with(&pod.reference(), json!({})).await?;
        }
        self.await_replacement(&before.pods, &before.leaders).await
    }

    /// Adds a replica to each of `workloads`, and waits until it has started up and the writes have paused for `quiet`.
    pub async fn add_standby(&mut self, workloads: Vec<ObjectRef>, quiet: Duration) -> Result<(Standby, Overlap)> {
        let before = self.before_replacement().await?;
        for workload in self.workloads.iter().filter(|workload| workloads.contains(&workload.object)) {
            let (name, patch) = (&workload.object, json!({"spec": {"replicas": workload.replicas + 1}}));
            self.set_overlap(name, true);
            self.api.merge(name, "", &patch).await.context(format_args!("cannot scale {name} up"))?;
        }
        let overlap = self.await_overlap(&workloads, &before, quiet).await?;
        Ok((Standby { before, workloads }, overlap))
    }

    /// Deletes the leader's Pod, as a drain would, and waits until another replica works. Returns whether one leads.
    pub async fn hand_over(&mut self, Standby { before, workloads }: Standby) -> Result<bool> {
        self.collect_logs().await;
        let (mut pods, mut leaders) = (Vec::new(), self.leaders());
        leaders.retain(|(lease, _)| before.leaders.iter().any(|(known, _)| known == lease));
        for workload in &workloads {
            let (named, others): (Vec<_>, Vec<_>) =
                self.pods_of(workload).into_iter().partition(|pod| holds_one_of(pod, &leaders));
            // A leader that goes by another name is one of the Pods that were there before the standby.
            pods.extend(if named.is_empty() {
                Vec::from_iter(others.into_iter().filter(|pod| before.has(pod)))
            } else {
                named
            });
        }
        for pod in &pods {
            let grace = pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(LEADERS_GRACE_SECONDS);
            let options = json!({"gracePeriodSeconds": grace.clamp(1, LEADERS_GRACE_SECONDS)});
            self.api.delete_with(&pod.reference(), options).await?;
        }
        let is_replaced = self.await_replacement(&pods, &leaders).await?;
        let has_new_leader = |(lease, old): &(ObjectRef, String)| ![old.as_str(), ""].contains(&&*self.holder(lease));
        Ok(is_replaced && leaders.iter().any(has_new_leader))
    }

    async fn await_overlap(&self, workloads: &[ObjectRef], before: &Before, quiet: Duration) -> Result<Overlap> {
        let is_running = |pod: &Value| {
            let containers = pod.items("/status/containerStatuses");
            !containers.is_empty() && containers.iter().all(|container| container["state"]["running"].is_object())
        };
        let without_new_pod =
            || workloads.iter().find(|it| !self.pods_of(it).iter().any(|pod| !before.has(pod) && is_running(pod)));
        let without_port = || workloads.iter().find(|workload| self.lacks_a_port(workload, before));
        self.recorder.until(self.timeouts.startup, || without_new_pod().is_none() || without_port().is_some()).await;
        // A replica that waits for the lead reads no owner, so only time shows that it has started up.
        let (began, limit) = (Instant::now(), LAZY_START.min(self.timeouts.startup));
        let is_reading = || self.owner_kinds.iter().any(|kind| self.recorder.activity().read.contains(kind));
        while !is_reading() && without_port().is_none() && self.recorder.working_time(began) < limit {
            tokio::time::sleep(Duration::from_millis(25)).await;
            self.recorder.read_audit().await?;
        }
        self.recorder.silence(quiet, Instant::now(), 2 * quiet).await;
        Ok(match (without_port(), without_new_pod()) {
            (Some(workload), _) => {
                workloads.iter().for_each(|workload| self.set_overlap(workload, false));
                Overlap::PortTaken(workload.clone())
            }
            (None, Some(workload)) => Overlap::NoNewPod(workload.clone()),
            (None, None) => Overlap::Ran,
        })
    }

    /// Whether a process on the simulated node has exited since `before`, and the workload's log blames a port.
    fn lacks_a_port(&self, workload: &ObjectRef, before: &Before) -> bool {
        let restarts = |pod: &Value| -> u64 {
            pod.items("/status/containerStatuses").iter().filter_map(|it| it["restartCount"].as_u64()).sum()
        };
        let has_exited =
            |pod: &Value| restarts(pod) > before.pods.iter().find(|it| it.uid() == pod.uid()).map_or(0, restarts);
        self.cluster.node().filter(|_| self.pods_of(workload).iter().any(has_exited)).is_some_and(|node| {
            let log = node.log(workload).to_lowercase();
            PORT_TAKEN.iter().any(|words| log.contains(words))
        })
    }

    /// Waits until the `old` Pods are gone and others work. Returns whether they went.
    async fn await_replacement(&mut self, old: &[Value], leaders: &[(ObjectRef, String)]) -> Result<bool> {
        let grace = old.iter().filter_map(|pod| pod["spec"]["terminationGracePeriodSeconds"].as_u64()).sum();
        let limit = self.timeouts.startup + Duration::from_secs(grace);
        if !self.recorder.until(limit, || old.iter().all(|pod| !self.recorder.exists(pod.uid()))).await {
            return Ok(false);
        }
        self.recorder.sync_watches().await?;
        let has_dead_holder = |(lease, before): &&(ObjectRef, String)| {
            let holder = self.holder(lease);
            holder == *before || old.iter().any(|pod| is_identity_of(&holder, pod))
        };
        self.vacated = leaders.iter().filter(has_dead_holder).map(|(lease, _)| lease.clone()).collect();
        self.vacate_leases().await?;
        self.recorder.sync_watches().await?;
        self.vacated = leaders.iter().map(|(lease, _)| lease.clone()).collect();
        self.await_working().await?;
        Ok(true)
    }
}

impl Before {
    fn has(&self, pod: &Value) -> bool {
        self.pods.iter().any(|known| known.uid() == pod.uid())
    }
}

/// Whether a workload is a Deployment whose strategy keeps an old Pod until a new one is available.
fn keeps_an_old_pod(workload: &Value) -> bool {
    let replicas = workload["spec"]["replicas"].as_u64().unwrap_or(1);
    let strategy = &workload["spec"]["strategy"];
    let count = |field: &str, round: fn(u64, u64) -> u64| {
        let value = &strategy["rollingUpdate"][field];
        let percent = || value.as_str()?.strip_suffix('%')?.parse::<u64>().ok();
        value.as_u64().or_else(|| Some(round(percent()? * replicas, 100))).unwrap_or_default()
    };
    let (surge, unavailable) = (count("maxSurge", u64::div_ceil), count("maxUnavailable", |a, b| a / b));
    // With neither, Kubernetes takes one Pod away.
    strategy["type"] == "RollingUpdate" && unavailable.max(u64::from(surge == 0)) < replicas
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::the_default(1, json!("25%"), json!("25%"), true)]
    #[case::may_be_unavailable(1, json!(1), json!(1), false)]
    #[case::no_surge(1, json!(0), json!("25%"), false)]
    #[case::one_of_two(2, json!(0), json!("50%"), true)]
    #[case::all_at_once(2, json!(2), json!("100%"), false)]
    fn a_rolling_update_may_keep_an_old_pod(
        #[case] replicas: u64,
        #[case] surge: Value,
        #[case] unavailable: Value,
        #[case] keeps: bool,
    ) {
        let strategy =
            json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        assert_eq!(keeps_an_old_pod(&json!({"spec": {"replicas": replicas, "strategy": strategy}})), keeps);
        assert!(!keeps_an_old_pod(&json!({"spec": {"replicas": replicas, "strategy": {"type": "Recreate"}}})));
    }
}
