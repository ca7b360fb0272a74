//! The standard that orphanproof holds an operator to: scenarios, rules and profiles.
//!
//! [`run`] starts a cluster, takes a configuration's samples through scenarios, and judges each
//! case's journal. [`judge`] does the last step again on a stored run. A test can add scenarios of
//! its own, written with the verbs of [`Case`].

#![warn(missing_docs)]

mod case;
pub mod causes;
mod cluster;
pub mod identity;
mod journal;
mod model;
pub mod outcome;
mod plan;
mod reference;
pub mod rules;
mod run;
pub mod scenarios;
mod verdict;

pub use case::{Case, Flow, Owner, Script, Stop};
pub use orphanproof_harness::Error;
pub use orphanproof_harness::cluster::{ClusterOptions, Provider};
pub use orphanproof_harness::config::Config;
pub use orphanproof_harness::kube::api::Propagation;
pub use orphanproof_harness::kube::object::ObjectRef;
pub use orphanproof_harness::progress::Update;
pub use run::{Finished, Kept, MoreJobs, Options, Review, SampleTrial, Trial, clean, judge, review, run, try_samples};
pub use tokio_util::sync::CancellationToken;
