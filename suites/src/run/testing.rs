//! Cases for the tests of scheduling.

use std::collections::BTreeSet;

use orphanproof_fixtures::Project;
use orphanproof_harness::config::Config;

use super::planning::{self, Planned};
use crate::plan::{Phase, Point, Variant, Way};
use crate::scenarios::ALL;

pub(super) fn config() -> Config {
    let dir = tempfile::tempdir().unwrap();
    let project = Project { command: vec!["true".to_owned()], ..Project::default() };
    Config::load(&project.write(dir.path()).unwrap()).unwrap()
}

fn with_variant(scenario: &str, sample: &str, variant: Variant) -> Planned {
    let config = config();
    let mut own = config.samples[0].clone();
    sample.clone_into(&mut own.name);
    planning::case(&config, ALL.iter().find(|known| known.id == scenario).unwrap(), &own, Ok(variant))
}

pub(super) fn case(scenario: &str, sample: &str) -> Planned {
    with_variant(scenario, sample, Variant::default())
}

pub(super) fn at_point(scenario: &str, phase: Phase, name: &str, optional: bool) -> Planned {
    let point = Point { phase, name: name.into(), is_read: false, optional, by_name: BTreeSet::new(), written: None };
    with_variant(scenario, "a", Variant::at(&point, Way::Only))
}
