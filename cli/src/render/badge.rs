//! `badge.svg`.

use maud::html;
use orphanproof_suites::outcome::Verdict;

use crate::report::{Conformance, Named, Report};
use crate::words;

const LABEL: &str = "orphanproof";

pub fn render(report: &Report) -> String {
    let having = |result| {
        let profiles = report.profiles.iter().filter(|p| p.result == result);
        words::all_of(profiles.map(|profile| &profile.id))
    };
    let worst = report.profiles.iter().map(|profile| profile.result).max();
    let (message, colour) = match (report.verdict, worst) {
        (Verdict::Fail, _) => (Conformance::Failure.name(), "#c62f35"),
        (Verdict::Pass, Some(Conformance::Success)) => {
            (format!("{}: success", having(Conformance::Success)), "#1a7f45")
        }
        (Verdict::Pass | Verdict::Waived, _) => match report.shortfalls().next() {
            Some((profile, gap)) => (format!("{profile}: partial ({})", words::some_of(gap.split(", "), 2)), "#946200"),
            // It names no profile, since it has not run a whole one.
            None => (format!("{} passed", words::count(report.tested_scenarios().len(), "scenario")), "#1a7f45"),
        },
        (other, _) => (other.name(), "#6b7280"),
    };
    // `textLength` makes the text fit whichever font the viewer has.
    let width = |text: &str| text.chars().count() * 13 / 2;
    let (label_text, message_text) = (width(LABEL), width(&message));
    let (left, right) = (label_text + 14, message_text + 14);
    let badge = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(left + right) height="20" role="img"
            aria-label={ (LABEL) ": " (message) } {
            title { (LABEL) ": " (message) }
            rect width=(left + right) height="20" rx="3" fill=(colour) {}
            path d={ "M3 0H" (left) "V20H3a3 3 0 0 1-3-3V3a3 3 0 0 1 3-3" } fill="#3c4350" {}
            g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11" {
                text x="7" y="14" textLength=(label_text) { (LABEL) }
                text x=(left + 7) y="14" textLength=(message_text) { (message) }
            }
        }
    };
    badge.into_string() + "\n"
}
