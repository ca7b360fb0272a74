//! Starts, restarts and stops the process of one container.

use std::convert::Infallible;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::watch;

use super::agent_link::AgentLink;
use super::container::{ContainerSetup, main_container};
use super::pod::Pod;
use super::pod_status::{Container, Exit, State};
use super::probe;
use super::registration::now;
use super::start_order::{is_finished, may_start, runs_once};
use super::workload::{Role, Seat};
use crate::cluster::Simulated;
use crate::cluster::local::log::Logged;
use crate::kube::object::Object;

/// The first pause before a restart, and the longest.
const BACK_OFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(5));
/// A Job's restarts count against its `backoffLimit`, so they must leave time for what it waits for.
const JOB_BACK_OFF: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// A process that ran for this long is not in a crash loop.
const HEALTHY_RUN: Duration = Duration::from_secs(10);

/// Returns once the container has finished, or the Pod is deleted and the process has ended.
///
/// It keeps the entry of `status` at `index`.
pub(super) async fn run(pod: &Pod, seat: Seat, status: &watch::Sender<Vec<Container>>, index: usize) {
    let container = main_container(&pod.first, &seat.program).unwrap_or(&Value::Null);
    let supervisor = Supervisor { pod, container, seat, status, index };
    tokio::select! {
        biased;
        () = supervisor.until(|all| may_start(&pod.first, container.text("/name"), all)) => {}
        () = pod.deleted() => return supervisor.show(State::NeverStarted),
        () = pod.over(status) => return supervisor.show(State::NeverStarted),
    }
    let mut setup = None;
    let mut exit = None;
    loop {
        let role = supervisor.seat.role();
        match role {
            Role::Run => exit = supervisor.take_turn(&mut setup).await,
            Role::StandBy => supervisor.stand_by(),
            Role::Killed => supervisor
                .show(State::Waiting { reason: "Killed", message: "orphanproof killed the process".to_owned() }),
        }
        tokio::select! {
            biased;
            () = pod.deleted() => break,
            () = pod.over(status) => break,
            () = supervisor.until(|all| all[index].exit_code().is_some()) => break,
            // The role may have gone and come back while the process was ending.
            () = supervisor.seat.role_ends(role), if role != Role::Run => {}
            () = std::future::ready(()), if role == Role::Run => {}
        }
    }
    drop(setup);
    // Only a container that is meant to keep running has done its work by being stopped.
    let last = status.borrow()[index].last_exit.clone();
    let exit = exit.or(if is_finished(&pod.first, container, 0) { last } else { Some(Exit::success()) });
    supervisor.show(exit.map_or(State::NeverStarted, State::Ended));
}

struct Supervisor<'a> {
    pod: &'a Pod,
    /// Null if the Pod has none of the name that the configuration gives.
    container: &'a Value,
    seat: Seat,
    status: &'a watch::Sender<Vec<Container>>,
    index: usize,
}

impl<'a> Supervisor<'a> {
    /// Shows the container as running, while another replica has the workload's one process.
    fn stand_by(&self) {
        self.pod.node.record(Simulated::ReplicaNotRun, self.pod.first.reference());
        self.show(State::running());
    }

    /// Keeps the process running until it has finished or the Pod is dismissed. Returns how it ended then.
    async fn take_turn(&self, setup: &mut Option<ContainerSetup<'a>>) -> Option<Exit> {
        let _turn = self.unless_dismissed(self.seat.turn()).await?;
        let (first_back_off, longest_back_off) = if runs_once(&self.pod.first) { JOB_BACK_OFF } else { BACK_OFF };
        let mut back_off = first_back_off;
        loop {
            let began = Instant::now();
            match self.unless_dismissed(self.launch(setup)).await? {
                Ok((child, setup)) => {
                    if let Some(exit) = self.attend(child, setup).await {
                        return Some(exit);
                    }
                }
                Err((reason, message)) => {
                    let state = State::Waiting { reason, message: message.clone() };
                    if self.status.borrow()[self.index].state != state {
                        self.note(&message);
                        self.show(state);
                    }
                }
            }
            if began.elapsed() > HEALTHY_RUN {
                back_off = first_back_off;
            }
            self.unless_dismissed(tokio::time::sleep(back_off)).await?;
            back_off = (back_off * 2).min(longest_back_off);
        }
    }

