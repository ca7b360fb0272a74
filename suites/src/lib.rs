//! The standard that orphanproof holds an operator to: scenarios, rules and profiles.

pub mod outcome;
