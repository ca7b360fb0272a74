//! A Pod's status, in the shape that a kubelet gives it.

use std::net::Ipv4Addr;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde_json::{Value, json};

use super::registration::now;
use super::start_order::{is_init_step, is_sidecar, may_start};
use crate::kube::object::{Object, containers};

/// A container that decides a Pod's status. The Pod's others are said to run beside it.
#[derive(Clone)]
pub(super) struct Container {
    /// `None` stands for all of them.
    pub name: Option<String>,
    pub state: State,
    /// Whether it runs, and has yet to pass its readiness probe.
    pub awaits_probe: bool,
    pub restarts: u32,
    pub last_exit: Option<Exit>,
}

impl Container {
    pub fn new(state: State) -> Self {
        Self { name: None, state, awaits_probe: false, restarts: 0, last_exit: None }
    }

    pub fn exit_code(&self) -> Option<i32> {
        if let State::Ended(exit) = &self.state { Some(exit.code) } else { None }
    }

    fn is_ready(&self) -> bool {
        matches!(self.state, State::Running { .. }) && !self.awaits_probe
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum State {
    Unreported,
    Waiting {
        reason: &'static str,
        message: String,
    },
    Running {
        since: String,
    },
    /// For good.
    Ended(Exit),
    /// The Pod has ended before the container's turn came.
    NeverStarted,
}

impl State {
    pub fn running() -> Self {
        Self::Running { since: now() }
    }

    fn to_json(&self) -> Value {
        match self {
            Self::Unreported | Self::NeverStarted => json!({"waiting": {"reason": "ContainerCreating"}}),
            Self::Waiting { reason, message } => {
                json!({"waiting": {"reason": reason, "message": message}})
            }
            Self::Running { since } => json!({"running": {"startedAt": since}}),
            Self::Ended(exit) => exit.to_json(),
        }
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Exit {
    pub code: i32,
    started: String,
    finished: String,
}

impl Exit {
    pub fn success() -> Self {
        Self { code: 0, started: now(), finished: now() }
    }

    /// With no status, the process was killed.
    pub fn of(status: Option<ExitStatus>, started: String) -> Self {
        let signal = status.and_then(|status| status.signal()).unwrap_or(9);
        let code = status.and_then(|status| status.code()).unwrap_or(128 + signal);
        Self { code, started, finished: now() }
    }

    fn to_json(&self) -> Value {
        json!({"terminated": {
            "exitCode": self.code,
            "reason": if self.code == 0 { "Completed" } else { "Error" },
            "startedAt": self.started,
            "finishedAt": self.finished,
        }})
    }
}

/// What stays the same from one report on a Pod to the next.
pub(super) struct Status {
    address: Ipv4Addr,
    started: String,
    initialized: Exit,
    is_initialized: bool,
    ready: bool,
    ready_changed: String,
}

impl Status {
    pub fn new(address: Ipv4Addr) -> Self {
        Self {
            address,
            started: now(),
            initialized: Exit::success(),
            is_initialized: false,
            ready: false,
            ready_changed: now(),
        }
    }

    /// A strategic merge patch, which leaves other controllers' conditions alone.
    pub fn patch(&mut self, pod: &Value, deciding: &[Container]) -> Value {
        let own = |spec: &Value| {
            // One with no name stands for no init container.
            let is_it =
                |it: &&Container| it.name.as_ref().map_or(!is_init_step(pod, spec), |name| spec["name"] == **name);
            deciding.iter().find(is_it)
        };
        let ready = containers(pod).filter(|spec| !is_init_step(pod, spec)).filter_map(own).all(Container::is_ready);
        if ready != self.ready {
            (self.ready, self.ready_changed) = (ready, now());
        }
        let has_ended = deciding.iter().all(|it| matches!(it.state, State::Ended(_) | State::NeverStarted));
        // A sidecar is stopped by a signal, which is no failure.
        let mut decisive = containers(pod).filter(|spec| !is_sidecar(spec)).filter_map(own);
        self.is_initialized |= may_start(pod, "", deciding);
        let phase = match has_ended {
            true if decisive.all(|container| container.exit_code() == Some(0)) => "Succeeded",
            true => "Failed",
            false if self.is_initialized => "Running",
            false => "Pending",
        };
        let finished = Container::new(State::Ended(self.initialized.clone()));
        let running = Container::new(State::Running { since: self.started.clone() });
        let status = |spec: &Value| {
            let is_step = is_init_step(pod, spec);
            let container = own(spec).unwrap_or(if has_ended || is_step { &finished } else { &running });
            let mut status = container_status(spec, container);
            if is_step {
                status["ready"] = (container.exit_code() == Some(0)).into();
            }
            status
        };
        let statuses = |field| Vec::from_iter(pod.items(field).iter().map(status));
        let condition = |name: &str, holds: bool, since: &str| {
            let status = if holds { "True" } else { "False" };
            json!({"type": name, "status": status, "lastTransitionTime": since})
        };
        json!({
            "metadata": {"uid": pod.uid()},
            "status": {
                "phase": phase,
                "startTime": self.started,
                "hostIP": "127.0.0.1",
                "podIP": self.address,
                "podIPs": [{"ip": self.address}],
                "conditions": [
                    condition("PodScheduled", true, &self.started),
                    condition("Initialized", self.is_initialized, &self.started),
                    condition("ContainersReady", ready, &self.ready_changed),
                    condition("Ready", ready, &self.ready_changed),
                ],
                "initContainerStatuses": statuses("/spec/initContainers"),
                "containerStatuses": statuses("/spec/containers"),
            },
        })
    }
}

fn container_status(spec: &Value, container: &Container) -> Value {
    let running = matches!(container.state, State::Running { .. });
    json!({
        "name": spec["name"],
        "image": spec["image"],
        "imageID": "",
        "ready": container.is_ready(),
        "started": running,
        "restartCount": container.restarts,
        "state": container.state.to_json(),
        "lastState": container.last_exit.as_ref().map_or_else(|| json!({}), Exit::to_json),
    })
}
