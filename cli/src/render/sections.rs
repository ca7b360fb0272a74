//! The parts of a report that the terminal, the summary and the page share. Each of those only lays them out.

use orphanproof_suites::identity::gist;
use orphanproof_suites::outcome::Verdict;

use crate::report::{Case, Coverage, FaultPoints, Named, Report, ScenarioReport, Since, conclusive, footprint};
use crate::words;

/// A heading and what follows it. In the text of a block, but not of a table, backticks mark code.
pub struct Section {
    pub title: String,
    pub blocks: Vec<Block>,
}

pub enum Block {
    Paragraph(String),
    List(Vec<String>),
    /// Causes, each with what became of it.
    Changes(Vec<(Since, String)>),
    /// The head, and the rows.
    Table(Vec<String>, Vec<Vec<Cell>>),
}

pub enum Cell {
    Text(String),
    Verdict(Option<Verdict>),
}

impl Section {
    /// Leaves out empty blocks, and is `None` if all are.
    pub fn new(title: &str, blocks: impl IntoIterator<Item = Block>) -> Option<Self> {
        let blocks = Vec::from_iter(blocks.into_iter().filter(|block| match block {
            Block::Paragraph(text) => !text.is_empty(),
            Block::List(items) => !items.is_empty(),
            Block::Changes(causes) => !causes.is_empty(),
            Block::Table(_, rows) => !rows.is_empty(),
        }));
        (!blocks.is_empty()).then(|| Self { title: title.to_owned(), blocks })
    }
}

pub fn since(report: &Report) -> Option<Section> {
    let (previous, version, changes) = (report.previous.as_ref()?, report.previous_version()?, report.changes());
    let counts = [Since::New, Since::NotCompared, Since::Known, Since::Fixed].into_iter().filter_map(|since| {
        let count = changes.iter().filter(|(other, _)| *other == since).count();
        (count > 0 || since != Since::NotCompared).then(|| format!("{count} {}", since.word()))
    });
    let mut text = format!("{}.", words::all_of(counts));
    for (is_judged, what) in [(true, "was judged in"), (false, "got no verdict in")] {
        let scenarios = previous.scenarios.iter().filter(|scenario| conclusive(scenario.verdict) == is_judged);
        let ids = words::all_of(scenarios.map(|scenario| &scenario.id));
        if !ids.is_empty() {
            text += &format!(" {version} {what} {ids}.");
        }
    }
    let causes = changes.iter().map(|(since, cause)| (*since, format!("{}: {}", cause.severity.name(), cause.title)));
    Section::new(&format!("Since {version}"), [Block::Paragraph(text), Block::Changes(causes.collect())])
}

pub fn tested(report: &Report) -> Option<Section> {
    Section::new("Tested", [Block::List(footprint::summary(report))])
}

pub fn scenarios(report: &Report) -> Option<Section> {
    let reasons = reasons(report, &report.scenarios, |_, _| true).into_iter().map(|reason| reason.text);
    Section::new("Scenarios", [verdicts(report), Block::List(reasons.collect())])
}

/// Each scenario's verdict and, if there are several runs, its verdict in each.
pub fn verdicts(report: &Report) -> Block {
    let runs = if report.runs.len() > 1 { &report.runs[..] } else { &[] };
    let mut head = ["Scenario", "Verdict"].map(String::from).to_vec();
    head.extend(runs.iter().map(|run| run.key.label()).chain(["Cases".to_owned()]));
    let rows = report.scenarios.iter().map(|scenario| {
        let mut row = vec![Cell::Text(scenario.id.clone()), Cell::Verdict(Some(scenario.verdict))];
        row.extend((0..runs.len()).map(|run| Cell::Verdict(scenario.verdict_in(run))));
        row.push(Cell::Text(scenario.tally()));
        row
    });
    Block::Table(head, rows.collect())
}

/// Why some cases are flaky, inconclusive or skipped.
pub struct Reason {
    /// That of the first scenario that gives it.
    pub verdict: Verdict,
    /// It begins with the cases.
    pub text: String,
}

