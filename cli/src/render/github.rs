//! Annotations for GitHub Actions.

use orphanproof_suites::outcome::Verdict;

use crate::report::{Named, Report};
use crate::{inert, words};

/// GitHub shows this many errors for a step, and as many warnings, and drops the rest with no sign.
const MOST_OF_A_LEVEL: usize = 10;

struct Annotation {
    fails: bool,
    title: String,
    message: String,
}

/// The workflow commands, a line each.
pub fn annotations(report: &Report) -> String {
    let (errors, warnings): (Vec<_>, Vec<_>) = all(report).into_iter().partition(|annotation| annotation.fails);
    let command = |Annotation { fails, title, message }| {
        let level = if fails { "error" } else { "warning" };
        let title = data(&title).replace(':', "%3A").replace(',', "%2C");
        format!("::{level} title={title}::{}\n", data(&message))
    };
    [errors, warnings].into_iter().flat_map(capped).map(command).collect()
}

/// The last annotation that GitHub shows lists those that it would not.
fn capped(mut annotations: Vec<Annotation>) -> Vec<Annotation> {
    if annotations.len() > MOST_OF_A_LEVEL {
        let rest = annotations.split_off(MOST_OF_A_LEVEL - 1);
        let titles: Vec<_> = rest.iter().map(|annotation| annotation.title.as_str()).collect();
        let title = format!("{} more, which the job summary has in full", rest.len());
        annotations.push(Annotation { fails: rest[0].fails, title, message: titles.join("\n") });
    }
    annotations
}

fn all(report: &Report) -> Vec<Annotation> {
    let mut all = Vec::new();
    let mut annotate = |fails, title, message| all.push(Annotation { fails, title, message });
    for cause in &report.causes {
        let simplest = &cause.simplest;
        let last = [("remedy", cause.remedy.clone()), ("reproduce", simplest.reproduce.clone())];
        let facts = cause.facts(report, 3).into_iter().chain(last);
        let message =
            facts.fold(simplest.finding.message.clone(), |all, (label, text)| format!("{all}\n{label}: {text}"));
        annotate(
            report.fails(simplest),
            format!("{}[{}] {}", simplest.level(), simplest.finding.rule, cause.title),
            message,
        );
    }
    for concern in &report.concerns {
        let title = format!("orphanproof: {}", concern.verdict.name());
        annotate(concern.verdict > Verdict::Waived, title, concern.reason.clone());
    }
    let doubtful = report.cases().filter(|(_, case)| case.verdict > Verdict::Waived);
    let reasons: Vec<_> = doubtful.filter_map(|(scenario, case)| Some((case.why()?, &scenario.id))).collect();
    for reason in words::distinct(reasons.iter().map(|(reason, _)| reason)) {
        let scenarios = words::distinct(reasons.iter().filter(|(other, _)| other == reason).map(|(_, id)| id));
        annotate(true, format!("inconclusive: {}", words::some_of(scenarios, 3)), reason.clone());
    }
    for warning in report.unused_waivers() {
        annotate(false, "unused waiver".to_owned(), warning);
    }
    all
}

fn data(text: &str) -> String {
    let text = inert::for_ci_log(text).replace('%', "%25");
    text.replace('\r', "%0D").replace('\n', "%0A")
}
