//! The life of a Pod, from its binding to its removal.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use http::Method;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, watch};
use tokio::task::JoinSet;

use super::container::main_container;
use super::mirror::insist;
use super::pod_network::PodNetwork;
use super::pod_status::{Container, Exit, State, Status};
use super::start_order::{is_init_step, is_over, runs_once};
use super::workload::{Seat, Workload};
use super::{NODE_NAME, Node, jobs, supervisor, webhooks};
use crate::cluster::{ControllerProcess, Simulated};
use crate::config::Network;
use crate::kube::api::{ApiResult, absent_as_none};
use crate::kube::object::{Object, containers, job_of, workload_of};

/// Gives each Pod a task.
pub(super) async fn run_all(node: Arc<Node>) {
    let mut pods = node.mirrors.pods.clone();
    let mut known = BTreeSet::new();
    let mut tasks = JoinSet::new();
    loop {
        let present = pods.all();
        for pod in present.iter().filter(|pod| !known.contains(pod.uid())) {
            let mut programs = node.programs.lock().clone();
            if node.is_cut_off.load(Ordering::Relaxed) {
                programs.iter_mut().filter_map(|it| it.network.as_mut()).for_each(|network| *network = Network::Pod);
            }
            tasks.spawn(Pod { node: node.clone(), first: pod.clone(), network: OnceCell::new() }.run(programs));
        }
        known = present.iter().map(|pod| pod.uid().to_owned()).collect();
        tokio::select! {
            () = pods.changed() => {}
            // After a panic the node stops, and the cluster reports its breakdown.
            Some(Err(_)) = tasks.join_next() => return,
        }
    }
}

/// A Pod on the node.
pub(super) struct Pod {
    pub node: Arc<Node>,
    /// As it was first seen.
    pub first: Arc<Value>,
    pub network: OnceCell<PodNetwork>,
}

impl Pod {
    pub fn latest(&self) -> Arc<Value> {
        let latest = self.node.mirrors.pods.latest(&self.first);
        latest.unwrap_or_else(|| self.first.clone())
    }

    /// Waits until the Pod passes `test`, or is gone.
    async fn until(&self, test: impl Fn(&Value) -> bool) {
        let pods = &self.node.mirrors.pods;
        pods.until(|pods| pods.latest(&self.first).is_none_or(|pod| test(&pod)).then_some(())).await;
    }

    /// Waits until the Pod is terminating or gone.
    pub async fn deleted(&self) {
        self.until(Object::is_terminating).await;
    }

    pub async fn gone(&self) {
        self.until(|_| false).await;
    }

    /// Waits until a Pod that runs once has done its work, or has failed.
    pub async fn over(&self, status: &watch::Sender<Vec<Container>>) {
        let _ = status.subscribe().wait_for(|all| is_over(&self.first, all)).await;
    }

    async fn run(self, programs: Vec<ControllerProcess>) {
        let admission = async {
            let workload = workload_of(&self.first);
            let mut own = Vec::from_iter(programs.iter().filter(|it| Some(&it.workload) == workload.as_ref()).cloned());
            self.until(|pod| pod.items("/spec/schedulingGates").is_empty()).await;
            if runs_once(&self.first) && jobs::runs(&self).await {
                // A cleanup Job must reach what its operator does.
                let is_on_host = programs.iter().any(|program| program.network != Some(Network::Pod));
                let network = Some(if is_on_host { Network::Host } else { Network::Pod });
                own.push(ControllerProcess { workload: job_of(&self.first), network, ..Default::default() });
            }
            own.extend(self.other_containers(&own));
            // It takes its seat first, so that an older replica sees a rollout at once.
            let seats: Vec<_> =
                own.into_iter().enumerate().map(|(index, program)| self.take_seat(index, program)).collect();
            insist(|| self.bind()).await;
            seats
        };
        let seats = tokio::select! {
            biased;
            () = self.deleted() => None,
            seats = admission => Some(seats),
        };
        let unreported = |seat: &Seat| {
            let name = main_container(&self.first, &seat.program).ok().map(|spec| spec.text("/name").to_owned());
            Container { name, ..Container::new(State::Unreported) }
        };
        let (status, changes) = watch::channel(Vec::from_iter(seats.iter().flatten().map(unreported)));
        // Apart, so that a slow write never delays a signal, and a process ends even with no Pod.
        let work = async {
            match seats {
                Some(seats) if seats.is_empty() => self.simulate(&status).await,
                Some(seats) => {
                    self.record_containers_without_process(&seats);
                    let supervisors =
                        seats.into_iter().enumerate().map(|(index, seat)| supervisor::run(&self, seat, &status, index));
                    let hooks = async {
                        tokio::select! {
                            () = self.skip_pre_stop_hooks() => {}
                            () = self.over(&status) => {}
                        }
                    };
                    futures::future::join(futures::future::join_all(supervisors), hooks).await;
                }
                None => {}
            }
            drop(status);
        };
        let report = async {
            self.report(changes).await;
            self.deleted().await;
            insist(|| self.remove()).await;
        };
        tokio::join!(work, self.while_present(report));
    }

