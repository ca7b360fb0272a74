//! Whether the cluster shows that the operator is still at work on a live owner.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::config::{Pattern, Readiness, Sample};
use orphanproof_harness::kube::object::{Object, is_timestamp};
use serde_json::Value;

use super::Model;
use super::classify::own_finalizers;
use super::history::ObjectHistory;
use super::leaves::{is_below, leaves};
use super::status::{
    describe, error_state, has_final_phase, has_summary, passing_phase, says_ready, unfinished_conditions,
};
use crate::journal::Step;

/// A status field has stopped once it has been still for this many of its own longest pauses.
const PAUSES_UNTIL_STILL: u64 = 2;

/// What the cluster shows of the operator's work for one owner.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    /// Whether the operator has given it no object and no entry, and no probe could show other work.
    pub is_empty: bool,
    /// Whether it has got no finalizer either.
    pub untouched: bool,
    /// Each sign that the work is not finished. It reads after the owner's name.
    pub signs: Vec<String>,
    /// The status fields that keep moving one way. Only waiting shows whether they are progress or counters.
    pub counting: BTreeSet<String>,
}

impl Progress {
    /// `counters` are the status fields that are known never to stop.
    pub fn of(model: &Model, sample: &Sample, owner: &ObjectHistory, now_ms: u64, counters: &BTreeSet<String>) -> Self {
        let Some(object) = owner.at(model.end()) else {
            return Self { signs: vec!["was deleted before it became ready".to_owned()], ..Self::default() };
        };
        // A probe may show work that left no trace in the cluster. It is asked once the owner settles.
        let may_work_outside = sample.probe.is_some() && owner.versions.iter().any(|version| version.by_operator());
        let is_empty = !model.has_footprint(owner) && !may_work_outside;
        let has_finalizer = own_finalizers(object).iter().any(|own| !sample.owner.object.finalizers().contains(own));
        let mut progress = Self { is_empty, untouched: is_empty && !has_finalizer, ..Self::default() };
        progress.signs.extend(error_state(&sample.ready, object));
        let exists = |pattern: &&Pattern| {
            model.footprint().any(|(it, _)| it.at(model.end()).is_some() && pattern.matches(&it.name))
        };
        if let Some(missing) = sample.produces.iter().find(|pattern| !exists(pattern)) {
            let name = missing.name.as_deref().unwrap_or("*");
            progress.signs.push(format!("did not produce {} {name}", missing.kind));
        }
        let is_automatic = sample.ready == Readiness::Auto;
        if is_automatic {
            progress.read_status(model, owner, object, now_ms, counters);
        } else if says_ready(&sample.ready, object) == Some(false) {
            progress.signs.push("did not become ready as the sample's `ready` asks".to_owned());
            progress.signs.extend(unfinished_conditions(object).map(describe));
        }
        // A condition of error is also an unfinished one.
        let mut seen = BTreeSet::new();
        progress.signs.retain(|sign| seen.insert(sign.clone()));
        // The sample's own `ready` overrules failing requests, but they help to explain any other sign.
        let is_vouched_for = says_ready(&sample.ready, object) == Some(true);
        let failing = model.failing_request(owner, now_ms, !is_vouched_for);
        if let Some(request) = failing.filter(|_| is_automatic || !progress.signs.is_empty()) {
            progress.signs.push(format!("has a request that keeps failing: {request}"));
        }
        // A controller that has died is as quiet as one that has finished. Exiting is one way to meet an injected fault.
        let has_fault = model.has_step(owner.first().at..model.end(), |step| matches!(step, Step::Fault { .. }));
        if !has_fault && model.exits_since_work_for(owner) > usize::from(is_vouched_for) {
            progress.signs.push("has got nothing new since its controller exited".to_owned());
        }
        progress
    }

    fn read_status(
        &mut self,
        model: &Model,
        owner: &ObjectHistory,
        object: &Value,
        now_ms: u64,
        counters: &BTreeSet<String>,
    ) {
        self.signs.extend(unfinished_conditions(object).map(describe));
        self.signs.extend(unobserved_generation(owner, object));
        let mut own = model.footprint().filter(|(_, part)| part.owner == owner.id);
        self.signs.extend(own.find_map(|(history, _)| unavailable(history.at(model.end())?)));
        if !has_summary(object) && !has_final_phase(object) {
            self.signs.extend(passing_phase(object).map(|phase| format!("is in the phase {phase}")));
            for (path, value) in
                moving_fields(model, owner, now_ms).into_iter().filter(|(path, _)| !counters.contains(path))
            {
                if is_incomplete_fraction(&value) {
                    self.signs.push(format!("shows {value} at {path}"));
                } else {
                    self.counting.insert(path);
                }
            }
        }
    }
}

