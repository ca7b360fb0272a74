//! Made-up outcomes for tests.

use orphanproof_harness::config::Waiver;
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_suites::outcome::{CaseResult, Finding, Leftover, Verdict};
use orphanproof_suites::scenarios::{self, Scenario};

use super::{Gate, Run};
use crate::report::{Baseline, Report};
use crate::words;

pub fn catalog() -> Vec<Scenario> {
    let ids = ["delete", "controller-down", "upgrade", "downgrade", "crash"];
    scenarios::ALL.iter().filter(|scenario| ids.contains(&scenario.id)).copied().collect()
}

/// `name` may be `namespace/name`.
pub fn object(kind: &str, name: &str) -> ObjectRef {
    let (namespace, name) = name.split_once('/').map_or((None, name), |(a, b)| (Some(a.into()), b));
    ObjectRef { api_version: "example.com/v1".into(), kind: kind.into(), namespace, name: name.into() }
}

pub fn leak(name: &str) -> Finding {
    let mut finding = Finding::default();
    finding.rule = "orphaned".into();
    finding.message = "it outlived its owner".into();
    finding.object = object("ClusterRole", name);
    finding.remedy = "Delete it under a finalizer.".into();
    finding.fingerprint = format!("orphaned:ClusterRole:{name}");
    finding.diagnosis.signatures = vec![(format!("ClusterRole {name}"), 1)];
    finding
}

/// A finding with the cause `id`, which may end in `:` and its circumstances.
pub fn found(rule: &str, name: &str, id: &str) -> Finding {
    let mut finding = leak(name);
    finding.rule = rule.to_owned();
    finding.fingerprint = format!("{rule}:ClusterRole:{name}");
    finding.diagnosis.id = id.to_owned();
    finding.diagnosis.circumstances = id.split([':', '+']).skip(1).map(str::to_owned).collect();
    finding.diagnosis.mechanism.extend((rule == "orphaned").then(|| "not removed".to_owned()));
    finding.diagnosis.racy = id.starts_with("recreated/") || id.starts_with("resurrected/");
    finding
}

/// The leak with this number among those whose names are `role-` and a hash.
pub fn hashed(number: usize) -> Finding {
    let mut finding = found("orphaned", "role-*", "orphaned/w/role");
    finding.object.name = format!("role-1a2b3{number}");
    finding.diagnosis.signatures[0].1 = number;
    finding
}

/// A hang with these ClusterRoles behind it.
pub fn hang_before(names: &[&str]) -> Finding {
    let mut hang = found("stuck", "owner", "stuck/cleanup");
    for name in names {
        let mut leftover = Leftover::default();
        leftover.object = object("ClusterRole", name);
        (leftover.signature, leftover.count) = (leftover.object.to_string(), 1);
        hang.related.push(leftover.object.clone());
        hang.behind.push(leftover);
    }
    hang
}

pub fn case(id: &str, verdict: Verdict, findings: impl IntoIterator<Item = Finding>) -> CaseResult {
    let mut case = CaseResult::default();
    case.id = id.into();
    case.scenario = id.split('/').next().unwrap().into();
    case.verdict = verdict;
    case.findings = findings.into_iter().collect();
    // A finding that names no cause gets one for its kind, which takes the scenario.
    for Finding { rule, object, diagnosis, .. } in case.findings.iter_mut().filter(|it| it.diagnosis.id.is_empty()) {
        diagnosis.id = format!("{rule}/{}", object.kind.to_lowercase());
        diagnosis.title = object.to_string();
        if case.scenario != "delete" {
            diagnosis.id += &format!(":{}", case.scenario);
            diagnosis.circumstances.insert(case.scenario.clone());
        }
    }
    case.duration_ms = 1200;
    if matches!(verdict, Verdict::Inconclusive | Verdict::Skipped) {
        case.reason = Some(format!("the cause in {id}"));
    }
    case
}

pub fn run(cases: impl IntoIterator<Item = CaseResult>) -> Run {
    let mut run = Run::default();
    run.outcome.cases = cases.into_iter().collect();
    let (info, cases) = (&mut run.outcome.info, &run.outcome.cases);
    info.suite_version = "0.1.0".into();
    info.operator = "widget-operator".into();
    info.operator_version = Some("1.10.0".into());
    info.cluster = "local".into();
    info.kubernetes_version = Some("v1.34.3".into());
    info.config_hash = "c0ffee".into();
    info.started = "2030-06-15T23:59:00Z".into();
    info.duration_ms = 14_300;
    info.command = "orphanproof run -f op.yaml".into();
    info.scenarios = words::distinct(cases.iter().map(|case| case.scenario.clone()));
    info.planned = cases.iter().map(|case| case.id.clone()).collect();
    run
}

pub fn waiver(name: &str, expires: &str) -> Waiver {
    Waiver {
        scenario: None,
        rule: "orphaned".into(),
        kind: None,
        name: Some(name.into()),
        reason: "Fixed in the next release.".into(),
        expires: expires.into(),
    }
}

pub fn report(runs: &[Run]) -> Report {
    Report::new(runs, Gate::default(), &catalog()).unwrap()
}

pub fn against(old: &Run, new: &Run) -> Report {
    let baseline = Baseline::of(&report(std::slice::from_ref(old)));
    Report::new(std::slice::from_ref(new), Gate { baseline: Some(baseline), ..Gate::default() }, &catalog()).unwrap()
}