    /// The error is a kubelet's reason, and a message.
    async fn launch<'s>(
        &self,
        setup: &'s mut Option<ContainerSetup<'a>>,
    ) -> Result<(Logged, &'s mut ContainerSetup<'a>), (&'static str, String)> {
        let misconfigured = |error: crate::Error| ("CreateContainerConfigError", error.to_string());
        let program = &self.seat.program;
        let setup = match setup {
            Some(setup) => setup,
            None => {
                let new = ContainerSetup::new(self.pod, program.clone()).await.map_err(misconfigured)?;
                if !program.is_image() {
                    self.pod.node.record(Simulated::ProcessForImage, program.workload.clone());
                }
                for name in program.pass_env.iter().filter(|name| std::env::var(name).is_err()) {
                    self.note(&format!("`passEnv` names {name}, which is not set"));
                }
                setup.insert(new)
            }
        };
        let image = match program.is_image() {
            true => Some(self.pod.node.tools.images().of_container(self.container).await),
            false => None,
        };
        let image = image.transpose().map_err(|error| ("ImagePullBackOff", error.to_string()))?;
        let command = setup.prepare(image.as_deref(), &self.seat.workload.log).await.map_err(misconfigured)?;
        if let Some(link) = &setup.link {
            let what = match image {
                Some(_) => {
                    format!("the container {} from {}", self.container.text("/name"), self.container.text("/image"))
                }
                None => "the entrypoint with the container's arguments".to_owned(),
            };
            self.note(&format!("starting {what}: {}", link.orders.borrow().command.join(" ")));
        }
        let child = Logged::spawn(command, &self.seat.workload.log);
        Ok((child.map_err(|error| ("RunContainerError", error.to_string()))?, setup))
    }

    /// Stays with the process until it has ended. Returns `None` if it is to be started again.
    async fn attend(&self, mut child: Logged, setup: &mut ContainerSetup<'_>) -> Option<Exit> {
        let started = now();
        let route = self.pod.node.routes.open(setup.route());
        // The probe's own port is then somebody else's.
        let port = probe::port(&self.pod.first, self.container).filter(|_| !setup.is_told("ORPHANPROOF_PORT_"));
        let probed = setup.link.as_ref().zip(port);
        self.status.send_modify(|status| {
            status[self.index].state = State::Running { since: started.clone() };
            status[self.index].awaits_probe = probed.is_some();
        });
        let probe = async {
            if let Some((link, port)) = probed {
                probe::pass(&link.sockets, port, probe::of(self.container), |cause| self.note(cause)).await;
                self.status.send_modify(|status| status[self.index].awaits_probe = false);
            }
            std::future::pending::<Infallible>().await
        };
        let own_exit = tokio::select! {
            biased;
            status = child.process.wait() => Some(status.ok()),
            () = self.dismissed() => None,
            never = setup.volumes.keep_fresh() => match never {},
            never = probe => match never {},
        };
        let status = match own_exit {
            Some(status) => status,
            None => self.terminate(&mut child, setup.link.as_ref()).await,
        };
        drop(route);
        child.kill().await;
        let exit = Exit::of(status, started);
        if own_exit.is_none() {
            self.note(&format!("the process was stopped, with status {}", exit.code));
            return Some(exit);
        }
        let message = format!("the process exited with status {}", exit.code);
        self.note(&message);
        if is_finished(&self.pod.first, self.container, exit.code) {
            self.show(State::Ended(exit.clone()));
            return Some(exit);
        }
        self.status.send_modify(|status| {
            let status = &mut status[self.index];
            status.state = State::Waiting { reason: "CrashLoopBackOff", message };
            status.restarts += 1;
            status.last_exit = Some(exit);
        });
        None
    }

    /// Sends SIGTERM and waits out the grace period, unless there is to be none.
    async fn terminate(&self, child: &mut Logged, link: Option<&AgentLink>) -> Option<ExitStatus> {
        let pod = self.pod.latest();
        let seconds = pod["metadata"]["deletionGracePeriodSeconds"].as_u64();
        let seconds = seconds.or(pod["spec"]["terminationGracePeriodSeconds"].as_u64());
        let grace = Duration::from_secs(seconds.unwrap_or_default());
        let graceful = async {
            match link {
                // A signal from outside would end bubblewrap, and with it the grace period.
                Some(link) => link.orders.send_modify(|orders| orders.terminate = true),
                None => child.process.terminate(),
            }
            tokio::time::timeout(grace, child.process.wait()).await.ok()?.ok()
        };
        tokio::select! {
            biased;
            () = self.seat.killed() => None,
            () = self.pod.gone() => None,
            status = graceful => status,
        }
    }

    /// Waits until this Pod should have no process.
    async fn dismissed(&self) {
        tokio::select! {
            () = self.pod.deleted() => self.seat.leave(),
            () = self.seat.role_ends(Role::Run) => {}
            () = self.pod.over(self.status) => {}
        }
    }

    async fn until(&self, test: impl Fn(&[Container]) -> bool) {
        let _ = self.status.subscribe().wait_for(|all| test(all)).await;
    }

    async fn unless_dismissed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.dismissed() => None,
            done = work => Some(done),
        }
    }

    fn show(&self, state: State) {
        self.status.send_modify(|status| status[self.index].state = state);
    }

    fn note(&self, text: &str) {
        self.seat.workload.log.note(&format!("Pod {}: {text}", self.pod.first.name()));
    }
}
