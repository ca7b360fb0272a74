//! Waiting until the operator has done its work for a new owner.

use std::time::{Duration, Instant};

use orphanproof_harness::config::{Readiness, Sample};
use orphanproof_harness::fault::INJECTED;
use orphanproof_harness::object::Object;
use orphanproof_harness::record::Request;
use serde_json::Value;

use super::{Case, Flow, Owner, Stop};
use crate::evidence::Evidence;
use crate::evidence::history::{Life, Position, own_finalizers};
use crate::journal::{Step, What};
use crate::rules::{is_denial, shows};
use crate::session::Shape;

impl Case<'_> {
    /// Waits until an owner is ready and settled. If it never is, there is nothing to judge.
    pub(crate) async fn await_ready(&mut self, owner: &Owner) -> Flow {
        let is_first = !self.session.pace.shapes.contains_key(&self.pace_key());
        let Some(lack) = self.try_ready(owner, self.timeouts().ready).await? else {
            return self.probe_live().await;
        };
        let has_pod =
            self.ask(|evidence| evidence.footprint.parts.keys().any(|id| evidence.lives[*id].is("", "Pod"))).await?;
        let hint = if has_pod && self.session.cluster.node().is_some() {
            " If it waits for a Pod that really runs, use --cluster kind."
        } else {
            " If it waits for an object of the user's, list that under `needs`."
        };
        let cause = format!("{} {lack} within {:?} (timeouts.ready).{hint}", owner.name, self.timeouts().ready);
        Err(if is_first { Stop::Lifeless(cause) } else { Stop::Doubt(cause) })
    }

    /// Whether an owner says that it is ready, if it has a way to say.
    pub(crate) fn shows_ready(&self, owner: &Owner) -> Option<bool> {
        is_ready(&self.sample.ready, &self.current(&owner.uid)?)
    }

    pub(crate) fn pace_key(&self) -> (usize, String) {
        (self.session.release, self.sample.name.clone())
    }

    /// Like [`Case::await_ready`], but returns what the owner lacks in place of stopping.
    pub(crate) async fn try_ready(&mut self, owner: &Owner, limit: Duration) -> Flow<Option<String>> {
        let since = Instant::now();
        let known = self.session.pace.shapes.get(&self.pace_key()).cloned();
        let (recorder, pace) = (self.session.recorder.clone(), &self.session.pace);
        let (short, learning) = (pace.short(), pace.learning());
        let deadline = since + limit + learning;
        loop {
            let quiet = recorder.silence(short, since, deadline).await;
            let seen = recorder.last_work();
            let (lack, shape, pause) = self.ask(|evidence| progress(evidence, &self.sample, owner)).await?;
            let complete =
                known.as_ref().is_some_and(|known| known.iter().all(|(kind, count)| shape.get(kind) >= Some(count)));
            let settled = quiet && lack.is_none() && (complete || recorder.silence(learning, since, deadline).await);
            if settled && recorder.last_work() == seen {
                if known.is_none() {
                    if self.sample.produces.is_empty() {
                        self.session.notes.insert(format!(
                            "The sample {} has no `produces`, so what the operator makes after a pause of more than \
                             {learning:.0?} (timeouts.quiet) was not tested.",
                            self.sample.name
                        ));
                    }
                    self.session.pace.observe_pause(pause);
                    self.session.pace.shapes.insert(self.pace_key(), shape);
                }
                self.step(Step::Ready { owner: owner.uid.clone() });
                return Ok(None);
            }
            if Instant::now() > deadline {
                return Ok(Some(lack.unwrap_or_else(|| "did not settle: the writes never stopped".to_owned())));
            }
            self.next_write(seen).await?;
        }
    }
}

