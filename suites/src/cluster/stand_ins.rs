//! Starts the stand-in updates, and tells what they and the stub CRDs have done.

use std::collections::BTreeSet;
use std::time::Instant;

use orphanproof_harness::cluster::{Simulated, Simulation};
use orphanproof_harness::stand_in::{Reach, Refusal, Updater};

use super::Session;
use crate::journal::Step;

impl Session {
    /// The recorder must know the whole cluster by now, so that what was there before is told from the run's own.
    pub(super) fn start_updater(&mut self) {
        let updates = self.setup.config.stand_ins.updates.clone();
        let own_objects = || Reach::own_objects(&self.id, self.installer.stubs(), &updates, &self.recorder);
        let reach = (!self.cluster.is_exclusive()).then(own_objects);
        self.updater = Some(Updater::start(self.api.clone(), self.recorder.clone(), updates, reach));
    }

    /// All that the simulated node and the stand-ins have pretended.
    pub fn simulations(&self) -> Vec<Simulation> {
        let of_node = self.cluster.node().map(|node| node.simulations()).unwrap_or_default();
        let stubs =
            self.installer.stubs().iter().map(|crd| Simulation { what: Simulated::StubCrd, object: crd.clone() });
        of_node.into_iter().chain(stubs).chain(self.updater.iter().flat_map(Updater::simulations)).collect()
    }

    /// A refused update leaves a case with no verdict: the operator may wait for it to begin its work, or its cleanup.
    pub(super) fn refusal_steps(&self) -> impl Iterator<Item = (Instant, Step)> {
        let bears_on_case = |refusal: &Refusal| refusal.at >= self.began || self.recorder.has_seen(&refusal.uid);
        let refusals = self.first_refusals(move |refusal| !refusal.is_temporary && bears_on_case(refusal));
        refusals.map(|it| (it.at.max(self.began), Step::unfair_wait(it.message)))
    }

    /// A note for each update that has failed, between cases included, with no Secret in it.
    pub fn refusal_notes(&self) -> Vec<String> {
        let Ok(redactor) = self.recorder.redactor() else { return Vec::new() };
        let note = |refusal: Refusal| format!("A stand-in was not applied: {}", redactor.text(&refusal.message));
        self.first_refusals(|_| true).map(note).collect()
    }

    /// An update that is wrong fails on every object, and one of them is enough to show.
    fn first_refusals(&self, counts: impl Fn(&Refusal) -> bool) -> impl Iterator<Item = Refusal> {
        let mut origins = BTreeSet::new();
        let refusals = self.updater.iter().flat_map(Updater::refusals);
        refusals.filter(move |refusal| counts(refusal) && origins.insert(refusal.origin.clone()))
    }
}
