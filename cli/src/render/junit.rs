//! `junit.xml`: a suite for each scenario, and a test for each case.

use std::time::Duration;

use orphanproof_harness::{Context, Result};
use orphanproof_suites::outcome::Verdict;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::cause::plain_finding;
use crate::report::{Case, Named, Report, ScenarioReport};

pub fn render(report: &Report) -> Result<String> {
    let mut junit = quick_junit::Report::new("orphanproof");
    junit.set_time(Duration::from_millis(report.duration_ms()));
    junit.add_test_suites(report.scenarios.iter().map(|one| suite(report, one)));
    if !report.concerns.is_empty() {
        let mut suite = TestSuite::new("run");
        for (concern, number) in report.concerns.iter().zip(1..) {
            let status = status(concern.verdict, &concern.reason, &concern.reason);
            suite.add_test_case(test(&format!("concern {number}"), "run", status));
        }
        junit.add_test_suite(suite);
    }
    junit.to_string().context("cannot encode junit.xml")
}

fn suite(report: &Report, scenario: &ScenarioReport) -> TestSuite {
    let mut suite = TestSuite::new(&scenario.id);
    let cases = scenario.cases.iter();
    suite.set_time(cases.clone().map(time).sum());
    suite.add_test_cases(cases.map(|case| case_test(report, scenario, case)));
    if scenario.cases.is_empty() {
        let reason = scenario.reason.as_deref().unwrap_or_default();
        let status = status(scenario.verdict, reason, reason);
        suite.add_test_case(test(&scenario.id, &scenario.id, status));
    }
    suite
}

fn time(case: &Case) -> Duration {
    Duration::from_millis(case.duration_ms)
}

fn case_test(report: &Report, scenario: &ScenarioReport, case: &Case) -> TestCase {
    let findings = || scenario.findings_of(case);
    let deciding = findings().find(|found| match case.verdict {
        Verdict::Fail => report.fails(found),
        Verdict::Waived => found.waived.is_some(),
        _ => false,
    });
    let message = deciding.map(|found| {
        let finding = &found.finding;
        format!("{} {}: {}", finding.rule, finding.object, finding.message)
    });
    let message = message.or_else(|| case.why()).unwrap_or_default();
    let details = case.why().into_iter().chain(findings().map(|found| plain_finding(report, found)));
    let details: Vec<String> = details.chain(case.notes.iter().cloned()).collect();
    let details = details.join("\n");

    let name = report.runs[case.run].key.qualify(&case.id);
    let mut test = test(&name, &scenario.id, status(case.verdict, &message, &details));
    test.set_time(time(case));
    if case.verdict == Verdict::Pass && !details.is_empty() {
        test.set_system_out(details);
    }
    test
}

fn test(name: &str, class: &str, status: TestCaseStatus) -> TestCase {
    let mut test = TestCase::new(name, status);
    test.set_classname(format!("orphanproof.{class}"));
    test
}

fn status(verdict: Verdict, message: &str, details: &str) -> TestCaseStatus {
    let mut status = match verdict {
        Verdict::Pass => return TestCaseStatus::success(),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
        // JUnit has no word for a known failure, and it must not count as a pass.
        Verdict::Waived | Verdict::Skipped => TestCaseStatus::skipped(),
    };
    let first_line = message.lines().next().unwrap_or_default();
    status.set_message(format!("{}: {first_line}", verdict.name()));
    status.set_description(details);
    status
}
