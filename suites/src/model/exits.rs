//! The times at which a controller exited by itself.

use std::time::Duration;

use orphanproof_harness::kube::object::{Object, workload_of};
use serde_json::Value;

use super::Model;
use super::history::{ObjectHistory, Version};
use crate::journal::Step;

/// How long client-go tries to renew a Lease by default.
const LEASE_RENEWAL: Duration = Duration::from_secs(10);

impl<'a> Model<'a> {
    /// Each Pod of a controller.
    pub fn controller_pods(&self) -> impl Iterator<Item = &ObjectHistory<'a>> {
        let is_controllers = |pod: &&ObjectHistory| {
            workload_of(pod.first().object).is_some_and(|workload| self.header().controllers.contains(&workload))
        };
        self.judged().filter(|history| history.is("", "Pod")).filter(is_controllers)
    }

    /// The states of a controller's Pod that first show an exit for which the harness and its machine gave no cause.
    pub fn exits<'m>(&'m self, pod: &'m ObjectHistory<'a>) -> impl Iterator<Item = &'m Version<'a>> {
        let exits = pod.writes().filter(|(before, after)| count(after.object) > count(before.object));
        exits.map(|(_, after)| after).filter(move |exit| {
            let stops_it = |step: &Step| matches!(step, Step::Uninstalling | Step::ControllersDown { .. });
            let was_stopped = exit.object.is_terminating() || self.has_step(pod.first().at..exit.at, stops_it);
            // A leader that cannot renew its Lease is right to exit.
            let follows_a_stall = self
                .long_stalls()
                .any(|(at, length)| at < exit.at && self.time_between(at, exit.at) < length + LEASE_RENEWAL);
            // Pods have ports of their own, which two processes on the harness's machine have not.
            let lacked_a_port = self.replacement().is_some_and(|since| since < exit.at)
                && self.has_step(0..self.end(), |step| matches!(step, Step::PortTaken));
            !(was_stopped || follows_a_stall || lacked_a_port)
        })
    }

    /// How often a controller has exited since the operator last gave an owner something new.
    pub fn exits_since_work_for(&self, owner: &ObjectHistory) -> usize {
        let created = owner.first().at;
        let exits = self.controller_pods().flat_map(|pod| self.exits(pod)).filter(|exit| exit.at > created);
        exits.filter(|exit| self.time_between(created, exit.at) >= self.work_for(owner).took).count()
    }
}

/// A kubelet shows an exit first as a terminated state, and counts it only at the restart.
fn count(pod: &Value) -> u64 {
    let of_container = |container: &Value| {
        let down = container["state"]["terminated"].is_object()
            || container["state"]["waiting"]["reason"] == "CrashLoopBackOff";
        container["restartCount"].as_u64().unwrap_or_default() + u64::from(down)
    };
    pod.items("/status/containerStatuses").iter().map(of_container).sum()
}
