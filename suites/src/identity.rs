//! When two findings are the same. Causes, further attempts, the early end of a wait and the gate all ask here.

use std::collections::{BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::model::names::gist;
use crate::outcome::{Diagnosis, Finding, Leftover, Severity};
use crate::verdict::AGAIN;

/// What is the same about a finding in every case and run. A finding about several entries has one for each.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Identity {
    /// The name of the sample.
    pub sample: String,
    /// The id of the rule.
    pub rule: String,
    /// The object's kind and name, and the entry's path, with owners and random parts masked.
    pub signature: String,
    /// How many with that signature one owner has, up to and including this one.
    pub count: usize,
    /// How grave it is.
    pub severity: Severity,
    /// How its case differs from a plain deletion.
    pub circumstances: BTreeSet<String>,
    /// How the rule was broken, such as by which finalizers.
    pub mechanism: BTreeSet<String>,
    /// The id of the cause from which it only follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<String>,
    /// The id of its cause, if a race picks the objects that this harms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub race: Option<String>,
}

impl Identity {
    /// Whether `other` is the same bug, under the same circumstances or under more. It may be graver.
    pub fn accounts_for(&self, other: &Self) -> bool {
        let is_same_race = self.race.is_some() && self.race == other.race;
        let is_same_harm = (&self.rule, self.object()) == (&other.rule, other.object())
            && self.mechanism.is_superset(&other.mechanism)
            && self.circumstances.is_subset(&other.circumstances)
            && (self.follows.is_none() || self.follows == other.follows);
        self.sample == other.sample && (is_same_race || is_same_harm)
    }

    /// Which of an owner's objects or entries it is about.
    pub fn object(&self) -> (&str, usize) {
        (&self.signature, self.count)
    }

    /// One that accounts for another shares a key with it.
    fn keys(&self) -> impl Iterator<Item = (String, usize)> {
        std::iter::once((self.signature.clone(), self.count)).chain(self.race.clone().map(|id| (id, 0)))
    }
}

/// The sample of a case, which is the second segment of its id.
pub fn sample_of(case: &str) -> &str {
    case.split(AGAIN).next().and_then(|id| id.split('/').nth(1)).unwrap_or_default()
}

impl Finding {
    /// Its identities in the case with this id. There is at least one.
    pub fn identities(&self, case: &str) -> Vec<Identity> {
        let diagnosis = &self.diagnosis;
        let identity = |signature: &str, count: usize| Identity {
            sample: sample_of(case).to_owned(),
            rule: self.rule.clone(),
            signature: signature.to_owned(),
            count,
            severity: self.severity,
            circumstances: diagnosis.circumstances.clone(),
            mechanism: diagnosis.mechanism.clone(),
            follows: diagnosis.consequence.then(|| diagnosis.id.clone()),
            race: diagnosis.racy.then(|| diagnosis.id.clone()),
        };
        if diagnosis.signatures.is_empty() {
            return vec![identity(&self.object.to_string(), 1)];
        }
        diagnosis.signatures.iter().map(|(signature, count)| identity(signature, *count)).collect()
    }

    /// What is left behind this hang, as the leaks that it may hide.
    ///
    /// They have no mechanism, so a known leak accounts for one of them, and none of them for a leak.
    pub fn hidden_leaks(&self) -> impl Iterator<Item = Finding> {
        self.behind.iter().map(|leftover| {
            let rule = if leftover.entry.is_some() { "residue" } else { "orphaned" };
            let diagnosis = Diagnosis {
                id: format!("{rule}/behind-a-hang"),
                title: "More is left behind a known hang".to_owned(),
                circumstances: self.diagnosis.circumstances.clone(),
                signatures: vec![(leftover.signature.clone(), leftover.count)],
                ..Diagnosis::default()
            };
            Finding {
                rule: rule.to_owned(),
                severity: self.severity,
                message: format!("{leftover} is left while {} hangs, and no owner reference removes it.", self.object),
                object: leftover.object.clone(),
                remedy: "Remove it in cleanup before the step that hangs, or fix the hang.".to_owned(),
                fingerprint: format!("{rule}:{}", leftover.signature.replacen(' ', ":", 1)),
                diagnosis,
                ..Finding::default()
            }
        })
    }
}

impl std::fmt::Display for Leftover {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.entry {
            Some(path) => write!(f, "{path} in {}", self.object),
            None => self.object.fmt(f),
        }
    }
}

/// The findings of some cases, to compare those of others with.
#[derive(Default, Clone)]
pub struct KnownFindings {
    by_key: HashMap<(String, usize), BTreeSet<Identity>>,
}

impl KnownFindings {
    /// Adds the findings of the case with this id, and what is left behind its hangs.
    pub fn add(&mut self, case: &str, findings: &[Finding]) {
        findings.iter().flat_map(|finding| with_hidden_leaks(case, finding)).for_each(|it| self.insert(it));
    }

    /// For each finding of a case, whether the same is known: at least as grave, under the same circumstances or
    /// fewer, and as many of it for one owner. Of two where one is known, the second is not. Nor is a hang with more
    /// behind it.
    pub fn has(&self, case: &str, findings: &[Finding]) -> Vec<bool> {
        findings.iter().map(|finding| with_hidden_leaks(case, finding).all(|it| self.knows(&it))).collect()
    }

    /// Adds one identity.
    pub fn insert(&mut self, identity: Identity) {
        for key in identity.keys() {
            self.by_key.entry(key).or_default().insert(identity.clone());
        }
    }

    /// Whether a known identity accounts for this one, and is at least as grave.
    pub fn knows(&self, identity: &Identity) -> bool {
        self.candidates(identity).any(|known| known.severity >= identity.severity && known.accounts_for(identity))
    }

