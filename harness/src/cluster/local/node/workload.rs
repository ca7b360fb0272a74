//! Decides which of a workload's Pods run a process for a container.
//!
//! With a network of its own, every replica runs. Otherwise processes share the host's ports, so one Pod is chosen, and
//! its turn begins only when the last one's has ended, unless they are told to overlap.

use std::collections::BTreeSet;

use serde_json::Value;
use tokio::sync::watch;

use crate::cluster::ControllerProcess;
use crate::cluster::local::log::Log;
use crate::config::Network;
use crate::kube::object::Object;

/// One program of a workload that has, or had, Pods. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Workload {
    pub log: Log,
    roster: watch::Sender<Roster>,
}

/// Pods are named by their UID.
#[derive(Default)]
struct Roster {
    /// Those that are not terminating, oldest first.
    replicas: Vec<(String, Release)>,
    /// Those whose turn it is; they may still be ending their process.
    turns: BTreeSet<String>,
    /// Those that were there at a kill. Their turn ends with SIGKILL, and they get no further one.
    killed: BTreeSet<String>,
    /// Whether every replica runs, whatever its network.
    may_overlap: bool,
    /// Every set of labels that its Pods have had.
    labels: Vec<Value>,
}

/// The hash of a Pod's template, and its command.
type Release = (String, ControllerProcess);

impl Roster {
    /// The oldest Pod of the release that came last.
    fn chosen(&self) -> Option<&String> {
        let mut alive = self.replicas.iter().filter(|(pod, _)| !self.killed.contains(pod));
        let (_, newest) = alive.clone().next_back()?;
        alive.find(|(_, release)| release == newest).map(|(pod, _)| pod)
    }
}

impl Workload {
    /// For another container of the same Pods.
    pub fn sharing_log(&self) -> Self {
        Self { log: self.log.clone(), ..Self::default() }
    }

    /// `has_an_end` says that the container must run to its end in every Pod.
    pub fn join(&self, pod: &Value, program: ControllerProcess, has_an_end: bool) -> Seat {
        let labels = &pod["metadata"]["labels"];
        let template = [labels.text("/pod-template-hash"), labels.text("/controller-revision-hash")];
        let uid = pod.uid().to_owned();
        self.roster.send_modify(|roster| {
            roster.replicas.push((uid.clone(), (template.concat(), program.clone())));
            if !roster.labels.contains(labels) {
                roster.labels.push(labels.clone());
            }
        });
        Seat { workload: self.clone(), uid, program, has_an_end }
    }

    pub fn set_overlap(&self, may_overlap: bool) {
        self.roster.send_modify(|roster| roster.may_overlap = may_overlap);
    }

    pub fn labels(&self) -> Vec<Value> {
        self.roster.borrow().labels.clone()
    }

    /// Returns once the processes have ended; `None` if no Pod could have had one.
    pub async fn kill(&self) -> Option<()> {
        let had_pod = self.roster.send_if_modified(|roster| {
            roster.killed = roster.replicas.iter().map(|(pod, _)| pod).chain(&roster.turns).cloned().collect();
            !roster.killed.is_empty()
        });
        self.until(|roster| roster.turns.is_disjoint(&roster.killed)).await;
        had_pod.then_some(())
    }

    async fn until(&self, test: impl FnMut(&Roster) -> bool) {
        // It fails only once every sender is gone, and this is one.
        let _ = self.roster.subscribe().wait_for(test).await;
    }
}

/// A Pod's place among its workload's replicas.
pub(super) struct Seat {
    pub workload: Workload,
    pub program: ControllerProcess,
    uid: String,
    has_an_end: bool,
}

/// What a Pod should be doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Run,
    StandBy,
    Killed,
}

impl Seat {
    pub fn role(&self) -> Role {
        self.role_in(&self.workload.roster.borrow())
    }

    fn runs_beside_others(&self, roster: &Roster) -> bool {
        roster.may_overlap || self.has_an_end || self.program.network == Some(Network::Pod)
    }

    fn role_in(&self, roster: &Roster) -> Role {
        if roster.killed.contains(&self.uid) {
            Role::Killed
        } else if self.runs_beside_others(roster) || roster.chosen() == Some(&self.uid) {
            Role::Run
        } else {
            Role::StandBy
        }
    }

