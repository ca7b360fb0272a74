//! Which cases a run has.

use orphanproof_harness::config::{Config, Sample};
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::{Error, Result, suggest};

use super::dispatch::CaseRun;
use super::{Options, cap};
use crate::case::Script;
use crate::cluster::Setup;
use crate::journal::{FORMAT_VERSION, Header, Step};
use crate::outcome::VersionPair;
use crate::plan::{
    CURRENT, NotRun, Purpose, SampleKey, Start, Trace, Variant, Variants, Way, samples_of, slug, version_of,
};
use crate::scenarios::{ALL, Cases, Profile, Scenario, WITH_REFERENCES};

/// A case, before it runs.
#[derive(Clone)]
pub(super) struct Planned {
    pub id: String,
    pub scenario: &'static str,
    pub script: Script,
    pub sample: Sample,
    pub variant: Result<Variant, NotRun>,
    pub versions: Option<VersionPair>,
    /// The references that it reads, or the one that it is a lifecycle of.
    pub references: Vec<SampleKey>,
    pub is_core: bool,
    pub needs_injector: bool,
}

impl Planned {
    pub fn purpose(&self) -> Purpose {
        self.variant.as_ref().map_or(Purpose::Ordinary, |variant| variant.purpose)
    }

    pub fn is_at_fault_point(&self) -> bool {
        self.variant.as_ref().is_ok_and(|variant| variant.point.is_some())
    }

    /// Writes into a header which case its journal is of.
    pub fn describe(&self, header: &mut Header) {
        (header.case, header.scenario) = (self.id.clone(), self.scenario.to_owned());
        header.versions.clone_from(&self.versions);
        (header.at_fault_point, header.inapplicable) = (self.is_at_fault_point(), false);
        // A sample's promises are about the release under test.
        let starts_on_previous = matches!(self.variant, Ok(Variant { start: Start::Previous(_), .. }));
        let promises = Some(&self.sample).filter(|_| !starts_on_previous);
        header.finalizers = promises.map(|sample| sample.finalizers.clone()).unwrap_or_default();
        header.terminating = promises.and_then(|sample| sample.terminating.clone());
    }

    /// A journal that says only why the case did not run.
    pub fn not_run(&self, cause: NotRun) -> CaseRun {
        let mut case_run = CaseRun::default();
        let journal = &mut case_run.lifecycle.journal;
        self.describe(&mut journal.header);
        journal.header.format_version = FORMAT_VERSION;
        journal.header.inapplicable = matches!(cause, NotRun::Inapplicable(_));
        journal.append(match cause {
            NotRun::Skipped(reason) | NotRun::Inapplicable(reason) => Step::Skipped { reason },
            NotRun::Inconclusive(cause) => Step::limitation(cause),
        });
        case_run
    }
}

pub(super) fn case(config: &Config, scenario: &Scenario, sample: &Sample, variant: Result<Variant, NotRun>) -> Planned {
    let name = variant.as_ref().map_or("", |variant| &variant.name);
    let holds_a_write = variant.as_ref().is_ok_and(|variant| variant.way == Way::HandOver);
    let releases = match &variant {
        Err(_) => Vec::new(),
        Ok(Variant { start: Start::Previous(previous), purpose: Purpose::Ordinary, .. }) => vec![*previous, CURRENT],
        Ok(variant) => vec![variant.start.release()],
    };
    Planned {
        id: format!("{}/{}/{name}", scenario.id, sample.name).trim_end_matches('/').to_owned(),
        scenario: scenario.id,
        script: scenario.script,
        sample: sample.clone(),
        variant,
        versions: None,
        references: releases.into_iter().map(|release| SampleKey::of(config, release, sample)).collect(),
        is_core: scenario.profile == Profile::Core,
        needs_injector: holds_a_write || scenario.profile == Profile::Resilience,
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
        Ok(variants) if variants.is_empty() => {
            expand(config, scenario, sample, Err(NotRun::inapplicable("the operator made no such request")))
        }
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
            for_each_sample(&|_| Err(NotRun::skipped("the configuration lists no `previous` release")))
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
        case.needs_injector = variant.is_traced;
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
    trace: Result<&Trace, NotRun>,
) -> Result<(Vec<Planned>, usize)> {
    let Cases::Traced(variants) = scenario.cases else { return Ok((Vec::new(), 0)) };
    let mut variants = trace.and_then(|trace| variants(trace, sample));
    if options.cases.is_empty() {
        let over_cap =
            variants.as_mut().map_or(0, |variants| cap::apply(variants, config.resilience.max_points.map(usize::from)));
        return Ok((expand(config, scenario, sample, variants), over_cap));
    }
    // Which points a cap keeps may differ between runs, and a report's command must replay its case.
    let (named, is_unknown) = (named(options, scenario, sample), matches!(variants, Err(NotRun::Inconclusive(_))));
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

pub(super) fn describe_cluster(options: &Options) -> String {
    let context = options.cluster.context.as_ref().map(|name| format!(", context {name}")).unwrap_or_default();
    format!("cluster: {}{context}", options.cluster.provider.name())
}

pub(super) fn describe(setup: &Setup, options: &Options) -> Result<Vec<String>> {
    let current = &setup.releases[CURRENT];
    let mut lines = vec![describe_cluster(options)];
    let stand_ins = &setup.config.stand_ins;
    lines.extend(stand_ins.kinds.iter().map(|it| format!("stub, unless served: {} in {}", it.kind, it.api_version)));
    lines.extend(stand_ins.updates.iter().map(|it| format!("update: {}, as {} asks", it.objects.kind, it.origin)));
    lines.extend(current.objects.iter().map(|object| format!("install: {}", object.reference())));
    lines.extend(current.controllers.iter().map(|controller| format!("scale down and up: {}", controller.workload)));
    lines.extend(declared(&setup.config, options)?.into_iter().map(|case| match case.variant {
        Ok(_) => format!("run: {}", case.id),
        Err(NotRun::Skipped(reason) | NotRun::Inapplicable(reason) | NotRun::Inconclusive(reason)) => {
            format!("skip: {}: {reason}", case.id)
        }
    }));
    let traced = selected(options)?.into_iter().filter(|scenario| matches!(scenario.cases, Cases::Traced(_)));
    lines.extend(traced.map(|scenario| format!("run: {}, with cases from the operator's own trace", scenario.id)));
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::plan::{Injection, Phase};
    use crate::run::testing::{at_point, config};

    #[rstest]
    fn a_fault_that_the_cluster_cannot_carry_is_inconclusive(
        #[values("crash", "api-errors", "stale-cache")] id: &str,
        #[values(Injection::NoRoute, Injection::Forbidden, Injection::Unanswered)] injection: Injection,
    ) {
        let (config, scenario) = (config(), ALL.iter().find(|scenario| scenario.id == id).unwrap());
        let points = Vec::from_iter(at_point(id, Phase::Cleanup, "delete-role", false).variant.unwrap().point);
        let (targets, names, changes, watched) = Default::default();
        let trace =
            Trace { points, targets, names, changes, switches: Vec::new(), serves_a_need: false, watched, injection };
        let (cases, _) = traced(&config, &Options::default(), scenario, &config.samples[0], Ok(&trace)).unwrap();
        assert!(matches!(cases[..], [Planned { variant: Err(NotRun::Inconclusive(_)), .. }]));
    }
}