/// What an owner still lacks, what the operator has written to for it, and its longest pause.
fn progress(evidence: &Evidence, sample: &Sample, owner: &Owner) -> (Option<String>, Shape, Duration) {
    let Some(life) = evidence.life(&owner.uid) else {
        return (Some("was not seen".to_owned()), Shape::new(), Duration::ZERO);
    };
    let mut shape = Shape::new();
    let touched = |other: &&Life| other.name.kind != "Lease" && other.is_written_after(life.first().at);
    evidence.lives.iter().filter(touched).for_each(|other| *shape.entry(other.name.kind.clone()).or_default() += 1);
    (lack(evidence, sample, life), shape, longest_pause(evidence, life.first().at))
}

/// The longest time since `from` that passed with no write before one of the operator's.
pub(super) fn longest_pause(evidence: &Evidence, from: Position) -> Duration {
    let entries =
        evidence.journal.entries[from..].iter().filter(|entry| matches!(entry.what, What::Change(_) | What::Step(_)));
    let by_operator = |what: &What| matches!(what, What::Change(change) if change.by.as_ref().is_some_and(|by| by.party == orphanproof_harness::record::Party::Operator));
    let pauses = entries.clone().zip(entries.skip(1)).filter(|(_, next)| by_operator(&next.what));
    Duration::from_millis(pauses.map(|(last, next)| next.at_ms - last.at_ms).max().unwrap_or_default())
}

fn lack(evidence: &Evidence, sample: &Sample, owner: &Life) -> Option<String> {
    let at = evidence.end();
    let Some(object) = owner.at(at) else {
        return Some("was deleted before it became ready, and did not come back".to_owned());
    };
    let mine = |part: &crate::evidence::footprint::Part| {
        part.owner == owner.id || part.sharers.iter().any(|s| s.owner == owner.id && s.seen)
    };
    let parts: Vec<_> =
        evidence.footprint.parts.iter().filter(|(_, part)| mine(part)).map(|(id, _)| &evidence.lives[*id]).collect();
    let finalized =
        own_finalizers(object).iter().any(|finalizer| !sample.owner.object.finalizers().contains(finalizer));
    let has_entries = evidence.additions.iter().any(|addition| addition.owner == Some(owner.id));
    let refused = refused_creation(evidence, owner);
    let because = refused.as_ref().map(|message| format!(" (the operator was refused: {message})")).unwrap_or_default();
    // A probe may show work that left no trace in the cluster; it is asked once the owner settles.
    let reported = sample.probe.is_some() && owner.versions.iter().any(|version| version.by_operator());
    if parts.is_empty() && !has_entries && !finalized && !reported {
        return Some(format!("got no object, entry or finalizer from the operator{because}"));
    }
    let exists = |pattern: &&orphanproof_harness::config::Pattern| {
        let shared = evidence.footprint.parts.keys().map(|id| &evidence.lives[*id]);
        parts.iter().copied().chain(shared).any(|life| life.at(at).is_some() && pattern.matches(&life.name))
    };
    if let Some(missing) = sample.produces.iter().find(|pattern| !exists(pattern)) {
        return Some(format!("did not produce {} {}{because}", missing.kind, missing.name.as_deref().unwrap_or("*")));
    }
    match is_ready(&sample.ready, object) {
        Some(true) => None,
        Some(false) => Some(format!("did not become ready{because}")),
        None => refused.map(|_| format!("did not get all its objects{because}")),
    }
}

/// A write that was denied or a create that failed, and that has not succeeded since.
fn refused_creation(evidence: &Evidence, owner: &Life) -> Option<String> {
    let has_failed = |request: &Request| {
        let is_excused =
            request.code == 409 || [INJECTED, "being terminated"].iter().any(|w| request.message.contains(w));
        is_denial(request) || (request.verb == "create" && !is_excused)
    };
    let mut refusals = evidence.requests().filter(|(at, request)| *at > owner.first().at && has_failed(request));
    let succeeded = |at: Position, kind: &str| {
        evidence.lives.iter().any(|life| life.name.kind == kind && life.is_written_after(at))
    };
    let is_write = |verb: &str| matches!(verb, "create" | "update" | "patch");
    let (_, request) = refusals.find(|(at, request)| {
        is_write(&request.verb) && !request.resource.contains('/') && !succeeded(*at, &request.kind)
    })?;
    Some(request.message.clone())
}

