//! Groups the findings of many cases by what the maintainer must change.
//!
//! A case sees only its own circumstances. If a simpler case has the same finding, those circumstances are not needed,
//! and both findings have the simpler one's cause.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use crate::outcome::{Diagnosis, Finding};

/// The findings that one change would mend.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// The id of the cause. A waiver can name it.
    pub id: String,
    /// The indices of its findings: those that the id is taken from, gravest and then simplest first, and then the rest.
    pub findings: Vec<usize>,
}

impl Diagnosis {
    /// Whether this is the cause with that id, under the same circumstances or under more.
    pub fn falls_under(&self, id: &str) -> bool {
        let (subject, circumstances) = id.split_once(':').unwrap_or((id, ""));
        self.id == id
            || (self.subject() == subject && circumstances.split('+').all(|one| self.circumstances.contains(one)))
    }

    /// Whether a finding with this diagnosis is the same bug as `other`, given that their fingerprints are equal.
    pub fn accounts_for(&self, other: &Self) -> bool {
        self.has_mechanism_of(other) && self.circumstances.is_subset(&other.circumstances)
    }

    /// The same, whatever the circumstances. What only followed from one cause accounts for no other.
    pub fn has_mechanism_of(&self, other: &Self) -> bool {
        self.mechanism.is_superset(&other.mechanism) && (!self.consequence || self.id == other.id)
    }

    fn subject(&self) -> &str {
        self.id.split(':').next().unwrap_or_default()
    }
}

impl Finding {
    /// Its diagnosis or, for a finding that release 0.1.0 stored in `scenario`, as much of one as is known.
    pub fn diagnosis_in(&self, scenario: &str) -> Diagnosis {
        self.diagnosis.clone().unwrap_or_else(|| {
            let (rule, kind) = (&self.rule, &self.object.kind);
            let circumstances = BTreeSet::from_iter((scenario != "delete").then(|| scenario.to_owned()));
            let suffix = circumstances.iter().map(|scenario| format!(":{scenario}")).collect::<String>();
            Diagnosis {
                id: format!("{rule}/{}{suffix}", kind.to_lowercase()),
                title: self.object.to_string(),
                circumstances,
                ..Diagnosis::default()
            }
        })
    }
}

/// Groups findings, each given with its scenario's id. Of two that are equally simple, the earlier leads.
pub fn group(findings: &[(&str, &Finding)]) -> Vec<Group> {
    let diagnoses: Vec<_> = findings.iter().map(|(scenario, finding)| finding.diagnosis_in(scenario)).collect();
    let mut simplest_first: Vec<_> = (0..findings.len()).collect();
    simplest_first.sort_by_key(|at| (diagnoses[*at].circumstances.len(), diagnoses[*at].consequence));

    let mut ids: Vec<&str> = diagnoses.iter().map(|diagnosis| diagnosis.id.as_str()).collect();
    let mut by_fingerprint: HashMap<&str, Vec<usize>> = HashMap::new();
    // A cause whose circumstances one of its findings did not need.
    let mut simplified: HashMap<&str, &str> = HashMap::new();
    for &at in simplest_first.iter().filter(|at| !findings[**at].1.fingerprint.is_empty()) {
        let (own, same) = (&diagnoses[at], by_fingerprint.entry(&findings[at].1.fingerprint).or_default());
        let is_simpler = |other: &&usize| {
            diagnoses[**other].accounts_for(own) && diagnoses[**other].circumstances != own.circumstances
        };
        match same.iter().find(is_simpler) {
            // A race harms whatever is there, so the same object does not make it the same bug.
            Some(&other) if !own.racy || own.consequence => {
                ids[at] = ids[other];
                if own.subject() == diagnoses[other].subject() {
                    simplified.entry(&own.id).or_insert(ids[other]);
                }
            }
            _ => same.push(at),
        }
    }

    let (mut groups, mut positions) = (Vec::<Group>::new(), HashMap::new());
    for &at in &simplest_first {
        let mut id = ids[at];
        // Each step drops a circumstance.
        while let Some(simpler) = simplified.get(id).filter(|simpler| simpler.len() < id.len()) {
            id = simpler;
        }
        let position = *positions.entry(id).or_insert_with(|| {
            groups.push(Group { id: id.to_owned(), findings: Vec::new() });
            groups.len() - 1
        });
        groups[position].findings.push(at);
    }
    for Group { id, findings: members } in &mut groups {
        members.sort_by_key(|at| {
            (diagnoses[*at].id != *id, diagnoses[*at].consequence, Reverse(findings[*at].1.severity))
        });
    }
    groups
}