    pub async fn role_ends(&self, role: Role) {
        self.workload.until(|roster| self.role_in(roster) != role).await;
    }

    pub async fn killed(&self) {
        self.workload.until(|roster| roster.killed.contains(&self.uid)).await;
    }

    /// Waits until no other Pod has a process that could hold the same ports.
    pub async fn turn(&self) -> Turn<'_> {
        let is_free = |roster: &Roster| self.runs_beside_others(roster) || roster.turns.is_empty();
        let take = |roster: &mut Roster| is_free(roster) && roster.turns.insert(self.uid.clone());
        while !self.workload.roster.send_if_modified(take) {
            self.workload.until(is_free).await;
        }
        Turn(self)
    }

    /// Makes way for another replica.
    pub fn leave(&self) {
        self.workload.roster.send_modify(|roster| roster.replicas.retain(|(pod, _)| *pod != self.uid));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.leave();
    }
}

/// The right to run the workload's process.
pub(super) struct Turn<'a>(&'a Seat);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.workload.roster.send_modify(|roster| _ = roster.turns.remove(&self.0.uid));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::Role::{Killed, Run, StandBy};
    use super::*;

    fn join(workload: &Workload, uid: &str, template: &str, program: &str) -> Seat {
        join_with(workload, uid, template, program, None)
    }

    fn join_with(workload: &Workload, uid: &str, template: &str, program: &str, network: Option<Network>) -> Seat {
        let pod = json!({"metadata": {"uid": uid, "labels": {"pod-template-hash": template}}});
        workload.join(
            &pod,
            ControllerProcess { command: vec![program.to_owned()], network, ..Default::default() },
            false,
        )
    }

    #[rstest::rstest]
    #[case::another_replica("1", "old", [Run, StandBy])]
    #[case::new_template("2", "old", [StandBy, Run])]
    #[case::new_command("1", "new", [StandBy, Run])]
    fn the_newest_release_runs(#[case] template: &str, #[case] program: &str, #[case] roles: [Role; 2]) {
        let workload = Workload::default();
        let first = join(&workload, "a", "1", "old");
        let second = join(&workload, "b", template, program);
        assert_eq!([first.role(), second.role()], roles);
        drop(first);
        assert_eq!(second.role(), Run);
    }

    #[tokio::test]
    async fn replicas_with_networks_of_their_own_all_run_and_are_all_killed() {
        let workload = Workload::default();
        let join = |uid| join_with(&workload, uid, "1", "x", Some(Network::Pod));
        let seats = ["a", "b"].map(join);
        let [first, second] = [seats[0].turn().await, seats[1].turn().await];
        assert_eq!(seats.each_ref().map(Seat::role), [Run, Run]);
        let mut kill = Box::pin(workload.kill());
        assert!((&mut kill).now_or_never().is_none());
        drop(first);
        assert!((&mut kill).now_or_never().is_none());
        drop(second);
        assert_eq!(kill.await, Some(()));
        assert_eq!([join("c").role(), seats[0].role()], [Run, Killed]);
    }

    #[tokio::test]
    async fn processes_on_the_hosts_network_overlap_only_while_they_are_told_to() {
        let workload = Workload::default();
        let seats = [join(&workload, "a", "1", "x"), join(&workload, "b", "2", "x")];
        let _turn = seats[0].turn().await;
        let mut second = Box::pin(seats[1].turn());
        assert!((&mut second).now_or_never().is_none());
        workload.set_overlap(true);
        assert!(second.now_or_never().is_some());
        assert_eq!(seats.each_ref().map(Seat::role), [Run, Run]);
        workload.set_overlap(false);
        assert_eq!(seats.each_ref().map(Seat::role), [StandBy, Run]);
    }

    #[tokio::test]
    async fn a_kill_waits_for_the_turn_and_lasts_until_a_new_pod() {
        let workload = Workload::default();
        let seats = ["a", "b"].map(|uid| join(&workload, uid, "1", "x"));
        let turn = seats[0].turn().await;
        assert!(seats[1].turn().now_or_never().is_none());
        let mut kill = Box::pin(workload.kill());
        assert!((&mut kill).now_or_never().is_none());
        drop(turn);
        assert_eq!(kill.await, Some(()));
        assert_eq!(seats.each_ref().map(Seat::role), [Killed, Killed]);
        assert_eq!(join(&workload, "c", "1", "x").role(), Run);
    }
}
