//! Each rule, firing and staying quiet, on journals that a [`Story`] writes.

mod causes;
mod collateral;
mod damage;
mod experiments;
mod fairness;
mod metadata;
mod namesakes;
mod needs;
mod objects;
mod order;
mod orphaned;
mod outside;
pub(crate) mod plots;
mod properties;
mod reasons;
mod residue;
mod restores;
mod resurrected;
mod rollouts;
mod scale;
mod siblings;
mod simulated;
mod stale_views;
mod story;
mod strangers;
mod stuck;
mod successors;
mod surplus;
mod survivors;
mod troubles;
mod uninstall;
mod verdicts;

pub(crate) use objects::{FINALIZER, held_by, object, object_with};
use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::record::Party::{self, *};
use orphanproof_harness::teardown::force::HOLD;
use rstest::rstest;
use serde_json::{Value, json};
pub(crate) use story::{Handle, Story};

use crate::journal::{Checkpoint, Role, Step, What};
use crate::outcome::{Fate, Verdict};
