//! When each container of a Pod starts, restarts and stops, by a kubelet's rules.

use serde_json::Value;

use super::pod_status::{Container, State};
use crate::kube::object::{Object, containers};

/// Whether an init container keeps running beside the others.
pub(super) fn is_sidecar(container: &Value) -> bool {
    container["restartPolicy"] == "Always"
}

/// Whether the others wait for this container's end.
pub(super) fn is_init_step(pod: &Value, container: &Value) -> bool {
    !is_sidecar(container) && pod.items("/spec/initContainers").iter().any(|it| it["name"] == container["name"])
}

pub(super) fn runs_once(pod: &Value) -> bool {
    pod.text("/spec/restartPolicy") != "Always"
}

/// Whether a container that has exited with `code` stays so.
pub(super) fn is_finished(pod: &Value, container: &Value, code: i32) -> bool {
    let has_an_end = is_init_step(pod, container) || (runs_once(pod) && !is_sidecar(container));
    has_an_end && (code == 0 || pod["spec"]["restartPolicy"] == "Never")
}

fn status_of<'s>(container: &Value, all: &'s [Container]) -> Option<&'s Container> {
    all.iter().find(|status| status.name.as_deref() == container["name"].as_str())
}

/// Whether every init container before the one named has finished, or has started if it is a sidecar.
pub(super) fn may_start(pod: &Value, name: &str, all: &[Container]) -> bool {
    let mut earlier = pod.items("/spec/initContainers").iter().take_while(|container| container["name"] != name);
    earlier.all(|container| match status_of(container, all) {
        Some(status) if is_sidecar(container) => match status.state {
            State::Running { .. } => !status.awaits_probe || container["startupProbe"].is_null(),
            _ => status.last_exit.is_some(),
        },
        Some(status) => status.exit_code() == Some(0),
        None => true,
    })
}

/// Whether a Pod that runs once has done all that it will, so that its sidecars must stop.
pub(super) fn is_over(pod: &Value, all: &[Container]) -> bool {
    let code = |container| status_of(container, all).and_then(Container::exit_code);
    let has_failed = |container| is_init_step(pod, container) && code(container).is_some_and(|code| code != 0);
    runs_once(pod)
        && (containers(pod).any(has_failed) || pod.items("/spec/containers").iter().all(|it| code(it).is_some()))
}
