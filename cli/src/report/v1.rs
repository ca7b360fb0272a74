//! Reports, baselines and lists of runs of format 1. Nothing else knows that format.
//!
//! Its findings have a fingerprint and no signatures. The first program that wrote it stored no causes either, and told
//! the random parts of names by their looks. A migrated finding says what it lacks, and is compared by what it has.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use orphanproof_suites::identity::Identity;
use orphanproof_suites::outcome::{Diagnosis, Finding, Severity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use wildmatch::WildMatch;

use super::{Baseline, FORMAT_VERSION, KnownFinding};

/// What a report of format 1 tells of a finding, in place of its identity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Migrated {
    has_cause: bool,
    /// Whether two lifecycles showed which parts of its name are random.
    compared_names: bool,
    /// How many findings of its case have its fingerprint, up to and including it. A stored baseline does not say.
    count: Option<usize>,
    /// The objects that were left with a hang. A stored baseline does not say.
    behind: Option<Vec<String>>,
}

impl Migrated {
    pub fn of(finding: &Finding) -> Option<Self> {
        Self::deserialize(finding.migrated.as_ref()?).ok()
    }
}

/// Rewrites a report, or the list of an output folder's runs, in today's format.
pub fn migrate(json: &mut Value) -> serde_json::Result<()> {
    let compared_names =
        json["runs"].as_array().is_some_and(|runs| runs.iter().all(|run| run["comparedNames"] == true));
    let mut counts = HashMap::new();
    for scenario in objects_in(json.get_mut("scenarios")) {
        let id = scenario.get("id").and_then(Value::as_str).unwrap_or_default().to_owned();
        for finding in objects_in(scenario.get_mut("findings")) {
            let place = ["run", "case", "fingerprint"].map(|key| finding.get(key).map(Value::to_string));
            let count = counts.entry(place).and_modify(|count| *count += 1).or_insert(1);
            migrate_finding(finding, &id, compared_names, *count)?;
        }
    }
    let Some(file) = json.as_object_mut() else { return Ok(()) };
    let baseline = Option::<StoredBaseline>::deserialize(file.remove("baseline").unwrap_or_default())?;
    file.insert("baseline".to_owned(), json!(baseline.map(StoredBaseline::migrate)));
    file.insert("formatVersion".to_owned(), json!(FORMAT_VERSION));
    // Whoever reads a report groups its findings anew.
    file.insert("causes".to_owned(), json!([]));
    file.entry("failOn").or_insert(json!(Severity::Error));
    Ok(())
}

fn objects_in(list: Option<&mut Value>) -> impl Iterator<Item = &mut Map<String, Value>> {
    list.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

fn migrate_finding(
    stored: &mut Map<String, Value>,
    scenario: &str,
    compared_names: bool,
    count: usize,
) -> serde_json::Result<()> {
    let has_cause = stored.contains_key("diagnosis");
    stored.entry("cause").or_insert(json!(""));
    if let Some(diagnosis) = stored.entry("diagnosis").or_insert(json!(Diagnosis::default())).as_object_mut() {
        diagnosis.insert("signatures".to_owned(), json!([]));
    }
    let Finding { rule, object, related, fingerprint, mut diagnosis, .. } = serde_json::from_value(json!(stored))?;
    if !has_cause {
        diagnosis.circumstances.extend((scenario != "delete").then(|| scenario.to_owned()));
        let suffix = String::from_iter(diagnosis.circumstances.iter().map(|scenario| format!(":{scenario}")));
        diagnosis.id = format!("{rule}/{}{suffix}", object.kind.to_lowercase());
        diagnosis.title = object.to_string();
    }
    diagnosis.signatures = vec![(fingerprint.split_once(':').map_or(&*fingerprint, |it| it.1).to_owned(), 1)];
    let behind = (rule == "stuck").then(|| related.iter().map(ToString::to_string).collect());
    stored.insert("diagnosis".to_owned(), json!(diagnosis));
    stored.insert("migrated".to_owned(), json!(Migrated { has_cause, compared_names, count: Some(count), behind }));
    Ok(())
}

/// The baseline that a report or a list of runs has kept. It names no sample.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredBaseline {
    operator: String,
    judged: BTreeSet<String>,
    /// By fingerprint, the scenarios in which each was found.
    errors: BTreeMap<String, BTreeSet<String>>,
    #[serde(default)]
    warnings: BTreeMap<String, BTreeSet<String>>,
    /// The same findings with their causes, if they had any.
    #[serde(default)]
    diagnosed: Vec<Diagnosed>,
    #[serde(default)]
    compared_names: bool,
}