impl Model<'_> {
    /// Whether an owner has had an object or an entry, or has been seen to use another owner's.
    pub fn has_footprint(&self, owner: &ObjectHistory) -> bool {
        let has_part = self.footprint().any(|(_, part)| {
            part.owner == owner.id || part.sharers.iter().any(|sharer| sharer.owner == owner.id && sharer.seen)
        });
        has_part || self.attribution.additions.iter().any(|addition| addition.owner == Some(owner.id))
    }
}

/// With no status subresource, each status write raises the generation too. So only changes of the spec count.
pub(crate) fn unobserved_generation(owner: &ObjectHistory, object: &Value) -> Option<String> {
    let changed = owner.writes().filter(|(old, new)| old.object["spec"] != new.object["spec"]).last();
    let generation = changed.map_or(owner.first(), |(_, new)| new).object["metadata"]["generation"].as_u64()?;
    let observed = object["status"]["observedGeneration"].as_u64().filter(|observed| *observed < generation)?;
    Some(format!("has observedGeneration {observed} at generation {generation}"))
}

fn unavailable(workload: &Value) -> Option<String> {
    let count = |pointer: &str| workload.pointer(pointer).and_then(Value::as_u64).unwrap_or_default();
    let (ready, wanted) = match (workload.group(), workload.kind()) {
        _ if workload.is_terminating() => return None,
        ("apps", "Deployment") => (count("/status/availableReplicas"), count("/spec/replicas")),
        ("apps", "StatefulSet") => (count("/status/readyReplicas"), count("/spec/replicas")),
        ("apps", "DaemonSet") => (count("/status/numberAvailable"), count("/status/desiredNumberScheduled")),
        ("batch", "Job") => {
            let has_ended = ["Complete", "Failed"].iter().any(|end| workload.condition(end).is_some());
            let is_running = !has_ended && workload["spec"]["suspend"] != true;
            return is_running.then(|| format!("waits for {}, which has not ended", workload.reference()));
        }
        _ => return None,
    };
    (ready < wanted)
        .then(|| format!("waits for {}, which has {ready} of {wanted} Pods available", workload.reference()))
}

/// The status fields that have never gone back, as a gauge does, and that have not arrived: they have changed more than
/// once and not yet been still, or they have stopped at a fraction.
fn moving_fields(model: &Model, owner: &ObjectHistory, now_ms: u64) -> BTreeMap<String, String> {
    let mut fields: BTreeMap<String, Vec<(u64, String)>> = BTreeMap::new();
    for version in &owner.versions {
        let status =
            leaves(version.object).into_iter().filter(|(path, value)| is_below(path, "status") && !is_timestamp(value));
        for (path, value) in status {
            let values = fields.entry(path).or_default();
            if values.last().is_none_or(|(_, last)| *last != value) {
                values.push((model.millis_at(version.at), value));
            }
        }
    }
    let moving = fields.into_iter().filter_map(|(path, values)| {
        let (at, value) = values.last().filter(|_| values.len() > 1)?;
        let longest_pause = values.windows(2).map(|pair| pair[1].0.saturating_sub(pair[0].0)).max()?;
        let numbers: Option<Vec<f64>> =
            values.iter().map(|(_, value)| value.trim_end_matches('%').parse().ok()).collect();
        let goes_one_way = match numbers {
            Some(numbers) => numbers.is_sorted() || numbers.iter().rev().is_sorted(),
            None => values.iter().map(|(_, value)| value).collect::<BTreeSet<_>>().len() == values.len(),
        };
        let is_moving = values.len() > 2 && now_ms <= at + PAUSES_UNTIL_STILL * longest_pause;
        let has_risen = fraction(value) > fraction(&values[0].1) && is_incomplete_fraction(value);
        (goes_one_way && (is_moving || has_risen)).then(|| (path, value.clone()))
    });
    moving.collect()
}

/// The share that a value such as `40%` or `2/5` stands for. No counter has this form.
fn fraction(value: &str) -> Option<f64> {
    let (done, all) = value.split_once('/').or_else(|| Some((value.strip_suffix('%')?, "100")))?;
    Some(done.trim().parse::<f64>().ok()? / all.trim().parse::<f64>().ok()?)
}

fn is_incomplete_fraction(value: &str) -> bool {
    fraction(value).is_some_and(|share| share < 1.0)
}