    async fn while_present(&self, work: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = self.gone() => {}
            () = work => {}
        }
    }

    fn take_seat(&self, index: usize, program: ControllerProcess) -> Seat {
        let mut workloads = self.node.workloads.lock();
        let containers = workloads.entry(program.workload.clone()).or_default();
        if containers.len() == index {
            containers.push(containers.first().map(Workload::sharing_log).unwrap_or_default());
        }
        let is_step = main_container(&self.first, &program).is_ok_and(|container| is_init_step(&self.first, container));
        containers[index].join(&self.first, program, is_step || runs_once(&self.first))
    }

    /// Once one container runs from its image, so does each that has no program of its own.
    fn other_containers(&self, own: &[ControllerProcess]) -> Vec<ControllerProcess> {
        let Some(ControllerProcess { workload, network, .. }) = own.iter().find(|it| it.is_image()) else {
            return Vec::new();
        };
        let taken = Vec::from_iter(own.iter().filter_map(|program| main_container(&self.first, program).ok()));
        let from_image = |container: &Value| ControllerProcess {
            workload: workload.clone(),
            container: Some(container.text("/name").to_owned()),
            network: *network,
            ..Default::default()
        };
        containers(&self.first).filter(|container| !taken.contains(container)).map(from_image).collect()
    }

    async fn bind(&self) -> ApiResult<()> {
        if !self.latest().text("/spec/nodeName").is_empty() {
            return Ok(());
        }
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": self.first.name(), "uid": self.first.uid()},
            "target": {"kind": "Node", "name": NODE_NAME},
        });
        self.send(Method::POST, "/binding", "application/json", &binding).await
    }

    /// Pretends that the containers run until the Pod is deleted, or that they have finished.
    async fn simulate(&self, status: &watch::Sender<Vec<Container>>) {
        let pod = &self.first;
        if !runs_once(pod) {
            // Whoever waits for this Pod may call its webhook next.
            self.while_present(async { drop(webhooks::review(&self.node).await) }).await;
            self.node.record(Simulated::PodReady, pod.reference());
            status.send_replace(vec![Container::new(State::running())]);
            self.skip_pre_stop_hooks().await;
        } else {
            self.node.record(Simulated::JobCompleted, job_of(&self.first));
        }
        status.send_replace(vec![Container::new(State::Ended(Exit::success()))]);
    }

    /// Waits until the Pod is deleted, which is when a kubelet would run its `preStop` hooks.
    async fn skip_pre_stop_hooks(&self) {
        self.deleted().await;
        if long_running_containers(&self.first).any(|container| container["lifecycle"]["preStop"].is_object()) {
            self.node.record(Simulated::PreStopSkipped, self.first.reference());
        }
    }

    /// The status shows every container of a controller's Pod as running, even one that has no process.
    fn record_containers_without_process(&self, seats: &[Seat]) {
        let with_process: Vec<_> =
            seats.iter().filter_map(|seat| main_container(&self.first, &seat.program).ok()).collect();
        if long_running_containers(&self.first).any(|container| !with_process.contains(&container)) {
            self.node.record(Simulated::ReplicaNotRun, self.first.reference());
        }
        if let Some(skipped) =
            containers(&self.first).find(|it| is_init_step(&self.first, it) && !with_process.contains(it))
        {
            self.node.record(Simulated::InitContainerSkipped, self.first.reference());
            let (pod, name) = (self.first.name(), skipped.text("/name"));
            seats[0].workload.log.note(&format!("Pod {pod}: the init container {name} does not run here"));
        }
    }

    /// Writes each status, up to and including the last.
    async fn report(&self, mut changes: watch::Receiver<Vec<Container>>) {
        let mut status = Status::new(self.node.next_address());
        while changes.changed().await.is_ok() {
            let patch = status.patch(&self.first, &changes.borrow_and_update());
            let strategic = "application/strategic-merge-patch+json";
            insist(|| self.send(Method::PATCH, "/status", strategic, &patch)).await;
        }
    }

    async fn remove(&self) -> ApiResult<()> {
        // As from a kubelet, there is no propagation policy: one would replace the deleter's.
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.first.uid()}});
        if self.latest()["metadata"]["deletionGracePeriodSeconds"] != 0 {
            self.node.api.delete_with(&self.first.reference(), options).await?;
        }
        Ok(())
    }

    async fn send(&self, method: Method, subresource: &str, media: &str, body: &Value) -> ApiResult<()> {
        let api = &self.node.api;
        let path = api.path_of(&self.first.reference()).await? + subresource;
        absent_as_none(api.send(method, &path, media, body).await).map(drop)
    }
}

/// The Pod's containers and its sidecars, which are init containers that keep running.
fn long_running_containers(pod: &Value) -> impl Iterator<Item = &Value> {
    containers(pod).filter(|container| !is_init_step(pod, container))
}
