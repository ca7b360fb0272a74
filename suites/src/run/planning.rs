//! Which cases a run has.

use orphanproof_harness::config::Sample;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::{Error, Result};

use super::{Options, cap};
use crate::driver::{Planned, Setup};
use crate::outcome::VersionPair;
use crate::plan::{CURRENT, NotRun, Start, Trace, Variant, Variants, Way, slug};
use crate::scenarios::{ALL, Cases, PLAIN, Profile, Scenario};

pub(super) fn case(scenario: &Scenario, sample: &Sample, variant: Result<Variant, NotRun>) -> Planned {
    let name = variant.as_ref().map_or("", |variant| &variant.name);
    let holds_a_write = variant.as_ref().is_ok_and(|variant| variant.way == Way::HandOver);
    Planned {
        id: format!("{}/{}/{name}", scenario.id, sample.name).trim_end_matches('/').to_owned(),
        scenario: scenario.id,
        script: scenario.script,
        sample: sample.clone(),
        variant,
        versions: None,
        is_plain: scenario.id == PLAIN.id,
        may_overlap: scenario.profile == Profile::Core,
        needs_injector: holds_a_write || scenario.profile == Profile::Resilience,
    }
}

/// Creates a sample on a release and deletes it, as an experiment.
pub(super) fn plain_lifecycle(sample: &Sample, release: usize) -> Planned {
    let start = if release == CURRENT { Start::Installed } else { Start::Previous(release) };
    Planned {
        id: String::new(),
        may_overlap: false,
        ..case(&PLAIN, sample, Ok(Variant { start, ..Variant::default() }))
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
        let nearest =
            known().min_by_key(|scenario| strsim::levenshtein(scenario.id, unknown)).map_or("", |scenario| scenario.id);
        return Err(Error::Input(format!("there is no scenario {unknown:?}; did you mean {nearest:?}?")));
    }
    let by_default = ids.is_empty() && options.custom.is_empty();
    let built_in =
        ALL.iter().filter(|scenario| ids.contains(&scenario.id) || (by_default && scenario.profile == Profile::Core));
    let mut scenarios: Vec<_> = built_in.chain(&options.custom).copied().collect();
    scenarios.sort_by_key(|scenario| scenario.profile);
    Ok(scenarios)
}

fn expand(scenario: &Scenario, sample: &Sample, variants: Variants) -> Vec<Planned> {
    match variants {
        Ok(variants) if variants.is_empty() => {
            expand(scenario, sample, Err(NotRun::inapplicable("the operator made no such request")))
        }
        Ok(variants) => variants.into_iter().map(|variant| case(scenario, sample, Ok(variant))).collect(),
        Err(reason) => vec![case(scenario, sample, Err(reason))],
    }
}

/// The cases that follow from the configuration alone.
pub(super) fn declared(setup: &Setup, scenario: &Scenario) -> Vec<Planned> {
    let samples = setup.config.samples.iter();
    match scenario.cases {
        Cases::Declared(variants) => {
            samples.flat_map(|sample| expand(scenario, sample, variants(&setup.config, sample))).collect()
        }
        Cases::Traced(_) => Vec::new(),
        Cases::Releases(_) if setup.releases.len() == 1 => samples
            .flat_map(|sample| {
                expand(scenario, sample, Err(NotRun::skipped("the configuration lists no `previous` release")))
            })
            .collect(),
        Cases::Releases(paths) => {
            (1..setup.releases.len()).flat_map(|previous| across_releases(setup, scenario, previous, paths())).collect()
        }
    }
}

fn across_releases(setup: &Setup, scenario: &Scenario, previous: usize, paths: Vec<Variant>) -> Vec<Planned> {
    let (old, new) = (setup.version(previous), setup.version(CURRENT));
    let is_upgrade = scenario.id == "upgrade";
    let versions = if is_upgrade {
        VersionPair { from: old.clone(), to: new }
    } else {
        VersionPair { from: new, to: old.clone() }
    };
    let mut cases = Vec::new();
    for path in paths {
        let created_on = if is_upgrade || path.way == Way::RoundTrip { previous } else { CURRENT };
        let variant =
            Variant { name: format!("{}-{}", slug(&old), path.name), start: Start::Previous(previous), ..path };
        let plan = |sample| Planned { versions: Some(versions.clone()), ..case(scenario, sample, Ok(variant.clone())) };
        cases.extend(setup.samples(created_on).iter().map(plan));
    }
    cases
}

/// The cases that follow from a sample's trace, and how many points the cap has left out.
pub(super) fn traced(
    setup: &Setup,
    options: &Options,
    scenario: &Scenario,
    sample: &Sample,
    trace: &Trace,
) -> (Vec<Planned>, usize) {
    let Cases::Traced(variants) = scenario.cases else { return (Vec::new(), 0) };
    let mut variants = variants(trace, sample);
    // Which points a cap keeps may differ between runs, and a report's command must replay its case.
    let over_cap = match &mut variants {
        Ok(variants) if options.cases.is_empty() => cap::apply(variants, setup.config.resilience.max_points),
        _ => 0,
    };
    (expand(scenario, sample, variants), over_cap)
}

/// Refuses a `--case` that is already known not to exist.
pub(super) fn check_cases(setup: &Setup, options: &Options) -> Result<()> {
    for scenario in selected(options)?.iter().filter(|scenario| !matches!(scenario.cases, Cases::Traced(_))) {
        let ids: Vec<_> = declared(setup, scenario).into_iter().map(|case| case.id).collect();
        let mut asked = options.cases.iter().filter(|case| case.split('/').next() == Some(scenario.id));
        if let Some(unknown) = asked.find(|case| !ids.contains(case)) {
            return Err(Error::Input(format!("there is no case {unknown:?}; {} has: {}", scenario.id, ids.join(", "))));
        }
    }
    Ok(())
}

/// Those of a scenario's declared cases that `--case` leaves in.
pub(super) fn asked<'a>(
    setup: &Setup,
    options: &'a Options,
    scenario: &Scenario,
) -> impl Iterator<Item = Planned> + use<'a> {
    declared(setup, scenario).into_iter().filter(|case| options.cases.is_empty() || options.cases.contains(&case.id))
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
    for scenario in selected(options)? {
        if matches!(scenario.cases, Cases::Traced(_)) {
            lines.push(format!("run: {}, with cases from the operator's own trace", scenario.id));
        }
        lines.extend(asked(setup, options, &scenario).map(|case| match case.variant {
            Ok(_) => format!("run: {}", case.id),
            Err(NotRun::Skipped(reason) | NotRun::Inapplicable(reason) | NotRun::Inconclusive(reason)) => {
                format!("skip: {}: {reason}", case.id)
            }
        }));
    }
    Ok(lines)
}
