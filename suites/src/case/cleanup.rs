//! Deleting, and waiting fairly for the cleanup.

use std::time::{Duration, Instant};

use orphanproof_harness::api::{ApiError, Propagation};
use orphanproof_harness::object::{Object, ObjectRef, group_of};
use orphanproof_harness::process::last_lines;

use super::readiness::longest_pause;
use super::{Case, Flow, Owner, Stop};
use crate::evidence::Evidence;
use crate::evidence::history::Id;
use crate::journal::{Look, Step};

/// Kubernetes itself looks at a terminating namespace, or a CRD with objects, only every 5 to 8 s.
const KUBERNETES_ROUNDS: Duration = Duration::from_secs(20);
/// A garbage collector that is awake needs milliseconds.
const COLLECTOR_PATIENCE: Duration = Duration::from_secs(5);

/// What a cleanup still has to do.
#[derive(Default)]
struct Pending {
    any: bool,
    /// Time that is not the operator's: Pods' grace periods and Kubernetes' own rounds.
    allowance: Duration,
    /// Whether the garbage collector is behind, as it is on a starved machine.
    has_garbage: bool,
    /// The groups that the garbage collector must know in order to help.
    groups: Vec<String>,
}

impl Pending {
    fn of(evidence: &Evidence, look: Look) -> Self {
        let at = evidence.end();
        let trees = evidence.leftovers(at, look);
        let mut pending = Self { any: !trees.is_empty() || evidence.has_traces(at, look), ..Self::default() };
        let ids = trees.iter().flat_map(|tree| tree.rest.iter().chain([&tree.root]));
        for object in ids.filter_map(|id: &Id| evidence.lives[*id].at(at)) {
            let waits_for_a_round = object.is("", "Namespace")
                || object.finalizers().iter().any(|f| f.starts_with("customresourcecleanup."));
            let grace =
                Duration::from_secs(object["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or_default());
            let rounds = if waits_for_a_round && object.is_terminating() { KUBERNETES_ROUNDS } else { Duration::ZERO };
            pending.has_garbage |= !object.is_terminating() && is_garbage(evidence, object);
            pending.allowance = pending.allowance.max(grace + rounds);
            let owners = object.owner_references().iter().map(|owner| group_of(owner.text("/apiVersion")));
            if !object.owner_references().is_empty() || object.finalizers().contains(&"foregroundDeletion") {
                pending.groups.extend(owners.chain([object.group()]).map(str::to_owned));
            }
        }
        pending
    }
}

/// Whether the garbage collector has yet to come to an object whose owners are all gone.
fn is_garbage(evidence: &Evidence, object: &serde_json::Value) -> bool {
    let is_gone = |reference: &serde_json::Value| {
        evidence.life(reference.text("/uid")).is_some_and(|owner| {
            owner.at(evidence.end()).is_none() && (owner.name.namespace.is_none() || object.namespace().is_some())
        })
    };
    !object.owner_references().is_empty() && object.owner_references().iter().all(is_gone)
}

impl Case<'_> {
    /// Deletes an owner, without waiting.
    pub async fn delete(&mut self, owner: &Owner, propagation: Propagation) -> Flow {
        let refusal = self.try_delete(owner, propagation).await?;
        refusal.map_or(Ok(()), |refusal| {
            Err(Stop::Doubt(format!("the deletion of {} was refused: {refusal}", owner.name)))
        })
    }

    /// Like [`Case::delete`], but returns a refusal in place of stopping.
    pub(crate) async fn try_delete(&mut self, owner: &Owner, propagation: Propagation) -> Flow<Option<ApiError>> {
        self.remove(&owner.name, &owner.uid, propagation, vec![owner.uid.clone()]).await
    }

    /// Deletes any object, and waits until the recorder has seen that. `owners` go with it.
    pub(crate) async fn remove(
        &mut self,
        name: &ObjectRef,
        uid: &str,
        propagation: Propagation,
        owners: Vec<String>,
    ) -> Flow<Option<ApiError>> {
        if self.session.cluster.node().is_some() {
            self.log_before = self.session.controllers.log().await;
        }
        self.session.recorder.mention(uid);
        self.step(Step::Deleting { uid: uid.to_owned(), propagation, owners });
        match self.session.admitted(|| self.api().delete(name, propagation)).await {
            Ok(_) => {
                self.until(uid, |object| object.is_none_or(Object::is_terminating)).await;
                Ok(None)
            }
            Err(error) if error.code.is_none() => Err(error.into()),
            Err(refusal) => {
                self.session.steps.pop();
                Ok(Some(refusal))
            }
        }
    }

    /// Waits until every deleted owner is gone with its footprint, or the deadline has passed.
    /// The rules judge what is there then.
    pub async fn await_cleanup(&mut self) -> Flow {
        self.release_all().await?;
        self.await_look(Look::Cleanup).await
    }

    pub(crate) async fn await_look(&mut self, look: Look) -> Flow {
        let clean = self.await_clean(look).await?;
        if !clean {
            self.record_complaints().await?;
        }
        self.look(look).await?;
        if clean { Ok(()) } else { Err(Stop::Overdue) }
    }

    /// Returns whether nothing was pending before the deadline.
    pub(crate) async fn await_clean(&mut self, look: Look) -> Flow<bool> {
        let is_first = self.session.pace.deleted.insert(self.pace_key());
        let quiet = if is_first { self.session.pace.watching() } else { self.session.pace.short() };
        let recorder = self.session.recorder.clone();
        let (mut since, mut allowance, mut woken) = (Instant::now(), Duration::ZERO, false);
        loop {
            let deadline = since + self.timeouts().cleanup + allowance;
            let silent = recorder.silence(quiet, since, deadline + quiet).await;
            let seen = recorder.last_work();
            self.probe().await?;
            let mut pending = self.ask(|evidence| Pending::of(evidence, look)).await?;
            if !pending.any {
                let journal = self.session.complete_journal().await?;
                let evidence = Evidence::of(&journal);
                pending = Pending::of(&evidence, look);
                if !pending.any && silent && recorder.last_work() == seen {
                    let deleted = evidence
                        .steps
                        .iter()
                        .rfind(|(_, step)| matches!(step, Step::Deleting { .. } | Step::ControllersUp));
                    if let Some((at, Step::Deleting { .. })) = deleted.filter(|_| is_first) {
                        self.session.pace.observe_pause(longest_pause(&evidence, *at));
                    }
                    return Ok(true);
                }
            }
            allowance = allowance.max(pending.allowance);
            let lag = if pending.has_garbage { KUBERNETES_ROUNDS } else { Duration::ZERO };
            let overdue = Instant::now() > since + self.timeouts().cleanup + allowance + lag;
            if overdue && !pending.any {
                // With the footprint gone, only the operator can make more of it.
                if !recorder.is_audited() || !recorder.lull(quiet, Instant::now() + quiet).await? {
                    let cause = "all was gone, but the writes never stopped, so more may yet be made".to_owned();
                    self.step(Step::Doubt { cause, undermines: false });
                }
                return Ok(true);
            }
            // The clock starts again if the garbage collector, and not the operator, was behind.
            let unknown = self.session.collector.unknown_groups();
            let behind = pending.groups.iter().any(|group| unknown.contains(group))
                || (overdue && !self.session.collector.collects_within(COLLECTOR_PATIENCE).await?);
            if behind && !woken {
                self.session.wake_collector().await?;
                (since, woken) = (Instant::now(), true);
            } else if overdue {
                if behind {
                    self.step(Step::Doubt {
                        cause: "the garbage collector was not working".to_owned(),
                        undermines: true,
                    });
                }
                return Ok(false);
            }
            self.next_write(seen).await?;
        }
    }

    /// Keeps what the operator has said since the deletion, which may show why it hangs.
    async fn record_complaints(&mut self) -> Flow {
        let log = self.session.controllers.log().await;
        let mut text = log.strip_prefix(&self.log_before).unwrap_or(&log).to_owned();
        if let Some(namespace) = &self.namespace {
            let events = self.api().list("v1", "Event", Some(namespace)).await?;
            let is_about_terminating = |event: &&serde_json::Value| {
                self.current(event.text("/involvedObject/uid")).is_some_and(|o| o.is_terminating())
            };
            events.iter().filter(is_about_terminating).for_each(|event| text.extend(["\n", event.text("/message")]));
        }
        // Redacted before it is cut, or half a value could slip through.
        let text = last_lines(&self.session.recorder.redactor()?.text(&text), 40);
        self.step(Step::Said {
            text: text.lines().map(|line| line.chars().take(1000).collect::<String>() + "\n").collect(),
        });
        Ok(())
    }

    /// Makes sure that the garbage collector knows the kinds of the footprint, and has caught up.
    pub(crate) async fn prime_collector(&mut self) -> Flow {
        let unknown = self.session.collector.unknown_groups();
        let involved = self
            .ask(|evidence| evidence.lives.iter().any(|life| unknown.iter().any(|group| group == life.name.group())))
            .await?;
        if involved || !self.session.collector.collects_within(COLLECTOR_PATIENCE).await? {
            self.session.wake_collector().await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party::Operator;
    use rstest::rstest;

    use super::*;
    use crate::judge::tests::{Story, object};

    #[rstest]
    #[case::owned("ConfigMap", "ns/child", true)]
    #[case::with_an_illegal_owner("ClusterRole", "child", false)]
    fn the_collector_gets_time_only_for_what_it_can_collect(
        #[case] kind: &str,
        #[case] name: &str,
        #[case] lags: bool,
    ) {
        let mut story = Story::new();
        let web = story.owner("ns/web");
        story.create_under(Operator, web, object(kind, name));
        story.doom(web);
        let pending = Pending::of(&Evidence::of(&story.journal), Look::Cleanup);
        assert_eq!((pending.any, pending.has_garbage), (true, lags));
    }
}