#[derive(Deserialize)]
struct Diagnosed {
    fingerprint: String,
    severity: Severity,
    diagnosis: StoredDiagnosis,
}

#[derive(Deserialize)]
struct StoredDiagnosis {
    id: String,
    circumstances: BTreeSet<String>,
    #[serde(default)]
    mechanism: BTreeSet<String>,
    consequence: bool,
    racy: bool,
}

impl StoredBaseline {
    fn migrate(self) -> Baseline {
        let (has_cause, compared_names) = (!self.diagnosed.is_empty(), self.compared_names);
        let known = |scenario: &str, fingerprint: &str, severity| {
            let mut identity = Identity::default();
            identity.rule = fingerprint.split(':').next().unwrap_or_default().to_owned();
            identity.severity = severity;
            let migrated = Some(Migrated { has_cause, compared_names, count: None, behind: None });
            KnownFinding { scenario: scenario.to_owned(), fingerprint: fingerprint.to_owned(), identity, migrated }
        };
        let mut findings = BTreeSet::new();
        for Diagnosed { fingerprint, severity, diagnosis } in self.diagnosed {
            let mut finding = known("", &fingerprint, severity);
            finding.identity.circumstances = diagnosis.circumstances;
            finding.identity.mechanism = diagnosis.mechanism;
            finding.identity.follows = diagnosis.consequence.then(|| diagnosis.id.clone());
            finding.identity.race = diagnosis.racy.then_some(diagnosis.id);
            findings.insert(finding);
        }
        for (severity, by_fingerprint) in [(Severity::Error, self.errors), (Severity::Warning, self.warnings)] {
            for (fingerprint, scenarios) in by_fingerprint.iter().filter(|_| !has_cause) {
                findings.extend(scenarios.iter().map(|scenario| known(scenario, fingerprint, severity)));
            }
        }
        Baseline { operator: self.operator, judged: self.judged, findings }
    }
}

/// Compares a finding with those of a baseline, where one of the two is migrated.
pub struct Lookup<'b> {
    judged: &'b BTreeSet<String>,
    /// By guessed fingerprint and by race.
    by_key: HashMap<String, Vec<&'b KnownFinding>>,
    hangs: Vec<&'b KnownFinding>,
    has_migrated: bool,
}

impl<'b> Lookup<'b> {
    pub fn new(Baseline { judged, findings, .. }: &'b Baseline) -> Self {
        let mut by_key = HashMap::<_, Vec<_>>::new();
        for known in findings {
            for key in [guessed(&known.fingerprint)].into_iter().chain(race(known)) {
                by_key.entry(key).or_default().push(known);
            }
        }
        let hangs = findings.iter().filter(|it| it.migrated.is_some() && it.identity.rule == "stuck").collect();
        Self { judged, by_key, hangs, has_migrated: findings.iter().any(|it| it.migrated.is_some()) }
    }

    pub fn has(&self, new: &KnownFinding) -> bool {
        if !self.has_migrated && new.migrated.is_none() {
            return false;
        }
        let is_comparable = |old: &&KnownFinding| {
            old.identity.severity >= new.identity.severity
                && ["", &new.identity.sample].contains(&&*old.identity.sample)
        };
        let with_key = |key: &str| self.by_key.get(key).into_iter().flatten().copied().filter(is_comparable);
        // A leak with no cause may be a resurrection, but two such leaks are not one race.
        let race = race(new).filter(|_| has_cause(new) || new.identity.rule != "orphaned");
        let mut hangs = self.hangs.iter().copied().filter(is_comparable);
        with_key(&guessed(&new.fingerprint)).any(|old| is_same_harm(old, new) && self.takes_no_less(old, new))
            || race.is_some_and(|race| with_key(&race).any(|old| self.is_same_race(old, new)))
            || (is_behind_a_hang(new) && hangs.any(|old| self.takes_no_less(old, new) && had_behind(old, new)))
    }

    /// Whether `new` needs the circumstances of `old`, or the baseline never tried its scenario.
    fn takes_no_less(&self, old: &KnownFinding, new: &KnownFinding) -> bool {
        let is_untried = !self.judged.contains(&new.scenario);
        if !has_cause(old) || !has_cause(new) {
            return old.scenario == new.scenario || is_untried;
        }
        let (old, new) = (&old.identity, &new.identity);
        // One finalizer can hang for many reasons, so a hang under other circumstances is another bug.
        old.circumstances.is_subset(&new.circumstances)
            || (is_untried && (new.rule != "stuck" || new.circumstances.is_subset(&old.circumstances)))
    }