/// `None` if the owner has no way to say.
fn is_ready(readiness: &Readiness, owner: &Value) -> Option<bool> {
    match readiness {
        Readiness::Auto => owner.condition("Ready").map(|ready| ready["status"] == "True"),
        Readiness::Condition(condition) => Some(shows(owner, condition)),
        Readiness::Field { pointer, equals } => {
            let value = owner.pointer(pointer).filter(|value| !value.is_null());
            Some(value.is_some_and(|value| equals.as_ref().is_none_or(|wanted| wanted == value)))
        }
        _ => None,
    }
}

impl Case<'_> {
    /// After a fault in creation: gives the operator its time to finish. Whether it does is no
    /// matter of cleanup, so the owner is deleted either way.
    pub(crate) async fn await_recovery(&mut self, owner: &Owner) -> Flow {
        let halts = self.sample.after_crash.is_some();
        let patience =
            if halts { self.session.pace.learning() } else { self.timeouts().ready.min(self.timeouts().cleanup) };
        if let Some(lack) = self.try_ready(owner, patience).await? {
            self.note(format!("After the fault, {} {lack}.", owner.name));
        }
        Ok(())
    }

    /// How long this case's first owner took to become ready.
    pub(crate) async fn first_readiness(&self) -> Flow<Duration> {
        self.ask(|evidence| {
            let at_ms = |at: Position| evidence.journal.entries[at].at_ms;
            let owner = evidence.owners().next();
            Duration::from_millis(
                owner.and_then(|owner| Some(at_ms(owner.ready?) - at_ms(owner.first().at))).unwrap_or_default(),
            )
        })
        .await
    }

    /// Deletes a copy that never came to life, with whatever it has got. If that harms another
    /// owner, the two collided, and the rest of the case would judge the harness's own doing.
    pub(crate) async fn discard(&mut self, copy: &Owner) -> Flow {
        self.delete(copy, orphanproof_harness::api::Propagation::Background).await?;
        let clean = self.await_clean(crate::journal::Look::Cleanup).await?;
        let harmed = self
            .ask(|evidence| {
                let since = evidence.life(&copy.uid).map_or(0, |life| life.first().at);
                let theirs = evidence
                    .footprint
                    .parts
                    .iter()
                    .filter(|(_, part)| part.direct && !evidence.lives[part.owner].ignored);
                theirs
                    .filter_map(|(id, _)| evidence.lives[*id].deletion())
                    .any(|deletion| deletion.at > since && deletion.object.kind() != "Job")
            })
            .await?;
        if clean && !harmed {
            return Ok(());
        }
        Err(Stop::Skip(format!(
            "the copy {} collides with the sample; give the sample a `sibling`, or mark it `singleton`",
            copy.name
        )))
    }
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party::Operator;
    use rstest::rstest;

    use super::*;
    use crate::judge::tests::{Story, object};

    #[rstest]
    #[case(404, "no such resource", true)]
    #[case(422, "is invalid", true)]
    #[case(409, "already exists", false)]
    #[case(500, INJECTED, false)]
    fn a_create_that_keeps_failing_is_unfinished_work(#[case] code: u16, #[case] message: &str, #[case] lacks: bool) {
        let mut story = Story::new();
        let model = story.existing(object("ConfigMap", "ns/model"));
        story.owner("ns/web");
        story.refuse("create", model, code, message);
        let is_lacking = |story: &Story| {
            let evidence = Evidence::of(&story.journal);
            refused_creation(&evidence, evidence.owners().next().unwrap()).is_some()
        };
        assert_eq!(is_lacking(&story), lacks);
        story.create(Operator, object("ConfigMap", "ns/made"));
        assert!(!is_lacking(&story));
    }
}
