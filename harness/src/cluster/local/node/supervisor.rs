//! Starts, restarts and stops the process of one container.

use std::convert::Infallible;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use tokio::sync::watch;

use super::container::{ContainerSetup, main_container};
use super::isolation::Isolation;
use super::pod::Pod;
use super::pod_status::{Container, Exit, State};
use super::probe;
use super::registration::now;
use super::workload::{Role, Seat};
use crate::cluster::Simulated;
use crate::cluster::local::log::Logged;
use crate::kube::object::Object;

const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(5);
/// A process that ran for this long is not in a crash loop.
const HEALTHY_RUN: Duration = Duration::from_secs(10);

/// Returns once the Pod is deleted and its process has ended.
///
/// It keeps the entry of `status` at `index`.
pub(super) async fn run(pod: &Pod, seat: Seat, status: &watch::Sender<Vec<Container>>, index: usize) {
    let container = main_container(&pod.first, &seat.program).ok();
    status.send_if_modified(|status| {
        status[index].name = container.map(|spec| spec.text("/name").to_owned());
        false
    });
    let supervisor = Supervisor { pod, seat, status, index };
    let mut setup = None;
    let mut exit = None;
    loop {
        let role = supervisor.seat.role();
        match role {
            Role::Run => exit = supervisor.take_turn(&mut setup).await,
            Role::StandBy => supervisor.stand_by(),
            Role::Halted => supervisor
                .show(State::Waiting { reason: "Killed", message: "orphanproof killed the process".to_owned() }),
        }
        tokio::select! {
            biased;
            () = pod.deleted() => break,
            // The role may have gone and come back while the process was ending.
            () = supervisor.seat.role_ends(role), if role != Role::Run => {}
            () = std::future::ready(()), if role == Role::Run => {}
        }
    }
    drop(setup);
    supervisor.show(State::Ended(exit.unwrap_or_else(Exit::success)));
}

struct Supervisor<'a> {
    pod: &'a Pod,
    seat: Seat,
    status: &'a watch::Sender<Vec<Container>>,
    index: usize,
}

impl<'a> Supervisor<'a> {
    /// Shows the container as running, while another replica has the workload's one process.
    fn stand_by(&self) {
        self.pod.node.record_once(Simulated::ReplicaNotRun, self.pod.first.reference());
        self.show(State::running());
    }

    /// Keeps the process running until the Pod is dismissed. Returns how it was ended then.
    async fn take_turn(&self, setup: &mut Option<ContainerSetup<'a>>) -> Option<Exit> {
        let _turn = self.unless_dismissed(self.seat.turn()).await?;
        let mut back_off = FIRST_BACK_OFF;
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
                back_off = FIRST_BACK_OFF;
            }
            self.unless_dismissed(tokio::time::sleep(back_off)).await?;
            back_off = (back_off * 2).min(LONGEST_BACK_OFF);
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
                self.pod.node.record(Simulated::ProcessForImage, program.workload.clone());
                let mut skipped = self.pod.first.items("/spec/initContainers").iter();
                if let Some(skipped) = skipped.find(|spec| spec["restartPolicy"] != "Always") {
                    self.pod.node.record_once(Simulated::InitContainerSkipped, self.pod.first.reference());
                    self.note(&format!("the init container {} does not run here", skipped.text("/name")));
                }
                for name in program.pass_env.iter().filter(|name| std::env::var(name).is_err()) {
                    self.note(&format!("`passEnv` names {name}, which is not set"));
                }
                setup.insert(new)
            }
        };
        let command = setup.prepare().await.map_err(misconfigured)?;
        if let Some(isolation) = &setup.isolation {
            self.note(&format!("starting the entrypoint with the container's arguments: {}", isolation.command_line()));
        }
        let child = Logged::spawn(command, &self.seat.workload.log);
        Ok((child.map_err(|error| ("RunContainerError", error.to_string()))?, setup))
    }

    /// Stays with the process until it has ended. Returns `None` if it did so by itself.
    async fn attend(&self, mut child: Logged, setup: &mut ContainerSetup<'_>) -> Option<Exit> {
        let started = now();
        let route = self.pod.node.routes.open(self.pod.first.clone(), setup.route());
        let isolation = setup.isolation.clone();
        let container = main_container(&self.pod.first, &self.seat.program).ok();
        // The probe's own port is then somebody else's.
        let container = container.filter(|_| !setup.is_told("ORPHANPROOF_PORT_"));
        let probed = isolation.as_deref().zip(container.and_then(|it| Some((it, probe::port(&self.pod.first, it)?))));
        self.status.send_modify(|status| {
            status[self.index].state = State::Running { since: started.clone() };
            status[self.index].awaits_probe = probed.is_some();
        });
        let probe = async {
            if let Some((isolation, (container, port))) = probed {
                probe::pass(&isolation.sockets, port, &container["readinessProbe"], |cause| self.note(cause)).await;
                self.status.send_modify(|status| status[self.index].awaits_probe = false);
            }
            std::future::pending::<Infallible>().await
        };
        let life = async {
            let own_exit = tokio::select! {
                biased;
                status = child.process.wait() => Some(status.ok()),
                () = self.dismissed() => None,
                never = setup.keep_volumes_fresh() => match never {},
                never = probe => match never {},
            };
            match own_exit {
                Some(status) => (own_exit, status),
                None => (None, self.terminate(&mut child, isolation.as_deref()).await),
            }
        };
        // The process still needs its network in its grace period.
        let (own_exit, status) = tokio::select! {
            ended = life => ended,
            Some(never) = OptionFuture::from(isolation.as_deref().map(Isolation::serve)) => match never {},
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
        self.status.send_modify(|status| {
            let status = &mut status[self.index];
            status.state = State::Waiting { reason: "CrashLoopBackOff", message };
            status.restarts += 1;
            status.last_exit = Some(exit);
        });
        None
    }

    /// Sends SIGTERM and waits out the grace period, unless there is to be none.
    async fn terminate(&self, child: &mut Logged, isolation: Option<&Isolation<'_>>) -> Option<ExitStatus> {
        let pod = self.pod.latest();
        let seconds = pod["metadata"]["deletionGracePeriodSeconds"].as_u64();
        let seconds = seconds.or(pod["spec"]["terminationGracePeriodSeconds"].as_u64());
        let grace = Duration::from_secs(seconds.unwrap_or_default());
        let graceful = async {
            match isolation {
                Some(isolation) => isolation.terminate(),
                None => child.process.terminate(),
            }
            tokio::time::timeout(grace, child.process.wait()).await.ok()?.ok()
        };
        tokio::select! {
            biased;
            () = self.seat.doomed() => None,
            () = self.pod.gone() => None,
            status = graceful => status,
        }
    }

    /// Waits until this Pod should have no process.
    async fn dismissed(&self) {
        tokio::select! {
            () = self.pod.deleted() => self.seat.leave(),
            () = self.seat.role_ends(Role::Run) => {}
            () = self.seat.doomed() => {}
        }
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
