use orphanproof_harness::kube::object::{Object, workload_of};

use super::{Cause, Rule, Violation};
use crate::model::Model;
use crate::model::history::ObjectHistory;

pub(super) const RULE: Rule = Rule {
    id: "crashed",
    summary: "The controller exited by itself while installed.",
    remedy: "Read its log, which lies beside the report. Cleanup often meets fields and objects that are no longer there.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    model.controller_pods().filter_map(|pod| crash(model, pod)).collect()
}

fn crash<'a>(model: &Model<'a>, pod: &ObjectHistory<'a>) -> Option<Violation> {
    let (workload, exit) = (workload_of(pod.first().object)?, model.exits(pod).next()?);
    let code = exit.object.items("/status/containerStatuses").iter().find_map(|container| {
        container["state"]["terminated"]["exitCode"]
            .as_i64()
            .or(container["lastState"]["terminated"]["exitCode"].as_i64())
    });
    let status = code.map(|code| format!(" with status {code}")).unwrap_or_default();
    Some(Violation::about(
        Cause::ControllerExited,
        workload.clone(),
        exit.at,
        format!("The controller of {workload} exited by itself{status}."),
    ))
}
