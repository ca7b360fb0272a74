//! The releases of a configuration, by index, and their samples.

use orphanproof_harness::config::{Config, Release, Sample};
use orphanproof_harness::kube::object::Object;

/// The index of the release under test. Previous releases follow it.
pub(crate) const CURRENT: usize = 0;

fn release(config: &Config, index: usize) -> &Release {
    index.checked_sub(1).map_or(&config.operator, |previous| &config.previous[previous])
}

/// What reports call a release.
pub(crate) fn version_of(config: &Config, index: usize) -> String {
    let unnamed = || if index == CURRENT { Release::UNNAMED.to_owned() } else { format!("previous-{index}") };
    release(config, index).version.clone().unwrap_or_else(unnamed)
}

pub(crate) fn samples_of(config: &Config, index: usize) -> &[Sample] {
    let own = &release(config, index).samples;
    if own.is_empty() { &config.samples } else { own }
}

/// A sample on a release.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SampleKey {
    pub release: usize,
    pub sample: String,
}

impl SampleKey {
    /// A release with samples of its own stands in with the one that has the same name, or else the same kind.
    pub fn of(config: &Config, release: usize, sample: &Sample) -> Self {
        let own = || samples_of(config, release).iter();
        let of_its_kind = || own().find(|own| own.owner.object.kind() == sample.owner.object.kind());
        let stand_in = own().find(|own| own.name == sample.name).or_else(of_its_kind);
        Self { release, sample: stand_in.unwrap_or(sample).name.clone() }
    }
}