    /// The known identities of the same object or race.
    pub fn candidates<'k>(&'k self, identity: &'k Identity) -> impl Iterator<Item = &'k Identity> {
        identity.keys().filter_map(|key| self.by_key.get(&key)).flatten()
    }
}

fn with_hidden_leaks(case: &str, finding: &Finding) -> impl Iterator<Item = Identity> {
    finding.identities(case).into_iter().chain(finding.hidden_leaks().flat_map(move |leak| leak.identities(case)))
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party::Operator;
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::journal::Step;
    use crate::outcome::CaseResult;
    use crate::verdict::tests::{Story, object};

    /// The case with this id, in which each owner leaves what `left` names. `#` stands for a hash.
    ///
    /// A name is a ClusterRole's, `key-` starts an entry in a shared ConfigMap, `owned` has an owner reference, and
    /// `hang` keeps the finalizer.
    fn case(id: &str, left: &str) -> CaseResult {
        let mut story = Story::new();
        let scenario = id.split('/').next().unwrap();
        (story.journal.header.scenario, story.journal.header.case) = (scenario.to_owned(), id.to_owned());
        let table = story.existing(object("ConfigMap", "system/table"));
        let (mut hashes, mut owners) = (0x1a2b3c.., Vec::new());
        for name in ["web", "api"].into_iter().take(if scenario == "siblings" { 2 } else { 1 }) {
            let owner = story.finalized_owner(&format!("ns/{name}"));
            for word in left.split_whitespace().map(|word| word.replace('#', &format!("{:x}", hashes.next().unwrap())))
            {
                match word.as_str() {
                    "hang" => {}
                    "owned" => _ = story.create_under(Operator, owner, object("Secret", &format!("ns/{name}"))),
                    key if key.starts_with("key-") => story.edit(Operator, table, json!({"data": {key: "taken"}})),
                    role => _ = story.create(Operator, object("ClusterRole", role)),
                }
            }
            story.ready(owner);
            owners.push(owner);
        }
        if scenario == "controller-down" {
            story.step(Step::ControllersDown { killed: false });
        }
        for owner in owners {
            story.request_delete(owner);
            if !left.contains("hang") {
                story.release(owner);
            }
        }
        story.checkpoint().judge()
    }

    #[rstest]
    #[case::the_same(("delete/w", "r-#"), ("delete/w#again-2", "r-#"), &[true])]
    #[case::another_object(("delete/w", "a"), ("delete/w", "a b"), &[true, false])]
    #[case::another_sample(("delete/w", "a"), ("delete/x", "a"), &[false])]
    #[case::more_circumstances(("delete/w", "a"), ("controller-down/w", "a"), &[true])]
    #[case::fewer_circumstances(("controller-down/w", "a"), ("delete/w", "a"), &[false])]
    #[case::only_after_a_while(("delete/w/long-lived", "a"), ("delete/w/second", "a"), &[false])]
    #[case::only_on_the_previous_release(("upgrade/w/1-alone", "a"), ("upgrade/w/1-live", "a"), &[false])]
    #[case::twice_on_the_previous_release(("upgrade/w/1-alone", "a"), ("upgrade/w/1-alone-second", "a"), &[true])]
    #[case::a_second_hashed_name(("delete/w", "r-#"), ("delete/w", "r-# r-#"), &[true, false])]
    #[case::one_for_each_owner(("delete/w", "r-#"), ("siblings/w", "r-#"), &[true, true])]
    #[case::two_for_each_owner(("siblings/w", "r-#"), ("siblings/w", "r-# r-#"), &[true, false, true, false])]
    #[case::a_second_hashed_entry(("delete/w", "key-#"), ("delete/w", "key-# key-#"), &[false])]
    #[case::an_entry_for_each_owner(("delete/w", "key-#"), ("siblings/w", "key-#"), &[true])]
    #[case::fewer_entries(("delete/w", "key-a key-b"), ("delete/w", "key-a"), &[true])]
    #[case::a_hang_for_each_owner(("delete/w", "hang r-#"), ("siblings/w", "hang r-#"), &[true, true])]
    #[case::less_behind_a_hang(("delete/w", "hang a b"), ("delete/w", "hang a"), &[true])]
    #[case::more_behind_a_hang(("delete/w", "hang r-#"), ("delete/w", "hang r-# r-#"), &[false])]
    #[case::an_entry_behind_a_hang(("delete/w", "hang"), ("delete/w", "hang key-a"), &[false])]
    #[case::what_the_collector_takes_after_a_hang(("delete/w", "hang"), ("delete/w", "hang owned"), &[true])]
    #[case::a_leak_that_a_hang_hid(("delete/w", "hang a"), ("delete/w", "a"), &[false])]
    fn a_finding_is_known_by_its_identity(#[case] old: (&str, &str), #[case] new: (&str, &str), #[case] has: &[bool]) {
        let mut known = KnownFindings::default();
        known.add(old.0, &case(old.0, old.1).findings);
        assert_eq!(known.has(new.0, &case(new.0, new.1).findings), has);
    }

    #[test]
    fn a_warning_does_not_make_an_error_known() {
        let errors = case("delete/w", "a").findings;
        let warnings = [Finding { severity: Severity::Warning, ..errors[0].clone() }];
        let has = |old: &[Finding], new: &[Finding]| {
            let mut known = KnownFindings::default();
            known.add("delete/w", old);
            known.has("delete/w", new)
        };
        assert_eq!([has(&warnings, &errors), has(&errors, &warnings)], [[false], [true]]);
    }
}
