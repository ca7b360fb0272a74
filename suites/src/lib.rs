//! The standard that orphanproof holds an operator to: scenarios, rules and profiles.
//!
//! [`run`] starts a cluster, takes a configuration's samples through scenarios, and judges each
//! case's journal. [`judge`] does the last step again on a stored run. A test can add scenarios of
//! its own, written with the verbs of [`Case`].

#![warn(missing_docs)]

pub mod causes;
mod driver;
pub mod identity;
mod journal;
mod model;
pub mod outcome;
mod plan;
pub mod rules;
mod run;
pub mod scenarios;
mod verdict;

pub use driver::{Case, Flow, Owner, Stop};
pub use orphanproof_harness::Error;
pub use orphanproof_harness::config::Config;
pub use orphanproof_harness::kube::api::Propagation;
pub use run::{Finished, Kept, MoreJobs, Options, Review, clean, judge, plan, review, run};
