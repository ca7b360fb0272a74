use std::time::Duration;

use orphanproof_harness::kube::object::{Object, workload_of};
use serde_json::Value;

use super::{Cause, Rule, Violation};
use crate::journal::Step;
use crate::model::Model;
use crate::model::history::ObjectHistory;

/// How long client-go tries to renew a Lease by default.
const LEASE_RENEWAL: Duration = Duration::from_secs(10);

pub(super) const RULE: Rule = Rule {
    id: "crashed",
    summary: "The controller exited by itself while installed.",
    remedy: "Read its log, which lies beside the report. Cleanup often meets fields and objects that are no longer there.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    model.judged().filter(|history| history.is("", "Pod")).filter_map(|pod| crash(model, pod)).collect()
}

/// A kubelet shows an exit first as a terminated state, and counts it only at the restart.
fn exits(pod: &Value) -> u64 {
    let count = |container: &Value| {
        let down = container["state"]["terminated"].is_object()
            || container["state"]["waiting"]["reason"] == "CrashLoopBackOff";
        container["restartCount"].as_u64().unwrap_or_default() + u64::from(down)
    };
    pod.items("/status/containerStatuses").iter().map(count).sum()
}

fn crash(model: &Model, pod: &ObjectHistory) -> Option<Violation> {
    let workload = workload_of(pod.first().object).filter(|workload| model.header().controllers.contains(workload))?;
    let (_, after) = pod
        .writes()
        .find(|(before, after)| !after.object.is_terminating() && exits(after.object) > exits(before.object))?;
    let stops_it = |step: &Step| matches!(step, Step::Uninstalling | Step::ControllersDown { .. });
    // A leader that cannot renew its Lease is right to exit.
    let follows_a_stall = model
        .long_stalls()
        .any(|(at, length)| at < after.at && model.time_between(at, after.at) < length + LEASE_RENEWAL);
    // Pods have ports of their own, which two processes on the harness's machine have not.
    let lacked_a_port = model.replacement().is_some_and(|since| since < after.at)
        && model.has_step(0..model.end(), |step| matches!(step, Step::PortTaken));
    if follows_a_stall || lacked_a_port || model.has_step(pod.first().at..after.at, stops_it) {
        return None;
    }
    let code = after.object.items("/status/containerStatuses").iter().find_map(|container| {
        container["state"]["terminated"]["exitCode"]
            .as_i64()
            .or(container["lastState"]["terminated"]["exitCode"].as_i64())
    });
    let status = code.map(|code| format!(" with status {code}")).unwrap_or_default();
    Some(Violation::about(
        Cause::ControllerExited,
        workload.clone(),
        after.at,
        format!("The controller of {workload} exited by itself{status}."),
    ))
}
