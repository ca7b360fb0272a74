//! A sample's footprint as a tree.

use orphanproof_suites::outcome::{Fate, FootprintItem, Verdict};

use super::{Case, Report};
use crate::words;

/// An item, and those that came from it.
pub struct Node<'a> {
    pub item: &'a FootprintItem,
    pub children: Vec<Node<'a>>,
}

/// The footprint of a sample in one of its cases.
pub struct Footprint<'a> {
    pub sample: &'a str,
    pub case: &'a Case,
    pub roots: Vec<Node<'a>>,
}

/// One for each sample: that of its first failed case with a leak, or else of its first case.
pub fn of(report: &Report) -> Vec<Footprint<'_>> {
    let cases = || {
        let cases = report.cases().map(|(_, case)| case);
        cases.filter(|case| !case.footprint.is_empty())
    };
    let leaks =
        |case: &&Case| case.judged == Verdict::Fail && case.footprint.iter().any(|item| item.fate == Fate::Left);
    let samples = words::distinct(cases().map(sample_of)).into_iter();
    let footprints = samples.filter_map(|sample| {
        let own = || cases().filter(|case| sample_of(case) == sample);
        let case = own().find(leaks).or_else(|| own().next())?;
        Some(Footprint { sample, case, roots: forest(&case.footprint) })
    });
    footprints.collect()
}

fn sample_of(case: &Case) -> &str {
    case.id.split('/').nth(1).unwrap_or(&case.id)
}

/// Every item appears once, even if its parent is missing or the parents form a cycle.
fn forest(items: &[FootprintItem]) -> Vec<Node<'_>> {
    let mut waiting: Vec<&FootprintItem> = items.iter().collect();
    let mut roots = Vec::new();
    while !waiting.is_empty() {
        let is_root = |item: &&FootprintItem| !waiting.iter().any(|other| came_from(item, other));
        let root = waiting.remove(waiting.iter().position(is_root).unwrap_or(0));
        roots.push(grow(root, &mut waiting));
    }
    roots
}

fn came_from(item: &FootprintItem, other: &FootprintItem) -> bool {
    let parent = item.parent.as_ref();
    parent.is_some_and(|parent| parent.same_place(&other.object))
}

fn grow<'a>(item: &'a FootprintItem, waiting: &mut Vec<&'a FootprintItem>) -> Node<'a> {
    let children: Vec<_> = waiting.extract_if(.., |other| came_from(other, item)).collect();
    Node { item, children: children.into_iter().map(|c| grow(c, waiting)).collect() }
}
