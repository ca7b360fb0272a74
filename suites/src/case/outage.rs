//! Taking the controllers away, and bringing them back.

use orphanproof_harness::kube::api::Propagation;

use super::{Case, Flow, Owner, Stop};
use crate::journal::Step;

fn scaled_back() -> Stop {
    Stop::Doubt(
        "something scaled the controllers back up, so there was no outage; pause whatever manages their replicas"
            .to_owned(),
    )
}

impl Case<'_> {
    /// Scales the controllers to zero, and waits until their Pods are gone.
    pub async fn stop_controllers(&mut self) -> Flow {
        self.clear_findings().await?;
        self.step(Step::ControllersDown { killed: false });
        self.session.controllers.stop().await?.then_some(()).ok_or_else(scaled_back)
    }

    /// Kills the controllers, and waits until their Pods are gone.
    pub async fn kill_controllers(&mut self) -> Flow {
        self.clear_findings().await?;
        self.step(Step::ControllersDown { killed: true });
        self.session.controllers.kill().await?.then_some(()).ok_or_else(scaled_back)
    }

    /// Scales the controllers up again, and waits until one has the lead.
    pub async fn start_controllers(&mut self) -> Flow {
        self.check_outage().await?;
        self.scale_up().await
    }

    /// Gives the operator new processes. Whatever else manages their replicas may start them first.
    pub(crate) async fn restart_controllers(&mut self) -> Flow {
        self.step(Step::ControllersDown { killed: false });
        self.session.controllers.stop().await?;
        self.scale_up().await
    }

    async fn scale_up(&mut self) -> Flow {
        self.step(Step::ControllersUp);
        let started = self.session.start_controllers().await;
        // One that cannot start on what the case has left is judged by that: crashed, and stuck.
        match started {
            Err(error) if self.session.controllers.is_crashing() => self.note(error.to_string()),
            other => other?,
        }
        Ok(())
    }

    pub(crate) async fn check_outage(&self) -> Flow {
        self.session.controllers.is_down().await?.then_some(()).ok_or_else(scaled_back)
    }

    /// Deletes an owner while the controllers are down. Returns whether that was admitted: the
    /// operator's own webhook may refuse it, which is safe.
    pub(crate) async fn delete_in_outage(&mut self, owner: &Owner) -> Flow<bool> {
        match self.try_delete(owner, Propagation::Background).await? {
            None => Ok(true),
            Some(refusal) if refusal.is_webhook_outage() => {
                self.note("The operator's webhook refused the deletion while the controller was down, which is safe.");
                Ok(false)
            }
            Some(refusal) => Err(refusal.into()),
        }
    }

    /// Deletes an owner while the controllers are down, and brings them back.
    pub(crate) async fn delete_and_restart(&mut self, owner: &Owner) -> Flow {
        let deleted = self.delete_in_outage(owner).await?;
        self.start_controllers().await?;
        if !deleted {
            self.delete(owner, Propagation::Background).await?;
        }
        Ok(())
    }
}
