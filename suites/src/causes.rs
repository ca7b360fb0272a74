//! Groups the findings of many cases by what the maintainer must change.
//!
//! A case sees only its own circumstances. If a simpler case has the same finding, those circumstances are not needed,
//! and both findings have the simpler one's cause.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::identity::Identity;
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

    fn subject(&self) -> &str {
        self.id.split(':').next().unwrap_or_default()
    }
}

/// Groups findings, each given with its case's id. Of two that are equally simple, the earlier leads.
pub fn group(findings: &[(&str, &Finding)]) -> Vec<Group> {
    let diagnoses: Vec<_> = findings.iter().map(|(_, finding)| &finding.diagnosis).collect();
    let mut simplest_first: Vec<_> = (0..findings.len()).collect();
    simplest_first.sort_by_key(|at| (diagnoses[*at].circumstances.len(), diagnoses[*at].consequence));

    let mut ids: Vec<&str> = diagnoses.iter().map(|diagnosis| diagnosis.id.as_str()).collect();
    let identities: Vec<_> = findings.iter().map(|(case, finding)| finding.identities(case)).collect();
    // By object, the findings that no simpler one accounts for.
    let mut leading: HashMap<_, Vec<(usize, &Identity)>> = HashMap::new();
    // A cause whose circumstances one of its findings did not need.
    let mut simplified: HashMap<&str, &str> = HashMap::new();
    for &at in &simplest_first {
        let simpler = |own: &Identity| {
            let mut others = leading.get(&own.object())?.iter();
            others.find(|(_, it)| it.accounts_for(own) && it.circumstances != own.circumstances).map(|(at, _)| *at)
        };
        let own = diagnoses[at];
        match identities[at].iter().map(simpler).collect::<Option<Vec<_>>>().as_deref() {
            // A race harms whatever is there, so the same object does not make it the same bug.
            Some(&[other, ..]) if !own.racy || own.consequence => {
                ids[at] = ids[other];
                if own.subject() == diagnoses[other].subject() {
                    simplified.entry(&own.id).or_insert(ids[other]);
                }
            }
            _ => identities[at].iter().for_each(|it| leading.entry(it.object()).or_default().push((at, it))),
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
