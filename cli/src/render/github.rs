//! Annotations for GitHub Actions.

use orphanproof_suites::outcome::Verdict;

use crate::report::{Named, Report};
use crate::{inert, words};

/// The workflow commands, a line each.
pub fn annotations(report: &Report) -> String {
    let mut lines = String::new();
    let mut annotate = |fails: bool, title: &str, message: &str| {
        let level = if fails { "error" } else { "warning" };
        let title = data(title).replace(':', "%3A").replace(',', "%2C");
        lines += &format!("::{level} title={title}::{}\n", data(message));
    };
    for concern in &report.concerns {
        let title = format!("orphanproof: {}", concern.verdict.name());
        annotate(concern.verdict > Verdict::Waived, &title, &concern.reason);
    }
    for group in report.distinct_findings() {
        let (found, finding) = (group.first, &group.first.finding);
        let title = format!("{}[{}] {}", found.level(), finding.rule, finding.object);
        let message = format!(
            "{}\nFound in: {}\nRemedy: {}\nReproduce: {}",
            finding.message,
            words::some_of(group.cases(report), 5),
            finding.remedy,
            found.reproduce
        );
        annotate(found.fails(), &title, &message);
    }
    for scenario in &report.scenarios {
        let cases = scenario.cases.iter();
        let doubtful = cases.filter(|case| case.verdict > Verdict::Waived);
        for reason in words::distinct(doubtful.filter_map(|case| case.why())) {
            annotate(true, &format!("inconclusive: {}", scenario.id), &reason);
        }
    }
    for warning in report.unused_waivers() {
        annotate(false, "unused waiver", &warning);
    }
    lines
}

fn data(text: &str) -> String {
    let text = inert::for_ci_log(text).replace('%', "%25");
    text.replace('\r', "%0D").replace('\n', "%0A")
}
