//! A Pod's status, in the shape that a kubelet gives it.

use std::net::Ipv4Addr;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde_json::{Value, json};

use super::registration::now;
use crate::kube::object::Object;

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
    /// For good: the Pod is finished.
    Ended(Exit),
}

impl State {
    pub fn running() -> Self {
        Self::Running { since: now() }
    }

    fn to_json(&self) -> Value {
        match self {
            Self::Unreported => json!({"waiting": {"reason": "ContainerCreating"}}),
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
    ready: bool,
    ready_changed: String,
}

impl Status {
    pub fn new(address: Ipv4Addr) -> Self {
        Self { address, started: now(), initialized: Exit::success(), ready: false, ready_changed: now() }
    }

    /// A strategic merge patch, which leaves other controllers' conditions alone.
    pub fn patch(&mut self, pod: &Value, deciding: &[Container]) -> Value {
        let ready = deciding.iter().all(Container::is_ready);
        if ready != self.ready {
            (self.ready, self.ready_changed) = (ready, now());
        }
        let exit_code = |container: &Container| match &container.state {
            State::Ended(exit) => Some(exit.code),
            _ => None,
        };
        let phase = match deciding.iter().map(exit_code).collect::<Option<Vec<_>>>() {
            Some(codes) if codes.iter().all(|code| *code == 0) => "Succeeded",
            Some(_) => "Failed",
            None => "Running",
        };
        let finished = Container::new(State::Ended(self.initialized.clone()));
        let running = Container::new(State::Running { since: self.started.clone() });
        let other = if phase == "Running" { &running } else { &finished };
        let containers = pod.items("/spec/containers").iter().map(|spec| {
            let is_it = |container: &&Container| container.name.as_ref().is_none_or(|name| spec["name"] == **name);
            container_status(spec, deciding.iter().find(is_it).unwrap_or(other))
        });
        let init_containers = pod.items("/spec/initContainers").iter().map(|spec| {
            if spec["restartPolicy"] == "Always" {
                return container_status(spec, other);
            }
            let mut status = container_status(spec, &finished);
            status["ready"] = true.into();
            status
        });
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
                    condition("Initialized", true, &self.started),
                    condition("ContainersReady", ready, &self.ready_changed),
                    condition("Ready", ready, &self.ready_changed),
                ],
                "initContainerStatuses": init_containers.collect::<Vec<_>>(),
                "containerStatuses": containers.collect::<Vec<_>>(),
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
