//! Replacing the controllers' Pods while the operator stays in service.

use std::time::{Duration, Instant};

use orphanproof_harness::controllers::{Overlap, Standby};
use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::object::ObjectRef;

use crate::case::{Case, Flow, Owner, Quiet, Stop};
use crate::journal::Step;
use crate::reference::trace::describe;

/// How often to look whether a cleanup has ended with no write to hold.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

impl Case<'_> {
    async fn begin_replacement(&mut self) -> Flow {
        self.clear_findings().await?;
        self.step(Step::Replacing);
        // The workloads change, so the next case begins with a fresh install.
        (self.session.switched, self.session.controllers_started) = (true, Instant::now());
        Ok(())
    }

    fn check_overlap(&self, overlap: Overlap) -> Flow {
        match overlap {
            Overlap::PortTaken(workload) => {
                self.step(Step::PortTaken);
                Err(Stop::Doubt(format!(
                    "the process of {workload} listens on a fixed port of this machine, so two of them cannot overlap; \
                     give it `$(ORPHANPROOF_PORT_1)` and the like, use `entrypoint`, or use --cluster kind"
                )))
            }
            Overlap::NoNewPod(workload) => Err(Stop::Doubt(format!(
                "no new Pod of {workload} kept running beside the old one (timeouts.startup); read its log and its events"
            ))),
            _ => Ok(()),
        }
    }

    /// Rolls the controllers as their strategy says. An old Pod that it keeps goes only once the new one has started up.
    pub(super) async fn roll_controllers(&mut self) -> Flow {
        self.begin_replacement().await?;
        let quiet = self.length_of(Quiet::OpenEnded);
        let (rollout, overlap) = self.session.controllers.begin_rollout(quiet).await?;
        let released = Instant::now();
        let finished = self.session.controllers.finish_rollout(rollout).await;
        let what = match overlap {
            Overlap::NotInStrategy => "controller rolled, the old Pod first",
            _ => "controller rolled, the old Pod after the new one had started up",
        };
        self.check_overlap(overlap)?;
        if !finished? {
            return Err(Stop::Doubt(
                "the rollout did not replace the old Pods (timeouts.startup); a new Pod that is ready only once it \
                 leads needs the strategy `Recreate`"
                    .to_owned(),
            ));
        }
        self.record_fault(released, what.to_owned());
        Ok(())
    }

    /// The workloads that elect a leader, or a skip if none does.
    pub(super) async fn electing_controllers(&self) -> Flow<Vec<ObjectRef>> {
        let workloads = self.session.controllers.electing().await?;
        let none = || Stop::Inapplicable("the operator elects no leader through a Lease".to_owned());
        Some(workloads).filter(|workloads| !workloads.is_empty()).ok_or_else(none)
    }

    /// Adds a replica that waits for the lead.
    pub(super) async fn add_standby(&mut self, workloads: Vec<ObjectRef>) -> Flow<Standby> {
        self.begin_replacement().await?;
        let quiet = self.length_of(Quiet::OpenEnded);
        let (standby, overlap) = self.session.controllers.add_standby(workloads, quiet).await?;
        self.check_overlap(overlap).map(|()| standby)
    }

    /// Deletes an owner, and takes the leader away while it waits for a write in the middle of the cleanup: the second
    /// one that is no status, or else the release of the owner. Returns whether there was such a write.
    pub(super) async fn hand_over_in_cleanup(&mut self, owner: &Owner, standby: Standby) -> Flow<bool> {
        let (name, recorder, mut has_begun) = (owner.name.clone(), self.session.recorder.clone(), false);
        let mut write = self.injector()?.hold_write(move |attempt| {
            let written = describe(attempt, &name, &recorder).and_then(|action| action.written);
            written
                .is_some_and(|it| it.verb != "status" && (std::mem::replace(&mut has_begun, true) || it.is_release()))
        });
        self.delete(owner, Propagation::Background).await?;
        let (began, timeouts, recorder) = (Instant::now(), self.timeouts(), self.session.recorder.clone());
        while !write.arrives_within(POLL_INTERVAL).await {
            let silence = recorder.working_time(began.max(recorder.last_work()));
            if !recorder.exists(&owner.uid) && silence > self.length_of(Quiet::OpenEnded) {
                return Ok(false);
            }
            if silence > timeouts.cleanup || recorder.working_time(began) > timeouts.cleanup + timeouts.ready {
                self.limit("the cleanup did not come to its second write in time (timeouts.cleanup), so the lead did not change");
                return Ok(false);
            }
        }
        let deleted = Instant::now();
        if !self.session.controllers.hand_over(standby).await? {
            let cause = "no other replica took the lead after the leader's Pod was deleted; read the operator's log";
            return Err(Stop::Doubt(cause.to_owned()));
        }
        let what = "the leader's Pod deleted during a write of cleanup; another replica takes the lead".to_owned();
        self.record_fault(deleted, what);
        Ok(true)
    }
}
