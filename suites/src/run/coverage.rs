//! What the cases of a run have exercised, and what they have left untested.

use std::collections::BTreeSet;

use orphanproof_harness::cluster::{Simulated, Simulation};
use orphanproof_harness::config::{Config, Retain, StandInUpdate};
use orphanproof_harness::kube::object::Object;

use super::planning::Planned;
use crate::model::{Model, list};
use crate::outcome::RunInfo;
use crate::plan::Purpose;
use crate::reference::pace::settling_time;

#[derive(Default)]
pub(super) struct Coverage {
    /// As `Kind.group`, the kinds of owners and of their footprints.
    pub kinds: BTreeSet<String>,
    /// The kinds of owners, and of what the operator itself has made for them.
    pub created: BTreeSet<String>,
    /// The positions in `retain` of the lines that an object has matched.
    retained: BTreeSet<usize>,
    /// Whether a case has spent `timeouts.lateWork` on delayed work.
    has_late_work: bool,
}

impl Coverage {
    pub fn add(&mut self, model: &Model, planned: &Planned) {
        self.has_late_work |= planned.purpose() == Purpose::LateWork;
        let ours = model
            .objects
            .iter()
            .filter(|history| history.is_owner() || model.attribution.parts.contains_key(&history.id));
        self.kinds.extend(ours.map(|history| format!("{}.{}", history.name.kind, history.first().object.group())));
        let made = model.footprint().filter(|(_, part)| part.direct).map(|(history, _)| history);
        self.created.extend(model.owners().chain(made).map(|history| history.name.kind.clone()));
        let is_met = |retain: &Retain| model.objects.iter().any(|history| model.is_about(retain, &history.name));
        let lines = model.header().retain.iter().enumerate();
        self.retained.extend(lines.filter(|(_, retain)| is_met(retain)).map(|(position, _)| position));
    }

    /// What a reader should know of the limits of the evidence.
    pub fn notes(&self, config: &Config, info: &RunInfo) -> Vec<String> {
        let mut notes = Vec::from_iter(unprobed(config).into_iter().chain(config.notes.clone()));
        // Another shard may have met the object, or looked for late work.
        if info.shard.is_none() {
            notes.extend(self.unmatched(&config.retain));
            notes.extend(self.unused_updates(&config.stand_ins.updates, &info.simulated));
        }
        let (late_work, settling) = (config.timeouts.late_work, settling_time(config.timeouts));
        if late_work.is_zero() {
            notes.push("Delayed work was not waited for, since timeouts.lateWork is 0s.".to_owned());
        } else if self.has_late_work {
            notes.push(format!(
                "Delayed work was waited for {late_work:?} (timeouts.lateWork) after a creation and after a deletion."
            ));
        } else if info.shard.is_none() && !self.kinds.is_empty() {
            notes.push(format!(
                "Delayed work was waited for only {settling:?} after a creation. The scenario `delete` waits for all of \
                 timeouts.lateWork, and after a deletion too."
            ));
        }
        notes
    }

    /// An update with a misspelt kind or label would leave the operator waiting, with no sign of why.
    fn unused_updates(&self, updates: &[StandInUpdate], simulated: &[Simulation]) -> Vec<String> {
        let written = || simulated.iter().filter(|it| matches!(it.what, Simulated::StatusSet | Simulated::LabelsSet));
        let is_unused = |update: &&StandInUpdate| !written().any(|it| update.objects.matches(&it.object));
        let note = |update: &StandInUpdate| {
            format!("The stand-in update at {} changed no {}.", update.origin, update.objects.kind)
        };
        updates.iter().filter(|_| !self.kinds.is_empty()).filter(is_unused).map(note).collect()
    }

    /// A misspelt line would promise that something stays, and check nothing.
    fn unmatched(&self, retain: &[Retain]) -> impl Iterator<Item = String> {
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

fn unprobed(config: &Config) -> Option<String> {
    let names = config.samples.iter().filter(|sample| sample.probe.is_none()).map(|it| format!("`{}`", it.name));
    let names = Some(list(names)).filter(|names| !names.is_empty())?;
    Some(format!("Nothing outside the cluster was checked for {names}, since there is no `probe`."))
}
