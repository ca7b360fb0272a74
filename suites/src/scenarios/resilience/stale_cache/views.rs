//! Keeping the operator's view of the cluster behind, proving that it was, and letting it catch up.
//!
//! The operator has not finished while events are held. So these verbs only give it time, and no wait for its work or
//! for a cleanup may begin before [`Case::catch_up`].

use std::time::{Duration, Instant};

use orphanproof_harness::fault::{Answer, Attempt, GroupResource, Staleness};
use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::record::Op;

use crate::case::{Case, Flow, Owner, Quiet, Stop};
use crate::journal::Step;
use crate::model::Model;
use crate::plan::Phase;

/// An API server needs milliseconds to send an event.
const EVENT_LIMIT: Duration = Duration::from_secs(5);
/// An operator may go round in circles on a stale view, so it gets at most this many times the pause that would show
/// that it has stopped. That also keeps its back-off short.
const MOST_PAUSES: u32 = 3;
/// The proxy is in another task, and what it sees is no news to the recorder.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

impl Case<'_> {
    async fn resource_of(&self, object: &ObjectRef) -> Flow<GroupResource> {
        let resource = self.session.api.resource(&object.api_version, &object.kind).await?;
        Ok(GroupResource::new(resource.group(), &resource.plural))
    }

    fn record_stale_view(&self, since: Instant, what: String) {
        self.session.steps.lock().extend([(since, Step::StaleView), (since, Step::Fault { what })]);
    }

    /// Takes an owner to this case's point, and from that write on holds the events of the kind that is written.
    ///
    /// Returns once an event of the object that the operator wrote is held.
    pub(super) async fn lag_from_point(&mut self, staleness: Staleness) -> Flow<Owner> {
        let views = self.session.views()?.clone();
        let make_stale = move |attempt: &Attempt| {
            if let Attempt::Write(write) = attempt {
                let object = if write.new.is_null() { &write.old } else { &write.new };
                views.make_stale(staleness, GroupResource::new(object.group(), &write.resource), object.uid());
            }
        };
        let (owner, trap) = self.head_for_point(Answer::Admit, make_stale).await?;
        let since = self.await_point(&trap).await?;
        let resource = trap.point.written.as_ref().map(|written| written.resource.to_string()).unwrap_or_default();
        if self.await_proof().await? {
            self.record_stale_view(since, format!("{}: events of {resource} held from this write on", trap.point.name));
            return Ok(owner);
        }
        self.session.views()?.catch_up();
        if trap.point.phase == Phase::Cleanup {
            self.await_cleanup().await?;
        }
        Err(Stop::Inapplicable(format!("the operator's watches of {resource} do not select the object that it wrote")))
    }

    /// Deletes an owner, and holds the events of its kind, so that the operator does not learn of it.
    pub(super) async fn delete_unseen(&mut self, owner: &Owner) -> Flow {
        let (views, resource) = (self.session.views()?, self.resource_of(&owner.name).await?);
        if !views.watched().contains(&resource) {
            return Err(Stop::Inapplicable(format!("the operator does not watch {resource}")));
        }
        let since = Instant::now();
        views.make_stale(Staleness::Lag, resource.clone(), &owner.uid);
        self.delete(owner, Propagation::Background).await?;
        match self.await_proof().await? {
            true => self.record_stale_view(since, format!("events of {resource} held from the deletion on")),
            false => self.limit(format!("no watch of {resource} carried the deletion, so no event was held")),
        }
        Ok(())
    }

    async fn await_proof(&self) -> Flow<bool> {
        let (views, began) = (self.session.views()?, Instant::now());
        while !views.is_proven() && self.session.recorder.working_time(began) < EVENT_LIMIT {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(views.is_proven())
    }

    /// Gives the operator the time to act on its view, until nothing is written and it makes no request.
    pub(super) async fn let_operator_act(&self) -> Flow {
        let quiet = self.length_of(Quiet::Reaction);
        self.await_idle(quiet, MOST_PAUSES * quiet).await
    }

    async fn await_idle(&self, quiet: Duration, limit: Duration) -> Flow {
        let (views, recorder, began) = (self.session.views()?, &self.session.recorder, Instant::now());
        let last_activity = || views.last_request().unwrap_or(began).max(recorder.last_work()).max(began);
        while recorder.working_time(last_activity()) < quiet && recorder.working_time(began) < limit {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Whether events are still held.
    pub(super) fn is_view_stale(&self) -> bool {
        self.session.views().is_ok_and(|views| views.is_stale())
    }

    /// Releases the held events, and gives the operator the time to act on them.
    pub(super) async fn catch_up(&self) -> Flow {
        let views = self.session.views()?;
        views.catch_up();
        if let Some(at) = views.caught_up_at() {
            self.session.steps.lock().push((at, Step::CaughtUp));
        }
        self.let_operator_act().await
    }

    /// Writes down what the live owner has beyond its usual objects, unless the operator removes that by itself.
    pub(super) async fn note_duplicates(&mut self) -> Flow {
        let Some(reference) = self.reference() else { return Ok(()) };
        let are_gone = |model: &Model| model.duplicates(&reference.most).is_empty();
        if !self.ask(are_gone).await?
            && !self.wait_until("the duplicates are gone", self.settling_time(), are_gone).await?
        {
            let objects = self.ask(|model| model.duplicates(&reference.most)).await?;
            self.step(Step::Duplicated { objects });
        }
        Ok(())
    }

    /// Skips the case unless the operator accepts an old list of a kind when it starts.
    pub(super) async fn require_old_lists_of(&self, owner: &ObjectRef) -> Flow {
        if self.session.lacks_streaming_lists {
            let cause = "the operator asks for streaming lists, which this etcd cannot serve, so an old view would come \
                         from a fallback that it does not use elsewhere; the notes say why there is no newer etcd";
            return Err(Stop::Doubt(cause.to_owned()));
        }
        let resource = self.resource_of(owner).await?;
        let reason = format!(
            "the operator asks for the most recent {resource} when it starts, so no API server gives it old ones"
        );
        self.session.views()?.accepts_old(&resource).then_some(()).ok_or(Stop::Inapplicable(reason))
    }

    /// The first and the last resource version at which a deleted owner was terminating.
    pub(super) async fn terminating_versions(&self, owner: &Owner) -> Flow<Vec<u64>> {
        let of_owner = |model: &Model| -> Vec<u64> {
            let versions = model.by_uid(&owner.uid).into_iter().flat_map(|history| &history.versions);
            let terminating = versions.filter(|it| it.op == Some(Op::Modified) && it.object.is_terminating());
            terminating.filter_map(|version| version.object.resource_version().parse().ok()).collect()
        };
        let all = self.ask(of_owner).await?;
        let mut ends = Vec::from_iter(all.first().into_iter().chain(all.last()).copied());
        ends.dedup();
        Ok(ends)
    }

    /// Restarts the controllers on the cluster as it was at `version`, when `predecessor` was still there, and gives
    /// them the time to act on that.
    pub(super) async fn restart_in_the_past(&mut self, predecessor: &Owner, version: u64) -> Flow {
        let (views, resource) = (self.session.views()?.clone(), self.resource_of(&predecessor.name).await?);
        self.stop_controllers().await?;
        let since = Instant::now();
        views.make_stale(Staleness::Past(version), resource.clone(), &predecessor.uid);
        self.start_controllers().await?;
        if !self.await_proof().await? {
            self.limit(format!(
                "the restarted controller got no old list of {resource}, so it did not go back in time; \
                 etcd keeps its history for five minutes"
            ));
            return Ok(());
        }
        let what = format!(
            "the controller starts on version {version}, at which the first {} was terminating",
            predecessor.name.name
        );
        self.record_stale_view(since, what);
        let quiet = self.length_of(Quiet::OpenEnded);
        self.await_idle(quiet, self.settling_time().max(quiet)).await
    }
}
