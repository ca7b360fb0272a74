//! Which control runs the findings of a run call for. A correct operator seldom needs one.

use std::collections::BTreeMap;
use std::time::Duration;

use orphanproof_harness::config::Sample;

use crate::journal::millis;
use crate::model::Model;
use crate::model::history::Position;
use crate::plan::SampleKey;
use crate::reference::Experiments;
use crate::verdict::writes_in_doubt;

/// A control run lasts at least this much longer than the controllers had run when they made what it is to explain.
const MARGIN: Duration = Duration::from_secs(3);
/// And at most this much longer.
const LONGEST_MARGIN: Duration = Duration::from_secs(10);

/// Does the operator make the same with no owner?
#[derive(Clone)]
pub(super) struct Question {
    /// The releases to go through, in order.
    pub stages: Vec<SampleKey>,
    /// The sample whose needs are to be there.
    pub sample: Sample,
    /// How long each release is to run.
    pub window: Duration,
}

/// A write behind a finding that only a name or timing ties to an owner.
pub(super) struct DoubtfulWrite {
    signature: String,
    /// How long the controllers had run when they made it.
    controller_age: Duration,
}

/// `age` is how long the controllers had run when the journal began.
pub(super) fn doubtful_writes(model: &Model, age: Duration) -> Vec<DoubtfulWrite> {
    let age_at = |at: Position| match model.steps.iter().rfind(|(when, step)| *when < at && step.starts_controllers()) {
        Some((start, _)) => model.time_between(*start, at),
        None => age + Duration::from_millis(model.millis_at(at)),
    };
    let write = |(at, signature)| DoubtfulWrite { signature, controller_age: age_at(at) };
    writes_in_doubt(model).into_iter().map(write).collect()
}

/// How long a control run must last to explain these writes. `None` if they need none, or have had it.
pub(super) fn window_for<'w>(
    stages: &[SampleKey],
    writes: impl Iterator<Item = &'w DoubtfulWrite>,
    experiments: &Experiments,
) -> Option<Duration> {
    // Start-up work comes as early in a control run as it has in any case.
    let mut earliest: BTreeMap<&str, Duration> = BTreeMap::new();
    for write in writes.filter(|write| !experiments.goes_with_the_owner(stages, &write.signature)) {
        let age = earliest.entry(&write.signature).or_insert(Duration::MAX);
        *age = write.controller_age.min(*age);
    }
    let age = earliest.into_values().max()?;
    let window = age + (age / 2).clamp(MARGIN, LONGEST_MARGIN);
    Some(window).filter(|window| experiments.control(stages).is_none_or(|control| control.window_ms < millis(*window)))
}
