//! The rules. Each is a pure function from a journal to findings.

mod collateral;
mod crashed;
mod denied;
mod external_leak;
mod foreign_finalizer;
mod invalid_owner;
mod orphaned;
mod recreated;
mod released_early;
mod residue;
mod stuck;
mod unhealthy;
mod unmet;

use std::collections::BTreeSet;

pub(crate) use denied::is_denial;
use orphanproof_harness::object::ObjectRef;
pub(crate) use unmet::{missing_kinds, shows};

use crate::evidence::Evidence;
use crate::evidence::history::{Id, Life, Position};
use crate::outcome::Severity;

/// One thing that an operator must not do.
#[non_exhaustive]
pub struct Rule {
    pub id: &'static str,
    /// When it fires.
    pub summary: &'static str,
    pub(crate) remedy: &'static str,
    pub(crate) check: fn(&Evidence) -> Vec<Hit>,
}

/// Every rule.
pub static ALL: &[Rule] = &[
    orphaned::RULE,
    residue::RULE,
    stuck::RULE,
    released_early::RULE,
    invalid_owner::RULE,
    collateral::RULE,
    recreated::RULE,
    denied::RULE,
    foreign_finalizer::RULE,
    crashed::RULE,
    external_leak::RULE,
    unhealthy::RULE,
    unmet::RULE,
];

/// How much a [`Hit`] counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Weight {
    Always(Severity),
    /// An error beside a bad outcome, and otherwise a warning.
    Circumstantial,
}

/// A rule firing, before it is weighed and dressed as a finding.
pub(crate) struct Hit {
    pub weight: Weight,
    pub object: ObjectRef,
    /// The objects whose lives tell the story; the first is `object`, if that was recorded.
    pub lives: Vec<Id>,
    pub related: Vec<ObjectRef>,
    pub message: String,
    /// Where in the journal it was established.
    pub at: Position,
    pub remedy: Option<&'static str>,
    pub retain: Option<String>,
    /// The steady paths of the entries that it is about, which tell two findings on one object apart.
    pub entries: BTreeSet<String>,
}

impl Hit {
    /// An error about an object that has no life in the journal.
    pub fn about(object: ObjectRef, at: Position, message: String) -> Self {
        let weight = Weight::Always(Severity::Error);
        Self {
            weight,
            object,
            lives: Vec::new(),
            related: Vec::new(),
            message,
            at,
            remedy: None,
            retain: None,
            entries: BTreeSet::new(),
        }
    }

    /// An error. `predicate` reads after the object's name.
    pub fn on(life: &Life, at: Position, predicate: impl std::fmt::Display) -> Self {
        Self { lives: vec![life.id], ..Self::about(life.name.clone(), at, format!("{} {predicate}", life.name)) }
    }

    pub fn warning_if(mut self, condition: bool) -> Self {
        if condition {
            self.weight = Weight::Always(Severity::Warning);
        }
        self
    }

    pub fn at_entries(self, evidence: &Evidence, paths: &[&str]) -> Self {
        Self { entries: paths.iter().map(|path| evidence.steady(path)).collect(), ..self }
    }

    pub fn circumstantial(self) -> Self {
        Self { weight: Weight::Circumstantial, ..self }
    }

    pub fn remedy(self, remedy: &'static str) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    pub fn with<'l, 'a: 'l>(mut self, related: impl IntoIterator<Item = &'l Life<'a>>) -> Self {
        for life in related {
            self.lives.push(life.id);
            self.related.push(life.name.clone());
        }
        self
    }
}

/// The first few of `items`, for a message.
pub(crate) fn list<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 4;
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.len().checked_sub(SHOWN) {
        Some(more @ 1..) => format!("{} and {more} more", items[..SHOWN].join(", ")),
        _ => items.join(", "),
    }
}

/// The lines that declare these entries of an object to stay or, with none, the object.
fn retain_lines(evidence: &Evidence, life: &Life, entries: &[&str]) -> String {
    let glob =
        |text: &str| serde_json::Value::from(evidence.steady(text).replace("{namespace}", "*").replace("{owner}", "*"));
    let name: serde_json::Value =
        if evidence.footprint.parts.contains_key(&life.id) || life.role.is_some() || entries.is_empty() {
            // A glob with no word left in it would excuse every leak of this kind.
            let steady = evidence.steady(&life.name.name).replace("{namespace}", "*");
            let has_word = steady.replace("{owner}", "").contains(char::is_alphanumeric);
            let owner = evidence.owners().next().filter(|_| !has_word).map_or("", |owner| &owner.name.name);
            let glob = steady.replace("{owner}", &format!("{owner}*"));
            if glob.contains(char::is_alphanumeric) { glob.into() } else { life.name.name.as_str().into() }
        } else {
            life.name.name.as_str().into()
        };
    let steady_namespace = life.name.namespace.as_deref().filter(|namespace| evidence.steady(namespace) == *namespace);
    let place = steady_namespace.map(|namespace| format!(" namespace: {},", glob(namespace))).unwrap_or_default();
    let mut entries: BTreeSet<_> =
        entries.iter().map(|path| format!(" entry: {},", glob(&format!("{path}*")))).collect();
    entries.extend(entries.is_empty().then(String::new));
    let line = |entry| {
        format!("\n  - {{kind: {}, name: {name},{place}{entry} reason: \"Say why it stays.\"}}", life.name.kind)
    };
    format!("retain:{}", entries.iter().map(line).collect::<String>())
}