/// Each line of a reason is given once, however many cases have it.
pub fn reasons<'r>(
    report: &Report,
    scenarios: impl IntoIterator<Item = &'r ScenarioReport>,
    is_wanted: fn(&ScenarioReport, &Case) -> bool,
) -> Vec<Reason> {
    let mut lines: Vec<(String, Reason, Vec<&str>)> = Vec::new();
    for scenario in scenarios {
        let cases = scenario.cases.iter().filter(|case| is_wanted(scenario, case));
        let of_cases = Vec::from_iter(cases.filter_map(|case| Some((case.why()?, &case.id))));
        let own = scenario.reason.clone().filter(|_| of_cases.is_empty()).map(|reason| (reason, &scenario.id));
        for (reason, id) in of_cases.into_iter().chain(own) {
            for line in shorten(report, &reason).lines() {
                let gist = gist(line);
                match lines.iter_mut().find(|(other, ..)| *other == gist) {
                    Some((.., cases)) => cases.push(id),
                    None => lines.push((gist, Reason { verdict: scenario.verdict, text: line.to_owned() }, vec![id])),
                }
            }
        }
    }
    let (mut reasons, mut named) = (Vec::<Reason>::new(), Vec::new());
    for (_, Reason { verdict, text }, cases) in lines {
        // A quote and the advice follow their reason, and need no list of cases again.
        match reasons.last_mut().filter(|_| text.starts_with(char::is_uppercase) && named.contains(&cases[0])) {
            Some(last) => last.text += &format!("\n  {text}"),
            None => {
                named = words::distinct(cases);
                reasons.push(Reason { verdict, text: format!("{}: {text}", words::some_of(&named, 2)) });
            }
        }
    }
    reasons
}

/// A case's reason, less what ended the run, which is said once among the concerns.
fn shorten<'r>(report: &Report, reason: &'r str) -> &'r str {
    let is_said = |cause: &str| report.concerns.iter().any(|concern| concern.reason.contains(cause));
    if reason.strip_prefix("not run: ").is_some_and(is_said) { "not run" } else { reason }
}

pub fn coverage(Report { coverage, .. }: &Report) -> Option<Section> {
    let rows = coverage.fault_points.iter().map(|FaultPoints { scenario, existing, run, unreached, capped }| {
        let counts = [existing, run, unreached, capped].map(ToString::to_string);
        [scenario.clone()].into_iter().chain(counts).map(Cell::Text).collect()
    });
    let head = ["Fault points", "Existing", "Run", "Unreached", "Capped"].map(String::from).to_vec();
    let kinds = Block::Paragraph(coverage.kinds().unwrap_or_default());
    Section::new("Coverage", [kinds, version_pairs(coverage), Block::Table(head, rows.collect())])
}

/// A row for each version that ran first, and a column for each that replaced it.
fn version_pairs(Coverage { version_pairs: pairs, .. }: &Coverage) -> Block {
    let mut versions = words::distinct(pairs.iter().flat_map(|pair| [&pair.versions.from, &pair.versions.to]));
    versions.sort_by_key(|version| (words::numbers(version).is_empty(), words::numbers(version)));
    let rows = versions.iter().map(|&from| {
        let pair = |to| pairs.iter().find(|pair| (&pair.versions.from, &pair.versions.to) == (from, to));
        let cells = versions.iter().map(|&to| Cell::Verdict(pair(to).map(|pair| pair.verdict)));
        [Cell::Text(from.clone())].into_iter().chain(cells).collect()
    });
    let head = ["From version".to_owned()].into_iter().chain(versions.iter().map(|to| format!("to {to}")));
    Block::Table(head.collect(), rows.collect())
}

/// All that a reader should know of the limits of the evidence.
pub fn notes(report: &Report) -> Option<Section> {
    let simulated = report.simulated().into_iter();
    let simulated = simulated.map(|(what, objects)| format!("Simulated, {what}: {}", words::some_of(objects, 2)));
    Section::new("Notes", [Block::List(simulated.chain(report.notes()).chain(report.unused_waivers()).collect())])
}
