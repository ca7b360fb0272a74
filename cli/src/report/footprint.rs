//! A sample's footprint as a tree, and in a line.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_suites::identity::sample_of;
use orphanproof_suites::outcome::{Fate, FootprintItem, Verdict};

use super::{Case, Report};
use crate::words;

const MOST_KINDS: usize = 12;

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
    let samples = words::distinct(cases().map(|case| sample_of(&case.id))).into_iter();
    let footprints = samples.filter_map(|sample| {
        let own = || cases().filter(|case| sample_of(&case.id) == sample);
        let case = own().find(leaks).or_else(|| own().next())?;
        Some(Footprint { sample, case, roots: forest(&case.footprint) })
    });
    footprints.collect()
}

/// What a pass covers and what it does not: a line for each sample's footprint, and one for the kinds that none has.
pub fn summary(report: &Report) -> Vec<String> {
    // The first case of each sample is its plain lifecycle.
    let plain = report.cases().filter(|(scenario, case)| scenario.id == "delete" && !case.footprint.is_empty());
    // An inconclusive case lists only what went.
    let plain = plain.filter(|(_, case)| case.judged != Verdict::Inconclusive || case.footprint.len() > 1);
    let mut samples = BTreeSet::new();
    let plain = plain.map(|(_, case)| case).filter(|case| samples.insert(sample_of(&case.id)));
    let mut lines =
        Vec::from_iter(plain.map(|case| format!("`{}` {}.", sample_of(&case.id), contents(&case.footprint))));
    let lacking = || report.runs.iter().map(|run| &run.info.kinds_not_created);
    let kinds = lacking().next().into_iter().flatten().filter(|kind| lacking().all(|all| all.contains(kind)));
    let kinds = Some(words::some_of(kinds, MOST_KINDS)).filter(|kinds| !kinds.is_empty() && !lines.is_empty());
    lines.extend(
        kinds.map(|kinds| format!("Not tested: the operator may create {kinds}, and itself made none for an owner.")),
    );
    lines
}

/// "made 2 ConfigMap, 1 Service, and added to ConfigMap system/ports".
fn contents(items: &[FootprintItem]) -> String {
    let (objects, shared): (Vec<_>, Vec<_>) =
        items.iter().filter(|it| it.parent.is_some()).partition(|it| it.entries.is_empty());
    let mut counts = BTreeMap::<_, usize>::new();
    objects
        .iter()
        .for_each(|item| *counts.entry((item.object.namespace.is_some(), &item.object.kind)).or_default() += 1);
    let made = words::some_of(counts.iter().map(|((_, kind), count)| format!("{count} {kind}")), MOST_KINDS);
    let made = if made.is_empty() { "no object".to_owned() } else { made };
    match words::some_of(shared.iter().map(|item| &item.object), 2) {
        holders if holders.is_empty() => format!("made {made}"),
        holders => format!("made {made}, and added to {holders}"),
    }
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
