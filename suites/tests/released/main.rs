//! The public interface of release 0.1.0. If this no longer compiles or passes, a user's code would break too.
//!
//! Add to it at each release, and take nothing out. It allows what semantic versioning allows: new items, and new
//! fields and variants of a type that is `#[non_exhaustive]`.

#![allow(deprecated, reason = "what is deprecated must go on working")]

#[macro_use]
mod pins;

mod config;
mod harness;
mod outcome;
mod running;
