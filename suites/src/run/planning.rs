//! Which cases a run has.

use orphanproof_harness::config::{Config, Sample};
use orphanproof_harness::{Error, Result, suggest};

use super::{Options, cap};
use crate::journal::Header;
use crate::outcome::VersionPair;
use crate::plan::{
    CURRENT, Purpose, SampleKey, Start, Stop, Trace, Variant, Variants, Way, samples_of, slug, version_of,
};
use crate::scenarios::{ALL, Cases, Profile, Scenario, WITH_REFERENCES};

/// A case, before it runs.
#[derive(Clone)]
pub(super) struct Planned {
    pub id: String,
    pub scenario: Scenario,
    pub sample: Sample,
    pub variant: Result<Variant, Stop>,
    pub versions: Option<VersionPair>,
    /// The references that it reads, or the one that it is a lifecycle of.
    pub references: Vec<SampleKey>,
}

impl Planned {
    pub fn purpose(&self) -> Purpose {
        self.variant.as_ref().map_or(Purpose::Ordinary, |variant| variant.purpose)
    }

    pub fn is_core(&self) -> bool {
        self.scenario.profile == Profile::Core
    }

    pub fn needs_injector(&self) -> bool {
        self.scenario.profile == Profile::Resilience
            || self.variant.as_ref().is_ok_and(|variant| variant.is_traced || variant.way == Way::HandOver)
    }

    pub fn is_at_fault_point(&self) -> bool {
        self.variant.as_ref().is_ok_and(|variant| variant.point.is_some())
    }

    /// Writes into a header which case its journal is of.
    pub fn describe(&self, header: &mut Header) {
        (header.case, header.scenario) = (self.id.clone(), self.scenario.id.to_owned());
        header.versions.clone_from(&self.versions);
        (header.at_fault_point, header.inapplicable) = (self.is_at_fault_point(), false);
        // A sample's promises are about the release under test.
        let starts_on_previous = matches!(self.variant, Ok(Variant { start: Start::Previous(_), .. }));
        let promises = Some(&self.sample).filter(|_| !starts_on_previous);
        header.finalizers = promises.map(|sample| sample.finalizers.clone()).unwrap_or_default();
        header.terminating = promises.and_then(|sample| sample.terminating.clone());
    }
}

pub(super) fn case(config: &Config, scenario: &Scenario, sample: &Sample, variant: Result<Variant, Stop>) -> Planned {
    let name = variant.as_ref().map_or("", |variant| &variant.name);
    let releases = match &variant {
        Err(_) => Vec::new(),
        Ok(Variant { start: Start::Previous(previous), purpose: Purpose::Ordinary, .. }) => vec![*previous, CURRENT],
        Ok(variant) => vec![variant.start.release()],
    };
    Planned {
        id: format!("{}/{}/{name}", scenario.id, sample.name).trim_end_matches('/').to_owned(),
        scenario: *scenario,
        sample: sample.clone(),
        variant,
        versions: None,
        references: releases.into_iter().map(|release| SampleKey::of(config, release, sample)).collect(),
    }
}

pub(super) fn selected(options: &Options) -> Result<Vec<Scenario>> {
    let of_cases = options.cases.iter().map(|case| case.split('/').next().unwrap_or_default());
    let ids: Vec<_> = if options.cases.is_empty() {
        options.scenarios.iter().map(String::as_str).collect()
    } else {
        of_cases.collect()
    };
    let known = || ALL.iter().chain(&options.custom);
    if let Some(unknown) = ids.iter().find(|id| known().all(|scenario| scenario.id != **id)) {
        let advice = suggest::advice(unknown, &Vec::from_iter(known().map(|scenario| scenario.id)), "there are");
        return Err(Error::Input(format!("there is no scenario `{unknown}`; {advice}")));
    }
    let by_default = ids.is_empty() && options.custom.is_empty();
    let built_in =
        ALL.iter().filter(|scenario| ids.contains(&scenario.id) || (by_default && scenario.profile == Profile::Core));
    let mut scenarios: Vec<_> = built_in.chain(&options.custom).copied().collect();
    scenarios.sort_by_key(|scenario| scenario.profile);
    Ok(scenarios)
}

fn expand(config: &Config, scenario: &Scenario, sample: &Sample, variants: Variants) -> Vec<Planned> {
    match variants {
        Ok(variants) => variants.into_iter().map(|variant| case(config, scenario, sample, Ok(variant))).collect(),
        Err(reason) => vec![case(config, scenario, sample, Err(reason))],
    }
}

/// The cases of a scenario that follow from the configuration alone.
fn of_scenario(config: &Config, scenario: &Scenario) -> Vec<Planned> {
    let for_each_sample = |variants: &dyn Fn(&Sample) -> Variants| {
        config.samples.iter().flat_map(|sample| expand(config, scenario, sample, variants(sample))).collect()
    };
    match scenario.cases {
        Cases::Declared(variants) => for_each_sample(&|sample| variants(config, sample)),
        Cases::Traced(_) => Vec::new(),
        Cases::Releases(_) if config.previous.is_empty() => {
            for_each_sample(&|_| Err(Stop::Skip("the configuration lists no `previous` release".to_owned())))
        }
        Cases::Releases(paths) => (1..=config.previous.len())
            .flat_map(|previous| across_releases(config, scenario, previous, paths()))
            .collect(),
    }
}