    fn is_same_race(&self, old: &KnownFinding, new: &KnownFinding) -> bool {
        match (&old.identity.race, &new.identity.race) {
            (Some(one), Some(other)) => one == other,
            // Damage that other scenarios show too is not that of an orphan that was owned again.
            (None, _) if old.identity.rule == "collateral" => {
                self.by_key[&guessed(&old.fingerprint)].iter().all(|same| same.scenario == "orphan")
            }
            _ => true,
        }
    }
}

fn has_cause(known: &KnownFinding) -> bool {
    known.migrated.as_ref().is_none_or(|migrated| migrated.has_cause)
}

/// The race that a finding may come from. Without a cause, its rule and its scenario must tell.
fn race(known: &KnownFinding) -> Option<String> {
    match (known.identity.race.as_deref(), known.identity.rule.as_str()) {
        (Some(id), _) if id.starts_with("recreated/") => Some("recreated".to_owned()),
        (Some(id), _) => Some(id.to_owned()),
        _ if has_cause(known) => None,
        (_, "recreated") => Some("recreated".to_owned()),
        (_, "collateral") if known.scenario == "orphan" => Some("recreated".to_owned()),
        (_, "orphaned") => Some(format!("resurrected/{}", known.fingerprint.split(':').nth(1)?.to_lowercase())),
        _ => None,
    }
}

/// Whether two findings with one guessed fingerprint agree in all else that both tell.
fn is_same_harm(old: &KnownFinding, new: &KnownFinding) -> bool {
    let compared_names = |known: &KnownFinding| known.migrated.as_ref().is_none_or(|it| it.compared_names);
    let has_same_name = old.fingerprint == new.fingerprint || !compared_names(old) || !compared_names(new);
    // Format 1 counts the leaks of all owners together, which is no less than those of one.
    let new_count = new.migrated.as_ref().map_or(Some(new.identity.count), |it| it.count);
    let counts = old.migrated.as_ref().and_then(|it| it.count).zip(new_count);
    let is_no_more = new.identity.rule != "orphaned" || counts.is_none_or(|(old, new)| old >= new);
    let (has_causes, old, new) = (has_cause(old) && has_cause(new), &old.identity, &new.identity);
    let has_same_cause = old.rule == new.rule
        && old.mechanism.is_superset(&new.mechanism)
        && (old.follows.is_none() || old.follows == new.follows);
    has_same_name && is_no_more && (has_same_cause || !has_causes)
}

/// Of all leaks, only one that a hang hides has no mechanism.
fn is_behind_a_hang(known: &KnownFinding) -> bool {
    let Identity { rule, mechanism, .. } = &known.identity;
    known.migrated.is_none() && ["orphaned", "residue"].contains(&rule.as_str()) && mechanism.is_empty()
}

/// Format 1 lists the objects that were left with a hang under their real names, and does not list entries.
fn had_behind(hang: &KnownFinding, leak: &KnownFinding) -> bool {
    let Identity { rule, signature, count, .. } = &leak.identity;
    let behind = hang.migrated.as_ref().and_then(|it| it.behind.as_ref()).filter(|_| rule == "orphaned");
    let pattern = WildMatch::new(&signature.replace("{owner}", "*").replace("{namespace}", "*"));
    behind.is_none_or(|behind| behind.iter().filter(|name| pattern.matches(name)).take(*count).count() == *count)
}

/// A fingerprint as the first program gave it: a resurrected owner was a leak, and a word that looks random was masked.
fn guessed(fingerprint: &str) -> String {
    let mask = |piece: &str| {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let has_no_vowel = !word.contains(['a', 'e', 'i', 'o', 'u', 'y']);
        let is_hash = word.contains(|c: char| c.is_ascii_digit()) || word.chars().all(|c| c.is_ascii_hexdigit());
        if word.len() >= 5 && (is_hash || has_no_vowel) { piece.replacen(word, "*", 1) } else { piece.to_owned() }
    };
    let fingerprint = fingerprint.replacen("resurrected:", "orphaned:", 1);
    fingerprint.split_inclusive(|c: char| !c.is_ascii_alphanumeric()).map(mask).collect()
}
