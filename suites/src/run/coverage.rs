//! What the cases of a run have exercised, and what they have left untested.

use std::collections::BTreeSet;

use orphanproof_harness::cluster::{Simulated, Simulation};
use orphanproof_harness::config::{Retain, Sample, StandInUpdate};
use orphanproof_harness::kube::object::Object;

use crate::model::Model;
use crate::model::classify::own_finalizers;

#[derive(Default)]
pub(super) struct Coverage {
    /// As `Kind.group`, the kinds of owners and of their footprints.
    pub kinds: BTreeSet<String>,
    /// The samples that had a finalizer and no probe.
    unprobed: BTreeSet<String>,
    /// The positions in `retain` of the lines that an object has matched.
    retained: BTreeSet<usize>,
}

impl Coverage {
    pub fn add(&mut self, model: &Model, sample: &Sample) {
        let ours = model
            .objects
            .iter()
            .filter(|history| history.is_owner() || model.attribution.parts.contains_key(&history.id));
        self.kinds.extend(ours.map(|history| format!("{}.{}", history.name.kind, history.first().object.group())));
        let mut versions = model.owners().flat_map(|owner| &owner.versions);
        if sample.probe.is_none() && versions.any(|version| !own_finalizers(version.object).is_empty()) {
            self.unprobed.insert(sample.name.clone());
        }
        let is_met = |retain: &Retain| model.objects.iter().any(|history| model.is_about(retain, &history.name));
        let lines = model.header().retain.iter().enumerate();
        self.retained.extend(lines.filter(|(_, retain)| is_met(retain)).map(|(position, _)| position));
    }

    pub fn unprobed(&self) -> impl Iterator<Item = String> {
        self.unprobed.iter().map(|sample| {
            format!(
                "The owner of `{sample}` has a finalizer and no `probe`, so cleanup outside the cluster was not tested."
            )
        })
    }

    /// An update with a misspelt kind or label would leave the operator waiting, with no sign of why.
    pub fn unused_updates(&self, updates: &[StandInUpdate], simulated: &[Simulation]) -> Vec<String> {
        let written = || simulated.iter().filter(|it| matches!(it.what, Simulated::StatusSet | Simulated::LabelsSet));
        let is_unused = |update: &&StandInUpdate| !written().any(|it| update.objects.matches(&it.object));
        let note = |update: &StandInUpdate| {
            format!("The stand-in update at {} changed no {}.", update.origin, update.objects.kind)
        };
        updates.iter().filter(|_| !self.kinds.is_empty()).filter(is_unused).map(note).collect()
    }

    /// A misspelt line would promise that something stays, and check nothing.
    pub fn unmatched(&self, retain: &[Retain]) -> impl Iterator<Item = String> {
        let is_untested = |(position, retain): &(usize, &Retain)| {
            !self.kinds.is_empty() && !retain.may_go && retain.entry.is_none() && !self.retained.contains(position)
        };
        retain.iter().enumerate().filter(is_untested).map(|(_, Retain { objects, .. })| {
            let namespace = objects.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
            format!(
                "No case made or changed a {} {namespace}{}, so that line of `retain` was not tested.",
                objects.kind,
                objects.name.as_deref().unwrap_or("*")
            )
        })
    }
}