fn across_releases(config: &Config, scenario: &Scenario, previous: usize, paths: Vec<Variant>) -> Vec<Planned> {
    let (old, new) = (version_of(config, previous), version_of(config, CURRENT));
    let is_upgrade = scenario.id == "upgrade";
    let versions = if is_upgrade {
        VersionPair { from: old.clone(), to: new }
    } else {
        VersionPair { from: new, to: old.clone() }
    };
    let mut cases = Vec::new();
    for path in paths {
        let created_on = if is_upgrade || path.way == Way::RoundTrip { previous } else { CURRENT };
        let versions = Some(&versions).filter(|_| path.purpose == Purpose::Ordinary);
        let variant =
            Variant { name: format!("{}-{}", slug(&old), path.name), start: Start::Previous(previous), ..path };
        let plan =
            |sample| Planned { versions: versions.cloned(), ..case(config, scenario, sample, Ok(variant.clone())) };
        cases.extend(samples_of(config, created_on).iter().map(plan));
    }
    cases
}

/// Those of the cases that `--case` names that are about a scenario and a sample.
fn named<'o>(options: &'o Options, scenario: &Scenario, sample: &Sample) -> Vec<&'o String> {
    let is_about = |case: &&String| case.split('/').take(2).eq([scenario.id, &sample.name]);
    options.cases.iter().filter(is_about).collect()
}

/// The cases that follow from the configuration and that were asked for, with the references that the run will need.
pub(super) fn declared(config: &Config, options: &Options) -> Result<Vec<Planned>> {
    let (scenarios, is_whole) = (selected(options)?, options.cases.is_empty());
    let mut asked: Vec<_> = scenarios.iter().flat_map(|scenario| of_scenario(config, scenario)).collect();
    asked.retain(|case| is_whole || options.cases.contains(&case.id));
    let is_traced = |sample: &Sample| {
        let mut traced = scenarios.iter().filter(|scenario| matches!(scenario.cases, Cases::Traced(_)));
        traced.any(|scenario| is_whole || !named(options, scenario, sample).is_empty())
    };
    let mut lifecycles: Vec<_> = WITH_REFERENCES.iter().flat_map(|scenario| of_scenario(config, scenario)).collect();
    lifecycles.retain_mut(|case| {
        let Ok(variant @ Variant { purpose: Purpose::Reference, .. }) = &mut case.variant else { return false };
        variant.is_traced = variant.start.release() == CURRENT && is_traced(&case.sample);
        variant.is_traced || asked.iter().any(|other| other.references.contains(&case.references[0]))
    });
    asked.retain(|case| case.purpose() != Purpose::Reference);
    Ok([lifecycles, asked].concat())
}

/// The cases that follow from a sample's trace and that were asked for, and how many points the cap has left out.
pub(super) fn traced(
    config: &Config,
    options: &Options,
    scenario: &Scenario,
    sample: &Sample,
    trace: Result<&Trace, Stop>,
) -> Result<(Vec<Planned>, usize)> {
    let Cases::Traced(variants) = scenario.cases else { return Ok((Vec::new(), 0)) };
    let mut variants = trace.and_then(|trace| variants(trace, sample));
    if options.cases.is_empty() {
        let over_cap =
            variants.as_mut().map_or(0, |variants| cap::apply(variants, config.resilience.max_points.map(usize::from)));
        return Ok((expand(config, scenario, sample, variants), over_cap));
    }
    // Which points a cap keeps may differ between runs, and a report's command must replay its case.
    let (named, is_unknown) = (named(options, scenario, sample), matches!(variants, Err(Stop::Doubt(_))));
    let mut cases = expand(config, scenario, sample, variants);
    cases.retain(|case| named.contains(&&case.id) || (is_unknown && !named.is_empty()));
    match named.iter().find(|id| !is_unknown && cases.iter().all(|case| case.id != ***id)) {
        Some(id) => Err(Error::Input(format!(
            "the operator's trace has no case {id:?}; run its scenario to see those that it has"
        ))),
        None => Ok((cases, 0)),
    }
}

/// Refuses a `--case` that is already known not to exist.
pub(super) fn check_cases(config: &Config, options: &Options) -> Result<()> {
    for scenario in selected(options)? {
        let mut ids: Vec<_> = of_scenario(config, &scenario).into_iter().map(|case| case.id).collect();
        let mut asked: Vec<_> =
            options.cases.iter().filter(|case| case.split('/').next() == Some(scenario.id)).collect();
        asked.retain(|case| !ids.contains(case));
        for sample in config.samples.iter().filter(|_| matches!(scenario.cases, Cases::Traced(_))) {
            asked.retain(|case| !named(options, &scenario, sample).contains(case));
            ids.push(format!("{}/{}/...", scenario.id, sample.name));
        }
        if let Some(unknown) = asked.first() {
            return Err(Error::Input(format!("there is no case {unknown:?}; {} has: {}", scenario.id, ids.join(", "))));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::plan::Phase;
    use crate::run::testing::{at_point, config};

    #[rstest]
    fn a_fault_that_the_cluster_cannot_carry_is_inconclusive(#[values("crash", "api-errors", "stale-cache")] id: &str) {
        let (config, scenario) = (config(), ALL.iter().find(|scenario| scenario.id == id).unwrap());
        let points = Vec::from_iter(at_point(id, Phase::Cleanup, "delete-role").variant.unwrap().point);
        let no_route = Some(Stop::Doubt("there is no route".to_owned()));
        let trace = Trace { points, no_injector: no_route.clone(), no_proxy: no_route, ..Trace::default() };
        let (cases, _) = traced(&config, &Options::default(), scenario, &config.samples[0], Ok(&trace)).unwrap();
        assert!(matches!(cases[..], [Planned { variant: Err(Stop::Doubt(_)), .. }]));
    }
}
