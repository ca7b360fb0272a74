//! Decides which of a workload's Pods runs its one process for a container.
//!
//! Processes share the host's ports, so a Pod's turn begins only when the last one's has ended.

use serde_json::Value;
use tokio::sync::watch;

use crate::cluster::ControllerProcess;
use crate::cluster::local::log::Log;
use crate::object::Object;

/// One `run:` command of a workload that has, or had, Pods. Clones share it.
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
    chosen: Option<String>,
    /// The one whose turn it is; it may still be ending its process.
    turn: Option<String>,
    /// The present turn must end with SIGKILL.
    doomed: bool,
    /// After a kill, nobody is chosen until a new Pod comes.
    halted: bool,
    /// Every set of labels that its Pods have had.
    labels: Vec<Value>,
}

/// The hash of a Pod's template, and its command.
type Release = (String, ControllerProcess);

impl Roster {
    /// The release that came last wins; within it, whoever was chosen stays so.
    fn choose(&mut self) {
        let newest = self.replicas.last().filter(|_| !self.halted).map(|(_, release)| release);
        let current = self.replicas.iter().filter(|(_, release)| Some(release) == newest);
        let mut pods = current.map(|(pod, _)| pod);
        let incumbent = pods.clone().find(|pod| Some(*pod) == self.chosen.as_ref());
        self.chosen = incumbent.or_else(|| pods.next()).cloned();
    }
}

impl Workload {
    /// For another container of the same Pods.
    pub fn sharing_log(&self) -> Self {
        Self { log: self.log.clone(), ..Self::default() }
    }

    pub fn join(&self, pod: &Value, process: ControllerProcess) -> Seat {
        let labels = &pod["metadata"]["labels"];
        let template = [labels.text("/pod-template-hash"), labels.text("/controller-revision-hash")];
        let uid = pod.uid().to_owned();
        self.roster.send_modify(|roster| {
            roster.replicas.push((uid.clone(), (template.concat(), process.clone())));
            if !roster.labels.contains(labels) {
                roster.labels.push(labels.clone());
            }
            if std::mem::take(&mut roster.halted) {
                roster.chosen = Some(uid.clone());
            }
            roster.choose();
        });
        Seat { workload: self.clone(), uid, process }
    }

    pub fn labels(&self) -> Vec<Value> {
        self.roster.borrow().labels.clone()
    }

    /// Returns once the process has ended; `None` if no Pod could have had one.
    pub async fn kill(&self) -> Option<()> {
        let had_pod = self.roster.send_if_modified(|roster| {
            roster.doomed = roster.turn.is_some();
            roster.halted = true;
            roster.choose();
            roster.doomed || !roster.replicas.is_empty()
        });
        self.until(|roster| !roster.doomed).await;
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
    pub process: ControllerProcess,
    uid: String,
}

/// What a Pod should be doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Run,
    StandBy,
    Halted,
}

impl Seat {
    pub fn role(&self) -> Role {
        self.role_in(&self.workload.roster.borrow())
    }

    fn role_in(&self, roster: &Roster) -> Role {
        match &roster.chosen {
            Some(chosen) if *chosen == self.uid => Role::Run,
            _ if roster.halted => Role::Halted,
            _ => Role::StandBy,
        }
    }

    pub async fn role_ends(&self, role: Role) {
        self.workload.until(|roster| self.role_in(roster) != role).await;
    }

    pub async fn doomed(&self) {
        let is_mine = |roster: &Roster| roster.turn.as_ref() == Some(&self.uid);
        self.workload.until(|roster| roster.doomed && is_mine(roster)).await;
    }

    /// Waits until no other Pod has a process.
    pub async fn turn(&self) -> Turn<'_> {
        let take = |roster: &mut Roster| {
            let free = roster.turn.is_none();
            roster.turn.get_or_insert_with(|| self.uid.clone());
            free
        };
        while !self.workload.roster.send_if_modified(take) {
            self.workload.until(|roster| roster.turn.is_none()).await;
        }
        Turn(&self.workload)
    }

    /// Makes way for another replica.
    pub fn leave(&self) {
        self.workload.roster.send_modify(|roster| {
            roster.replicas.retain(|(pod, _)| *pod != self.uid);
            roster.choose();
        });
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.leave();
    }
}

/// The right to run the workload's process.
pub(super) struct Turn<'a>(&'a Workload);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.roster.send_modify(|roster| (roster.turn, roster.doomed) = (None, false));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::Role::{Halted, Run, StandBy};
    use super::*;

    fn join(workload: &Workload, uid: &str, template: &str, program: &str) -> Seat {
        let pod = json!({"metadata": {"uid": uid, "labels": {"pod-template-hash": template}}});
        let process = ControllerProcess {
            workload: Default::default(),
            container: None,
            command: vec![program.to_owned()],
            env: Default::default(),
            dir: Default::default(),
        };
        workload.join(&pod, process)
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
    async fn a_kill_waits_for_the_turn_and_lasts_until_a_new_pod() {
        let workload = Workload::default();
        let seats = ["a", "b"].map(|uid| join(&workload, uid, "1", "x"));
        let turn = seats[0].turn().await;
        assert!(seats[1].turn().now_or_never().is_none());
        let mut kill = Box::pin(workload.kill());
        assert!((&mut kill).now_or_never().is_none());
        drop(turn);
        assert_eq!(kill.await, Some(()));
        assert_eq!(seats.each_ref().map(Seat::role), [Halted, Halted]);
        assert_eq!(join(&workload, "c", "1", "x").role(), Run);
    }
}
