//! Cases for the tests of scheduling.

use std::collections::BTreeSet;

use orphanproof_fixtures::Project;
use orphanproof_harness::config::Config;
use orphanproof_harness::fault::GroupResource;

use super::planning::{self, Planned};
use crate::plan::{Phase, Point, Variant, Way, Written};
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

pub(super) fn write_in(phase: Phase, name: &str) -> Point {
    let resource = GroupResource::new("", "secrets");
    let written = Written { resource, verb: "delete".into(), is_owner: false, has_owner_reference: false };
    Point { phase, name: name.into(), by_name: BTreeSet::new(), written: Some(written) }
}

pub(super) fn at_point(scenario: &str, phase: Phase, name: &str) -> Planned {
    with_variant(scenario, "a", Variant::at(&write_in(phase, name), Way::Only))
}
